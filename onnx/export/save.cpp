// From a Graph to a model's bytes.
#include <protozero/pbf_writer.hpp>
#include <spool/onnx.hpp>

#include "export/operators.hpp"
#include "export/provenance.hpp"
#include "export/rule.hpp"
#include "files/atomic_write.hpp"
#include "json/document.hpp"
#include "proto/fingerprint.hpp"
#include "proto/tensors.hpp"
#include "tensors/raw_array.hpp"

namespace spool {
namespace detail::exporting {
namespace {

using onnx::AttributeField, onnx::AttributeType, onnx::DimensionField, onnx::EntryField, onnx::GraphField,
    onnx::ModelField, onnx::NodeField, onnx::OpsetField, onnx::ShapeField, onnx::TensorField, onnx::TensorTypeField,
    onnx::TypeField, onnx::ValueField;

/// The IR version that was released with kOpset.
constexpr std::int64_t kIrVersion = 10;
constexpr std::size_t kMaxMessageSize = std::numeric_limits<std::int32_t>::max();

void check_size(std::size_t bytes) {
  if (bytes > kMaxMessageSize)
    fail("cannot export the graph: it needs at least {} bytes, and an ONNX file holds at most 2 GiB", bytes);
}

// A message is encoded on its own and then embedded as bytes, because protozero drops an empty nested message. ONNX
// needs empty ones, for a scalar's shape and for an unknown size.
template <class Field>
class Message {
 public:
  template <class Integer>
  Message& integer(Field field, Integer value) {
    protozero::pbf_writer(bytes_).add_int64(tag(field), static_cast<std::int64_t>(value));
    return *this;
  }
  Message& single(Field field, double value) {
    protozero::pbf_writer(bytes_).add_float(tag(field), static_cast<float>(value));
    return *this;
  }
  Message& bytes(Field field, std::string_view value) {
    check_size(bytes_.size() + value.size());
    protozero::pbf_writer(bytes_).add_bytes(tag(field), value.data(), value.size());
    return *this;
  }
  std::string done() { return std::move(bytes_); }

 private:
  static protozero::pbf_tag_type tag(Field field) { return static_cast<protozero::pbf_tag_type>(field); }

