#include "loops/bodies.hpp"

#include <spool/plan.hpp>

#include "control/subgraphs.hpp"
#include "graph/marks.hpp"
#include "passes/specialize.hpp"

namespace spool::detail {

std::vector<Tensor> tensors_of(std::span<const Var> vars) {
  std::vector<Tensor> tensors;
  for (const Var& var : vars) tensors.push_back(tensor_of(var));
  return tensors;
}

GraphData extract(GraphData graph, ValueIds inputs, ValueIds outputs) {
  std::vector<bool> given(graph.values.size());
  for (const ValueId input : inputs) given[input] = true;
  std::erase_if(graph.nodes, [&](const Node& node) { return has_marked_output(node, given); });
  graph.inputs = std::move(inputs);
  graph.outputs = std::move(outputs);
  prune(graph);
  return graph;
}

GraphData trace_apart(const Function& f, std::span<const Tensor> types) {
  const EagerScope apart_from_the_caller;
  Tracer tracer(Tracer::Scope::top_level);
  Vars arguments;
  for (const Tensor& type : types) arguments.push_back(tracer.add_input({}, make_abstract(type.dtype(), type.shape())));
  GraphData graph = tracer.finish(f(arguments));
  prune(graph);
  return graph;
}

std::vector<Tensor> input_types(const GraphData& graph) {
  std::vector<Tensor> types;
  for (const ValueId input : graph.inputs) types.push_back(graph.type(input));
  return types;
}

GraphData specialize_body(const Call& scan, const Types& outputs) {
  const ScanParts parts(scan);
  std::vector<Tensor> inputs;
  for (std::size_t i = 0; i < scan.size(); ++i) {
    const bool captured = i >= parts.states + parts.sequences;
    inputs.push_back(captured
                         ? tensor_of(scan[i])
                         : make_abstract(scan.dtype(i), part(scan.shape(i), i < parts.states ? 0 : 1, scan.rank(i))));
  }
  GraphData body = specialize(*scan.graph("body"), inputs);
  for (std::size_t j = 0; j < outputs.size(); ++j) {
    const Shape& shape = outputs[j].shape;
    if (body.type(body.outputs[j]).shape() != part(shape, j < parts.states ? 0 : 1, std::ssize(shape)))
      refuse_varying_shapes(scan);
  }
  return body;
}

}  // namespace spool::detail
