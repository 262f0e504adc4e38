// Gives NaN for a derivative that does not exist, and only to the results that lack one.
#pragma once

#include <spool/detail/eigen/values.hpp>

namespace spool::detail::eigen {

/// Leaves the value of `x`, but makes its derivative NaN in every direction in which `cause` changes. The value of
/// `cause` must be zero, where the slopes of the two roots are infinite and their difference is NaN.
template <class S>
void undefine(S& x, const S& cause) {
  if (varies(cause)) x += sqrt(cause) - sqrt(2 * cause);
}

template <class Matrix, class S>
void undefine_column(Matrix& a, Index column, const S& cause) {
  for (Index i = 0; i < a.rows(); ++i) undefine(a(i, column), cause);
}

/// The larger magnitude of the two, in the value and in each tangent.
template <class S>
S envelope(const S& a, const S& b) {
  if constexpr (std::is_floating_point_v<S> || std::is_same_v<S, Real>) {
    return std::max(std::abs(value_of(a)), std::abs(value_of(b)));
  } else {
    auto tangents = a.tangents();
    for (std::size_t i = 0; i < tangents.size(); ++i) tangents[i] = envelope(tangents[i], b.tangent(i));
    return {envelope(a.value(), b.value()), tangents};
  }
}

/// Clears the parts of `x` that are only rounding errors beside the same parts of `scale`.
template <class S>
S without_noise(const S& x, const S& scale) {
  if constexpr (std::is_floating_point_v<S> || std::is_same_v<S, Real>) {
    return std::abs(value_of(x)) <= std::sqrt(kEpsilon<S>) * value_of(scale) ? variation(x) : x;
  } else {
    auto tangents = x.tangents();
    for (std::size_t i = 0; i < tangents.size(); ++i) tangents[i] = without_noise(tangents[i], scale.tangent(i));
    return {without_noise(x.value(), scale.value()), tangents};
  }
}

/// Collects the quantities that must not change if a derivative is to exist, such as the gap between two equal
/// eigenvalues. A Dual shows whether they do. A tracked Real has no direction yet, and so counts as changing.
template <class S>
class Obstacles {
 public:
  /// The quantities will be computed from the entries of `a`, and have their units.
  template <class Matrix>
  explicit Obstacles(const Matrix& a) {
    S entries = 0;
    for (Index j = 0; j < a.cols(); ++j) {
      for (Index i = 0; i < a.rows(); ++i) entries = envelope(entries, a(i, j));
    }
    // A higher derivative also holds products of lower ones.
    scale_ = entries;
    for (int order = max_order<S>(); order > 1 && value_of(entries) > 0; --order) scale_ *= entries / value_of(entries);
  }

  // Each goes in by itself, so that no two cancel.
  void add(const S& x) { undefine(cause_, without_noise(variation(x), scale_)); }

  /// The cause for undefine(), from what was added since the last call.
  S take() { return std::exchange(cause_, S(0)); }

 private:
  S scale_;
  S cause_ = 0;
};

}  // namespace spool::detail::eigen
