// A function as a graph of the few operators whose use of each axis is known.
#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// Traces `f` on the abstract tensors `types`. It lowers the composites that a tape would lower, so the derivatives
/// stay the same, and folds arithmetic on known sizes. Subgraphs get the sizes of their nodes' inputs.
GraphData trace_flat(const Function& f, std::span<const Tensor> types);

/// Abstract tensors for the inputs of such a node's subgraphs.
std::vector<Tensor> subgraph_types(const Call& call);

}  // namespace spool::detail
