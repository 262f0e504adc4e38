// The gradients of a graph, as another graph or as numbers.
#pragma once

#include <spool/graph.hpp>

SPOOL_API_BEGIN
namespace spool {

/// A graph with the same inputs and parameters, whose outputs are `of` and then the gradient of its sum for each of
/// `wrt`, named like "w_grad". `of` names any float value, and defaults to the only output. `wrt` names inputs or
/// parameters, and defaults to the float parameters.
Graph with_gradients(const Graph& graph, const std::string& of = {}, const std::vector<std::string>& wrt = {});

/// The same results computed now, operator by operator on a tape, and the names that with_gradients() gives them.
std::vector<std::pair<std::string, Var>> eager_gradients(const Graph& graph, const Vars& arguments,
                                                         const std::string& of = {},
                                                         const std::vector<std::string>& wrt = {});

}  // namespace spool
SPOOL_API_END
