// Cholesky, LDLT and LU without a branch on a value. They choose the pivots that Eigen does, by selection, and so are
// right for every matrix that the trace stands for.
//
// Each holds its factors as Eigen packs them, the symmetric ones in the lower triangle.
#pragma once

#include <spool/detail/eigen/traced.hpp>
#include <vector>

namespace spool::detail::eigen {

/// The choice of the pivot for step `k`: the first of the largest magnitudes from position `k` on.
class Pivot {
 public:
  template <class Entry>
  Pivot(Index k, Index size, const Entry& entry) : k_(k) {
    Real largest = abs(primal(entry(k)));
    for (Index i = k + 1; i < size; ++i) {
      const Real magnitude = abs(primal(entry(i)));
      if (is_constant_zero(magnitude)) continue;
      candidates_.push_back({i, magnitude > largest});
      largest = where(candidates_.back().wins, magnitude, largest);
    }
    // The winner is the last one that beat all those before it.
    Condition open(true);
    for (auto candidate = candidates_.rbegin(); candidate != candidates_.rend(); ++candidate) {
      const Condition leads = candidate->wins;
      candidate->wins = leads & open;
      open = open & !leads;
    }
  }

  /// Exchanges row `k` with the pivot's, in the columns from `first` up to `end`. This is its own inverse.
  template <class S>
  void swap_rows(Dense<S>& a, Index first, Index end) const {
    for (const auto& [i, wins] : candidates_) {
      for (Index j = first; j < end; ++j) swap_where(wins, a(k_, j), a(i, j));
    }
  }
  template <class S>
  void swap_rows(Dense<S>& a) const {
    swap_rows(a, 0, a.cols());
  }

  /// Exchanges the rows and the columns of a symmetric matrix, of which `a` holds the lower triangle.
  template <class S>
  void swap_symmetrically(Dense<S>& a) const {
    const auto at = [&](Index i, Index j) -> S& { return a(std::max(i, j), std::min(i, j)); };
    for (const auto& [i, wins] : candidates_) {
      swap_where(wins, a(k_, k_), a(i, i));
      for (Index j = 0; j < a.cols(); ++j) {
        if (j != k_ && j != i) swap_where(wins, at(k_, j), at(i, j));
      }
    }
  }

 private:
  struct Candidate {
    Index row;
    Condition wins;
  };

  Index k_;
  std::vector<Candidate> candidates_;
};

/// Subtracts `factor` times row `source` from row `target`.
template <class T, class S>
void subtract_row(Dense<T>& x, Index target, const S& factor, Index source) {
  for (Index j = 0; j < x.cols(); ++j) subtract_product(x(target, j), factor, x(source, j));
}

/// Divides the column under pivot `k` by it. Under a zero pivot, a zero stays zero, and gets an infinite slope.
///
/// Returns a zero to add to the later factors, which have no derivative either if there was such a slope.
template <class S>
S divide_by_pivot(Dense<S>& a, Index k) {
  S sum = 0;
  for (Index i = k + 1; i < a.rows(); ++i) {
    if (is_constant_zero(a(i, k))) continue;
    a(i, k) = of<pointwise::ChainDiv>(a(i, k), a(k, k));
    sum = is_constant_zero(sum) ? a(i, k) : sum + a(i, k);
  }
  return is_constant_zero(sum) ? sum : where(a(k, k) == 0, sum, 0);
}

/// A = L Lᵀ. A pivot that is not positive becomes NaN, and so does all that depends on it.
template <class S>
class TracedLlt {
 public:
  explicit TracedLlt(Dense<S> a) : l_(std::move(a)), inverse_diagonal_(l_.rows()) {
    for (Index k = 0; k < l_.rows(); ++k) {
      for (Index i = k; i < l_.rows(); ++i) {
        for (Index j = 0; j < k; ++j) subtract_product(l_(i, k), l_(i, j), l_(k, j));
      }
      // The NaN is added. If it were selected, the pivot would get a derivative of zero.
      l_(k, k) = sqrt(l_(k, k) + where(l_(k, k) > 0, Real(0), std::numeric_limits<Real>::quiet_NaN()));
      inverse_diagonal_[k] = 1 / l_(k, k);
      for (Index i = k + 1; i < l_.rows(); ++i) scale(l_(i, k), k);
    }
  }

  const Dense<S>& packed() const { return l_; }

  Condition succeeded() const {
    Condition all(true);
    for (Index k = 0; k < l_.rows(); ++k) all = all & (l_(k, k) > 0);
    return all;
  }

  template <class T>
  void solve(Dense<T>& x, bool /*transposed*/) const {
    for (Index k = 0; k < l_.rows(); ++k) {
      for (Index j = 0; j < x.cols(); ++j) scale(x(k, j), k);
      for (Index i = k + 1; i < l_.rows(); ++i) subtract_row(x, i, l_(i, k), k);
    }
    for (Index k = l_.rows() - 1; k >= 0; --k) {
      for (Index j = 0; j < x.cols(); ++j) scale(x(k, j), k);
      for (Index i = 0; i < k; ++i) subtract_row(x, i, l_(k, i), k);
    }
  }

 private:
  // A product is cheaper than a quotient, in each derivative too, and the reciprocal of a root cannot overflow.
  template <class T>
  void scale(T& x, Index k) const {
    if (!is_constant_zero(x)) x *= inverse_diagonal_[k];
  }

