#include "graph_values.hpp"

#include <spool/solvers.hpp>

#include "graph/imported_names.hpp"
#include "graph/marks.hpp"
#include "runtime/text.hpp"

namespace spool::detail {
namespace {

// Each * matches any text. Taking the earliest place for each part between two of them never loses a match.
bool fits_pattern(std::string_view name, std::string_view pattern) {
  std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return name == pattern;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  name.remove_prefix(star);
  for (pattern.remove_prefix(star + 1); (star = pattern.find('*')) != std::string_view::npos;
       pattern.remove_prefix(star + 1)) {
    const std::size_t at = name.find(pattern.substr(0, star));
    if (at == std::string_view::npos) return false;
    name.remove_prefix(at + star);
  }
  return name.ends_with(pattern);
}

}  // namespace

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

std::vector<std::string> parameter_names(const GraphData& graph) {
  std::vector<std::string> names;
  for (const Parameter& parameter : graph.parameters) names.push_back(graph.values[parameter.value].name);
  return names;
}

// Every pattern must match, because one that does not is most likely misspelt.
std::set<std::string> matching(const std::vector<std::string>& patterns, const std::vector<std::string>& names) {
  std::set<std::string> matches;
  for (const std::string& pattern : patterns) {
    const auto fits = [&](const std::string& name) {
      return fits_pattern(name, pattern) || fits_pattern(own_name(name), pattern);
    };
    if (std::none_of(names.begin(), names.end(), fits)) {
      fail("the graph has no parameter \"{}\"{}", pattern, suggestion(pattern, names));
    }
    std::copy_if(names.begin(), names.end(), std::inserter(matches, matches.end()), fits);
  }
  return matches;
}

NamedTensors in_own_layout(const NamedTensors& parameters) {
  NamedTensors tensors;
  for (const auto& [name, value] : parameters) {
    const std::string own(own_name(name));
    if (own != name && value.rank() == 2 && !parameters.contains(own)) {
      tensors[own] = value.transposed({1, 0});
    } else if (!name.starts_with(kOwnKeyPrefix)) {
      tensors[name] = value;
    }
  }
  return tensors;
}

GraphData with_parameters_as_inputs(GraphData graph, const std::vector<std::string>& names) {
  std::map<std::string_view, ValueId> ids;
  for (const Parameter& parameter : graph.parameters) ids[graph.values[parameter.value].name] = parameter.value;
  std::vector<bool> moved(graph.values.size());
  for (const std::string& name : names) moved[graph.inputs.emplace_back(ids.at(name))] = true;
  std::erase_if(graph.parameters, [&](const Parameter& parameter) { return moved[parameter.value]; });
  return graph;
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
