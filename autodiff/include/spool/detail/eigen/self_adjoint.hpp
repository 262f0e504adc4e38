// SelfAdjointEigenSolver, and so GeneralizedSelfAdjointEigenSolver, which derives from it.
#pragma once

#include <Eigen/Eigenvalues>
#include <spool/detail/eigen/spectrum.hpp>

namespace spool::detail::eigen {

template <class S>
struct SymmetricEigensystem {
  Dense<S> matrix;
  Column<Plain<S>> plain_values;
  Dense<Plain<S>> plain_vectors;

  /// Turns the basis until the matrix has no entries between clusters.
  void refine(Column<S>& values, Dense<S>& vectors, bool wants_vectors) const {
    const Index size = matrix.rows();
    const std::vector<Index> clusters =
        find_clusters(plain_values, error_bounds(values_of(matrix), plain_vectors, plain_values, plain_vectors));
    Dense<S> core;
    for (int order = max_order<S>(), pass = 1; pass <= order; ++pass) {
      core = in_basis(vectors);
      if (pass == order && !wants_vectors) break;
      Dense<S> turn(size, size);
      for (Index j = 0; j < size; ++j) {
        for (Index i = 0; i < clusters[j]; ++i) {
          turn(i, j) = core(i, j) / (plain_values[j] - plain_values[i]);
          turn(j, i) = -turn(i, j);
        }
      }
      add_scaled(vectors, multiply(vectors, turn));
      if (order > 1) orthonormalise(vectors);
    }
    Obstacles<S> obstacles(matrix);
    for (Index first = 0, end = 0; first < size; first = end) {
      end = end_of_cluster(clusters, first);
      const S split = settle_cluster(plain_values, core, first, end, obstacles, values);
      for (Index j = first; j < end && wants_vectors; ++j) undefine_column(vectors, j, split);
    }
  }

  /// The square root or its inverse, which are smooth at repeated eigenvalues. In the plain basis, X X = A gives the
  /// variation of X with sums of roots as the only divisors.
  Dense<S> root(bool inverted) const {
    const Index size = matrix.rows();
    const int order = max_order<S>();
    const Dense<S> basis = plain_vectors.template cast<S>(), core = in_basis(basis);
    const Column<Plain<S>> roots = plain_values.cwiseSqrt();
    Obstacles<S> obstacles(matrix);
    Dense<S> change(size, size);
    for (int pass = 0; pass < order; ++pass) {
      Dense<S> rest = core;
      add_scaled(rest, multiply(change, change), -1);
      for (Index j = 0; j < size; ++j) {
        for (Index i = 0; i < size; ++i) {
          if (roots[i] + roots[j] != 0) {
            change(i, j) = rest(i, j) / (roots[i] + roots[j]);
          } else {
            obstacles.add(rest(i, j));
            undefine(change(i, j), obstacles.take());
          }
        }
      }
    }
    Dense<S> result = change;
    if (inverted) {
      result.setZero();
      for (int pass = 0; pass <= order; ++pass) {
        result = multiply(change, result);
        for (Index j = 0; j < size; ++j) {
          for (Index i = 0; i < size; ++i) result(i, j) = ((i == j ? 1 : 0) - result(i, j)) / roots[i];
        }
      }
    } else {
      for (Index i = 0; i < size; ++i) result(i, i) += roots[i];
    }
    return multiply(basis, multiply(result, transposed(basis)));
  }

 private:
  Dense<S> in_basis(const Dense<S>& basis) const {
    return variation(multiply(transposed(basis), multiply(matrix, basis)));
  }
};

}  // namespace spool::detail::eigen

namespace Eigen {

template <spool::detail::eigen::HoldsActive M>
class SelfAdjointEigenSolver<M> {
  using PlainMatrix = spool::detail::eigen::Plain<typename M::PlainObject>;
  using PlainSolver = SelfAdjointEigenSolver<PlainMatrix>;

 public:
  enum { Size = M::RowsAtCompileTime, ColsAtCompileTime = Size, MaxColsAtCompileTime = M::MaxColsAtCompileTime };
  using MatrixType = M;
  using Scalar = spool::detail::eigen::RealScalarOf<M>;
  using RealScalar = Scalar;
  using Index = Eigen::Index;
  using EigenvectorsType = Matrix<Scalar, Size, Size, ColMajor, MaxColsAtCompileTime, MaxColsAtCompileTime>;
  using RealVectorType = typename internal::plain_col_type<M>::type;
  using SubDiagonalType = typename Tridiagonalization<M>::SubDiagonalType;

