// Convolutions whose images have their channels on the last axis, and whose filters are packed beforehand. Registers
// then run along the channels as they lie in memory, so a layer needs no transposition on either side.
#pragma once

#include "cpu/kernel_table.hpp"
#include "nn/convolution_kernels.hpp"

namespace spool::detail {

struct PackedConvolution : Convolution {
  /// Whether it goes the other way, from the cotangent of y to that of x.
  bool is_adjoint = false;
  /// Whether x alone still has its channels first. That is only for the direct method, and not if is_depthwise().
  bool is_planar = false;
  /// The side of Winograd's tile of outputs, or 0 for the direct method.
  std::int64_t winograd_side = 0;
  bool has_addend = false;
  /// The limits of the results.
  double low = -std::numeric_limits<double>::infinity(), high = std::numeric_limits<double>::infinity();

  /// Of what it reads and of what it writes: the channels in a group, and the sizes of one channel.
  std::int64_t source_channels() const { return is_adjoint ? out_channels : in_channels; }
  std::int64_t result_channels() const { return is_adjoint ? in_channels : out_channels; }
  const Shape& source_plane() const { return is_adjoint ? window.output : window.input; }
  const Shape& result_plane() const { return is_adjoint ? window.input : window.output; }

  /// For the kernel's inputs, from the element at `offset` in the output, which is in the channel `channel`.
  Finish finish(const Buffers& buffers, std::int64_t offset, std::int64_t channel = 0) const;
};

/// From the weights to that many elements.
std::int64_t packed_size(const PackedConvolution& convolution);
Kernel bind_packing(const PackedConvolution& convolution);

/// From x or dY, the packed weights, a bias and any addend.
Kernel bind_packed_convolution(const PackedConvolution& convolution);

/// From dY and x to the gradient of the weights, as they are before they are packed.
Kernel bind_weight_gradient_channels_last(const PackedConvolution& convolution);

std::int64_t in_whole_registers(DType dtype, std::int64_t count);

/// The width of the panels in which a product reads `columns` columns best.
std::int64_t panel_width(DType dtype, std::int64_t columns);

}  // namespace spool::detail
