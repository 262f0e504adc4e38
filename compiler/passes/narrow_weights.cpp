#include "passes/narrow_weights.hpp"

#include <map>

#include "core/shapes.hpp"
#include "modes/retrace.hpp"

namespace spool::detail {
namespace {

// A matrix that a Cast or a Dequantize has widened, and what has been done to it since.
struct Widened {
  const Node* widening;
  bool is_transposed = false;
  bool is_stopped = false;
};

std::map<ValueId, Widened> find_widened(const GraphData& graph) {
  std::map<ValueId, Widened> found;
  for (const Node& node : graph.nodes) {
    const Tensor& type = graph.type(node.first_output);
    if (type.dtype() != float32 || type.rank() != 2 || node.inputs.empty()) continue;
    if (is_narrow(graph.type(node.inputs[0]).dtype()) && is_builtin<"Cast", "Dequantize">(*node.op))
      found[node.first_output] = {&node};
    if (!found.contains(node.inputs[0]) || !is_builtin<"Identity", "StopGradient", "Transpose">(*node.op)) continue;
    Widened view = found.at(node.inputs[0]);
    view.is_transposed ^= swaps_matrix_axes(node);
    view.is_stopped |= is_builtin<"StopGradient">(*node.op);
    found[node.first_output] = view;
  }
  return found;
}

Vars parts_of(const Widened& matrix, const Vars& values) {
  Vars parts = values_at(values, matrix.widening->inputs);
  if (matrix.is_stopped && parts.size() > 1) parts[1] = stop_gradient(parts[1]);
  for (Var& part : parts) {
    if (matrix.is_transposed && part.rank() > 0) part = part.rank() == 1 ? unsqueeze(part, {1}) : transpose(part);
  }
  return parts;
}

}  // namespace

std::optional<GraphData> with_narrow_weights_fused(const GraphData& graph) {
  const auto is_narrow_value = [](const Value& value) { return is_narrow(value.type.dtype()); };
  if (std::ranges::none_of(graph.values, is_narrow_value)) return std::nullopt;
  const std::map<ValueId, Widened> widened = find_widened(graph);
  const auto matrix_read_by = [&](const Node& node) -> const Widened* {
    const bool looks_up = is_builtin<"Gather">(*node.op) && Call{*node.op, {}, node.attrs}.integer("axis") % 2 == 0;
    if (!looks_up && !is_builtin<"MatMul">(*node.op)) return nullptr;
    const auto found = widened.find(node.inputs[looks_up ? 0 : 1]);
    return found == widened.end() ? nullptr : &found->second;
  };
  if (std::ranges::none_of(graph.nodes, matrix_read_by)) return std::nullopt;
  return retrace(graph, [&](const Node& node, const Call& call, const Vars& values) -> Vars {
    const Widened* matrix = matrix_read_by(node);
    if (!matrix) return as_written(call);
    Vars inputs = parts_of(*matrix, values);
    const Attrs attrs = matrix->widening->attrs.without("to");
    if (is_builtin<"MatMul">(call.op)) {
      inputs.insert(inputs.begin(), call[0]);
      return {builtin<"NarrowMatMul">()(inputs, attrs)};
    }
    inputs.insert(inputs.begin() + 1, call[1]);
    return {builtin<"NarrowGather">()(inputs, call.flag("from_end") ? attrs : attrs.with("from_end", false))};
  });
}

}  // namespace spool::detail
