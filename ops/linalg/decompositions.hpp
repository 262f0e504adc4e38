// Factorisations of one row-major n × n matrix of doubles, by Eigen. Those up to kMaxSizeOnStack do not allocate.
#pragma once

#include <cmath>
#include <cstdint>

namespace spool::detail {

inline constexpr std::int64_t kMaxSizeOnStack = 32;

/// The product of `factor(i)` for i below `count`. Only the result can overflow or underflow.
template <class Factor>
double product_in_range(std::int64_t count, Factor factor) {
  double product = 1;
  std::int64_t i = 0;
  for (; i < count && std::isnormal(product * factor(i)); ++i) product *= factor(i);
  if (i == count) return product;
  int exponent = 0;
  for (product = std::frexp(product, &exponent); i < count; ++i) {
    int own = 0, carried = 0;
    product = std::frexp(product * std::frexp(factor(i), &own), &carried);
    if (std::isfinite(product)) exponent += own + carried;
  }
  return std::ldexp(product, exponent);
}

struct Determinant {
  double value;
  double log_magnitude;
};
Determinant determinant(const double* a, std::int64_t n);

/// These overwrite the row-major n × columns matrix `b`, and return false if `a` is exactly singular.
bool solve_in_place(const double* a, std::int64_t n, double* b, std::int64_t columns);
bool solve_triangular_in_place(const double* a, std::int64_t n, bool lower, double* b, std::int64_t columns);

/// Overwrites a symmetric matrix with its lower factor. Returns false unless it is positive definite.
bool cholesky_in_place(double* a, std::int64_t n);

/// Overwrites a symmetric matrix with its eigenvectors, as columns. Returns false if the iteration fails.
bool eigenvectors_in_place(double* a, std::int64_t n, double* values);

}  // namespace spool::detail
