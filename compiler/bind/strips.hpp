// Running a stencil a strip at a time.
//
// Fusion stops wherever a vector is shifted, so a body of pointwise operators, slices and joins would go over whole
// vectors many times. Here the whole body runs on one short strip of its results after another, in the first-level
// cache. Each strip computes for itself the few neighbours that it needs, and inside a vector a join is only a view.
#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// A kernel for a specialised graph, or nothing if it is no stencil over long vectors. No output may share the
/// memory of an input.
std::optional<Kernel> bind_strips(const GraphData& graph);

}  // namespace spool::detail
