// Finishing a traced graph: dropping what is dead, and giving the rest one order under every compiler.
//
// C++ leaves open which operand of `f(a) * g(b)` is evaluated first, and compilers differ. So the nodes of one
// expression in spool's own code, such as a gradient rule or a layer, are put in an order that depends only on the
// wiring. Whatever a user's own code applies stays in its order, on which the memory of a run depends.
#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// Drops the nodes and constants that no output or update depends on.
void prune(GraphData& graph);

/// Sorts the nodes of each expression depth first, and prunes. `starts` has the index of each expression's first node.
/// Constants are then listed in the order of their first use.
void sort_expressions(GraphData& graph, const std::vector<std::uint32_t>& starts);

/// Lists the inputs that stand for `captures`, and those, in the order of their first use.
void sort_captures(GraphData& graph, Vars& captures);

}  // namespace spool::detail
