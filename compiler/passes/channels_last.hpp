#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// Makes a specialised graph's convolutions work on images with their channels last, and keeps that layout through
/// the operators between them. What follows a convolution is folded into it where it can be. A graph that has gradients
/// of convolutions is left as it is.
void put_channels_last(GraphData& graph);

}  // namespace spool::detail
