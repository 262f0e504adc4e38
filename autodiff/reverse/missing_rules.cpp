#include "reverse/missing_rules.hpp"

#include "graph/graph_data.hpp"

namespace spool::detail {
namespace {

// For each value, whether a gradient could flow from it to one of the graph's inputs.
std::vector<bool> varying_values(const GraphData& graph) {
  std::vector<bool> varies(graph.values.size());
  const auto mark = [&](ValueId id) { varies[id] = is_float(graph.type(id).dtype()); };
  std::for_each(graph.inputs.begin(), graph.inputs.end(), mark);
  for (const Node& node : graph.nodes) {
    bool flows = false;
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      flows = flows || (varies[node.inputs[i]] && !node.op->shape_only.has(i));
    if (!flows || !node.op->is_differentiable()) continue;
    for (std::uint32_t j = 0; j < node.outputs; ++j) mark(node.first_output + j);
  }
  return varies;
}

}  // namespace

MissingRules::MissingRules(const OperatorNames& operators)
    : Error(text("cannot differentiate, because these operators have no gradient rule: {}",
                 join({operators.begin(), operators.end()}))),
      names(std::make_shared<const OperatorNames>(operators)) {}

void add_missing_rules_in_subgraphs(const OpDef& op, const Attrs& attrs, OperatorNames& names) {
  for (const Attr& attr : attrs.items()) {
    const auto* subgraph = std::get_if<Subgraph>(&attr.value);
    if (!subgraph || !op.execution.evaluate) continue;  // A subgraph that never runs is only a rule.
    const GraphData& graph = **subgraph;
    const std::vector<bool> varies = varying_values(graph);
    std::vector<bool> reached(graph.values.size());
    for (const ValueId output : graph.outputs) reached[output] = varies[output];
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
      const auto outputs = reached.begin() + node->first_output;
      if (std::count(outputs, outputs + node->outputs, true) == 0) continue;
      if (node->op->derivative.kind == Derivative::missing) names.insert(node->op->name);
      add_missing_rules_in_subgraphs(*node->op, node->attrs, names);
      for (const ValueId input : node->inputs) reached[input] = varies[input];
    }
  }
}

}  // namespace spool::detail
