#include <algorithm>
#include <spool/detail/fit_support.hpp>

#include "graph/graph_data.hpp"
#include "runtime/text.hpp"

namespace spool::detail {
namespace {

ValueId find_value(const GraphData& graph, const std::string& name) {
  if (name.empty()) {
    if (graph.outputs.size() != 1) fail("the graph has {} outputs, so name the value to use", graph.outputs.size());
    return graph.outputs[0];
  }
  std::vector<std::string> names;
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    if (graph.values[id].name == name) return id;
    names.push_back(graph.values[id].name);
  }
  fail("the graph has no value \"{}\"{}", name, suggestion(name, names));
}

}  // namespace

Graph graph_of_value(const Graph& graph, const std::string& name) {
  GraphData data = data_of(graph);
  const ValueId value = find_value(data, name);
  const DType dtype = data.type(value).dtype();
  if (!is_float(dtype)) fail("\"{}\" is {}, but must be a float", data.values[value].name, dtype);
  data.outputs = {value};
  for (Parameter& parameter : data.parameters) parameter.update = parameter.value;

  std::vector<bool> needed(data.values.size());
  needed[value] = true;
  const std::vector<bool> live = live_nodes(data);
  for (std::size_t n = 0; n < live.size(); ++n) {
    for (const ValueId input : data.nodes[n].inputs) needed[input] = needed[input] || live[n];
  }
  std::erase_if(data.inputs, [&](ValueId input) { return !needed[input]; });
  return GraphAccess::make(std::make_shared<const GraphData>(std::move(data)));
}

}  // namespace spool::detail
