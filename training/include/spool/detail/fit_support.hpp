// What spool fit needs besides the solver. It is not part of the library's stable interface.
#pragma once

#include <spool/graph.hpp>

SPOOL_API_BEGIN
namespace spool::detail {

/// A graph that gives one float value of `graph`, by default its only output. It shares the parameters, has no
/// updates, and keeps only the inputs that the value needs.
Graph graph_of_value(const Graph& graph, const std::string& name);

/// What Fit::names will be for these parameters.
std::vector<std::string> element_names(const Vars& parameters);

}  // namespace spool::detail
SPOOL_API_END
