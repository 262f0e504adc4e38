#include "json/writing.hpp"
#include "proto/fields.hpp"
#include "proto/model_limits.hpp"
#include "proto/outline.hpp"

namespace spool::detail::onnx {
namespace {

void add_entry(std::string_view message, Entries& entries) {
  std::string_view key, value;
  for_each_field<EntryField>(message, [&](EntryField tag, Field field) {
    if (tag != EntryField::key && tag != EntryField::value) return field.skip();
    (tag == EntryField::key ? key : value) = field.bytes();
  });
  entries[key] = value;
}

void add_opset(std::string_view message, Opsets& opsets) {
  std::string_view domain;
  std::int64_t version = 0;
  for_each_field<OpsetField>(message, [&](OpsetField tag, Field field) {
    switch (tag) {
      case OpsetField::domain: domain = field.domain(); break;
      case OpsetField::version: version = field.integer(); break;
      default: field.skip();
    }
  });
  opsets[domain] = std::max(opsets[domain], version);
}

TensorProto tensor_proto(std::string_view message) {
  TensorProto tensor;
  for_each_field<TensorField>(message, [&](TensorField tag, Field field) {
    switch (tag) {
      case TensorField::name: tensor.name = field.name(); break;
      case TensorField::dims: field.add_integers(tensor.dims); break;
      case TensorField::data_type: tensor.type = static_cast<DataType>(field.integer()); break;
      case TensorField::raw_data: tensor.raw = FileBytes(field.bytes()); break;
      case TensorField::float_data: field.add_singles(tensor.numbers); break;
      case TensorField::double_data: field.add_doubles(tensor.numbers); break;
      case TensorField::int32_data:
      case TensorField::int64_data: field.add_integers(tensor.integers); break;
      case TensorField::external_data: add_entry(field.bytes(), tensor.external); break;
      case TensorField::data_location: tensor.is_external = field.integer() == 1; break;
      case TensorField::segment: fail("tensors that are stored in segments are not supported");
      default: field.skip();
    }
  });
  return tensor;
}

ValueProto::Dimension dimension_proto(std::string_view message) {
  ValueProto::Dimension dimension;
  for_each_field<DimensionField>(message, [&](DimensionField tag, Field field) {
    switch (tag) {
      case DimensionField::dim_value: dimension.size = field.integer(); break;
      case DimensionField::dim_param: dimension.name = field.name(); break;
      default: field.skip();
    }
  });
  return dimension;
}

void read_tensor_type(std::string_view message, ValueProto& value) {
  for_each_field<TensorTypeField>(message, [&](TensorTypeField tag, Field field) {
    if (tag == TensorTypeField::elem_type) {
      value.type = static_cast<DataType>(field.integer());
    } else if (tag == TensorTypeField::shape) {
      value.shape.emplace();
      for_each_field<ShapeField>(field.bytes(), [&](ShapeField inner, Field dimension) {
        inner == ShapeField::dim ? value.shape->push_back(dimension_proto(dimension.bytes())) : dimension.skip();
      });
    } else {
      field.skip();
    }
  });
}

void read_value_type(std::string_view message, ValueProto& value) {
  for_each_field<TypeField>(message, [&](TypeField tag, Field field) {
    switch (tag) {
      case TypeField::tensor_type: value.kind = "a tensor"; return read_tensor_type(field.bytes(), value);
      case TypeField::sequence_type: value.kind = "a sequence"; break;
      case TypeField::map_type: value.kind = "a map"; break;
      case TypeField::sparse_tensor_type: value.kind = "a sparse tensor"; break;
      case TypeField::optional_type: value.kind = "an optional"; break;
    }
    field.skip();
  });
}

ValueProto value_proto(std::string_view message) {
  ValueProto value;
  for_each_field<ValueField>(message, [&](ValueField tag, Field field) {
    switch (tag) {
      case ValueField::name: value.name = field.name(); break;
      case ValueField::type: read_value_type(field.bytes(), value); break;
      case ValueField::metadata_props: add_entry(field.bytes(), value.metadata); break;
      default: field.skip();
    }
  });
  return value;
}

GraphProto graph_proto(std::string_view message);

AttributeProto attribute_proto(std::string_view message) {
  AttributeProto attribute;
  for_each_field<AttributeField>(message, [&](AttributeField tag, Field field) {
    switch (tag) {
      case AttributeField::name: attribute.name = field.name(); break;
      case AttributeField::ref_attr_name: attribute.reference = field.name(); break;
      case AttributeField::type: attribute.type = static_cast<AttributeType>(field.integer()); break;
      case AttributeField::f: attribute.number = field.single(); break;
      case AttributeField::i: attribute.integer = field.integer(); break;
      case AttributeField::s: attribute.text = field.bytes(); break;
      case AttributeField::floats: field.add_singles(attribute.numbers); break;
      case AttributeField::ints: field.add_integers(attribute.integers); break;
      case AttributeField::strings: attribute.texts.push_back(field.bytes()); break;
      case AttributeField::t: attribute.tensor = std::make_shared<TensorProto>(tensor_proto(field.bytes())); break;
      case AttributeField::g: attribute.graph = std::make_shared<GraphProto>(graph_proto(field.bytes())); break;
      default: field.skip();
    }
  });
  return attribute;
}

NodeProto node_proto(std::string_view message) {
  NodeProto node;
  for_each_field<NodeField>(message, [&](NodeField tag, Field field) {
    switch (tag) {
      case NodeField::input: node.inputs.push_back(field.name()); break;
      case NodeField::output: node.outputs.push_back(field.name()); break;
      case NodeField::name: node.name = field.name(); break;
      case NodeField::op_type: node.op = field.name(); break;
      case NodeField::domain: node.domain = field.domain(); break;
      case NodeField::overload: node.overload = field.name(); break;
      case NodeField::attribute: node.attributes.push_back(attribute_proto(field.bytes())); break;
      case NodeField::metadata_props: {
        Entries entry;
        add_entry(field.bytes(), entry);
        if (entry.begin()->first == "pkg.torch.onnx.fx_node") node.fx_node = entry.begin()->second;
        break;
      }
      default: field.skip();
    }
  });
  return node;
}

// Decodes one more of a graph's lists, and says which it was if it is damaged.
template <class Message>
void add_numbered(std::vector<Message>& list, Message (*decode)(std::string_view), Field field, std::string_view kind) {
  try {
    list.push_back(decode(field.bytes()));
  } catch (const protozero::exception& fault) {
    fail_malformed(fault, "model", text("a field of {} {}", kind, list.size()));
  }
}

GraphProto graph_proto(std::string_view message) {
  GraphProto graph;
  for_each_field<GraphField>(message, [&](GraphField tag, Field field) {
    switch (tag) {
      case GraphField::node: add_numbered(graph.nodes, node_proto, field, "node"); break;
      case GraphField::initializer: add_numbered(graph.initializers, tensor_proto, field, "initializer"); break;
      case GraphField::input: add_numbered(graph.inputs, value_proto, field, "input"); break;
      case GraphField::output: add_numbered(graph.outputs, value_proto, field, "output"); break;
      case GraphField::value_info: add_numbered(graph.values, value_proto, field, "value_info"); break;
      case GraphField::metadata_props: add_entry(field.bytes(), graph.metadata); break;
      case GraphField::sparse_initializer: fail("sparse initializers are not supported");
      default: field.skip();
    }
  });
  return graph;
}

FunctionProto function_proto(std::string_view message) {
  FunctionProto function;
  for_each_field<FunctionField>(message, [&](FunctionField tag, Field field) {
    switch (tag) {
      case FunctionField::name: function.name = field.name(); break;
      case FunctionField::domain: function.domain = field.domain(); break;
      case FunctionField::overload: function.overload = field.name(); break;
      case FunctionField::input: function.inputs.push_back(field.name()); break;
      case FunctionField::output: function.outputs.push_back(field.name()); break;
      case FunctionField::node: function.nodes.push_back(node_proto(field.bytes())); break;
      case FunctionField::attribute_proto: function.defaults.push_back(attribute_proto(field.bytes())); break;
      case FunctionField::opset_import: add_opset(field.bytes(), function.opsets); break;
      default: field.skip();
    }
  });
  return function;
}

ModelProto model_proto(std::string_view message) {
  ModelProto model;
  bool has_graph = false;
  for_each_field<ModelField>(message, [&](ModelField tag, Field field) {
    switch (tag) {
      case ModelField::graph:
        if (std::exchange(has_graph, true)) fail("the file holds two graphs");
        model.graph = graph_proto(field.bytes());
        break;
      case ModelField::producer_name: model.producer = field.bytes(); break;
      case ModelField::opset_import: add_opset(field.bytes(), model.opsets); break;
      case ModelField::functions: model.functions.push_back(function_proto(field.bytes())); break;
      case ModelField::metadata_props: add_entry(field.bytes(), model.metadata); break;
      default: field.skip();
    }
  });
  if (!has_graph) fail("this is not an ONNX model: it {}", message.empty() ? "is empty" : "holds no graph");
  if (model.opsets.empty()) fail("the model names no opset: it may be cut short");
  return model;
}

template <class Message>
Message decoded(Message (*decode)(std::string_view), std::string_view bytes, std::string_view what) {
  try {
    return decode(bytes);
  } catch (const protozero::exception& fault) {
    fail_malformed(fault, what, "a field");
  }
}

}  // namespace

bool is_utf8(std::string_view characters) {
  try {
    json_of(characters);
    return true;
  } catch (const Error&) {
    return false;
  }
}

ModelProto decode_model(const FileBytes& file) {
  if (file.starts_with("version https://git-lfs")) fail("this is a Git LFS pointer: get the model with `git lfs pull`");
  if (file.starts_with("PK\x03\x04"))
    fail("this is a zip archive, such as torch.save() writes: make an ONNX model with torch.onnx.export()");
  Outline outline = outline_of(file);
  auto bytes = std::make_unique<const std::string>(std::move(outline.bytes));
  MemoryBudget memory;
  check_model_limits(*bytes, memory);
  ModelProto model = decoded(model_proto, *bytes, "model");
  model.bytes = std::move(bytes);
  model.memory = memory;
  for (std::size_t i = 0; i < outline.elements.size(); ++i) {
    if (outline.elements[i]) model.graph.initializers[i].raw = *outline.elements[i];
  }
  return model;
}

GraphProto decode_graph(std::string_view bytes) { return decoded(graph_proto, bytes, "graph"); }

TensorProto decode_tensor(std::string_view bytes) { return decoded(tensor_proto, bytes, "tensor"); }

}  // namespace spool::detail::onnx
