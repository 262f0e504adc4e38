#include "solvers/quantiles.hpp"

#include <cmath>
#include <limits>
#include <numbers>

namespace spool::detail {
namespace {

// Where a rising function reaches `target` in [0, high], to the last bit.
template <class F>
double bisect(const F& f, double target, double high) {
  double low = 0;
  while (true) {
    const double middle = (low + high) / 2;
    if (middle == low || middle == high) return middle;
    (f(middle) < target ? low : high) = middle;
  }
}

// P(|T| ≤ √n · tan(angle)). For a whole number n of degrees of freedom it is a finite series in the angle's cosine.
double student_probability(double angle, std::int64_t n) {
  const bool odd = n % 2 == 1;
  const double cosine = std::cos(angle);
  double term = odd ? cosine : 1, series = 0;
  for (std::int64_t power = odd ? 1 : 0; power <= n - 2 && series + term != series; power += 2) {
    series += term;
    term *= cosine * cosine * static_cast<double>(power + 1) / static_cast<double>(power + 2);
  }
  return odd ? (angle + std::sin(angle) * series) * 2 / std::numbers::pi : std::sin(angle) * series;
}

}  // namespace

double normal_half_width(double level) {
  constexpr double kBeyondAnyLevel = 10;
  return bisect([](double z) { return std::erf(z / std::numbers::sqrt2); }, level, kBeyondAnyLevel);
}

double student_half_width(double level, std::int64_t degrees_of_freedom) {
  if (degrees_of_freedom < 1) return std::numeric_limits<double>::quiet_NaN();
  const auto probability = [&](double angle) { return student_probability(angle, degrees_of_freedom); };
  return std::sqrt(static_cast<double>(degrees_of_freedom)) *
         std::tan(bisect(probability, level, std::numbers::pi / 2));
}

}  // namespace spool::detail
