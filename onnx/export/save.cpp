// From a Graph to a model's bytes.
#include <protozero/pbf_writer.hpp>
#include <spool/onnx.hpp>

#include "export/operators.hpp"
#include "export/provenance.hpp"
#include "export/rule.hpp"
#include "format/file_pair.hpp"
#include "format/side_file_names.hpp"
#include "json/document.hpp"
#include "proto/fingerprint.hpp"
#include "proto/tensors.hpp"
#include "tensors/safetensors.hpp"

namespace spool {
namespace detail::exporting {
namespace {

using onnx::AttributeField, onnx::AttributeType, onnx::DimensionField, onnx::EntryField, onnx::GraphField,
    onnx::ModelField, onnx::NodeField, onnx::OpsetField, onnx::ShapeField, onnx::TensorField, onnx::TensorTypeField,
    onnx::TypeField, onnx::ValueField;

/// The IR version that was released with kOpset.
constexpr std::int64_t kIrVersion = 10;
constexpr std::size_t kMaxMessageSize = std::numeric_limits<std::int32_t>::max();

// The least that an initializer must take to go into a side file. Shape inference in other tools reads the small ones.
constexpr std::size_t kMinExternalBytes = 1024;
constexpr std::int64_t kExternalLocation = 1;

void check_size(std::uint64_t bytes, std::string_view advice) {
  if (bytes > kMaxMessageSize)
    fail("cannot export the graph: it needs at least {} bytes, and an ONNX file holds at most 2 GiB: {}", bytes,
         advice);
}

constexpr std::string_view kAdviceOnConstants =
    "only parameters go into external data, so make the large constants those";

// A message is encoded on its own and then embedded as bytes, because protozero drops an empty nested message. ONNX
// needs empty ones, for a scalar's shape and for an unknown size.
template <class Field>
class Message {
 public:
  template <class Integer>
  Message& integer(Field field, Integer value) {
    std::string encoded;
    protozero::pbf_writer(encoded).add_int64(tag(field), static_cast<std::int64_t>(value));
    return append(std::move(encoded));
  }
  Message& single(Field field, double value) {
    std::string encoded;
    protozero::pbf_writer(encoded).add_float(tag(field), static_cast<float>(value));
    return append(std::move(encoded));
  }
  Message& bytes(Field field, Contents value) {
    std::string key;
    constexpr auto kWireType = static_cast<std::uint64_t>(protozero::pbf_wire_type::length_delimited);
    protozero::add_varint_to_buffer(&key, std::uint64_t{tag(field)} << 3 | kWireType);
    protozero::add_varint_to_buffer(&key, value.size());
    return append(std::move(key)).append(std::move(value));
  }
  Message& string(Field field, std::string_view value) { return bytes(field, std::string(value)); }
  /// Adds fields that are already encoded.
  Message& append(Contents fields) {
    contents_.append(std::move(fields));
    return *this;
  }
  Contents done() { return std::move(contents_); }

 private:
  static protozero::pbf_tag_type tag(Field field) { return static_cast<protozero::pbf_tag_type>(field); }

