// LLT, LDLT and PartialPivLU that can be traced. They run Eigen's code unless an entry is traced, and otherwise that of
// traced_factors.hpp.
#pragma once

#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <optional>
#include <spool/detail/eigen/stock.hpp>
#include <spool/detail/eigen/traced_factors.hpp>

namespace spool::detail::eigen {

/// A factorisation in place, on a Ref, starts in the constructor of Eigen's class, and so cannot be traced.
template <class Matrix>
concept TraceableMatrix = RealBased<typename Eigen::internal::traits<Matrix>::Scalar> &&
    std::derived_from<Matrix, Eigen::PlainObjectBase<Matrix>>;

/// What info() gives. It acts as Eigen's enum, but comparing it gives a Condition, which where() can take under a
/// trace.
class Outcome {
 public:
  Outcome(const Condition& succeeded, SourceLine place) : succeeded_(located(succeeded, place)) {}

  operator Eigen::ComputationInfo() const { return succeeded_ ? Eigen::Success : Eigen::NumericalIssue; }
  Condition operator==(Eigen::ComputationInfo info) const {
    if (info == Eigen::Success) return succeeded_;
    return info == Eigen::NumericalIssue ? !succeeded_ : Condition(false);
  }
  Condition operator!=(Eigen::ComputationInfo info) const { return !(*this == info); }
  friend Condition operator==(Eigen::ComputationInfo info, const Outcome& outcome) { return outcome == info; }
  friend Condition operator!=(Eigen::ComputationInfo info, const Outcome& outcome) { return outcome != info; }

 private:
  Condition succeeded_;
};

/// Eigen's factorisation `Base`, whose solves use `Factors` if the matrix was traced.
template <class Base, class Factors>
class Traceable : public Base {
 public:
  Traceable() = default;
  explicit Traceable(Index size) : Base(size) {}

  template <class Rhs>
  Eigen::Solve<Traceable, Rhs> solve(const Eigen::MatrixBase<Rhs>& b) const {
    this->template _check_solve_assertion<false>(b);
    return {*this, b.derived()};
  }
  Eigen::Transpose<const Traceable> transpose() const { return Eigen::Transpose<const Traceable>(*this); }

  auto rcond(SourceLine place = SourceLine::current()) const {
    refuse_if_traced("rcond()", "take the norms of the matrix and of its inverse", place);
    return Base::rcond();
  }

  template <class Rhs, class Target>
  void _solve_impl(const Rhs& b, Target& x) const {
    traced_ ? solve_traced(b, x, false) : Base::_solve_impl(b, x);
  }
  template <bool Conjugate, class Rhs, class Target>
  void _solve_impl_transposed(const Rhs& b, Target& x) const {
    traced_ ? solve_traced(b, x, true) : Base::template _solve_impl_transposed<Conjugate>(b, x);
  }

 protected:
  void refuse_if_traced(const char* member, const char* remedy, SourceLine place) const {
    if (traced_) throw_traced_member(member, remedy, place);
  }

  std::optional<Factors> traced_;

 private:
  template <class Rhs, class Target>
  void solve_traced(const Rhs& b, Target& x, bool transposed) const {
    Dense<typename Target::Scalar> solution = b;
    if (traced_) traced_->solve(solution, transposed);
    x = solution;
  }
};

/// What LLT and LDLT share. Eigen's own matrix holds the traced factors, so that its views of them work.
template <class Base, class Factors, class Matrix, int Half>
class TraceableCholesky : public Traceable<Base, Factors> {
 public:
  using MatrixType = Matrix;

  TraceableCholesky() = default;
  explicit TraceableCholesky(Index size) : Traceable<Base, Factors>(size) {}
  template <class Input>
  explicit TraceableCholesky(const Eigen::EigenBase<Input>& a) {
    compute(a);
  }

  template <class Input>
  void compute(const Eigen::EigenBase<Input>& input) {
    Matrix& a = this->m_matrix;
    a = input.derived();
    this->traced_.reset();
    if (!is_half_traced(a)) return static_cast<void>(Base::compute(a));
    eigen_assert(a.rows() == a.cols());
    const auto lower = [&](Index i, Index j) -> auto& { return Half == Eigen::Lower ? a(i, j) : a(j, i); };
    Dense<typename Matrix::Scalar> copy(a.rows(), a.cols());
    for (Index i = 0; i < copy.size(); ++i) copy(i) = lower(i % a.rows(), i / a.rows());
    const auto& packed = this->traced_.emplace(std::move(copy)).packed();
    for (Index i = 0; i < packed.size(); ++i) lower(i % a.rows(), i / a.rows()) = packed(i);
    this->m_isInitialized = true;
    this->m_info = Eigen::Success;
  }

  Outcome info(SourceLine place = SourceLine::current()) const {
    return {this->traced_ ? this->traced_->succeeded() : Condition(Base::info() == Eigen::Success), place};
  }
  const TraceableCholesky& adjoint() const { return *this; }

