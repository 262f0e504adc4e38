// The little linear algebra that the solvers do outside graphs, always in float64.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

namespace spool::detail {

using Vector = std::vector<double>;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline double dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

/// a + factor · b.
inline Vector add_scaled(Vector a, double factor, const Vector& b) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] += factor * b[i];
  return a;
}

inline Vector scaled(Vector a, double factor) {
  for (double& element : a) element *= factor;
  return a;
}

inline double largest_magnitude(const Vector& a) {
  return std::accumulate(a.begin(), a.end(), 0.0, [](double most, double x) { return std::max(most, std::abs(x)); });
}

/// The Euclidean norm, even where its square is out of range.
inline double length(const Vector& a) {
  if (const double square = dot(a, a); square > 1e-280 && square < kInfinity) return std::sqrt(square);
  const double unit = largest_magnitude(a);
  if (unit == 0 || std::isinf(unit)) return unit;
  double total = 0;
  for (const double element : a) total += (element / unit) * (element / unit);
  return unit * std::sqrt(total);
}

/// The magnitude of each unknown at `x`. One that is near zero there takes that of its start, up to 1.
inline Vector typical_sizes(Vector x, const Vector& start) {
  for (std::size_t j = 0; j < x.size(); ++j) {
    x[j] = std::max(std::abs(x[j]), start[j] == 0 ? 1 : std::min(1.0, std::abs(start[j])));
  }
  return x;
}

/// The position of the first NaN or infinity, or the size if there is none.
inline std::size_t first_non_finite(const Vector& a) {
  return std::find_if(a.begin(), a.end(), [](double x) { return !std::isfinite(x); }) - a.begin();
}

inline bool all_finite(const Vector& a) { return first_non_finite(a) == a.size(); }

}  // namespace spool::detail
