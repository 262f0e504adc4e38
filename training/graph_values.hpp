// The values and parameters of a graph, chosen by their names.
#pragma once

#include <set>
#include <spool/adapters.hpp>
#include <spool/data.hpp>

#include "graph/graph_data.hpp"

namespace spool::detail {

/// The value of that name, or for an empty name the only output. `role` says in an error what it is wanted as.
ValueId find_value(const GraphData& graph, const std::string& name, std::string_view role);

/// Which values `results` depend on, other than through the operator `barrier`.
std::vector<bool> needed_for(const GraphData& graph, const std::vector<ValueId>& results,
                             const OpDef* barrier = nullptr);

std::vector<std::string> parameter_names(const GraphData& graph);

/// The names that fit any of the patterns. Throws if one fits none.
std::set<std::string> matching(const std::vector<std::string>& patterns, const std::vector<std::string>& names);

/// The graph with these of its parameters as its last inputs, and without their updates.
GraphData with_parameters_as_inputs(GraphData graph, const std::vector<std::string>& names);

/// Parameters' values as the program that exported the model has them: transposes undone, and without spool's keys.
NamedTensors in_own_layout(const NamedTensors& parameters);

/// A file of adapters holds their alpha, since they would compute something else under another.
inline NamedTensors::value_type alpha_record(const Lora& lora) { return {"lora_alpha", scalar(lora.alpha())}; }

/// Keeps the inputs that the outputs depend on.
void drop_unneeded_inputs(GraphData& graph);

}  // namespace spool::detail