 private:
  static bool is_half_traced(const Matrix& a) {
    for (Index j = 0; j < a.cols(); ++j) {
      for (Index i = 0; i < a.rows(); ++i) {
        if ((Half == Eigen::Lower ? i >= j : i <= j) && is_traced(a.coeff(i, j))) return true;
      }
    }
    return false;
  }
};

template <class Matrix, int Half>
class TraceableLdlt
    : public TraceableCholesky<Eigen::LDLT<Stock<Matrix>, Half>, TracedLdlt<typename Matrix::Scalar>, Matrix, Half> {
  using Original = Eigen::LDLT<Stock<Matrix>, Half>;
  using Parent = TraceableCholesky<Original, TracedLdlt<typename Matrix::Scalar>, Matrix, Half>;

 public:
  using Parent::Parent;

  void setZero() {
    this->traced_.reset();
    Original::setZero();
  }
  Condition isPositive(SourceLine place = SourceLine::current()) const {
    return located(this->traced_ ? this->traced_->is_semidefinite(1) : Condition(Original::isPositive()), place);
  }
  Condition isNegative(SourceLine place = SourceLine::current()) const {
    return located(this->traced_ ? this->traced_->is_semidefinite(-1) : Condition(Original::isNegative()), place);
  }
  const auto& transpositionsP(SourceLine place = SourceLine::current()) const {
    this->refuse_if_traced("transpositionsP()", "use solve(), or llt(), which does not pivot", place);
    return Original::transpositionsP();
  }
  template <class X>
  bool solveInPlace(Eigen::MatrixBase<X>& x) const {
    x = this->solve(x);
    return true;
  }
};

/// `Original` is Eigen's PartialPivLU. Under a trace its own factors are NaN, because they would lack their
/// permutation.
template <class Original, class Matrix>
class TraceableLu : public Traceable<Original, TracedLu<typename Matrix::Scalar>> {
  using Parent = Traceable<Original, TracedLu<typename Matrix::Scalar>>;

 public:
  TraceableLu() = default;
  explicit TraceableLu(Index size) : Parent(size) {}
  template <class Input>
  explicit TraceableLu(const Eigen::EigenBase<Input>& a) {
    compute(a);
  }

  template <class Input>
  void compute(const Eigen::EigenBase<Input>& input) {
    Matrix& a = this->m_lu;
    a = input.derived();
    this->traced_.reset();
    if (!any_traced(a)) return static_cast<void>(Original::compute());
    eigen_assert(a.rows() == a.cols());
    packed_ = this->traced_.emplace(a).packed();
    a.setConstant(std::numeric_limits<typename Matrix::Scalar>::quiet_NaN());
    this->m_p.setIdentity(a.rows());
    this->m_isInitialized = true;
  }

  const Matrix& matrixLU() const { return this->traced_ && packed_ ? *packed_ : Original::matrixLU(); }
  const auto& permutationP(SourceLine place = SourceLine::current()) const {
    this->refuse_if_traced("permutationP()", "use solve() or inverse()", place);
    return Original::permutationP();
  }
  Matrix inverse() const { return this->solve(Matrix::Identity(this->rows(), this->cols())); }
  auto adjoint() const { return this->transpose(); }

 private:
  std::optional<Matrix> packed_;
};

}  // namespace spool::detail::eigen

namespace Eigen {

template <class Base, class Factors>
struct internal::traits<spool::detail::eigen::Traceable<Base, Factors>> : traits<Base> {};

template <spool::detail::eigen::TraceableMatrix M, int Half>
class LLT<M, Half>
    : public spool::detail::eigen::TraceableCholesky<LLT<spool::detail::eigen::Stock<M>, Half>,
                                                     spool::detail::eigen::TracedLlt<typename M::Scalar>, M, Half> {
  using Original = LLT<spool::detail::eigen::Stock<M>, Half>;
  using Parent =
      spool::detail::eigen::TraceableCholesky<Original, spool::detail::eigen::TracedLlt<typename M::Scalar>, M, Half>;

 public:
  using Traits = internal::LLT_Traits<M, Half>;
  using Parent::Parent;

  template <class Input>
  LLT& compute(const EigenBase<Input>& a) {
    Parent::compute(a);
    return *this;
  }
  const M& matrixLLT() const { return Original::matrixLLT(); }
  typename Traits::MatrixL matrixL() const { return Traits::getL(matrixLLT()); }
  typename Traits::MatrixU matrixU() const { return Traits::getU(matrixLLT()); }
  M reconstructedMatrix() const { return matrixL() * matrixU().toDenseMatrix(); }

  template <class Vector>
  LLT& rankUpdate(const Vector& v, const typename M::Scalar& sigma = 1,
                  spool::detail::SourceLine place = spool::detail::SourceLine::current()) {
    this->refuse_if_traced("rankUpdate()", "factorise the updated matrix", place);
    Original::rankUpdate(v, sigma);
    return *this;
  }
};

}  // namespace Eigen
