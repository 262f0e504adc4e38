#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// Replaces runs of ordinary nodes in a specialised graph with single kernels: softmax, log-softmax,
/// layer norm and cross-entropy as they are written out by hand, attention, and a matrix product with its bias and
/// activation. A run is replaced only if nothing else reads its intermediate values.
void match_patterns(GraphData& graph);

/// Only the written-out softmax, log-softmax and layer norm. These become operators that have gradients and can be
/// saved, so this suits a graph with named sizes that is yet to be differentiated. It must update no parameter.
void match_normalizations(GraphData& graph);

}  // namespace spool::detail
