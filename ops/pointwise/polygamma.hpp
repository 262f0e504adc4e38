// The derivatives of the digamma function. GPU kernels read this too.
#pragma once

#include <cmath>
#include <limits>
#include <numbers>
#include <spool/detail/pointwise/library_functions.hpp>

namespace spool::detail::polygammas {

inline constexpr int kMaxPolynomialOrder = 100;
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kPi = std::numbers::pi;

/// The n-th derivative of π·cot(πx). Each derivative of cot is a polynomial in cot, since cot′ = -(1 + cot²).
SPOOL_GPU inline double cotangent_derivative(int n, double x) {
  double terms[kMaxPolynomialOrder + 3] = {0, 1};
  for (int step = 0; step < n; ++step) {
    double below = 0;
    for (int k = 0; k <= step + 2; ++k) {
      const double own = terms[k];
      terms[k] = -((k - 1) * below + (k + 1) * terms[k + 1]);
      below = own;
    }
  }
  const double fraction = x - std::round(x);
  const double cot = std::abs(fraction) == 0.5 ? 0 : 1 / std::tan(kPi * fraction);
  double sum = 0;
  for (int k = n + 1; k >= 0; --k) sum = sum * cot + terms[k];
  return std::pow(kPi, n + 1.0) * sum;
}

/// n! / |x|ⁿ⁺¹ times `factor`, which may be in range where its parts are not.
SPOOL_GPU inline double pole_term(double n, double x, double factor) {
  const double power = std::pow(std::abs(x), -(n + 1));
  if (n <= 170 && power >= std::numeric_limits<double>::min()) return std::tgamma(n + 1) * (power * factor);
  return std::exp(log_gamma(n + 1) - (n + 1) * std::log(std::abs(x)) + std::log(factor));
}

/// For x ≥ 0: steps up by the recurrence until the terms vanish, or the asymptotic series in Bernoulli numbers has
/// converged.
SPOOL_GPU inline double positive_polygamma(double n, double x) {
  constexpr double kBernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
  const double sign = std::fmod(n, 2) == 0 ? -1 : 1, start = x;
  if (std::isinf(x)) return n == 0 ? x : sign * 0;
  double sum = 0, term = 1;  // In units of the first term, which is n! / startⁿ⁺¹.
  for (int k = 1; x < 15 + 2 * n && term > 1e-20; ++k) {
    sum += term;
    x = start + k;
    term = std::exp(-(n + 1) * std::log1p(k / start));
  }
  double tail = (n == 0 ? -std::log(x) : 1 / n) + 0.5 / x, factor = (n + 1) / (2 * x * x);
  for (int k = 1; k <= 8 && x >= 15 + 2 * n; ++k) {
    tail += kBernoulli[k - 1] * factor;
    factor *= (2.0 * k + n) * (2.0 * k + n + 1) / ((2.0 * k + 1) * (2.0 * k + 2) * x * x);
  }
  return sign * (n == 0 ? sum / start + tail : pole_term(n, start, sum + term * x * tail));
}

SPOOL_GPU inline double value(double n, double x) {
  if (!(n >= 0) || std::isinf(n) || n != std::floor(n) || std::isnan(x)) return kNaN;
  if (x >= 0) return positive_polygamma(n, std::abs(x));
  const bool odd = std::fmod(n, 2) == 1;
  if (x == std::floor(x)) return odd ? std::numeric_limits<double>::infinity() : kNaN;
  const double reflected = (odd ? -1 : 1) * positive_polygamma(n, 1 - x);
  if (n <= kMaxPolynomialOrder) return reflected - cotangent_derivative(static_cast<int>(n), x);
  // At higher orders only the two nearest poles count. Half way between them, those of an even order cancel.
  const double fraction = x - std::round(x);
  if (!odd && std::abs(fraction) == 0.5) return reflected;
  const double ratio = std::pow(std::abs(fraction) / (1 - std::abs(fraction)), n + 1);
  const double poles = pole_term(n, fraction, odd ? 1 + ratio : 1 - ratio);
  return (odd || fraction < 0 ? poles : -poles) + (std::isinf(poles) ? 0 : reflected);
}

}  // namespace spool::detail::polygammas
