// Where a convolution's products read, as the tables of a gathered product: see cpu/kernel_table.hpp.
#pragma once

#include "nn/window.hpp"

namespace spool::detail {

/// Results that are all sums over the same taps. The offsets count positions of one channel.
struct Phase {
  /// For each result: where its taps start from in the padded source, and its own position. There are no targets if
  /// the results are all of them, in order.
  Offsets corners, targets;
  /// For each tap: how far it reads from the corner, and its index in the filter.
  Offsets offsets, taps;
};

struct Taps {
  /// The adjoint reads dY and gives dX. Under a stride, only some taps ever land on a position of x. Positions that are
  /// equal modulo the stride share their taps, so each such phase is a small convolution with no wasted work.
  Taps(const Window& window, bool is_adjoint);

  /// The sizes of the source with its border of zeros, and the width of that border at the start of each axis.
  Shape padded, before;
  std::vector<Phase> phases;
};

/// a[i] · a_scale + b[j] · b_scale for every i and j, in row-major order.
Offsets outer_sums(const Offsets& a, std::int64_t a_scale, const Offsets& b, std::int64_t b_scale);

/// 0, 1, … up to but without `count`.
inline Offsets counting(std::int64_t count) { return grid_offsets({count}, {1}); }

/// A step between positions with room for `channels`. At a multiple of 128, all positions would share a few sets of the
/// cache.
constexpr std::int64_t staggered_step(std::int64_t channels) { return channels + (channels % 128 == 0 ? 16 : 0); }

/// Copies images into the middle of larger ones, whose border the caller has set to zero.
class ImagePadding {
 public:
  /// Unless they are planar, images have their channels last, and `position_step` elements for each padded position.
  ImagePadding(DType dtype, const Taps& taps, const Shape& plane, std::int64_t channels, bool is_planar,
               std::int64_t position_step);

  /// For one image. It is 0 if the images serve as they are.
  std::size_t bytes() const { return bytes_; }
  /// Gives the padded images, which are in `room` unless they needed no copy.
  const std::byte* operator()(const void* images, std::int64_t count, std::byte* room) const;

  /// In the padded images.
  std::int64_t image_step, channel_step, position_step;

 private:
  std::size_t source_bytes_, bytes_ = 0, interior_ = 0;
  std::optional<StridedCopy> copy_;
};

}  // namespace spool::detail
