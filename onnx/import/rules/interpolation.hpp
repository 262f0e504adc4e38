// The filters that Resize and GridSample share.
#pragma once

#include <spool/ops.hpp>

namespace spool::detail::onnx {

/// How far the taps at whole `offsets` are from a point that lies `fraction` past offset 0. Unlike abs(), it keeps
/// its slope where the point meets a tap.
inline Var tap_distances(const Var& offsets, const Var& fraction) {
  return where(offsets > 0, offsets - fraction, fraction - offsets);
}

inline Var linear_filter(const Var& distance) { return clip(1 - distance, 0, 1); }

/// Keys' cubic, whose slope at a distance of 1 is `a`.
inline Var cubic_filter(const Var& distance, double a) {
  const Var inner = ((a + 2) * distance - (a + 3)) * square(distance) + 1;
  const Var outer = a * (distance - 1) * square(distance - 2);
  return where(distance <= 1, inner, where(distance < 2, outer, 0));
}

}  // namespace spool::detail::onnx
