// Factorisations of one row-major n × n matrix of doubles, by Eigen. Those up to kLargestOnStack do not allocate.
#pragma once

#include <cstdint>

namespace spool::detail {

inline constexpr std::int64_t kLargestOnStack = 32;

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
