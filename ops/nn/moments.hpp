// The mean and variance for normalisations that are composites. They hold for a constant and for any finite values.
#pragma once

#include "core/builtins.hpp"

namespace spool::detail {

/// A power of two by which to multiply values whose magnitudes sum to `size`, so that their squares are in range.
/// Small values are left alone if `epsilon` outweighs their squares. No gradient passes.
Var unit_for(const Var& size, double epsilon);

/// Over some axes, which all the members keep.
struct Moments {
  /// `epsilon` is what the caller adds to the variance.
  Moments(const Var& x, const Axes& axes, double epsilon);

  Var mean() const { return centre + offset / unit; }
  Var variance() const { return scaled_variance / unit / unit; }
  /// √(variance + epsilon) · unit.
  Var scaled_deviation(double epsilon) const { return sqrt(scaled_variance + epsilon * unit * unit); }

  /// A value near the mean, which is exact for a constant. Like `unit`, it has no gradient.
  Var centre;
  Var unit;
  /// (x - centre) · unit, with its mean and its variance.
  Var scaled, offset, scaled_variance;
};

}  // namespace spool::detail
