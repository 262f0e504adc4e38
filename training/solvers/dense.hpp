// The little linear algebra that the solvers do outside graphs, always in float64.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

namespace spool::detail {

using Vector = std::vector<double>;
/// A matrix, column by column.
using Columns = std::vector<Vector>;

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

/// A linear least-squares problem J·p ≈ -r, diagonalised: J·D⁻¹ = U·S·Vᵀ for a diagonal scaling D.
struct Decomposition {
  /// The singular values that stand out from rounding, largest first.
  Vector singular_values;
  /// For each of those, its column of D⁻¹·V, and its element of Uᵀ·r.
  Columns directions;
  Vector projections;
  /// The other columns of D⁻¹·V, along which J is zero.
  Columns null_directions;
};

/// Decomposes the columns `free` of `jacobian`. Directions have an element for every column, and are zero in the
/// others. Singular values within `cutoff` times the largest count as zero.
Decomposition decompose(const Columns& jacobian, const Vector& residuals, const Vector& scales,
                        const std::vector<std::size_t>& free, double cutoff);

/// The `cutoff` for a Jacobian that was computed with this rounding unit.
inline double rank_cutoff(double epsilon) { return std::pow(epsilon, 0.75); }

/// The scales that give each column unit length. A zero column gets 1.
Vector column_scales(const Columns& jacobian);

}  // namespace spool::detail
