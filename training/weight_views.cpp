#include "weight_views.hpp"

#include "core/builtins.hpp"
#include "modes/retrace.hpp"

namespace spool::detail {

std::map<ValueId, WeightView> weight_views(const GraphData& graph) {
  std::map<ValueId, WeightView> views;
  for (const Parameter& parameter : graph.parameters) {
    if (parameter.var.rank() == 2) views[parameter.value] = {parameter.value, false};
  }
  for (const Node& node : graph.nodes) {
    if (node.inputs.empty() || !views.contains(node.inputs[0])) continue;
    const bool widens = is_builtin<"Cast", "Dequantize">(*node.op) && is_narrow(graph.type(node.inputs[0]).dtype()) &&
                        graph.type(node.first_output).dtype() == float32;
    if (!widens && !is_builtin<"Identity", "StopGradient", "Transpose">(*node.op)) continue;
    WeightView view = views.at(node.inputs[0]);
    view.transposed ^= swaps_matrix_axes(node);
    views[node.first_output] = view;
  }
  return views;
}

bool multiplies_matrices(const Node& node) { return is_builtin<"MatMul", "NarrowMatMul">(*node.op); }

bool looks_up_rows(const Node& node) {
  if (is_builtin<"NarrowGather">(*node.op)) return true;
  return is_builtin<"Gather">(*node.op) && Call{*node.op, {}, node.attrs}.integer("axis") == 0;
}

std::vector<MatrixUse> matrix_uses(const GraphData& graph) {
  const std::map<ValueId, WeightView> views = weight_views(graph);
  std::vector<MatrixUse> uses;
  for (const Node& node : graph.nodes) {
    const bool looks_up = looks_up_rows(node);
    for (std::size_t i = 0; i < (multiplies_matrices(node) ? 2U : looks_up ? 1U : 0U); ++i) {
      if (const auto view = views.find(node.inputs[i]); view != views.end())
        uses.push_back({view->second.parameter, looks_up, (i == 1 || looks_up) != view->second.transposed});
    }
  }
  return uses;
}

}  // namespace spool::detail
