#include "mapping/operator_table.hpp"

#include <algorithm>

namespace spool::detail::onnx {

const std::vector<OperatorMapping>& operator_table() {
  using enum AttributeMapping::Kind;
  // clang-format off
  static const std::vector<OperatorMapping> table = {
      {"Abs"}, {"Neg"}, {"Sign"}, {"Reciprocal"}, {"Ceil"}, {"Floor"}, {"Round"},
      {"Sqrt"}, {"Exp"}, {"Log"}, {"Erf"}, {"Expm1", {}, 29}, {"Log1p", {}, 29},
      {"Sin"}, {"Cos"}, {"Tan"}, {"Asin"}, {"Acos"}, {"Atan"},
      {"Sinh"}, {"Cosh"}, {"Tanh"}, {"Asinh"}, {"Acosh"}, {"Atanh"},
      {"Relu"}, {"Sigmoid"}, {"Softplus"},
      {"Add"}, {"Sub"}, {"Mul"}, {"Div"},
      {"Equal"}, {"Less"}, {"LessOrEqual"}, {"Greater"}, {"GreaterOrEqual"},
      {"Not", {}, 1}, {"And", {}, 7}, {"Or", {}, 7}, {"Xor", {}, 7},
      {"Det"}, {"MatMul", {}, 1},

      {"ArgMax", {{"axis", axis, 0}, {"keepdims", flag, 1}, {"select_last_index", flag, 0}}},
      {"ArgMin", {{"axis", axis, 0}, {"keepdims", flag, 1}, {"select_last_index", flag, 0}}},
      {"Concat", {{"axis", axis}}},
      {"CumSum", {{"axis", axis_input}, {"exclusive", flag, 0}, {"reverse", flag, 0}}},
      {"Flatten", {{"axis", integer, 1}}},
      {"Gather", {{"axis", axis, 0}}},
      {"GatherElements", {{"axis", axis, 0}}},
  };
  // clang-format on
  return table;
}

const OperatorMapping& mapping_for(std::string_view name) {
  const std::vector<OperatorMapping>& table = operator_table();
  return *std::find_if(table.begin(), table.end(), [&](const OperatorMapping& row) { return row.name == name; });
}

}  // namespace spool::detail::onnx
