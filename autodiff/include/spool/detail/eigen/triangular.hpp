// Solves and products with dense triangular views.
#pragma once

#include <spool/detail/eigen/values.hpp>

namespace spool::detail::eigen {

/// Solves a triangular system in place.
template <class Entry, class S, int Mode, bool Conjugate, int Order>
struct Substitution {
  static void run(Index size, const Entry* triangle, Index stride, S* x) {
    constexpr bool kLower = (Mode & Eigen::Lower) != 0;
    const auto at = [&](Index row, Index column) -> Entry {
      const Entry& entry = triangle[Order == Eigen::RowMajor ? row * stride + column : column * stride + row];
      return Conjugate ? Eigen::numext::conj(entry) : entry;
    };
    for (Index step = 0; step < size; ++step) {
      const Index k = kLower ? step : size - 1 - step;
      if (is_constant_zero(x[k])) continue;
      if constexpr ((Mode & Eigen::UnitDiag) == 0) x[k] /= at(k, k);
      for (Index row = kLower ? k + 1 : 0; row < (kLower ? size : k); ++row) x[row] -= at(row, k) * x[k];
    }
  }
};

/// Eigen's kernels pull a factor out of the triangle, and correct a unit diagonal for it only if it is not 1.
template <class Lhs, class Rhs, bool OnTheLeft>
struct TriangularProduct
    : Eigen::internal::generic_product_impl_base<Lhs, Rhs, TriangularProduct<Lhs, Rhs, OnTheLeft>> {
  using Scalar = typename Eigen::Product<Lhs, Rhs>::Scalar;

  template <class Target>
  static void scaleAndAddTo(Target& target, const Lhs& lhs, const Rhs& rhs, const Scalar& factor) {
    if constexpr (OnTheLeft)
      add<Lhs::Mode>(target, lhs.nestedExpression().eval(), rhs.eval(), factor);
    else
      add<Rhs::Mode>(target, rhs.nestedExpression().eval(), lhs.eval(), factor);
  }

 private:
  template <int Mode, class Target, class Triangle, class Other>
  static void add(Target& target, const Triangle& triangle, const Other& other, const Scalar& factor) {
    constexpr bool kEndsAtDiagonal = ((Mode & Eigen::Lower) != 0) == OnTheLeft;
    const Index depth = OnTheLeft ? triangle.cols() : triangle.rows();
    for (Index j = 0; j < target.cols(); ++j) {
      for (Index i = 0; i < target.rows(); ++i) {
        const Index diagonal = OnTheLeft ? i : j;
        const auto entry = [&](Index k) { return OnTheLeft ? triangle.coeff(i, k) : triangle.coeff(k, j); };
        const auto operand = [&](Index k) { return OnTheLeft ? other.coeff(k, j) : other.coeff(i, k); };
        Scalar sum(0);
        if ((Mode & Eigen::ZeroDiag) == 0 && diagonal < depth)
          sum = (Mode & Eigen::UnitDiag) != 0 ? Scalar(operand(diagonal)) : entry(diagonal) * operand(diagonal);
        const Index end = kEndsAtDiagonal ? std::min(diagonal, depth) : depth;
        for (Index k = kEndsAtDiagonal ? 0 : diagonal + 1; k < end; ++k) sum += entry(k) * operand(k);
        target.coeffRef(i, j) += factor * sum;
      }
    }
  }
};

template <class Lhs, class Rhs>
concept EitherHoldsActive = HoldsActive<Lhs> || HoldsActive<Rhs>;

}  // namespace spool::detail::eigen

namespace Eigen::internal {

// Triangular solves for one vector, and so the solve() of every decomposition.
#if EIGEN_MAJOR_VERSION >= 5
template <spool::detail::eigen::Active S>
struct is_identically_zero_impl<S> {
  static bool run(const S& x) { return spool::detail::eigen::is_constant_zero(x); }
};
#else
// Eigen 3.4 asks numext::not_equal_strict(), a function, which cannot be specialised for every Dual at once.
template <class Entry, spool::detail::eigen::Active S, int Mode, bool Conjugate>
struct triangular_solve_vector<Entry, S, Index, OnTheLeft, Mode, Conjugate, ColMajor>
    : spool::detail::eigen::Substitution<Entry, S, Mode, Conjugate, ColMajor> {};

template <class Entry, spool::detail::eigen::Active S, int Mode, bool Conjugate>
struct triangular_solve_vector<Entry, S, Index, OnTheLeft, Mode, Conjugate, RowMajor>
    : spool::detail::eigen::Substitution<Entry, S, Mode, Conjugate, RowMajor> {};
#endif

template <class Lhs, class Rhs, int Tag>
requires spool::detail::eigen::EitherHoldsActive<Lhs, Rhs>
struct generic_product_impl<Lhs, Rhs, TriangularShape, DenseShape, Tag>
    : spool::detail::eigen::TriangularProduct<Lhs, Rhs, true> {
};

template <class Lhs, class Rhs, int Tag>
requires spool::detail::eigen::EitherHoldsActive<Lhs, Rhs>
struct generic_product_impl<Lhs, Rhs, DenseShape, TriangularShape, Tag>
    : spool::detail::eigen::TriangularProduct<Lhs, Rhs, false> {
};

}  // namespace Eigen::internal
