// EigenSolver, for a real matrix that need not be symmetric. Each eigenpair is refined alone, so that a simple one is
// right whatever the others are.
#pragma once

#include <Eigen/Eigenvalues>
#include <spool/detail/eigen/spectrum.hpp>

namespace spool::detail::eigen {

/// The real form of A V = V L. V is one real eigenvector, or the two parts of a complex one. L is then the eigenvalue,
/// or [[re, im], [-im, re]].
template <class S>
struct Eigenpair {
  using Number = Plain<S>;

  Dense<S> vectors;
  S real, imaginary;

  /// `gap` is the distance to the nearest other eigenvalue. False if rounding alone could explain it.
  bool refine(const Dense<S>& a, Number gap) {
    const Index size = a.rows(), parts = vectors.cols(), count = size * parts;
    const Dense<Number> plain = values_of(a);
    const Number length = values_of(vectors).norm();
    const Dense<Number> inverse = jacobian(plain, length).partialPivLu().inverse();
    const Number condition = inverse.row(count).head(count).norm();
    if (!(gap > 16 * static_cast<Number>(size) * kEpsilon<S> * plain.norm() * condition)) return false;

    const Dense<S> corrector = inverse.leftCols(count).template cast<S>();
    for (int order = max_order<S>(), pass = 0; pass < order; ++pass) {
      Dense<S> residual = multiply(a, vectors);
      add_scaled(residual, multiply(vectors, block()), -1);
      residual.resize(count, 1);
      const Dense<S> step = multiply(corrector, variation(residual));
      for (Index i = 0; i < count; ++i) vectors(i) -= step(i);
      real -= step(count) / length;
      if (parts == 2) imaginary -= step(count + 1) / length;
    }
    return true;
  }

 private:
  Dense<S> block() const {
    Dense<S> l(vectors.cols(), vectors.cols());
    for (Index j = 0; j < l.cols(); ++j) {
      for (Index i = 0; i < l.rows(); ++i) l(i, j) = i == j ? real : i < j ? imaginary : -imaginary;
    }
    return l;
  }

  /// Of the residual in the vector and the eigenvalue. Its last rows keep the vector's change orthogonal to it.
  Dense<Number> jacobian(const Dense<Number>& a, Number length) const {
    const Index size = a.rows(), parts = vectors.cols(), count = size * parts;
    const Dense<Number> l = values_of(block());
    Dense<Number> result = Dense<Number>::Zero(count + parts, count + parts);
    for (Index p = 0; p < parts; ++p) {
      result.block(p * size, p * size, size, size) = a;
      for (Index q = 0; q < parts; ++q) {
        for (Index i = 0; i < size; ++i) {
          result(p * size + i, q * size + i) -= l(q, p);
          // Part p of the vector times 1 if q is 0, and otherwise times the imaginary unit.
          const Number entry = value_of(vectors(i, p ^ q)) / (q > p ? -length : length);
          result(p * size + i, count + q) = -entry;
          result(count + q, p * size + i) = entry;
        }
      }
    }
    return result;
  }
};

}  // namespace spool::detail::eigen

namespace Eigen {

template <spool::detail::eigen::HoldsActive M>
class EigenSolver<M> {
  static constexpr int kSize = M::RowsAtCompileTime, kMaxSize = M::MaxRowsAtCompileTime;

 public:
  using MatrixType = M;
  using Scalar = spool::detail::eigen::RealScalarOf<M>;
  using RealScalar = Scalar;
  using ComplexScalar = std::complex<Scalar>;
  using Index = Eigen::Index;
  using EigenvalueType = Matrix<ComplexScalar, kSize, 1, ColMajor, kMaxSize, 1>;
  using EigenvectorsType = Matrix<ComplexScalar, kSize, kSize, M::Options, kMaxSize, kMaxSize>;

