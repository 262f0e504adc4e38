// Determinants, LU and LDLT. Eigen's eliminations are right until they meet a zero pivot. Past one, the factors may
// have no derivative, although the determinant always has.
#pragma once

#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <optional>
#include <spool/detail/eigen/traceable.hpp>
#include <spool/detail/eigen/undefined.hpp>
#include <spool/ops/linalg.hpp>
#include <spool/ops/movement.hpp>

namespace spool::detail::eigen {

/// The determinant of the block that starts at (k, k), by cofactors.
template <class Square>
typename Square::Scalar expand_determinant(Square& a, Index k) {
  if (k == a.rows()) return 1;
  typename Square::Scalar total = 0;
  for (Index i = k; i < a.rows(); ++i) {
    if (i != k) a.row(k).swap(a.row(i));
    const auto head = a(k, k);
    const auto term = head * expand_determinant(a, k + 1);
    total += i == k ? term : -term;
    if (i != k) a.row(k).swap(a.row(i));
  }
  return total;
}

/// A graph may be differentiated any number of times later, and at any matrix. The operator's rule is right for all.
inline Real traced_determinant(std::span<const Real> entries, std::int64_t size) {
  return unpack(spool::det(spool::reshape(pack(entries), {size, size})))[0];
}

/// Complete pivoting leaves the pivots that vanish until last. Derivatives of order k can tell a block of k such pivots
/// from zero, so the last k are expanded, which needs no division.
template <class Square>
typename Square::Scalar determinant(Square a) {
  using S = RealScalarOf<Square>;
  eigen_assert(a.rows() == a.cols());
  if constexpr (std::is_same_v<S, Real>) {
    if (any_traced(a)) return traced_determinant({a.data(), static_cast<std::size_t>(a.size())}, a.rows());
  }
  const Index size = a.rows(), eliminated = std::max<Index>(size - max_order<S>(), 0);
  S product = 1;
  for (Index k = 0; k < eliminated; ++k) {
    Index row = k, column = k;
    auto largest = std::abs(value_of(a(k, k)));
    for (Index j = k; j < size; ++j) {
      for (Index i = k; i < size; ++i) {
        const auto magnitude = std::abs(value_of(a(i, j)));
        if (magnitude > largest || std::isnan(magnitude)) std::tie(largest, row, column) = std::tie(magnitude, i, j);
      }
    }
    if (largest == 0) return 0;
    if (row != k) a.row(k).swap(a.row(row));
    if (column != k) a.col(k).swap(a.col(column));
    product *= (row != k) == (column != k) ? a(k, k) : -a(k, k);
    for (Index i = k + 1; i < size; ++i) a(i, k) /= a(k, k);
    for (Index j = k + 1; j < size; ++j) {
      for (Index i = k + 1; i < size; ++i) a(i, j) -= a(i, k) * a(k, j);
    }
  }
  return product * expand_determinant(a, eliminated);
}

/// Takes the derivatives from what the elimination computed after pivot `k`, in both triangles or only the lower.
template <class Factors, class S>
void undefine_after_pivot(Factors& factors, Index k, const S& cause, bool lower_only) {
  for (Index j = k; j < factors.cols() && varies(cause); ++j) {
    for (Index i = std::max(k + 1, lower_only ? j : 0); i < factors.rows(); ++i) undefine(factors(i, j), cause);
  }
}

/// The multipliers under a zero pivot are 0 / 0, which has no derivative if the numerator changes.
template <class Factors, class Input>
void undefine_zero_pivots(Factors& factors, const Input& input, bool lower_only) {
  std::optional<Obstacles<typename Factors::Scalar>> obstacles;
  for (Index k = 0; k < std::min(factors.rows(), factors.cols()); ++k) {
    if (value_of(factors(k, k)) != 0) continue;
    if (!obstacles) obstacles.emplace(input);
    for (Index i = k + 1; i < factors.rows(); ++i) obstacles->add(factors(i, k));
    undefine_after_pivot(factors, k, obstacles->take(), lower_only);
  }
}

/// A base class, so that the copy is taken before a factorisation in place overwrites the matrix.
template <class Matrix>
struct InputCopy {
  typename Matrix::PlainObject input_;
};

/// Eigen's factorisation `Base`, followed by Derived's amend().
template <class Derived, class Base, class Matrix>
class Amended : protected InputCopy<Matrix>, public Base {
 public:
  using MatrixType = Matrix;
  using Scalar = RealScalarOf<Matrix>;

  Amended() = default;
  explicit Amended(Index size) : Base(size) {}
  Amended(Index rows, Index columns) : Base(rows, columns) {}
  template <class Input>
  explicit Amended(const Eigen::EigenBase<Input>& a) {
    compute(a);
  }
  template <class Input>
  explicit Amended(Eigen::EigenBase<Input>& a) : InputCopy<Matrix>{a.derived()}, Base(a) {
    amend_unless_traced();
  }

  template <class Input>
  Derived& compute(const Eigen::EigenBase<Input>& a) {
    this->input_ = a.derived();
    Base::compute(this->input_);
    amend_unless_traced();
    return static_cast<Derived&>(*this);
  }

 protected:
  bool was_traced() const {
    if constexpr (requires { this->traced_; })
      return this->traced_.has_value();
    else
      return false;
  }

 private:
  friend Derived;

  void amend_unless_traced() {
    if (!was_traced()) Derived::amend(*this);
  }
};

template <class Derived, class Base, class Matrix>
class AmendedLu : public Amended<AmendedLu<Derived, Base, Matrix>, Base, Matrix> {
  using Parent = Amended<AmendedLu, Base, Matrix>;
  friend Parent;

