// Sparse triangular solves, and so the sparse Cholesky solvers, and the choice of entries for sparseView() and prune().
//
// Eigen's sparse modules are slow to compile, so they are not included. A declaration is enough to specialise a class,
// whether its definition comes before or after.
#pragma once

#include <spool/detail/eigen/values.hpp>

namespace spool::detail::eigen {

template <class Triangle, class Rhs, int Mode, bool IsLower>
struct SparseSubstitution {
  static void run(const Triangle& triangle, Rhs& x) {
    using Entries = typename Eigen::internal::evaluator<Triangle>::InnerIterator;
    const Eigen::internal::evaluator<Triangle> columns(triangle);
    for (Index j = 0; j < x.cols(); ++j) {
      for (Index step = 0; step < triangle.cols(); ++step) {
        const Index k = IsLower ? step : triangle.cols() - 1 - step;
        auto& known = x.coeffRef(k, j);
        if (is_constant_zero(known)) continue;
        if constexpr ((Mode & Eigen::UnitDiag) == 0) {
          Entries diagonal(columns, k);
          while (diagonal && diagonal.index() != k) ++diagonal;
          if (!diagonal) throw Error("sparse triangular solve: the matrix has no entry on the diagonal of a column");
          known /= diagonal.value();
        }
        for (Entries entry(columns, k); entry; ++entry) {
          if (IsLower ? entry.index() > k : entry.index() < k) x.coeffRef(entry.index(), j) -= entry.value() * known;
        }
      }
    }
  }
};

}  // namespace spool::detail::eigen

namespace Eigen::internal {

template <class Triangle, class Rhs, int Mode, int Half, int Order>
struct sparse_solve_triangular_selector;

template <class Triangle, spool::detail::eigen::HoldsActive Rhs, int Mode>
struct sparse_solve_triangular_selector<Triangle, Rhs, Mode, Lower, ColMajor>
    : spool::detail::eigen::SparseSubstitution<Triangle, Rhs, Mode, true> {};

template <class Triangle, spool::detail::eigen::HoldsActive Rhs, int Mode>
struct sparse_solve_triangular_selector<Triangle, Rhs, Mode, Upper, ColMajor>
    : spool::detail::eigen::SparseSubstitution<Triangle, Rhs, Mode, false> {};

template <spool::detail::eigen::Active S>
struct scalar_fuzzy_impl<S> : scalar_fuzzy_default_impl<S, NumTraits<S>::IsComplex, false> {
  /// With a bound of zero, this decides which entries a sparse matrix drops. One that varies is zero only here.
  template <class Other>
  static bool isMuchSmallerThan(const S& x, const Other& reference, const typename NumTraits<S>::Real& precision) {
    const typename NumTraits<S>::Real bound = numext::abs(reference) * precision;
    if (spool::detail::eigen::varies(x) && spool::detail::eigen::is_constant_zero(bound)) return false;
    return numext::abs(x) <= bound;
  }
};

}  // namespace Eigen::internal
