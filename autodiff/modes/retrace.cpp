#include "modes/retrace.hpp"

#include "core/builtins.hpp"
#include "graph/trace.hpp"

namespace spool::detail {
namespace {

void fill_in_nodes(const GraphData& graph, Vars& values, const NodeRule& rule) {
  const std::vector<bool> live = live_nodes(graph);
  for (std::size_t n = 0; n < graph.nodes.size(); ++n) {
    if (!live[n]) continue;
    const Node& node = graph.nodes[n];
    const Vars inputs = values_at(values, node.inputs);
    const Scoped origin(context.origin, &node.origin);
    const Vars results = rule(node, {*node.op, inputs, node.attrs, node.outputs}, values);
    std::copy_n(results.begin(), node.outputs, values.begin() + node.first_output);
  }
}

}  // namespace

Vars values_at(const Vars& values, std::span<const ValueId> ids) {
  Vars chosen;
  for (const ValueId id : ids) chosen.push_back(values[id]);
  return chosen;
}

Vars apply_nodes(const GraphData& graph, std::span<const Var> arguments, const NodeRule& rule) {
  Vars values(graph.values.size());
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) values[graph.inputs[i]] = arguments[i];
  for (const Parameter& parameter : graph.parameters) values[parameter.value] = parameter.var;
  for (const ValueId id : graph.constants) values[id] = graph.type(id);
  fill_in_nodes(graph, values, rule);
  return values;
}

GraphData retrace(const GraphData& graph, const NodeRule& rule, std::span<const Tensor> types,
                  const ParameterRule& read) {
  const EagerScope apart_from_the_caller;
  Tracer tracer(Tracer::Scope::top_level);
  GraphData& made = tracer.graph();
  made.size_names = graph.size_names;
  made.metadata = graph.metadata;
  made.device = graph.device;

  Vars values(graph.values.size());
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const Value& input = graph.values[graph.inputs[i]];
    values[graph.inputs[i]] = tracer.add_input(input.name, types.empty() ? input.type : types[i]);
  }
  for (const Parameter& parameter : graph.parameters) {
    tracer.name(parameter.var) = graph.values[parameter.value].name;
    values[parameter.value] = read ? read(parameter.value, parameter.var) : parameter.var;
    if (!cell_of(values[parameter.value]))
      tracer.name(values[parameter.value]) = graph.values[parameter.value].name + ".wide";
  }
  for (const ValueId id : graph.constants) values[id] = tracer.add_constant(graph.values[id].name, graph.type(id));
  fill_in_nodes(graph, values, rule);

  for (ValueId id = 0; id < values.size(); ++id) {
    if (values[id].defined() && !cell_of(values[id]) && tracer.name(values[id]).empty())
      tracer.name(values[id]) = graph.values[id].name;
  }
  // An output or update that is a parameter means its value before the updates below.
  for (Var& value : values) {
    if (cell_of(value)) value = tracer.lift(value);
  }
  // Var::assign() would count as a write to the parameter, and so upset a tape that has saved it.
  for (std::size_t i = 0; i < graph.parameters.size(); ++i) {
    const Parameter& parameter = graph.parameters[i];
    if (parameter.update != parameter.value) made.parameters[i].update = slot_of(tracer.lift(values[parameter.update]));
  }

  const Vars outputs = values_at(values, graph.outputs);
  std::vector<std::string> names;
  for (const ValueId id : graph.outputs) names.push_back(graph.values[id].name);
  if (std::count(names.begin(), names.end(), "") == 0) return data_of(finish_graph(tracer, outputs, names));
  GraphData unnamed = tracer.finish(outputs);
  prune(unnamed);
  return unnamed;
}

bool swaps_matrix_axes(const Node& node) {
  const auto* order = std::get_if<Shape>(node.attrs.find("perm"));
  return is_builtin<"Transpose">(*node.op) && (!order || order->empty() || (*order)[0] % 2 != 0);
}

std::vector<const Node*> producers_of(const GraphData& graph) {
  std::vector<const Node*> producers(graph.values.size());
  for (const Node& node : graph.nodes) std::fill_n(producers.begin() + node.first_output, node.outputs, &node);
  return producers;
}

bool any_node(const GraphData& graph, const std::function<bool(const Node&)>& test) {
  const std::vector<bool> live = live_nodes(graph);
  for (std::size_t n = 0; n < graph.nodes.size(); ++n) {
    if (live[n] && any_node(graph.nodes[n], test)) return true;
  }
  return false;
}

bool any_node(const Node& node, const std::function<bool(const Node&)>& test) {
  const auto holds_one = [&](const Attr& attr) {
    const auto* subgraph = std::get_if<Subgraph>(&attr.value);
    return subgraph && any_node(**subgraph, test);
  };
  return test(node) || std::any_of(node.attrs.items().begin(), node.attrs.items().end(), holds_one);
}

}  // namespace spool::detail
