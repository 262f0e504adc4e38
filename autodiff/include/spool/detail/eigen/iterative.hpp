// The iterative solvers and SparseQR. They solve on plain numbers, and the derivatives come from further solves with
// the same matrix or its transpose. A tape thus holds one residual, however many iterations there were.
//
// As in sparse.hpp, Eigen's classes are only declared here.
#pragma once

#include <mutex>
#include <optional>
#include <spool/detail/eigen/values.hpp>
#include <spool/detail/linear_map.hpp>

namespace Eigen {

template <class Scalar, int Options, class StorageIndex>
class SparseMatrix;
template <class Derived>
class SparseSolverBase;
template <class Derived>
class IterativeSolverBase;
template <class Matrix, class Preconditioner>
class LeastSquaresConjugateGradient;
template <class Matrix, class Ordering>
class SparseQR;

}  // namespace Eigen

namespace spool::detail::eigen {

/// Gives derivatives to `x`, which solves A x = b or its normal equations. `inverse` solves those on plain numbers.
template <bool Normal, class Matrix, class S>
void refine_solution(const Matrix& a, const Column<S>& b, const LinearMap& inverse, int passes, Column<S>& x) {
  for (int pass = 0; pass < passes; ++pass) {
    Column<S> residual = a * x;
    residual = b - residual;
    if constexpr (Normal) residual = Column<S>(a.transpose() * residual);
    std::vector<S> step;
    for (Index i = 0; i < residual.size(); ++i) step.push_back(variation(residual[i]));
    if (std::none_of(step.begin(), step.end(), varies<S>)) return;
    step = apply_linear(inverse, step);
    for (Index i = 0; i < x.size(); ++i) x[i] += step[i];
  }
}

/// A LinearMap from a function that solves for one vector, whose largest entry is 1.
template <class Number, class Solve>
LinearMap as_linear_map(Solve solve) {
  return [solve](std::span<double> numbers, bool transposed) {
    Eigen::Map<Eigen::VectorXd> x(numbers.data(), std::ssize(numbers));
    if (!x.allFinite()) return static_cast<void>(x.setConstant(std::numeric_limits<double>::quiet_NaN()));
    const double scale = x.lpNorm<Eigen::Infinity>();
    if (scale != 0) x = scale * solve(Column<Number>((x / scale).cast<Number>()), transposed).template cast<double>();
  };
}

template <class Solver>
inline constexpr bool kSolvesLeastSquares = false;
template <class Matrix, class Preconditioner>
inline constexpr bool kSolvesLeastSquares<Eigen::LeastSquaresConjugateGradient<Matrix, Preconditioner>> = true;

/// Those for symmetric matrices name the half that they read.
template <class Solver>
inline constexpr int kHalfRead = 0;
template <template <class, int, class> class Solver, class Matrix, int Half, class Preconditioner>
inline constexpr int kHalfRead<Solver<Matrix, Half, Preconditioner>> = Half;

/// A plain iterative solver, with the user's settings. A tape may call it long after the solve, for an earlier matrix,
/// so each call names its matrix.
template <class Solver>
class SharedSolver {
 public:
  using Matrix = typename Solver::MatrixType;
  using Number = typename Matrix::Scalar;
  using Source = std::shared_ptr<const Matrix>;

  std::mutex mutex;
  Solver solver;

  void load(const Source& source, bool transposed) {
    if (source == source_ && transposed == transposed_) return;
    source_ = source;
    transposed_ = transposed;
    transpose_ = transposed ? Matrix(source->transpose()) : Matrix();
    solver.compute(transposed ? transpose_ : *source);
  }

  Column<Number> solve_for_derivative(const Source& source, const Column<Number>& b, bool transposed) {
    const std::lock_guard lock(mutex);
    if constexpr (kSolvesLeastSquares<Solver>) {
      // The inverse of Aᵀ A is that of A times that of Aᵀ.
      const Column<Number> half = solve_or_throw(source, b, true);
      require((transpose_ * half - b).norm() <= std::sqrt(limit()) * b.norm());
      return solve_or_throw(source, half, false);
    } else {
      return solve_or_throw(source, b, transposed && kHalfRead<Solver> == 0);
    }
  }

 private:
  /// Eigen's default tolerance is one rounding error, which is often out of reach.
  Number limit() const { return std::max(10 * solver.tolerance(), std::sqrt(kEpsilon<Number>)); }

  static void require(bool converged) {
    if (converged) return;
    throw Error(
        "an iterative solver did not converge for a derivative: raise setMaxIterations(), use a better preconditioner "
        "or a direct solver, and check that the matrix has full rank");
  }

  Column<Number> solve_or_throw(const Source& source, const Column<Number>& b, bool transposed) {
    load(source, transposed);
    Column<Number> x = solver.solve(b);
    require(solver.error() <= limit() && x.allFinite());
    return x;
  }

