#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// A hash of what a graph computes in training: its outputs, its updates and the value named `loss`, as functions of
/// its inputs and parameters. The order and names of other values, the evaluation mode and checks of indices do not
/// count, so a model that another version of the layers has traced still matches its checkpoints.
std::uint64_t training_structure(const GraphData& graph, const std::string& loss);

}  // namespace spool::detail
