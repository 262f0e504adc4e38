// Finds training-only behaviour, such as dropout, in a graph that does not mark it with IfTraining. Such a graph was
// built directly from operators, or read from a file without modes.
#pragma once

#include <map>

#include "graph/graph_data.hpp"

namespace spool::detail {

/// A Where that zeroes a value under a random mask. Its expectation is `factor` times `value`.
struct MaskedValue {
  ValueId value;
  double factor;
  /// The shape that the mask is drawn in.
  ValueId shape;
};

/// The graph's dropout, by the output of each Where.
std::map<ValueId, MaskedValue> find_dropout(const GraphData& graph);

/// Zeros and ones that are divided by the probability of a one, so that their expectation is 1.
struct ScaledMask {
  double probability;
  /// The shape that it is drawn in.
  ValueId shape;
};

/// The graph's scaled masks, by the output of each Div.
std::map<ValueId, ScaledMask> find_scaled_masks(const GraphData& graph);

/// The subgraphs of a loop, a branch or a checkpoint. Each takes the node's last inputs, and gives its outputs.
std::vector<const GraphData*> bodies_of(const Node& node);

/// The nodes that carry a parameter's value to its update, those inside bodies_of() them included.
std::vector<const Node*> update_path(const GraphData& graph, const Parameter& parameter);

/// Throws if the outputs depend on random numbers that change between runs, or if an update keeps a statistic of the
/// batch that the rows' results depend on. Either may be meant for training alone.
void require_no_training_behaviour(const GraphData& graph);

}  // namespace spool::detail