  Source source_;
  bool transposed_ = false;
  Matrix transpose_;
};

template <class Solver>
concept ActiveIterativeSolver = Active<typename Eigen::internal::traits<Solver>::MatrixType::Scalar>;

}  // namespace spool::detail::eigen

namespace Eigen {

/// Eigen's solvers derive from this, and their own iterations are then never instantiated.
template <spool::detail::eigen::ActiveIterativeSolver Derived>
class IterativeSolverBase<Derived> : public SparseSolverBase<Derived> {
 public:
  using MatrixType = typename internal::traits<Derived>::MatrixType;
  using Scalar = typename MatrixType::Scalar;
  using RealScalar = Scalar;
  using StorageIndex = typename MatrixType::StorageIndex;
  enum { ColsAtCompileTime = MatrixType::ColsAtCompileTime, MaxColsAtCompileTime = MatrixType::MaxColsAtCompileTime };
  using SparseSolverBase<Derived>::derived;

  static_assert(
      spool::detail::Differentiable<Scalar> && !std::is_same_v<spool::detail::eigen::Plain<MatrixType>, MatrixType>,
      "spool cannot differentiate a matrix-free or complex iterative solve: use a real SparseMatrix or Matrix");

 private:
  using Number = spool::detail::eigen::Plain<Scalar>;
  using Shared = spool::detail::eigen::SharedSolver<spool::detail::eigen::Plain<Derived>>;
  using Vector = spool::detail::eigen::Column<Scalar>;

 public:
  IterativeSolverBase() = default;
  template <class Input>
  explicit IterativeSolverBase(const EigenBase<Input>& a) {
    take(a.derived());
  }

  template <class Input>
  Derived& compute(const EigenBase<Input>& a) {
    take(a.derived());
    return derived();
  }
  template <class Input>
  Derived& analyzePattern(const EigenBase<Input>& a) {
    return compute(a);
  }
  template <class Input>
  Derived& factorize(const EigenBase<Input>& a) {
    return compute(a);
  }

  Derived& setTolerance(const Scalar& tolerance) {
    shared_->solver.setTolerance(spool::detail::eigen::value_of(tolerance));
    return derived();
  }
  Derived& setMaxIterations(Index count) {
    shared_->solver.setMaxIterations(count);
    return derived();
  }
  /// It works on plain numbers.
  auto& preconditioner() { return shared_->solver.preconditioner(); }
  const auto& preconditioner() const { return shared_->solver.preconditioner(); }

  Index rows() const { return matrix_.rows(); }
  Index cols() const { return matrix_.cols(); }
  Scalar tolerance() const { return shared_->solver.tolerance(); }
  Index maxIterations() const { return shared_->solver.maxIterations(); }
  Index iterations() const { return m_iterations; }
  Scalar error() const { return m_error; }
  ComputationInfo info() const { return m_info; }

  template <class Rhs, class Guess>
  auto solveWithGuess(const MatrixBase<Rhs>& b, const Guess& guess) const {
    return Matrix<Scalar, ColsAtCompileTime, Rhs::ColsAtCompileTime>(solve_columns(b, guess));
  }

  template <class Rhs, class Target>
  void _solve_impl(const MatrixBase<Rhs>& b, MatrixBase<Target>& x) const {
    x = solve_columns(b, spool::detail::eigen::Dense<Scalar>(cols(), b.cols()));
  }
  using SparseSolverBase<Derived>::_solve_impl;

 protected:
  // The derived classes name these.
  using SparseSolverBase<Derived>::m_isInitialized;
  const MatrixType& matrix() const { return matrix_; }
  mutable Scalar m_error;
  mutable Index m_iterations = 0;
  mutable ComputationInfo m_info = InvalidInput;

 private:
  void take(MatrixType a) {
    matrix_ = std::move(a);
    values_ = std::make_shared<const typename Shared::Matrix>(matrix_.template cast<Number>());
    const std::lock_guard lock(shared_->mutex);
    shared_->load(values_, false);
    m_info = shared_->solver.info();
    m_isInitialized = true;
  }