  std::string bytes_;
};

std::string encode_tensor(const Value& value) {
  Message<TensorField> tensor;
  for (const Dim size : value.type.shape()) tensor.integer(TensorField::dims, size);
  std::string raw;
  append_bytes(raw, value.type);
  return tensor.integer(TensorField::data_type, onnx::data_type_for(value.type.dtype()))
      .bytes(TensorField::name, value.name)
      .bytes(TensorField::raw_data, raw)
      .done();
}

std::string encode_port(const Port& port) {
  Message<ShapeField> shape;
  for (const Size& size : port.shape) {
    Message<DimensionField> dimension;
    if (size.is_fixed()) {
      dimension.integer(DimensionField::dim_value, size.fixed());
    } else if (size.name() != "?") {
      dimension.bytes(DimensionField::dim_param, size.name());
    }
    shape.bytes(ShapeField::dim, dimension.done());
  }
  Message<TensorTypeField> tensor;
  tensor.integer(TensorTypeField::elem_type, onnx::data_type_for(port.dtype))
      .bytes(TensorTypeField::shape, shape.done());
  return Message<ValueField>()
      .bytes(ValueField::name, port.name)
      .bytes(ValueField::type, Message<TypeField>().bytes(TypeField::tensor_type, tensor.done()).done())
      .done();
}

Message<AttributeField> attribute_of(std::string_view name, AttributeType type) {
  return Message<AttributeField>().bytes(AttributeField::name, name).integer(AttributeField::type, type);
}

std::string encode_attribute(const Attr& attr) {
  if (const auto* number = std::get_if<double>(&attr.value))
    return attribute_of(attr.name, AttributeType::number).single(AttributeField::f, *number).done();
  if (const auto* words = std::get_if<std::string>(&attr.value))
    return attribute_of(attr.name, AttributeType::text).bytes(AttributeField::s, *words).done();
  if (const auto* list = std::get_if<Shape>(&attr.value)) {
    Message attribute = attribute_of(attr.name, AttributeType::integers);
    for (const std::int64_t item : *list) attribute.integer(AttributeField::ints, item);
    return attribute.done();
  }
  const auto* flag = std::get_if<bool>(&attr.value);
  const std::int64_t integer = flag ? static_cast<std::int64_t>(*flag) : std::get<std::int64_t>(attr.value);
  return attribute_of(attr.name, AttributeType::integer).integer(AttributeField::i, integer).done();
}

// A float initializer would come back as a parameter, so a constant is a node.
std::string encode_constant(const Value& value) {
  return Message<NodeField>()
      .bytes(NodeField::output, value.name)
      .bytes(NodeField::name, value.name)
      .bytes(NodeField::op_type, "Constant")
      .bytes(NodeField::attribute,
             attribute_of("value", AttributeType::tensor).bytes(AttributeField::t, encode_tensor(value)).done())
      .done();
}

std::string encode_subgraph(const OnnxGraph& body, const std::vector<Value>& values);

std::string encode_node(const OnnxNode& node, const std::vector<Value>& values) {
  Message<NodeField> message;
  for (const ValueId id : node.inputs) message.bytes(NodeField::input, values[id].name);
  for (const ValueId id : node.outputs) message.bytes(NodeField::output, values[id].name);
  message.bytes(NodeField::name, values[node.outputs[0]].name).bytes(NodeField::op_type, node.op);
  for (const Attr& attr : node.attrs.items()) message.bytes(NodeField::attribute, encode_attribute(attr));
  for (const OnnxGraph& body : node.subgraphs) {
    message.bytes(
        NodeField::attribute,
        attribute_of(body.name, AttributeType::graph).bytes(AttributeField::g, encode_subgraph(body, values)).done());
  }
  return message.done();
}

std::string encode_subgraph(const OnnxGraph& body, const std::vector<Value>& values) {
  const auto declared = [&](ValueId id) {
    Port port{values[id].name, values[id].type.dtype()};
    for (const Dim size : values[id].type.shape()) port.shape.push_back(is_known(size) ? Size(size) : Size("?"));
    return encode_port(port);
  };
  Message<GraphField> graph;
  for (const OnnxNode& node : body.nodes) graph.bytes(GraphField::node, encode_node(node, values));
  graph.bytes(GraphField::name, body.name);
  for (const ValueId id : body.inputs) graph.bytes(GraphField::input, declared(id));
  for (const ValueId id : body.outputs) graph.bytes(GraphField::output, declared(id));
  return graph.done();
}

std::string encode_graph(const Translation& translation) {
  const std::vector<Value>& values = translation.values;
  std::size_t elements = 0;
  for (const auto* stored : {&translation.parameters, &translation.constants}) {
    for (const ValueId id : *stored) elements += values[id].type.size() * size_of(values[id].type.dtype());
  }
  check_size(elements);  // Before anything is copied.

  Message<GraphField> graph;
  for (const ValueId id : translation.constants) graph.bytes(GraphField::node, encode_constant(values[id]));
  for (const OnnxNode& node : translation.body.nodes) graph.bytes(GraphField::node, encode_node(node, values));
  graph.bytes(GraphField::name, "main");
  for (const ValueId id : translation.parameters) graph.bytes(GraphField::initializer, encode_tensor(values[id]));
  for (const Port& port : translation.inputs) graph.bytes(GraphField::input, encode_port(port));
  for (const Port& port : translation.outputs) graph.bytes(GraphField::output, encode_port(port));
  return graph.done();
}

std::string encode_entry(std::string_view key, std::string_view value) {
  return Message<EntryField>().bytes(EntryField::key, key).bytes(EntryField::value, value).done();
}

// ONNX's metadata is text by key, so any other value is written as JSON.
void add_metadata(const std::string& json, Message<ModelField>& model) {
  if (json.empty()) return;
  // Under a key, numbers keep their digits.
  const std::string wrapped = "{\"metadata\": " + json + "}";
  const JsonDocument document(wrapped, "metadata");
  for (const Json::Member member : document.root().at("metadata").members()) {
    const std::string value = member.value.is_string() ? std::string(member.value.string()) : member.value.dump();
    if (member.key != onnx::kProvenanceKey) model.bytes(ModelField::metadata_props, encode_entry(member.key, value));
  }
}

std::string encode_model(const GraphData& graph) {
  const Translation translation = Builder::translate(graph);
  const std::string encoded = encode_graph(translation);
  Message<ModelField> model;
  model.integer(ModelField::ir_version, kIrVersion)
      .bytes(ModelField::producer_name, "spool")
      .bytes(ModelField::graph, encoded)
      .bytes(ModelField::opset_import,
             Message<OpsetField>().bytes(OpsetField::domain, "").integer(OpsetField::version, kOpset).done());
  add_metadata(graph.metadata, model);
  model.bytes(ModelField::metadata_props,
              encode_entry(onnx::kProvenanceKey, write_provenance(graph, translation, onnx::decode_graph(encoded))));
  return model.done();
}

}  // namespace
}  // namespace detail::exporting

std::vector<std::string_view> detail::onnx::exported_operators() {
  std::vector<std::string_view> names;
  for (const auto& rule : exporting::rules()) names.push_back(rule.first);
  return names;
}

std::string to_onnx(const Graph& graph) { return detail::exporting::encode_model(detail::data_of(graph)); }

void save_onnx(const Graph& graph, const std::filesystem::path& path) { detail::write_file(path, to_onnx(graph)); }

}  // namespace spool
