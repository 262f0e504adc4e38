#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// The reverse pass reads many large values that are a few additions and products away from one that it keeps anyway,
/// as a clipped, normalised image is from the convolution's result. This computes those again where they are read,
/// which is faster than a trip through memory.
void recompute_cheap_values(GraphData& specialized);

}  // namespace spool::detail