  EigenSolver() = default;
  explicit EigenSolver(Index /*size*/) {}
  template <class Input>
  explicit EigenSolver(const EigenBase<Input>& a, bool with_vectors = true) {
    compute(a, with_vectors);
  }

  /// The vectors are always computed, because the derivatives of the values need them.
  template <class Input>
  EigenSolver& compute(const EigenBase<Input>& a, bool /*with_vectors*/ = true) {
    decompose(a.derived());
    return *this;
  }

  EigenSolver& setMaxIterations(Index count) {
    plain_.setMaxIterations(count);
    return *this;
  }
  Index getMaxIterations() { return plain_.getMaxIterations(); }
  ComputationInfo info() const { return plain_.info(); }

  const EigenvalueType& eigenvalues() const { return values_; }
  const M& pseudoEigenvectors() const { return vectors_; }

  M pseudoEigenvalueMatrix() const {
    M blocks = M::Zero(values_.size(), values_.size());
    for (Index j = 0; j < values_.size(); ++j) {
      blocks(j, j) = values_[j].real();
      if (values_[j].imag() != 0) blocks(j, partner(j)) = values_[j].imag();
    }
    return blocks;
  }

  EigenvectorsType eigenvectors() const {
    EigenvectorsType result(values_.size(), values_.size());
    for (Index j = 0; j < values_.size(); ++j) {
      const Index first = std::min(j, partner(j)), last = std::max(j, partner(j));
      const Scalar length = vectors_.middleCols(first, last - first + 1).norm();
      for (Index i = 0; i < values_.size(); ++i) {
        const Scalar imaginary = first == last ? Scalar(0) : vectors_(i, last) / (j == first ? length : -length);
        result(i, j) = ComplexScalar(vectors_(i, first) / length, imaginary);
      }
    }
    return result;
  }

 private:
  /// The index of the conjugate of eigenvalue `j`.
  Index partner(Index j) const { return values_[j].imag() > 0 ? j + 1 : values_[j].imag() < 0 ? j - 1 : j; }

  void decompose(const spool::detail::eigen::Dense<Scalar>& a) {
    namespace ours = spool::detail::eigen;
    using Limits = std::numeric_limits<ours::Plain<Scalar>>;
    const Index size = a.rows();
    plain_.compute(ours::values_of(a));
    values_.resize(size);
    vectors_.resize(size, size);
    ours::Obstacles<Scalar> obstacles(a);
    for (Index i = 0; i < a.size(); ++i) obstacles.add(a(i));
    const Scalar any_change = obstacles.take();

    for (Index j = 0, parts = 1; j < size; j += parts) {
      ours::Eigenpair<Scalar> pair{ours::Dense<Scalar>::Constant(size, 1, Limits::quiet_NaN()), Limits::quiet_NaN(), 0};
      auto gap = Limits::infinity();
      if (info() == Success) {
        const auto value = plain_.eigenvalues()[j];
        parts = value.imag() == 0 ? 1 : 2;
        pair = {plain_.pseudoEigenvectors().middleCols(j, parts).template cast<Scalar>(), value.real(), value.imag()};
        for (Index k = 0; k < size; ++k) gap = k == j ? gap : std::min(gap, std::abs(plain_.eigenvalues()[k] - value));
      }
      if (ours::varies(any_change) && !pair.refine(a, gap)) {
        ours::undefine(pair.real, any_change);
        ours::undefine(pair.imaginary, any_change);
        for (Index part = 0; part < parts; ++part) ours::undefine_column(pair.vectors, part, any_change);
      }
      vectors_.middleCols(j, parts) = pair.vectors;
      values_[j] = ComplexScalar(pair.real, pair.imaginary);
      if (parts == 2) values_[j + 1] = ComplexScalar(pair.real, -pair.imaginary);
    }
  }

  EigenSolver<spool::detail::eigen::PlainDense<M>> plain_;
  EigenvalueType values_;
  M vectors_;
};

}  // namespace Eigen
