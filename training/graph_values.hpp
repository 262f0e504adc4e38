// One value of a graph, chosen by its name, as what to minimise.
#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// The value of that name, or for an empty name the only output. `role` says in an error what it is wanted as.
ValueId find_value(const GraphData& graph, const std::string& name, std::string_view role);

/// Which values `results` depend on, other than through the operator `barrier`.
std::vector<bool> needed_for(const GraphData& graph, const std::vector<ValueId>& results,
                             const OpDef* barrier = nullptr);

/// Keeps the inputs that the outputs depend on.
void drop_unneeded_inputs(GraphData& graph);

}  // namespace spool::detail
