// When standardising a row takes extra passes, and the scale that they work in. GPU kernels read this too.
#pragma once

#include <spool/detail/compiler.h>

namespace spool::detail {

/// Whether a row's directly computed mean and variance are accurate enough. They are not if its squares left the range
/// of T, or if the mean is so far from zero that its rounding error is significant beside the deviations. `padded` is
/// the variance plus epsilon.
template <class T>
SPOOL_ALWAYS_INLINE SPOOL_GPU inline bool is_ordinary_row(double mean, double padded) {
  constexpr double kMin = sizeof(T) == 4 ? 0x1p-100 : 0x1p-900;
  return mean * mean <= 64 * padded && padded > kMin && padded < 1 / kMin;
}

/// A power of two that brings a row's largest magnitude near 1, as far as epsilon can be scaled with it.
template <class T>
SPOOL_ALWAYS_INLINE SPOOL_GPU inline double row_unit(double peak, double epsilon) {
  constexpr double kMax = sizeof(T) == 4 ? 0x1p120 : 0x1p1016;
  double unit = 1;
  while (peak * unit > 256 && unit > 1 / kMax) unit /= 256;
  while (peak * unit < 1 && epsilon * unit * unit < 1 && unit < kMax) unit *= 256;
  return unit;
}

}  // namespace spool::detail
