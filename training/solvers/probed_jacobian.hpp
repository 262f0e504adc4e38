// A sparse Jacobian from nothing but its products with vectors, for a function that cannot be traced.
#pragma once

#include <functional>
#include <spool/sparse.hpp>

#include "solvers/vectors.hpp"

namespace spool::detail {

class ProbedJacobian {
 public:
  using Product = std::function<Vector(const Vector&)>;

  /// `epsilon` is the products' rounding unit.
  explicit ProbedJacobian(double epsilon) : tolerance_(std::pow(epsilon, 2.0 / 3)) {}

  /// Sets `pattern` and its `entries`. It first tries the pattern of the last call, which one more product tests.
  void evaluate(const Product& times, std::int64_t rows, std::int64_t columns, Csr& pattern, Vector& entries);

 private:
  bool agrees(const Product& times, const Vector& entries) const;
  void find_pattern(const Product& times);

  double tolerance_;
  /// The entries that have been nonzero at any point so far.
  Csr known_;
};

}  // namespace spool::detail
