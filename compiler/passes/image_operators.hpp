// Operators on images with their channels last. They exist only in plans, as those of fused_operators.hpp do.
#pragma once

#include "op/op_def.hpp"

namespace spool::detail {

/// Both have Conv's attributes, the shapes of its "image" and its "filters", and any side of a "winograd" tile. The
/// first lays out the weights for the second, which gives clip(Conv + bias + addend, "low", "high"). If "planar", its x
/// has its channels first. If "adjoint", it gives the gradient of that image from dY.
const OpDef& pack_filters();
const OpDef& convolution_channels_last();

/// With the same attributes: the gradient of the filters, from dY and x.
const OpDef& weight_gradient_channels_last();

/// It has the attributes of the pooling operator that "kind" names, and the shape of that operator's "image".
const OpDef& pooling_channels_last();
/// The gradient of that, from dY and for a maximum x.
const OpDef& pooling_gradient_channels_last();

/// The order of axes that moves an image's channels to the end, and the order that moves them back.
Axes to_channels_last(std::int64_t rank);
Axes to_channels_first(std::int64_t rank);

}  // namespace spool::detail