  spool::detail::eigen::Dense<Scalar> solve_columns(const spool::detail::eigen::Dense<Scalar>& b,
                                                    spool::detail::eigen::Dense<Scalar> x) const {
    namespace ours = spool::detail::eigen;
    ours::Dense<Number> plain = ours::values_of(x);
    {
      const std::lock_guard lock(shared_->mutex);
      auto& solver = shared_->solver;
      if constexpr (requires { solver.set_restart(1); })
        solver.set_restart(const_cast<Derived&>(derived()).get_restart());
      shared_->load(values_, false);
      plain = ours::Dense<Number>(solver.solveWithGuess(ours::values_of(b), plain));
      m_error = solver.error();
      m_iterations = solver.iterations();
      m_info = solver.info();
    }
    const spool::detail::LinearMap inverse =
        ours::as_linear_map<Number>([shared = shared_, values = values_](const auto& v, bool transposed) {
          return shared->solve_for_derivative(values, v, transposed);
        });
    constexpr int kHalf = ours::kHalfRead<Derived>, kBoth = Lower | Upper;
    constexpr bool kNormal = ours::kSolvesLeastSquares<Derived>;
    const int order = spool::detail::max_order<Scalar>();
    for (Index j = 0; j < b.cols(); ++j) {
      Vector column = plain.col(j).template cast<Scalar>();
      if constexpr (kHalf == 0 || kHalf == kBoth)
        ours::refine_solution<kNormal>(matrix_, Vector(b.col(j)), inverse, order, column);
      else
        ours::refine_solution<false>(matrix_.template selfadjointView<kHalf>(), Vector(b.col(j)), inverse, order,
                                     column);
      x.col(j) = column;
    }
    return x;
  }

  MatrixType matrix_;
  typename Shared::Source values_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

template <spool::detail::eigen::HoldsActive M, class Ordering>
class SparseQR<M, Ordering> : public SparseSolverBase<SparseQR<M, Ordering>> {
  using Number = spool::detail::eigen::Plain<typename M::Scalar>;
  using PlainMatrix = spool::detail::eigen::Plain<M>;
  using PlainQr = SparseQR<PlainMatrix, Ordering>;

 public:
  using MatrixType = M;
  using OrderingType = Ordering;
  using Scalar = typename M::Scalar;
  using RealScalar = Scalar;
  using StorageIndex = typename M::StorageIndex;
  enum { ColsAtCompileTime = M::ColsAtCompileTime, MaxColsAtCompileTime = M::MaxColsAtCompileTime };

  SparseQR() = default;
  explicit SparseQR(const M& a) { compute(a); }

  void analyzePattern(const M&) {}
  void factorize(const M& a) { compute(a); }
  void compute(const M& a) {
    matrix_ = a;
    plain_ = std::make_shared<PlainQr>();  // A tape may still need the last one.
    if (threshold_) plain_->setPivotThreshold(*threshold_);
    plain_->compute(a.template cast<Number>());
    this->m_isInitialized = true;
  }
  void setPivotThreshold(const Scalar& threshold) { threshold_ = spool::detail::eigen::value_of(threshold); }

  Index rows() const { return matrix_.rows(); }
  Index cols() const { return matrix_.cols(); }
  Index rank() const { return plain_->rank(); }
  const auto& colsPermutation() const { return plain_->colsPermutation(); }
  ComputationInfo info() const { return plain_->info(); }
  std::string lastErrorMessage() const { return plain_->lastErrorMessage(); }

  M matrixR() const {
    static_assert(spool::detail::kNever<M>,
                  "spool cannot differentiate SparseQR's factors: use solve(), or a dense QR");
    return {};
  }
  M matrixQ() const { return matrixR(); }

  template <class Rhs, class Target>
  void _solve_impl(const MatrixBase<Rhs>& b, MatrixBase<Target>& x) const {
    x = solve_columns(b);
  }
  using SparseSolverBase<SparseQR>::_solve_impl;

 private:
  spool::detail::eigen::Dense<Scalar> solve_columns(const spool::detail::eigen::Dense<Scalar>& b) const {
    namespace ours = spool::detail::eigen;
    // On the columns that the factorisation kept, Aᵀ A is Rᵀ R. The solution is zero in the others.
    const spool::detail::LinearMap inverse = ours::as_linear_map<Number>([qr = plain_](const auto& v, bool) {
      const SparseMatrix<Number, RowMajor, StorageIndex> r = qr->matrixR().topLeftCorner(qr->rank(), qr->rank());
      ours::Column<Number> all = qr->colsPermutation().transpose() * v, kept = all.head(r.rows());
      r.transpose().template triangularView<Lower>().solveInPlace(kept);
      r.template triangularView<Upper>().solveInPlace(kept);
      all.setZero().head(r.rows()) = kept;
      return ours::Column<Number>(qr->colsPermutation() * all);
    });
    const ours::Dense<Number> plain = plain_->solve(ours::values_of(b));
    ours::Dense<Scalar> x(cols(), b.cols());
    for (Index j = 0; j < b.cols(); ++j) {
      ours::Column<Scalar> column = plain.col(j).template cast<Scalar>();
      // The normal equations square the condition number, and one more pass wins those digits back.
      ours::refine_solution<true>(matrix_, ours::Column<Scalar>(b.col(j)), inverse,
                                  spool::detail::max_order<Scalar>() + 1, column);
      x.col(j) = column;
    }
    return x;
  }

  M matrix_;
  std::optional<Number> threshold_;
  std::shared_ptr<PlainQr> plain_ = std::make_shared<PlainQr>();
};

}  // namespace Eigen
