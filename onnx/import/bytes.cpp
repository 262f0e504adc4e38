#include "import/bytes.hpp"

#include <map>

namespace spool::detail::onnx {
namespace {

bool holds_bytes(const Var& value) { return value.defined() && (value.dtype() == int8 || value.dtype() == uint8); }

// The type to compute in, for each operator that ONNX defines on bytes. Integers wrap when they are narrowed again, as
// they would have in the narrow type. Any other operator either only moves its inputs, or refuses them.
std::optional<DType> computed_type(std::string_view op) {
  static constexpr std::string_view kOnIntegers[] = {
      "Abs",  "Add",   "ArgMax",  "ArgMin",          "BitwiseAnd", "BitwiseNot",  "BitwiseOr", "BitwiseXor", "Clip",
      "Div",  "Equal", "Greater", "GreaterOrEqual",  "Less",       "LessOrEqual", "Max",       "Min",        "Mod",
      "Mul",  "Neg",   "Relu",    "ScatterElements", "ScatterND",  "Sign",        "Sub",       "TopK",       "Trilu",
      "Where"};
  if (std::ranges::count(kOnIntegers, op) > 0) return int32;
  if (op == "MaxPool" || op == "ReduceMax" || op == "ReduceMin") return float32;
  return std::nullopt;
}

}  // namespace

Vars apply_rule(const Rule& rule, const NodeProto& node, Vars inputs, Scope& scope) {
  const auto first = std::ranges::find_if(inputs, holds_bytes);
  const DType narrow = first == inputs.end() ? uint8 : first->dtype();
  const DType wide = first == inputs.end() ? narrow : computed_type(node.op).value_or(narrow);
  for (Var& input : inputs) {
    if (wide != narrow && holds_bytes(input)) input = cast(input, wide);
  }
  OnnxNode view(node, std::move(inputs), scope);
  Vars outputs = rule.lower(view);
  view.check_attributes();
  for (std::size_t j = 0; j < node.outputs.size(); ++j) {
    if (view.has_output(j) && (j >= outputs.size() || !outputs[j].defined())) fail("output {} is not supported", j);
  }
  if (wide != narrow && outputs[0].dtype() == wide) outputs[0] = cast(outputs[0], narrow);
  return outputs;
}

}  // namespace spool::detail::onnx
