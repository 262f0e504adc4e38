#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// Turns each product with a widened narrow matrix into a NarrowMatMul, and each lookup in one into a NarrowGather.
/// Gives nothing if the graph has neither.
std::optional<GraphData> with_narrow_weights_fused(const GraphData& graph);

}  // namespace spool::detail