  SelfAdjointEigenSolver() = default;
  explicit SelfAdjointEigenSolver(Index /*size*/) {}
  template <class Input>
  explicit SelfAdjointEigenSolver(const EigenBase<Input>& a, int options = ComputeEigenvectors) {
    compute(a, options);
  }

  template <class Input>
  SelfAdjointEigenSolver& compute(const EigenBase<Input>& a, int options = ComputeEigenvectors) {
    return finish(PlainSolver(take(a.derived())), options);
  }

  /// The closed form is too inexact to tell repeated eigenvalues, so it gives only the signs of the vectors.
  SelfAdjointEigenSolver& computeDirect(const M& a, int options = ComputeEigenvectors) {
    const PlainMatrix values = take(a);
    finish(PlainSolver(values), options);
    PlainSolver direct;
    direct.computeDirect(values);
    for (Index j = 0; j < a.cols() && has_vectors_; ++j) {
      if (direct.eigenvectors().col(j).dot(system_.plain_vectors.col(j)) < 0) m_eivec.col(j) = -m_eivec.col(j);
    }
    return *this;
  }

  SelfAdjointEigenSolver& computeFromTridiagonal(const RealVectorType& diagonal, const SubDiagonalType& subdiagonal,
                                                 int options = ComputeEigenvectors) {
    spool::detail::eigen::Dense<Scalar> a = diagonal.asDiagonal();
    for (Index i = 0; i < subdiagonal.size(); ++i) a(i + 1, i) = subdiagonal[i];
    const PlainMatrix values = take(a);
    return finish(PlainSolver().computeFromTridiagonal(values.diagonal(), values.diagonal(-1)), options);
  }

  ComputationInfo info() const { return info_; }
  const RealVectorType& eigenvalues() const { return values_; }
  const EigenvectorsType& eigenvectors() const {
    if (!has_vectors_) throw spool::Error("SelfAdjointEigenSolver: compute() was not asked for eigenvectors");
    return m_eivec;
  }
  M operatorSqrt() const { return system_.root(false); }
  M operatorInverseSqrt() const { return system_.root(true); }

 protected:
  /// GeneralizedSelfAdjointEigenSolver uses this name.
  EigenvectorsType m_eivec;

 private:
  /// Keeps the symmetric matrix that has the lower half of `a`, and gives its values.
  PlainMatrix take(spool::detail::eigen::Dense<Scalar> a) {
    eigen_assert(a.rows() == a.cols());
    for (Index j = 0; j < a.cols(); ++j) {
      for (Index i = 0; i < j; ++i) a(i, j) = a(j, i);
    }
    system_.matrix = std::move(a);
    return spool::detail::eigen::values_of(system_.matrix);
  }

  SelfAdjointEigenSolver& finish(const PlainSolver& plain, int options) {
    info_ = plain.info();
    has_vectors_ = (options & ComputeEigenvectors) != 0;
    system_.plain_values = plain.eigenvalues();
    system_.plain_vectors = plain.eigenvectors();
    spool::detail::eigen::Column<Scalar> values = system_.plain_values.template cast<Scalar>();
    spool::detail::eigen::Dense<Scalar> vectors = system_.plain_vectors.template cast<Scalar>();
    if (info_ == Success)
      system_.refine(values, vectors, has_vectors_);
    else
      spool::detail::eigen::undefine_results(system_.matrix, values, vectors);
    values_ = values;
    m_eivec = vectors;
    return *this;
  }

  spool::detail::eigen::SymmetricEigensystem<Scalar> system_;
  RealVectorType values_;
  ComputationInfo info_ = InvalidInput;
  bool has_vectors_ = false;
};

namespace internal {

// Eigen's shortcut for this size passes over a zero in the corner. The general reduction does not.
template <spool::detail::eigen::HoldsActive Symmetric>
struct tridiagonalization_inplace_selector<Symmetric, 3, false>
    : tridiagonalization_inplace_selector<Symmetric, Dynamic, false> {};

}  // namespace internal
}  // namespace Eigen
