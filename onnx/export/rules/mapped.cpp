// Export of the operators in mapping/operator_table.cpp.
#include "export/rule.hpp"
#include "mapping/operator_table.hpp"

namespace spool::detail::exporting {

Outputs mapped(const Export& node) {
  using enum onnx::AttributeMapping::Kind;
  Vars inputs = node.from(0);
  Attrs attrs;
  for (const onnx::AttributeMapping& attribute : onnx::mapping_for(node.op.name).attributes) {
    const std::string_view name = attribute.name;
    switch (attribute.kind) {
      case integer: attrs = attrs.with(name, node.integer(name)); break;
      case flag: attrs = attrs.with(name, node.flag(name)); break;
      case axis: attrs = attrs.with(name, node.axis()); break;
      case axis_input: inputs.emplace_back(scalar(node.axis())); break;
    }
  }
  return node.as(node.op.name, inputs, attrs);
}

Rules mapped_rules() {
  Rules rules;
  for (const onnx::OperatorMapping& mapping : onnx::operator_table()) {
    if (mapping.since <= kOpset) rules.emplace_back(mapping.name, mapped);
  }
  return rules;
}

}  // namespace spool::detail::exporting
