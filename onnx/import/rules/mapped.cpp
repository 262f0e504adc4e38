// Import of the operators in mapping/operator_table.cpp.
#include "catalogue.hpp"
#include "import/rules/lists.hpp"
#include "mapping/operator_table.hpp"

namespace spool::detail::onnx {
namespace {

bool has_axis_input(const OperatorMapping& mapping) {
  return std::any_of(mapping.attributes.begin(), mapping.attributes.end(), [](const AttributeMapping& attribute) {
    return attribute.kind == AttributeMapping::Kind::axis_input;
  });
}

Results import_mapped(OnnxNode& node) {
  const OperatorMapping& mapping = mapping_for(node.op());
  const OpDef& own = *catalogue().find(mapping.name);
  Attrs attrs;
  for (const auto& [name, kind, fallback] : mapping.attributes) {
    if (kind == AttributeMapping::Kind::axis_input) continue;
    const std::int64_t value = node.integer(name, fallback);
    attrs = kind == AttributeMapping::Kind::flag ? attrs.with(name, value != 0) : attrs.with(name, value);
  }
  Vars inputs = node.from(0);
  if (!has_axis_input(mapping)) return own(inputs, attrs);
  const Var axis = inputs.back();
  inputs.pop_back();
  return along_axis_input(axis, inputs[0].rank(), [&](int fixed) { return own(inputs, attrs.with("axis", fixed)); });
}

}  // namespace

Rules mapped_rules() {
  Rules rules;
  for (const OperatorMapping& mapping : operator_table()) {
    Arity inputs = catalogue().find(mapping.name)->inputs;
    if (has_axis_input(mapping)) inputs = {inputs.min + 1, inputs.max + 1};
    rules.push_back({mapping.name, inputs, import_mapped, {}, mapping.since});
  }
  return rules;
}

}  // namespace spool::detail::onnx
