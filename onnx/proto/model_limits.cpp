#include "proto/model_limits.hpp"

#include <algorithm>

#include "proto/fields.hpp"

namespace spool::detail::onnx {
namespace {

enum class FieldKind {
  model,
  graph,
  function,
  node,
  attribute,
  tensor,
  value,
  type,
  tensor_type,
  shape,
  axis,
  sizes,
  integers,
  item
};

/// A field that nests, or that takes more memory than it takes bytes.
struct Part {
  template <class Tag>
  constexpr Part(FieldKind message, Tag field, FieldKind contents, std::size_t each = 0)
      : parent(message), tag(static_cast<std::uint32_t>(field)), holds(contents), bytes(each) {}

  FieldKind parent;
  std::uint32_t tag;
  FieldKind holds;
  std::size_t bytes;
};

constexpr Part kParts[] = {
    {FieldKind::model, ModelField::graph, FieldKind::graph},
    {FieldKind::model, ModelField::functions, FieldKind::function, sizeof(FunctionProto)},
    {FieldKind::graph, GraphField::node, FieldKind::node, sizeof(NodeProto)},
    {FieldKind::graph, GraphField::initializer, FieldKind::tensor, sizeof(TensorProto)},
    {FieldKind::graph, GraphField::input, FieldKind::value, sizeof(ValueProto)},
    {FieldKind::graph, GraphField::output, FieldKind::value, sizeof(ValueProto)},
    {FieldKind::graph, GraphField::value_info, FieldKind::value, sizeof(ValueProto)},
    {FieldKind::function, FunctionField::node, FieldKind::node, sizeof(NodeProto)},
    {FieldKind::function, FunctionField::attribute_proto, FieldKind::attribute, sizeof(AttributeProto)},
    {FieldKind::function, FunctionField::input, FieldKind::item, sizeof(std::string_view)},
    {FieldKind::function, FunctionField::output, FieldKind::item, sizeof(std::string_view)},
    {FieldKind::node, NodeField::input, FieldKind::item, sizeof(std::string_view)},
    {FieldKind::node, NodeField::output, FieldKind::item, sizeof(std::string_view)},
    {FieldKind::node, NodeField::attribute, FieldKind::attribute, sizeof(AttributeProto)},
    {FieldKind::attribute, AttributeField::g, FieldKind::graph, sizeof(GraphProto)},
    {FieldKind::attribute, AttributeField::t, FieldKind::tensor, sizeof(TensorProto)},
    {FieldKind::attribute, AttributeField::ints, FieldKind::integers},
    {FieldKind::attribute, AttributeField::strings, FieldKind::item, sizeof(std::string_view)},
    {FieldKind::tensor, TensorField::dims, FieldKind::sizes},
    {FieldKind::tensor, TensorField::int32_data, FieldKind::integers},
    {FieldKind::tensor, TensorField::int64_data, FieldKind::integers},
    {FieldKind::value, ValueField::type, FieldKind::type},
    {FieldKind::type, TypeField::tensor_type, FieldKind::tensor_type},
    {FieldKind::tensor_type, TensorTypeField::shape, FieldKind::shape},
    {FieldKind::shape, ShapeField::dim, FieldKind::axis, sizeof(ValueProto::Dimension)},
};

// A varint ends with the one byte that has its top bit clear.
std::int64_t count_integers(Field field) {
  if (!field.is_packed()) {
    field.skip();
    return 1;
  }
  const std::string_view packed = field.bytes();
  return std::count_if(packed.begin(), packed.end(), [](char byte) { return (byte & 0x80) == 0; });
}

struct LimitChecker {
  /// `name` is that of the value that the message describes, if any.
  void visit(std::string_view message, FieldKind kind, std::int64_t depth, std::string_view name) {
    if (depth > limits.nesting) require_within(&FileLimits::nesting, depth, "the model");
    if (kind == FieldKind::node && ++nodes > limits.nodes) require_within(&FileLimits::nodes, nodes, "the model");
    std::int64_t rank = 0;
    for_each_field<std::uint32_t>(message, [&](std::uint32_t tag, Field field) {
      const Part* part = std::find_if(std::begin(kParts), std::end(kParts),
                                      [&](const Part& known) { return known.parent == kind && known.tag == tag; });
      if (part == std::end(kParts)) {
        if (!is_name(kind, tag)) return field.skip();
        name = field.name();
        return;
      }
      bytes += part->bytes;
      switch (part->holds) {
        case FieldKind::axis: ++rank; [[fallthrough]];
        case FieldKind::item: return field.skip();
        case FieldKind::sizes: rank += count_integers(field); break;
        case FieldKind::integers: bytes += count_integers(field) * sizeof(std::int64_t); break;
        default: visit(field.bytes(), part->holds, depth + 1, name);
      }
    });
    if (rank > limits.rank) require_within(&FileLimits::rank, rank, text("tensor \"{}\"", name));
  }

  static bool is_name(FieldKind kind, std::uint32_t tag) {
    return (kind == FieldKind::tensor && TensorField{tag} == TensorField::name) ||
           (kind == FieldKind::value && ValueField{tag} == ValueField::name);
  }

  FileLimits limits = file_limits();
  std::int64_t nodes = 0;
  std::uint64_t bytes = 0;
};

}  // namespace

void check_model_limits(std::string_view model, MemoryBudget& memory) {
  LimitChecker survey;
  try {
    survey.visit(model, FieldKind::model, 1, {});
  } catch (const protozero::exception&) {  // NOLINT(bugprone-empty-catch): the decoder reports it
  }
  memory.add(model.size() + survey.bytes);
}

}  // namespace spool::detail::onnx
