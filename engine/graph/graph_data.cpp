#include "graph/graph_data.hpp"

#include "runtime/hash_index.hpp"
#include "tensor/outside_writes.hpp"

namespace spool::detail {

Port port_of(const GraphData& graph, ValueId id) {
  Port port{graph.values[id].name, graph.type(id).dtype(), {}};
  for (const Dim dim : graph.type(id).shape()) {
    const auto named = graph.size_names.find(dim);
    port.shape.push_back(is_known(dim) ? Size(dim) : Size(named == graph.size_names.end() ? "?" : named->second));
  }
  return port;
}

std::string describe(const Port& port) {
  std::vector<std::string> sizes;
  for (const Size& size : port.shape) sizes.push_back(size.is_fixed() ? std::to_string(size.fixed()) : size.name());
  return text("{}[{}]", port.dtype, join(sizes));
}

bool has_effects(const OpDef& op, const Attrs& attrs) {
  const auto runs_effects = [](const Attr& attr) {
    const auto* subgraph = std::get_if<Subgraph>(&attr.value);
    // A subgraph that is only a gradient rule does not run with its node.
    return subgraph && (*subgraph)->has_effects && attr.name != "rule";
  };
  return !op.is_pure() || std::any_of(attrs.items().begin(), attrs.items().end(), runs_effects);
}

std::vector<bool> live_nodes(const GraphData& graph) {
  std::vector<bool> used(graph.values.size());
  for (const ValueId output : graph.outputs) used[output] = true;
  for (const Parameter& parameter : graph.parameters) used[parameter.update] = true;
  std::vector<bool> live(graph.nodes.size());
  for (std::size_t n = graph.nodes.size(); n-- > 0;) {
    const Node& node = graph.nodes[n];
    live[n] = graph.has_effects && has_effects(*node.op, node.attrs);
    for (std::uint32_t j = 0; j < node.outputs; ++j) live[n] = live[n] || used[node.first_output + j];
    if (!live[n]) continue;
    for (const ValueId input : node.inputs) used[input] = true;
  }
  return live;
}

std::size_t hash_of(const GraphData& graph) {
  std::size_t hash = 0;
  const auto add = [&](std::size_t value) { hash = mix_hash(hash, value); };
  for (const Node& node : graph.nodes) {
    add(std::hash<const OpDef*>()(node.op));
    std::for_each(node.inputs.begin(), node.inputs.end(), add);
    for (const Attr& attr : node.attrs.items()) {
      const auto* subgraph = std::get_if<Subgraph>(&attr.value);
      add(subgraph ? hash_of(**subgraph) : hash_of(Attrs{attr}));
    }
  }
  for (const ValueId constant : graph.constants) add(hash_of_elements(graph.type(constant)));
  std::for_each(graph.outputs.begin(), graph.outputs.end(), add);
  for (const Parameter& parameter : graph.parameters) add(parameter.update);
  return hash;
}

void assign_names(GraphData& graph) {
  HashIndex taken;
  taken.reserve(graph.values.size());
  std::vector<bool> settled(graph.values.size());
  const auto keep = [&](ValueId id) {
    const std::string& name = graph.values[id].name;
    if (settled[id] || name.empty()) return;
    const std::size_t hash = std::hash<std::string>()(name);
    settled[id] = !taken.find(hash, [&](ValueId other) { return graph.values[other].name == name; });
    if (settled[id]) taken.add(hash, id);
  };
  // Many values may share a stem. Counting the suffixes that each stem has used avoids a quadratic search.
  std::unordered_map<std::string, int> copies;
  const auto generate_name = [&](ValueId id, std::string_view prefix, std::size_t number) {
    if (settled[id]) return;
    std::string& name = graph.values[id].name;
    const std::string stem = name.empty() ? std::string(prefix) + std::to_string(number) : name;
    name = stem;
    for (keep(id); !settled[id]; keep(id)) name = stem + '_' + std::to_string(2 + copies[stem]++);
  };
  std::for_each(graph.inputs.begin(), graph.inputs.end(), keep);
  std::for_each(graph.outputs.begin(), graph.outputs.end(), keep);
  for (const Parameter& parameter : graph.parameters) keep(parameter.value);
  for (ValueId id = 0; id < graph.values.size(); ++id) keep(id);

  for (std::size_t i = 0; i < graph.inputs.size(); ++i) generate_name(graph.inputs[i], "x", i);
  for (std::size_t i = 0; i < graph.parameters.size(); ++i) generate_name(graph.parameters[i].value, "p", i);
  for (std::size_t i = 0; i < graph.constants.size(); ++i) generate_name(graph.constants[i], "c", i);
  std::size_t number = 0;
  for (const Node& node : graph.nodes) {
    for (std::uint32_t j = 0; j < node.outputs; ++j) generate_name(node.first_output + j, "v", number++);
  }
}

}  // namespace spool::detail
