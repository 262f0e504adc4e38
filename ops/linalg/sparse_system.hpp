// A sparse matrix with its factors, and the pools in which calls of SparseSolve find them again.
//
// A gradient solves with the matrix that was just factorised, a time step may use the same matrix as the last, and
// Newton's method keeps the pattern. A result never depends on what a pool holds, only its cost does.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "linalg/sparse_factors.hpp"

namespace spool::detail {

/// The positions of a square matrix's entries, in any order. Entries at one position add up.
struct Coordinates {
  std::int64_t order;
  std::span<const std::int64_t> rows, columns;
};

class SparseSystem {
 public:
  /// The positions must be in range.
  explicit SparseSystem(const Coordinates& pattern);

  bool has(const Coordinates& pattern) const;
  /// Overwrites `count` right-hand sides with the solutions for this matrix or for its transpose. They are NaN if a
  /// value is not finite. Returns false if the matrix is singular.
  bool solve(std::span<const double> values, bool transposed, double* b, std::int64_t count);

 private:
  enum class State { stale, positive_definite, negative_definite, general, singular };

  State factorize();
  /// 1 or -1 if the matrix is symmetric and its whole diagonal has that sign, and otherwise 0.
  int sign_if_symmetric() const;

  std::vector<std::int64_t> given_rows_, given_columns_;
  std::vector<int> starts_, rows_;
  /// For each given entry, its place among the compressed ones.
  std::vector<int> places_;
  std::vector<double> values_;
  std::optional<SparseCholesky> cholesky_;
  std::optional<SparseLu> lu_;
  State state_ = State::stale;
};

/// The systems of one size that no thread is using.
class SparseSystemPool {
 public:
  /// Everyone who asks for a size gets the same pool. It is freed with the last plan, graph or tape that holds it.
  static std::shared_ptr<SparseSystemPool> shared(std::int64_t order, std::int64_t entries);

  std::unique_ptr<SparseSystem> take(const Coordinates& pattern);
  void give_back(std::unique_ptr<SparseSystem> system);

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<SparseSystem>> idle_;
};

}  // namespace spool::detail
