#include "graph_values.hpp"

#include <spool/solvers.hpp>

#include "graph/marks.hpp"
#include "runtime/text.hpp"

namespace spool::detail {

ValueId find_value(const GraphData& graph, const std::string& name, std::string_view role) {
  std::vector<std::string> names;
  if (name.empty()) {
    if (graph.outputs.size() == 1) return graph.outputs[0];
    for (const ValueId id : graph.outputs) names.push_back(graph.values[id].name);
    fail("the graph has {} outputs ({}), so name the {}", names.size(), join(names), role);
  }
  for (const Value& value : graph.values) {
    if (value.name == name) return static_cast<ValueId>(names.size());
    names.push_back(value.name);
  }
  fail("the graph has no value \"{}\"{}", name, suggestion(name, names));
}

std::vector<bool> needed_for(const GraphData& graph, const std::vector<ValueId>& results, const OpDef* barrier) {
  std::vector<bool> needed(graph.values.size());
  for (const ValueId id : results) needed[id] = true;
  mark_sources(graph, needed, barrier);
  return needed;
}

void drop_unneeded_inputs(GraphData& graph) {
  const std::vector<bool> needed = needed_for(graph, graph.outputs);
  std::erase_if(graph.inputs, [&](ValueId id) { return !needed[id]; });
}

}  // namespace spool::detail

spool::Graph spool::residual_graph(const Graph& graph, const std::string& name) {
  using namespace detail;
  GraphData data = data_of(graph);
  const ValueId value = find_value(data, name, "residuals");
  const DType dtype = data.type(value).dtype();
  if (!is_float(dtype)) fail("\"{}\" is {}, but must be a float", data.values[value].name, dtype);
  data.outputs = {value};
  for (Parameter& parameter : data.parameters) parameter.update = parameter.value;
  drop_unneeded_inputs(data);
  return GraphAccess::make(std::make_shared<const GraphData>(std::move(data)));
}
