// Rewriting a graph node by node, by applying its nodes again.
#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// Gives what stands for a node's outputs. `call` has the node's inputs, and `values` all earlier values by their ids.
using NodeRule = std::function<Vars(const Node& node, const Call& call, const Vars& values)>;

/// The rule that changes nothing.
inline Vars as_written(const Call& call) { return call.with_inputs(call.inputs); }

/// Passes the live nodes through `rule`, under whatever interpreters are active, and gives every value by its id.
/// It writes no updates.
Vars apply_nodes(const GraphData& graph, std::span<const Var> arguments, const NodeRule& rule);

Vars values_at(const Vars& values, std::span<const ValueId> ids);

/// Gives what the nodes read in place of a parameter.
using ParameterRule = std::function<Var(ValueId id, const Var& parameter)>;

/// A new graph from what `rule` makes of the nodes, with the same parameters and names. Its inputs are described by
/// the abstract tensors `types`, or else as before. The rule may assign to parameters that had no update.
GraphData retrace(const GraphData& graph, const NodeRule& rule, std::span<const Tensor> types = {},
                  const ParameterRule& read = {});

/// Whether a node whose input is a matrix gives its transpose.
bool swaps_matrix_axes(const Node& node);

/// For each value, the node that gives it, or null.
std::vector<const Node*> producers_of(const GraphData& graph);

/// Whether a live node of the graph, or of a subgraph at any depth, passes the test.
bool any_node(const GraphData& graph, const std::function<bool(const Node&)>& test);
/// The same for one node and its subgraphs.
bool any_node(const Node& node, const std::function<bool(const Node&)>& test);

}  // namespace spool::detail
