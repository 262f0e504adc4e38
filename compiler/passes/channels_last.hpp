#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// Makes a specialised graph's convolutions and their gradients work on images with their channels last, and keeps that
/// layout through the operators between them. What follows a convolution is folded into it where it can be.
void put_channels_last(GraphData& graph);

}  // namespace spool::detail
