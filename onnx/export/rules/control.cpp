// Loops, branches, and the operators that only steer a gradient.
#include "control/subgraphs.hpp"
#include "export/rule.hpp"

namespace spool::detail::exporting {
namespace {

Outputs export_if(const Export& node) {
  std::vector<OnnxGraph> branches;
  for (const char* name : {"then_branch", "else_branch"})
    branches.push_back(node.builder.nest(node, name, {}, node.inputs.subspan(1)));
  return node.builder.emit("If", node.inputs.first(1), node.results, {}, std::move(branches));
}

// The results of a scan with no steps, since ONNX Runtime cannot scan an empty axis. Each symbolic size of a stacked
// result is read from an input that has the same symbol.
Vars without_steps(const Export& node, std::size_t states) {
  const auto size_for = [&](Dim size) -> Var {
    if (is_known(size)) return to_tensor({size});
    for (const Var& input : node.inputs) {
      const Dim* found = std::find(dims(input).begin(), dims(input).end(), size);
      if (found != dims(input).end()) return extent(input, found - dims(input).begin());
    }
    fail("the shape of a result is unknown, because there are no steps");
  };
  Vars results = sublist(node.inputs, 0, states);
  for (std::size_t j = states; j < node.outputs; ++j) {
    Vars sizes;
    for (const Dim size : node.results[j].shape) sizes.push_back(size_for(size));
    results.push_back(filled(0, node.results[j].dtype, concat(sizes)));
  }
  return results;
}

Outputs export_scan(const Export& node) {
  const ScanParts parts(node);
  if (parts.length == 0) return without_steps(node, parts.states);
  Vars inputs = sublist(node.inputs, 0, parts.states + parts.sequences);
  Types types;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    types.push_back({node.dtype(i), part(node.shape(i), i < parts.states ? 0 : 1, node.rank(i))});
  // ONNX's Scan takes its number of steps from a sequence, so a scan that has none is given a dummy one.
  const bool counts = parts.sequences == 0;
  if (counts) inputs.push_back(arange(parts.length));
  OnnxGraph body = node.builder.nest(node, "body", types, node.inputs.subspan(types.size()));
  if (counts) body.inputs.push_back(node.builder.add_argument({int64, {}}));

  const std::size_t sequences = inputs.size() - parts.states, stacked = node.outputs - parts.states;
  Attrs attrs{{"num_scan_inputs", static_cast<std::int64_t>(sequences)}};
  if (node.flag("reverse")) attrs = attrs.with("scan_input_directions", Shape(sequences, 1));
  if (node.flag("reverse") && stacked > 0) attrs = attrs.with("scan_output_directions", Shape(stacked, 1));
  return node.builder.emit("Scan", inputs, node.results, attrs, {std::move(body)});
}

}  // namespace

Rules control_rules() {
  return {
      {"Checkpoint",
       [](const Export& node) -> Outputs { return node.builder.apply_graph(*node.graph("body"), node.inputs); }},
      {"CustomGradient", lowered},
      {"ExampleKey", lowered},
      {"If", export_if},
      {"IfTraining", lowered},
      {"Scan", export_scan},
  };
}

}  // namespace spool::detail::exporting
