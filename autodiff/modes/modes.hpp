// Taking one mode out of a graph that has both.
#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// Whether the node is an IfTraining.
bool is_mode_choice(const Node& node);

/// The graph with the training branch of each IfTraining. The parameters in `held` lose their updates, and the nodes
/// that compute those run in evaluation mode, so that a batch norm with held statistics also uses them.
GraphData in_training(const GraphData& graph, const std::vector<ValueId>& held = {});

/// What to do with dropout and batch norm outside of any IfTraining.
enum class Unmarked { keep, switch_off };

/// The graph with the evaluation branch of each IfTraining. With `switch_off`, this is evaluation_graph().
GraphData in_evaluation(const GraphData& graph, Unmarked unmarked);

/// Turns each mask that is drawn and scaled by hand, `(uniform < p) / p`, into a Dropout of ones. PyTorch writes
/// dropout of whole channels and stochastic depth that way. Gives no graph if there is no such mask.
std::optional<GraphData> with_masks_as_dropout(const GraphData& graph);

}  // namespace spool::detail
