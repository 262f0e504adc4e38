// The geometry that convolution and pooling share.
#pragma once

#include <spool/ops/nn.hpp>

#include "op/op_def.hpp"
#include "runtime/allocation.hpp"

namespace spool::detail {

/// Every list has one entry for each spatial axis.
struct Window {
  /// Reads and checks the attributes, for an input [batch, channels, spatial axes…].
  Window(const Call& call, const Shape& image, const Shape& taps, bool rounds_up = false);

  std::size_t rank() const { return input.size(); }
  /// The distance from the first tap to just past the last.
  Dim reach(std::size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// For each window along an axis, the input positions that it reads. If `transposed`, for each input position, the
  /// windows that read it.
  std::vector<std::vector<std::int64_t>> sources(std::size_t axis, bool transposed) const;

  Shape input, kernel, strides, dilations, before, after, output;
};

/// Labels the axes of a call whose input 0 is an image. The first `independent` line up with the output's, and the
/// spatial ones are ordered.
AxisLabels label_image(const Call& call, const Types& outputs, std::int64_t independent);

/// The attribute `name` with `length` entries of at least `least`, which is also its default.
Shape window_list(const Call& call, std::string_view name, std::size_t length, Dim least);

/// auto_pad, dilations, pads and strides.
std::vector<AttrSpec> window_attrs();

Attrs attrs_from(const WindowOptions& options, std::size_t spatial_rank);

/// Attributes alone can make a table huge, so it comes from the allocator, which may refuse.
using Offsets = AllocatedVector<std::int64_t>;

/// Σ index[axis] · steps[axis] for every index within `counts`, in row-major order.
Offsets grid_offsets(const Shape& counts, const Shape& steps, std::int64_t first = 0);

}  // namespace spool::detail
