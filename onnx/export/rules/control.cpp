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

// A stacked result of all zeros. Each symbolic size is read from an input that has the same symbol.
Var zero_rows(const Export& node, std::size_t j) {
  const auto size_for = [&](Dim size) -> Var {
    if (is_known(size)) return to_tensor({size});
    for (const Var& input : node.inputs) {
      const Dim* found = std::find(dims(input).begin(), dims(input).end(), size);
      if (found != dims(input).end()) return extent(input, found - dims(input).begin());
    }
    fail("the shape of a result is unknown if there are no steps");
  };
  Vars sizes;
  for (const Dim size : node.results[j].shape) sizes.push_back(size_for(size));
  return filled(0, node.results[j].dtype, concat(sizes));
}

// ONNX Runtime cannot scan an empty axis.
Vars without_steps(const Export& node, std::size_t states) {
  Vars results = sublist(node.inputs, 0, states);
  for (std::size_t j = states; j < node.outputs; ++j) results.push_back(zero_rows(node, j));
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

// ONNX has no operator that fails, but an index out of range is an error.
Var failing_unless(const Export& node, const Var& value, const Var& holds) {
  return node.emit("Gather", {unsqueeze(value, {0}), cast(!holds, int64)}, {value.dtype(), dims(value)});
}

// A Loop's body is given the number of the step and the condition, and then the values that it carries. The condition
// is not among the Loop's outputs, so it is carried as well.
Outputs export_while(const Export& node) {
  const ScanParts parts(node);
  const Types types(node.results.begin(), node.results.begin() + parts.states);
  OnnxGraph body = node.builder.nest(node, "body", types, node.inputs.subspan(parts.states), {0});
  body.inputs.insert(body.inputs.begin(),
                     {node.builder.add_argument({int64, {}}), node.builder.add_argument({boolean, {}})});
  Types written = node.results;
  for (Type& stacked : std::span(written).subspan(parts.states)) stacked.shape[0] = fresh_symbol();
  const Vars inputs = joined({scalar(parts.length), node[0]}, node.inputs.first(parts.states));
  Vars results = node.builder.emit("Loop", inputs, written, {}, {std::move(body)});
  // The rows are padded as a vector, because without a step ONNX Runtime does not know their shape.
  for (std::size_t j = parts.states; j < results.size(); ++j) {
    const Var padding = zero_rows(node, j), size = extent(padding, 0, padding.rank());
    const Var padded = concat({reshape(results[j], {-1}), reshape(padding, {size})});
    results[j] = reshape_like(slice(padded, 0, 0, size), padding);
  }
  if (!node.has("message")) return results;
  const Var stopped = !results[0];
  for (Var& result : results) result = failing_unless(node, result, stopped);
  return results;
}

}  // namespace

Rules control_rules() {
  return {
      {"Check", [](const Export& node) -> Outputs { return failing_unless(node, node[0], node[1]); }},
      {"Checkpoint",
       [](const Export& node) -> Outputs { return node.builder.apply_graph(*node.graph("body"), node.inputs); }},
      {"CustomGradient", lowered},
      {"LinearSolve", lowered},
      {"ExampleKey", lowered},
      {"If", export_if},
      {"IfTraining", lowered},
      {"Scan", export_scan},
      {"While", export_while},
  };
}

}  // namespace spool::detail::exporting
