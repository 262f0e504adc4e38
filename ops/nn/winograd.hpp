// Winograd's method for 3 × 3 filters, which takes 2.25 or 4 times fewer products than the direct one. See Lavin and
// Gray, Fast Algorithms for Convolutional Neural Networks (2015).
//
// A tile of the input and each filter are evaluated at a grid of points. At each point the convolution is then one
// matrix product over the channels, and interpolating the products gives a tile of the output.
#pragma once

#include "nn/channels_last.hpp"

namespace spool::detail {

/// The fastest side for the tiles, or 0 where the direct method is better.
std::int64_t best_winograd_side(const PackedConvolution& convolution, bool packs_at_each_run);

/// The transforms would spread an infinity or a NaN beyond the windows that hold it. So the packed weights go on with
/// those of the direct method, which runs if a result is not finite.
std::int64_t winograd_size(const PackedConvolution& convolution);
Kernel bind_winograd_packing(const PackedConvolution& convolution, Kernel direct);
Kernel bind_winograd(const PackedConvolution& convolution, Kernel direct);

}  // namespace spool::detail