  Contents contents_;
};

Contents encode_entry(std::string_view key, std::string_view value) {
  return Message<EntryField>().string(EntryField::key, key).string(EntryField::value, value).done();
}

// The side file of a model, and where its tensors lie in that.
struct ExternalData {
  std::string location;
  std::map<std::string, std::uint64_t> offsets;
};

Contents encode_tensor(const Value& value, const ExternalData& external = {}) {
  Message<TensorField> tensor;
  for (const Dim size : value.type.shape()) tensor.integer(TensorField::dims, size);
  tensor.integer(TensorField::data_type, onnx::data_type_for(value.type.dtype())).bytes(TensorField::name, value.name);
  const auto offset = external.offsets.find(value.name);
  if (offset == external.offsets.end()) return tensor.bytes(TensorField::raw_data, elements_of(value.type)).done();
  return tensor.bytes(TensorField::external_data, encode_entry("location", external.location))
      .bytes(TensorField::external_data, encode_entry("offset", to_text(offset->second)))
      .bytes(TensorField::external_data, encode_entry("length", to_text(byte_size(value.type))))
      .integer(TensorField::data_location, kExternalLocation)
      .done();
}

Contents encode_port(const Port& port) {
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
  return Message<AttributeField>().string(AttributeField::name, name).integer(AttributeField::type, type);
}

Contents encode_attribute(const Attr& attr) {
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
Contents encode_constant(const Value& value) {
  return Message<NodeField>()
      .bytes(NodeField::output, value.name)
      .bytes(NodeField::name, value.name)
      .string(NodeField::op_type, "Constant")
      .bytes(NodeField::attribute,
             attribute_of("value", AttributeType::tensor).bytes(AttributeField::t, encode_tensor(value)).done())
      .done();
}

Contents encode_subgraph(const OnnxGraph& body, const std::vector<Value>& values);

Contents encode_node(const OnnxNode& node, const std::vector<Value>& values) {
  Message<NodeField> message;
  for (const ValueId id : node.inputs) message.bytes(NodeField::input, values[id].name);
  for (const ValueId id : node.outputs) message.bytes(NodeField::output, values[id].name);
  message.bytes(NodeField::name, values[node.outputs[0]].name).string(NodeField::op_type, node.op);
  for (const Attr& attr : node.attrs.items()) message.bytes(NodeField::attribute, encode_attribute(attr));
  for (const OnnxGraph& body : node.subgraphs) {
    message.bytes(
        NodeField::attribute,
        attribute_of(body.name, AttributeType::graph).bytes(AttributeField::g, encode_subgraph(body, values)).done());
  }
  return message.done();
}

Contents encode_subgraph(const OnnxGraph& body, const std::vector<Value>& values) {
  const auto declared = [&](ValueId id) {
    Port port{values[id].name, values[id].type.dtype()};
    for (const Dim size : values[id].type.shape()) port.shape.push_back(is_known(size) ? Size(size) : Size("?"));
    return encode_port(port);
  };
  Message<GraphField> graph;
  for (const OnnxNode& node : body.nodes) graph.bytes(GraphField::node, encode_node(node, values));
  graph.string(GraphField::name, body.name);
  for (const ValueId id : body.inputs) graph.bytes(GraphField::input, declared(id));
  for (const ValueId id : body.outputs) graph.bytes(GraphField::output, declared(id));
  return graph.done();
}

// The first fields of the main graph.
Contents encode_nodes(const Translation& translation) {
  const std::vector<Value>& values = translation.values;
  Message<GraphField> graph;
  for (const ValueId id : translation.constants) graph.bytes(GraphField::node, encode_constant(values[id]));
  for (const OnnxNode& node : translation.body.nodes) graph.bytes(GraphField::node, encode_node(node, values));
  return graph.done();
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

// A model that holds the parameters' tensors, and no copies of them.
class ModelEncoder {
 public:
  explicit ModelEncoder(const GraphData& graph)
      : translation_(Builder::translate(graph)), nodes_(encode_nodes(translation_)) {
    check_size(nodes_.size(), kAdviceOnConstants);
    Message<ModelField> metadata;
    add_metadata(graph.metadata, metadata);
    const std::string nodes = nodes_.joined();
    const std::string provenance = write_provenance(graph, translation_, onnx::decode_graph(nodes));
    metadata_ = metadata.bytes(ModelField::metadata_props, encode_entry(onnx::kProvenanceKey, provenance)).done();
  }

  Contents encode(const ExternalData& external = {}) const {
    Message<GraphField> graph;
    graph.append(nodes_).string(GraphField::name, "main");
    for (const ValueId id : translation_.parameters)
      graph.bytes(GraphField::initializer, encode_tensor(translation_.values[id], external));
    for (const Port& port : translation_.inputs) graph.bytes(GraphField::input, encode_port(port));
    for (const Port& port : translation_.outputs) graph.bytes(GraphField::output, encode_port(port));

    Message<ModelField> model;
    model.integer(ModelField::ir_version, kIrVersion).string(ModelField::producer_name, "spool");
    // A later save looks at the start of each copy of the model, to see whether it still needs this side file.
    if (!external.location.empty()) model.string(ModelField::doc_string, "The weights are in " + external.location);
    return model.bytes(ModelField::graph, graph.done())
        .bytes(ModelField::opset_import,
               Message<OpsetField>().string(OpsetField::domain, "").integer(OpsetField::version, kOpset).done())
        .append(metadata_)
        .done();
  }

  /// External data is any run of bytes in a file, so a graph's kind of side file serves.
  FilePair with_side_file(const std::string& name) const {
    NamedTensors large;
    for (const ValueId id : translation_.parameters) {
      const Value& value = translation_.values[id];
      if (byte_size(value.type) >= kMinExternalBytes && value.name != kSafetensorsMetadata)
        large[value.name] = value.type;
    }
    ExternalData external;
    Contents side = large.empty() ? Contents() : encode_safetensors(large, &external.offsets);
    if (!large.empty()) external.location = side_file_name(name, hash_of(side));
    FilePair files{encode(external), std::move(side), external.location};
    check_size(files.main.size(), kAdviceOnConstants);
    return files;
  }

 private:
  Translation translation_;
  Contents nodes_;
  Contents metadata_;
};

}  // namespace
}  // namespace detail::exporting

std::vector<std::string_view> detail::onnx::exported_operators() {
  std::vector<std::string_view> names;
  for (const auto& rule : exporting::rules()) names.push_back(rule.first);
  return names;
}

void check_onnx_export(const Graph& graph) { const detail::exporting::ModelEncoder checked(detail::data_of(graph)); }

std::string to_onnx(const Graph& graph) {
  const detail::Contents model = detail::exporting::ModelEncoder(detail::data_of(graph)).encode();
  detail::exporting::check_size(model.size(), "save_onnx() writes external data");
  return model.joined();
}

void save_onnx(const Graph& graph, const std::filesystem::path& path, OnnxSaveOptions options) {
  const detail::exporting::ModelEncoder encoder(detail::data_of(graph));
  detail::save_pair(path, [&](const std::string& name) {
    detail::FilePair whole{encoder.encode()};
    const bool splits = options.external_data || whole.main.size() > detail::exporting::kMaxMessageSize;
    return splits ? encoder.with_side_file(name) : whole;
  });
}

}  // namespace spool
