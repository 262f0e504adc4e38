// Walks over a graph that keep a mark for each of its values.
#pragma once

#include <algorithm>

#include "graph/graph_data.hpp"

namespace spool::detail {

inline bool has_marked_output(const Node& node, const std::vector<bool>& marked) {
  const auto first = marked.begin() + node.first_output, last = first + node.outputs;
  return std::find(first, last, true) != last;
}

/// Also marks what the marked values depend on, other than through the operator `barrier`.
inline void mark_sources(const GraphData& graph, std::vector<bool>& marked, const OpDef* barrier = nullptr) {
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!has_marked_output(*node, marked) || node->op == barrier) continue;
    for (const ValueId input : node->inputs) marked[input] = true;
  }
}

/// Also marks whatever reads the elements of a marked value.
inline void mark_readers(const GraphData& graph, std::vector<bool>& marked) {
  for (const Node& node : graph.nodes) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (marked[node.inputs[i]] && !node.op->shape_only.has(i))
        std::fill_n(marked.begin() + node.first_output, node.outputs, true);
    }
  }
}

}  // namespace spool::detail
