// Factorisations of sparse square matrices of doubles, by Eigen, whose templates are instantiated here and nowhere
// else.
//
// Each analyses a pattern once, and can then factorise any number of matrices that have it. All of them allocate.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace spool::detail {

/// A square pattern in compressed columns. Rows ascend within each column.
struct CompressedColumns {
  std::span<const int> starts;
  std::span<const int> rows;

  int order() const { return static_cast<int>(starts.size()) - 1; }
};

/// P·A·Pᵀ = L·D·Lᵀ for a positive definite A, with an approximate minimum degree ordering.
class SparseCholesky {
 public:
  /// Only the lower triangle is read. Throws std::bad_alloc if L has too many entries to index.
  explicit SparseCholesky(const CompressedColumns& pattern);
  ~SparseCholesky();

  /// Takes a value for each entry of the pattern. Returns false unless the matrix is positive definite.
  bool factorize(std::span<const double> values);
  /// Overwrites `count` right-hand sides, which lie one after the other.
  void solve(double* b, std::int64_t count = 1) const;

  struct Factors {
    /// The entries of L below its diagonal of ones.
    CompressedColumns pattern;
    std::span<const double> values;
    std::span<const double> diagonal;
    /// Row i of A is row permutation[i] of L.
    std::span<const int> permutation;
  };
  /// They are valid until the next call of factorize().
  Factors factors() const;

 private:
  struct Solver;
  std::unique_ptr<Solver> solver_;
};

/// Supernodal LU with partial pivoting, for any regular matrix. A few dense rows and columns cause no fill-in.
class SparseLu {
 public:
  explicit SparseLu(const CompressedColumns& pattern);
  ~SparseLu();

  /// Takes a finite value for each entry of the pattern. Returns false if the matrix is exactly singular.
  bool factorize(std::span<const double> values);
  /// Overwrites `count` right-hand sides, which lie one after the other, with the solutions for A or for Aᵀ.
  void solve(double* b, std::int64_t count = 1, bool transposed = false) const;

 private:
  struct Solver;
  /// Null if every matrix with the pattern is singular.
  std::unique_ptr<Solver> solver_;
};

}  // namespace spool::detail