  Dense<S> l_;
  Column<S> inverse_diagonal_;
};

/// P A Pᵀ = L D Lᵀ. Like Eigen's, it orders the pivots by the diagonal of A itself, and accepts a semidefinite matrix.
template <class S>
class TracedLdlt {
 public:
  explicit TracedLdlt(Dense<S> a) : ld_(std::move(a)) {
    const Index size = ld_.rows();
    for (Index k = 0; k < size; ++k)
      pivots_.emplace_back(k, size, [&](Index i) { return ld_(i, i); }).swap_symmetrically(ld_);
    for (Index k = 0; k < size; ++k) {
      const Column<S> column = ld_.col(k);
      const S undefined = divide_by_pivot(ld_, k);
      for (Index j = k + 1; j < size; ++j) {
        for (Index i = j; i < size; ++i) subtract_product(ld_(i, j), ld_(i, k), column[j]);
        if (!is_constant_zero(undefined)) ld_(j, j) += undefined;
      }
    }
  }

  const Dense<S>& packed() const { return ld_; }

  /// Eigen reports a failure if anything but zeros follows a zero pivot.
  Condition succeeded() const {
    Condition all(true), regular(true);
    for (Index k = 0; k < ld_.rows(); ++k) {
      const Condition nonzero = abs(ld_(k, k)) > 0;
      Condition empty = ld_(k, k) == 0;
      for (Index i = k + 1; i < ld_.rows(); ++i) empty = empty & (ld_(i, k) == 0);
      regular = regular & nonzero;
      all = all & (regular | empty);
    }
    return all;
  }

  /// Whether `sign` times A is positive semidefinite.
  Condition is_semidefinite(int sign) const {
    Condition all(true);
    for (Index k = 0; k < ld_.rows(); ++k) all = all & (sign > 0 ? ld_(k, k) >= 0 : ld_(k, k) <= 0);
    return all;
  }

  template <class T>
  void solve(Dense<T>& x, bool /*transposed*/) const {
    for (const Pivot& pivot : pivots_) pivot.swap_rows(x);
    for (Index k = 0; k < ld_.rows(); ++k) {
      for (Index i = k + 1; i < ld_.rows(); ++i) subtract_row(x, i, ld_(i, k), k);
      // D is pseudo-inverted. The test is false for a NaN, which must not turn into a zero.
      const S inverse = where(abs(ld_(k, k)) <= std::numeric_limits<double>::min(), 0, 1 / ld_(k, k));
      for (Index j = 0; j < x.cols(); ++j) x(k, j) *= inverse;
    }
    for (Index k = ld_.rows() - 1; k >= 0; --k) {
      for (Index i = 0; i < k; ++i) subtract_row(x, i, ld_(k, i), k);
    }
    for (auto pivot = pivots_.rbegin(); pivot != pivots_.rend(); ++pivot) pivot->swap_rows(x);
  }

 private:
  Dense<S> ld_;
  std::vector<Pivot> pivots_;
};

/// P A = L U. As in LINPACK, a solve exchanges rows between the steps of the elimination, so the multipliers need not
/// move. That saves a third of the selections, wherever packed() is not used.
template <class S>
class TracedLu {
 public:
  explicit TracedLu(Dense<S> a) : steps_(std::move(a)), undefined_(steps_.rows()) {
    const Index size = steps_.rows();
    for (Index k = 0; k < size; ++k) {
      pivots_.emplace_back(k, size, [&](Index i) { return steps_(i, k); }).swap_rows(steps_, k, size);
      undefined_[k] = divide_by_pivot(steps_, k);
      for (Index j = k + 1; j < size; ++j) {
        for (Index i = k + 1; i < size; ++i) subtract_product(steps_(i, j), steps_(i, k), steps_(k, j));
      }
    }
  }

  Dense<S> packed() const {
    Dense<S> lu = steps_;
    S undefined = 0;
    for (Index k = 0; k < lu.rows(); ++k) {
      pivots_[k].swap_rows(lu, 0, k);
      for (Index j = k; j < lu.cols(); ++j) lu(k, j) += undefined;
      for (Index i = k + 1; i < lu.rows(); ++i) lu(i, k) += undefined;
      undefined += undefined_[k];
    }
    return lu;
  }

  template <class T>
  void solve(Dense<T>& x, bool transposed) const {
    const Index size = steps_.rows();
    if (transposed) {
      for (Index k = 0; k < size; ++k) {
        divide_row(x, k);
        for (Index i = k + 1; i < size; ++i) subtract_row(x, i, steps_(k, i), k);
      }
      for (Index k = size - 1; k >= 0; --k) {
        for (Index i = k + 1; i < size; ++i) subtract_row(x, k, steps_(i, k), i);
        pivots_[k].swap_rows(x);
      }
    } else {
      for (Index k = 0; k < size; ++k) {
        pivots_[k].swap_rows(x);
        for (Index i = k + 1; i < size; ++i) subtract_row(x, i, steps_(i, k), k);
      }
      for (Index k = size - 1; k >= 0; --k) {
        divide_row(x, k);
        for (Index i = 0; i < k; ++i) subtract_row(x, i, steps_(i, k), k);
      }
    }
  }

 private:
  template <class T>
  void divide_row(Dense<T>& x, Index k) const {
    for (Index j = 0; j < x.cols(); ++j) x(k, j) /= steps_(k, k);
  }

  Dense<S> steps_;
  Column<S> undefined_;
  std::vector<Pivot> pivots_;
};

}  // namespace spool::detail::eigen
