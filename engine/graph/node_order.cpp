#include "graph/node_order.hpp"

#include <algorithm>
#include <numeric>

#include "op/origin.hpp"

namespace spool::detail {
namespace {

using Ranks = std::vector<std::uint32_t>;
constexpr std::uint32_t kNever = UINT32_MAX;

// By node: when a depth-first walk from the graph's results finishes with it.
Ranks depth_first_ranks(const GraphData& graph) {
  Ranks producers(graph.values.size(), kNever), ranks(graph.nodes.size(), kNever);
  std::vector<ValueId> roots = graph.outputs;
  for (const Parameter& parameter : graph.parameters) roots.push_back(parameter.update);
  for (std::uint32_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    std::fill_n(producers.begin() + node.first_output, node.outputs, n);
    if (graph.has_effects && node.outputs > 0 && has_effects(*node.op, node.attrs)) roots.push_back(node.first_output);
  }
  std::uint32_t finished = 0;
  std::vector<std::pair<std::uint32_t, std::size_t>> path;  // Each node, and its next input.
  const auto visit = [&](ValueId id) {
    if (producers[id] != kNever && ranks[producers[id]] == kNever) path.emplace_back(producers[id], 0);
  };
  for (const ValueId root : roots) {
    for (visit(root); !path.empty();) {
      auto& [n, next] = path.back();
      if (next < graph.nodes[n].inputs.size()) {
        visit(graph.nodes[n].inputs[next++]);
      } else {
        ranks[n] = finished++;
        path.pop_back();
      }
    }
  }
  return ranks;
}

// By value: how many reads come before its first.
Ranks first_uses(const GraphData& graph) {
  Ranks uses(graph.values.size(), kNever);
  std::uint32_t reads = 0;
  const auto read = [&](ValueId id) { uses[id] = std::min(uses[id], reads++); };
  for (const Node& node : graph.nodes) std::ranges::for_each(node.inputs, read);
  std::ranges::for_each(graph.outputs, read);
  return uses;
}

void sort_by(std::span<std::uint32_t> items, const Ranks& ranks) {
  std::sort(items.begin(), items.end(),
            [&](std::uint32_t a, std::uint32_t b) { return std::pair(ranks[a], a) < std::pair(ranks[b], b); });
}

template <class Visit>
void for_each_reference(GraphData& graph, const Visit& visit) {
  for (Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, visit);
    visit(node.first_output);
  }
  for (Parameter& parameter : graph.parameters) {
    visit(parameter.value);
    visit(parameter.update);
  }
  std::ranges::for_each(graph.inputs, visit);
  std::ranges::for_each(graph.outputs, visit);
}

// Gives the values of `order` new ids, in that order, and drops all others. A node's outputs must stay consecutive.
void renumber_values(GraphData& graph, const std::vector<ValueId>& order) {
  std::vector<ValueId> renumbered(graph.values.size());
  std::vector<Value> values;
  values.reserve(order.size());
  for (const ValueId id : order) {
    renumbered[id] = static_cast<ValueId>(values.size());
    values.push_back(std::move(graph.values[id]));
  }
  graph.values = std::move(values);
  for_each_reference(graph, [&](ValueId& id) { id = renumbered[id]; });
  for (ValueId& id : graph.constants) id = renumbered[id];
}

void reorder_nodes(GraphData& graph, const Ranks& order) {
  std::vector<Node> nodes;
  nodes.reserve(order.size());
  for (const std::uint32_t n : order) {
    Node& node = nodes.emplace_back(std::move(graph.nodes[n]));
    if (node.origin->node != n || node.origin->op != node.op || n + 1 == nodes.size()) continue;
    auto moved = std::make_shared<Origin>(*node.origin);
    moved->node = std::ssize(nodes) - 1;
    node.origin = std::move(moved);
  }
  graph.nodes = std::move(nodes);

  std::vector<ValueId> values = graph.inputs;
  for (const Parameter& parameter : graph.parameters) values.push_back(parameter.value);
  values.insert(values.end(), graph.constants.begin(), graph.constants.end());
  for (const Node& node : graph.nodes) {
    for (std::uint32_t j = 0; j < node.outputs; ++j) values.push_back(node.first_output + j);
  }
  renumber_values(graph, values);
}

}  // namespace

void prune(GraphData& graph) {
  const std::vector<bool> live = live_nodes(graph);
  std::vector<bool> kept(graph.values.size());
  std::vector<Node> nodes;
  for (std::size_t n = 0; n < live.size(); ++n) {
    if (!live[n]) continue;
    nodes.push_back(std::move(graph.nodes[n]));
    std::fill_n(kept.begin() + nodes.back().first_output, nodes.back().outputs, true);
  }
  graph.nodes = std::move(nodes);
  for_each_reference(graph, [&](ValueId id) { kept[id] = true; });
  std::erase_if(graph.constants, [&](ValueId id) { return !kept[id]; });
  std::vector<ValueId> order;
  for (ValueId id = 0; id < kept.size(); ++id) {
    if (kept[id]) order.push_back(id);
  }
  if (order.size() < kept.size()) renumber_values(graph, order);
}

void sort_expressions(GraphData& graph, const std::vector<std::uint32_t>& starts) {
  if (starts.size() < graph.nodes.size()) {
    const Ranks ranks = depth_first_ranks(graph);
    Ranks order(graph.nodes.size());
    std::iota(order.begin(), order.end(), 0);
    for (std::size_t i = 0; i < starts.size(); ++i)
      sort_by({order.data() + starts[i], order.data() + (i + 1 < starts.size() ? starts[i + 1] : order.size())}, ranks);
    if (!std::ranges::is_sorted(order)) reorder_nodes(graph, order);
  }
  prune(graph);
  sort_by(graph.constants, first_uses(graph));
}

void sort_captures(GraphData& graph, Vars& captures) {
  const std::span<ValueId> inputs = std::span(graph.inputs).last(captures.size());
  Vars by_value(graph.values.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) by_value[inputs[i]] = std::move(captures[i]);
  sort_by(inputs, first_uses(graph));
  for (std::size_t i = 0; i < inputs.size(); ++i) captures[i] = std::move(by_value[inputs[i]]);
}

}  // namespace spool::detail
