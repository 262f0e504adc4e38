// Eigen skips work on entries whose value is zero, which drops their derivatives. These replace the steps that do so,
// wherever Eigen has a class to specialise. docs/scalars.md lists the rest.
#pragma once

#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <spool/detail/eigen_traits.hpp>

namespace spool::detail {

template <Differentiable S>
bool is_constant_zero(const S& x) {
  return x.is_constant() && x == 0;
}

/// Solves a triangular system in place.
template <class Entry, class S, int Mode, int Order>
struct Substitution {
  using Index = Eigen::Index;

  static void run(Index size, const Entry* triangle, Index stride, S* x) {
    constexpr bool kLower = (Mode & Eigen::Lower) != 0;
    const auto at = [&](Index row, Index column) -> const Entry& {
      return triangle[Order == Eigen::RowMajor ? row * stride + column : column * stride + row];
    };
    for (Index step = 0; step < size; ++step) {
      const Index k = kLower ? step : size - 1 - step;
      if (is_constant_zero(x[k])) continue;
      if constexpr ((Mode & Eigen::UnitDiag) == 0) x[k] /= at(k, k);
      for (Index row = kLower ? k + 1 : 0; row < (kLower ? size : k); ++row) x[row] -= at(row, k) * x[k];
    }
  }
};

/// As makeHouseholderInPlace(), except that it also reflects a column whose tail is zero but may vary.
template <class Column, class S>
void make_reflection(Column column, S& tau, S& beta) {
  auto tail = column.tail(column.size() - 1);
  bool varies = false;
  for (Eigen::Index i = 0; i < tail.size(); ++i) varies = varies || !tail[i].is_constant();
  const S squared_length = varies ? column.squaredNorm() : S(0);
  if (squared_length <= std::numeric_limits<S>::min()) return column.makeHouseholderInPlace(tau, beta);

  const S head = column[0];
  beta = head < 0 ? sqrt(squared_length) : -sqrt(squared_length);
  tau = 1 - head / beta;
  tail /= head - beta;
}

/// Reduces the symmetric matrix whose lower half is in `matrix`, and leaves the change of basis there if asked to.
struct Tridiagonalizer {
  template <class Matrix, class Diagonal, class Subdiagonal, class Unused>
  static void run(Matrix& matrix, Diagonal& diagonal, Subdiagonal& subdiagonal, Unused&, bool wants_basis) {
    const Eigen::Index size = matrix.rows();
    Matrix work = matrix.template selfadjointView<Eigen::Lower>();
    matrix.setIdentity();
    for (Eigen::Index k = 0; k + 1 < size; ++k) {
      const Eigen::Index rest = size - k - 1;
      typename Matrix::Scalar tau;
      make_reflection(work.col(k).tail(rest), tau, subdiagonal[k]);
      const auto direction = work.col(k).tail(rest - 1);
      // The diagonal serves as scratch until the end.
      work.bottomRightCorner(rest, rest).applyHouseholderOnTheLeft(direction, tau, diagonal.data());
      work.bottomRightCorner(rest, rest).applyHouseholderOnTheRight(direction, tau, diagonal.data());
      if (wants_basis) matrix.bottomRightCorner(size, rest).applyHouseholderOnTheRight(direction, tau, diagonal.data());
    }
    diagonal = work.diagonal();
  }

  /// Eigen 5 passes a workspace too.
  template <class Matrix, class Diagonal, class Subdiagonal, class Unused, class Scratch>
  static void run(Matrix& matrix, Diagonal& diagonal, Subdiagonal& subdiagonal, Unused& unused, Scratch&, bool basis) {
    run(matrix, diagonal, subdiagonal, unused, basis);
  }
};

template <class Matrix>
concept HoldsDifferentiable = Differentiable<typename Matrix::Scalar>;

/// Eigen has cases of its own for the other two, with which a specialisation for every size would be ambiguous.
template <int Size>
inline constexpr bool kIsGeneralSize = Size != 1 && Size != 3;

}  // namespace spool::detail

namespace Eigen::internal {

// Triangular solves for one vector, and so the solve() of every decomposition.
#if EIGEN_MAJOR_VERSION >= 5
template <spool::detail::Differentiable S>
struct is_identically_zero_impl<S> {
  static bool run(const S& x) { return spool::detail::is_constant_zero(x); }
};
#else
// Eigen 3.4 asks numext::not_equal_strict(), a function, which cannot be specialised for every Dual at once.
template <class Entry, spool::detail::Differentiable S, int Mode, bool Conjugate>
struct triangular_solve_vector<Entry, S, Index, OnTheLeft, Mode, Conjugate, ColMajor>
    : spool::detail::Substitution<Entry, S, Mode, ColMajor> {};

template <class Entry, spool::detail::Differentiable S, int Mode, bool Conjugate>
struct triangular_solve_vector<Entry, S, Index, OnTheLeft, Mode, Conjugate, RowMajor>
    : spool::detail::Substitution<Entry, S, Mode, RowMajor> {};
#endif

// HouseholderQR.
template <class Packed, class Coefficients, spool::detail::Differentiable S, bool IsContiguous>
struct householder_qr_inplace_blocked<Packed, Coefficients, S, IsContiguous> {
  static void run(Packed& qr, Coefficients& taus, Index /*block_size*/, S* scratch) {
    for (Index k = 0; k < qr.diagonalSize(); ++k) {
      const Index rows = qr.rows() - k;
      S beta;
      spool::detail::make_reflection(qr.col(k).tail(rows), taus[k], beta);
      qr(k, k) = beta;
      qr.bottomRightCorner(rows, qr.cols() - k - 1)
          .applyHouseholderOnTheLeft(qr.col(k).tail(rows - 1), taus[k], scratch);
    }
  }
};

// The first stage of SelfAdjointEigenSolver.
template <spool::detail::HoldsDifferentiable Symmetric, int Size>
requires spool::detail::kIsGeneralSize<Size>
struct tridiagonalization_inplace_selector<Symmetric, Size, false> : spool::detail::Tridiagonalizer {
};

template <spool::detail::HoldsDifferentiable Symmetric>
struct tridiagonalization_inplace_selector<Symmetric, 3, false> : spool::detail::Tridiagonalizer {};

}  // namespace Eigen::internal
