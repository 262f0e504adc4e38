// The tails of the normal distribution, for Vars, Reals and Duals. Values and derivatives keep their relative accuracy
// however far out x is.
#pragma once

#include <numbers>
#include <spool/operand.hpp>
#include <spool/real.hpp>

SPOOL_API_BEGIN
namespace spool {

/// exp(x²) · erfc(x), elementwise. It computes in float64, and throws unless `x` is a float.
Var erfcx(const Operand& x);
/// The logarithm of the standard normal distribution function, likewise.
Var log_ndtr(const Operand& x);

namespace detail::tails {

/// From here on erfc is a continued fraction, which so many terms take to the last digit. Its derivatives need no
/// subtraction, whereas 2x · erfcx(x) - 2/√π loses all its digits by x = 10⁸.
inline constexpr double kFar = 4;
inline constexpr int kTerms = 22;

/// `above(x)` where x > threshold, and otherwise `below(x)`. Each sees only its own side.
template <class T, class Below, class Above>
T piecewise(const T& x, double threshold, const Below& below, const Above& above) {
  const auto is_above = x > threshold;
  if constexpr (std::is_same_v<decltype(is_above), const bool>) {
    return is_above ? above(x) : below(x);
  } else {
    if constexpr (requires { is_above.is_traced(); }) {
      if (!is_above.is_traced()) return is_above ? above(x) : below(x);
    }
    return where(is_above, above(where(is_above, x, threshold)), below(where(is_above, threshold, x)));
  }
}

/// 1 / (√π · erfcx(x)), by Laplace's continued fraction.
template <class T>
T fraction(const T& x) {
  T rest = x;
  for (int k = kTerms; k > 0; --k) rest = x + 0.5 * k / rest;
  return rest;
}

template <class T>
T scaled_erfc(const T& x) {
  // Below -7 erfc is 2 to the last digit, and its slope would underflow while the other factor overflows.
  const auto direct = [](const T& y) { return exp(y * y) * erfc(where(y < -7, -7, y)); };
  return piecewise(x, kFar, direct, [](const T& y) { return std::numbers::inv_sqrtpi / fraction(y); });
}

template <class T>
T log_normal_distribution(const T& x) {
  static constexpr double kLogOfTwoRootPi = 1.2655121234846454, kRootHalf = std::numbers::sqrt2 / 2;
  const auto direct = [](const T& y) {
    const T tail = 0.5 * erfc(kRootHalf * where(y < 0, -y, y));
    return where(y < 0, log1p(-tail), log(where(y < 0, 1, tail)));
  };
  const auto in_tail = [](const T& y) { return -0.5 * y * y - log(fraction(kRootHalf * y)) - kLogOfTwoRootPi; };
  return piecewise(-x, kFar / kRootHalf, direct, in_tail);
}

}  // namespace detail::tails

namespace scalars {

/// exp(x²) · erfc(x) for a Real or a Dual.
template <detail::Differentiable S>
S erfcx(const S& x) {
  return detail::tails::scaled_erfc(x);
}
/// The logarithm of the standard normal distribution function, for a Real or a Dual.
template <detail::Differentiable S>
S log_ndtr(const S& x) {
  return detail::tails::log_normal_distribution(x);
}

}  // namespace scalars
}  // namespace spool
SPOOL_API_END
