// The norms that avoid overflow. Eigen's pass over zeros, in which a norm has no slope but does have curvature.
#pragma once

#include <spool/detail/eigen/values.hpp>

namespace spool::scalars {

/// Adds a row or column to the sum behind stableNorm(). Eigen calls this unqualified, so lookup finds it here.
template <class Vector, detail::Differentiable S>
void stable_norm_impl_inner_step(const Vector& expression, S& sum, S& scale, S& inverse_scale) {
  using detail::eigen::value_of;
  using Number = detail::eigen::Plain<S>;
  const auto& vector = expression.eval();
  // Any scale gives the same norm, so it can be a constant.
  Number largest = value_of(scale);
  for (Eigen::Index i = 0; i < vector.size(); ++i) largest = std::max(largest, std::abs(value_of(vector.coeff(i))));
  if (largest > value_of(scale)) {
    largest = std::clamp(largest, std::numeric_limits<Number>::min(), std::numeric_limits<Number>::max());
    const Number ratio = (scale == 0 ? 1 : value_of(scale)) / largest;
    sum = sum * ratio * ratio;
    scale = largest;
    inverse_scale = 1 / largest;
  }
  for (Eigen::Index i = 0; i < vector.size(); ++i) sum += square(vector.coeff(i) * inverse_scale);
}

}  // namespace spool::scalars

namespace Eigen::internal {

template <spool::detail::Differentiable S>
struct hypot_impl<S> {
  static S run(const S& x, const S& y) { return hypot(x, y); }
};

// hypotNorm() takes magnitudes before this sees the entries.
template <spool::detail::Differentiable S>
struct scalar_hypot_op<S, S> : binary_op_base<S, S> {
  S operator()(const S& x, const S&) const {
    static_assert(spool::detail::kNever<S>, "spool cannot differentiate hypotNorm(): use norm() or stableNorm()");
    return x;
  }
};

}  // namespace Eigen::internal