 public:
  using Parent::Parent;

  template <class Input>
  Derived& compute(const Eigen::EigenBase<Input>& a) {
    return static_cast<Derived&>(Parent::compute(a));
  }
  const Matrix& matrixLU() const { return Base::matrixLU(); }
  typename Matrix::Scalar determinant() const { return eigen::determinant(this->input_); }
  typename Matrix::PlainObject reconstructedMatrix() const { return this->input_; }
  /// Evaluated at once, because the expression would refer to a converted copy of `original`.
  auto image(Matrix original) const {
    const Stock<Matrix> converted(original);
    return typename decltype(Base::image(converted))::PlainObject(Base::image(converted));
  }

 private:
  static void amend(Parent& lu) { undefine_zero_pivots(lu.m_lu, lu.input_, false); }
};

/// The class beneath the amendments, which is Eigen's own unless it can be traced.
template <class Original, class Matrix>
using PartialPivLUBase = std::conditional_t<TraceableMatrix<Matrix>, TraceableLu<Original, Matrix>, Original>;
template <class Original, class Matrix>
using FullPivLUBase = Original;
template <class Matrix, int Half>
using LDLTBase =
    std::conditional_t<TraceableMatrix<Matrix>, TraceableLdlt<Matrix, Half>, Eigen::LDLT<Stock<Matrix>, Half>>;

/// Eigen has formulas for these sizes, which do not branch.
template <int Size>
inline constexpr bool kHasDeterminantFormula = Size >= 1 && Size <= 4;

}  // namespace spool::detail::eigen

namespace Eigen {
namespace internal {

template <spool::detail::eigen::HoldsActive Square, int Size>
requires(!spool::detail::eigen::kHasDeterminantFormula<Size>) struct determinant_impl<Square, Size> {
  static typename Square::Scalar run(const Square& a) {
    return spool::detail::eigen::determinant<typename Square::PlainObject>(a);
  }
};

}  // namespace internal

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a template.
#if EIGEN_MAJOR_VERSION >= 5
#define SPOOL_AMEND_LU(Lu)                                                                                      \
  template <spool::detail::eigen::NeedsAmending M, class I>                                                     \
  class Lu<M, I> : public spool::detail::eigen::AmendedLu<                                                      \
                       Lu<M, I>, spool::detail::eigen::Lu##Base<Lu<spool::detail::eigen::Stock<M>, I>, M>, M> { \
   public:                                                                                                      \
    using spool::detail::eigen::AmendedLu<                                                                      \
        Lu, spool::detail::eigen::Lu##Base<Lu<spool::detail::eigen::Stock<M>, I>, M>, M>::AmendedLu;            \
  }
#else
#define SPOOL_AMEND_LU(Lu)                                                                                           \
  template <spool::detail::eigen::NeedsAmending M>                                                                   \
  class Lu<M> : public spool::detail::eigen::AmendedLu<                                                              \
                    Lu<M>, spool::detail::eigen::Lu##Base<Lu<spool::detail::eigen::Stock<M>>, M>, M> {               \
   public:                                                                                                           \
    using spool::detail::eigen::AmendedLu<Lu, spool::detail::eigen::Lu##Base<Lu<spool::detail::eigen::Stock<M>>, M>, \
                                          M>::AmendedLu;                                                             \
  }
#endif
// NOLINTEND(bugprone-macro-parentheses)
SPOOL_AMEND_LU(PartialPivLU);
SPOOL_AMEND_LU(FullPivLU);
#undef SPOOL_AMEND_LU

template <spool::detail::eigen::NeedsAmending M, int Half>
class LDLT<M, Half> : public spool::detail::eigen::Amended<LDLT<M, Half>, spool::detail::eigen::LDLTBase<M, Half>, M> {
  using Original = LDLT<spool::detail::eigen::Stock<M>, Half>;
  using Parent = spool::detail::eigen::Amended<LDLT, spool::detail::eigen::LDLTBase<M, Half>, M>;
  friend Parent;

 public:
  using Parent::Parent;

  const M& matrixLDLT() const { return Original::matrixLDLT(); }
  typename M::PlainObject reconstructedMatrix() const {
    if (this->was_traced()) return this->input_.template selfadjointView<Half>();
    return Original::reconstructedMatrix();
  }

  /// Eigen's update stops at a zero pivot, so the later columns would miss the derivative of that pivot.
  template <class Vector>
  LDLT& rankUpdate(const MatrixBase<Vector>& w, const typename M::RealScalar& sigma = 1,
                   spool::detail::SourceLine place = spool::detail::SourceLine::current()) {
    if (this->was_traced()) spool::detail::throw_traced_member("rankUpdate()", "factorise the updated matrix", place);
    Index k = 0;
    while (this->m_isInitialized && k < this->rows() && this->m_matrix(k, k) != 0) ++k;
    const typename M::Scalar pivot = this->m_isInitialized && k < this->rows() ? this->m_matrix(k, k) : 0;
    Original::rankUpdate(w, sigma);
    auto&& factors = as_lower(this->m_matrix);
    spool::detail::eigen::undefine_after_pivot(factors, k, pivot, true);
    return *this;
  }

 private:
  static decltype(auto) as_lower(M& factors) {
    if constexpr (Half == Lower)
      return (factors);
    else
      return factors.transpose();
  }

  static void amend(Parent& ldlt) {
    auto&& factors = as_lower(ldlt.m_matrix);
    spool::detail::eigen::undefine_zero_pivots(factors, ldlt.input_, true);
  }
};

}  // namespace Eigen
