// JacobiSVD and BDCSVD.
#pragma once

#include <Eigen/SVD>
#include <spool/detail/eigen/spectrum.hpp>

namespace spool::detail::eigen {

/// The thin decomposition of a matrix that has at least as many rows as columns.
template <class S>
struct TallSvd {
  Dense<S> matrix, u, v;
  Column<Plain<S>> plain_values;

  /// Gives the singular values, and derivatives to `u` and `v` if they are wanted.
  Column<S> refine(bool wants_vectors) {
    const Index size = matrix.cols();
    const std::vector<Plain<S>> bounds = error_bounds(values_of(matrix), values_of(u), plain_values, values_of(v));
    const std::vector<Index> clusters = find_clusters(plain_values, bounds);
    const Index rank = size > 0 && plain_values[size - 1] <= bounds.back() ? clusters.back() : size;
    const auto [core, outside] = separate(clusters, rank, wants_vectors);

    Column<S> values = plain_values.template cast<S>();
    Obstacles<S> obstacles(matrix);
    for (Index first = 0, end = 0; first < rank; first = end) {
      end = end_of_cluster(clusters, first);
      const S split = settle_cluster(plain_values, core, first, end, obstacles, values);
      for (Index j = first; j < end && wants_vectors; ++j) {
        undefine_column(u, j, split);
        undefine_column(v, j, split);
      }
    }

    // A zero singular value has a kink, as abs() has. Its vectors are smooth if they have only one way to point.
    for (Index j = rank; j < size; ++j) {
      for (Index i = rank; i < size; ++i) obstacles.add(core(i, j));
      for (Index i = 0; i < outside.rows(); ++i) obstacles.add(outside(i, j));
    }
    const S growth = obstacles.take();
    for (Index j = rank; j < size; ++j) {
      undefine(values[j], growth);
      if (wants_vectors && matrix.rows() - rank > 1) undefine_column(u, j, growth);
      if (wants_vectors && size - rank > 1) undefine_column(v, j, growth);
    }
    return values;
  }

  /// Multiplies by the pseudo-inverse, or its transpose, that keeps `rank` values. Only the spaces of the kept vectors
  /// matter, so repeated values do no harm. The bases must still be the plain ones.
  Dense<S> solve(const Dense<S>& b, Index rank, bool transpose) const {
    TallSvd kept = *this;
    if (rank < matrix.rows()) {
      std::vector<Index> clusters(matrix.cols(), 0);
      std::fill(clusters.begin() + rank, clusters.end(), rank);
      kept.separate(clusters, rank, true);
    }
    if (transpose) {
      kept.matrix = transposed(matrix);
      kept.u.swap(kept.v);
    }
    const Dense<S> left = transposed<S>(kept.u.leftCols(rank)), right = kept.v.leftCols(rank);
    Dense<S> x(right.rows(), b.cols());
    for (int order = max_order<S>(), pass = 0; pass <= order; ++pass) {
      Dense<S> residual = b;
      add_scaled(residual, multiply(kept.matrix, x), -1);
      Dense<S> step = multiply(left, residual);
      for (Index i = 0; i < step.size(); ++i) step(i) /= plain_values[i % rank];
      add_scaled(x, multiply(right, pass == 0 ? step : variation(step)));
    }
    return x;
  }

  /// Gives derivatives to the columns that complete `u` to a square matrix.
  Dense<S> completed(Dense<S> others) const {
    for (int order = max_order<S>(), pass = 0; pass < order; ++pass) {
      add_scaled(others, multiply(u, variation(multiply(transposed(u), others))), -1);
      if (order > 1) orthonormalise(others);
    }
    return others;
  }

 private:
  /// Turns the bases until the matrix has no entries between clusters, and is symmetric within them. The columns from
  /// `rank` on form one cluster, which is left as it is. Gives the variations of Uᵀ A V, and of the part of A V that
  /// is outside the span of U.
  std::pair<Dense<S>, Dense<S>> separate(const std::vector<Index>& clusters, Index rank, bool wants_vectors) {
    const Index size = matrix.cols();
    Dense<S> core, outside;
    for (int order = max_order<S>(), pass = 1; pass <= order; ++pass) {
      const bool turns = pass < order || wants_vectors;
      const Dense<S> image = multiply(matrix, v);
      core = multiply(transposed(u), image);
      if (matrix.rows() > size && (turns || rank < size)) {
        outside = image;
        add_scaled(outside, multiply(u, core), -1);
        outside = variation(outside);
      }
      core = variation(core);
      if (!turns) break;

      Dense<S> turn_u(size, size), turn_v(size, size);
      for (Index j = 0; j < size; ++j) {
        for (Index i = 0; i < std::min(j, rank); ++i) {
          const S apart = (core(i, j) - core(j, i)) / (2 * (plain_values[j] + plain_values[i]));
          S together = 0;
          if (i < clusters[j]) together = (core(i, j) + core(j, i)) / (2 * (plain_values[j] - plain_values[i]));
          turn_u(i, j) = together + apart;
          turn_v(i, j) = together - apart;
          turn_u(j, i) = -turn_u(i, j);
          turn_v(j, i) = -turn_v(i, j);
        }
      }
      add_scaled(u, multiply(u, turn_u));
      add_scaled(v, multiply(v, turn_v));
      for (Index j = 0; j < rank; ++j) {
        for (Index i = 0; i < outside.rows(); ++i) u(i, j) += outside(i, j) / plain_values[j];
      }
      if (order > 1) orthonormalise(u);
      if (order > 1) orthonormalise(v);
    }
    return {core, outside};
  }
};

inline constexpr int kThinBases = Eigen::ComputeThinU | Eigen::ComputeThinV;
inline constexpr int kFullBases = Eigen::ComputeFullU | Eigen::ComputeFullV;

/// The interface of Eigen's SVDBase. `Requested` holds the bases that the type itself asks for, as in Eigen 5.
template <class Derived, class M, class PlainSvd, int Requested, bool HasThinBases = true>
class Svd {
  static constexpr int kRows = M::RowsAtCompileTime, kMaxRows = M::MaxRowsAtCompileTime;
  static constexpr int kColumns = M::ColsAtCompileTime, kMaxColumns = M::MaxColsAtCompileTime;

 public:
  using MatrixType = M;
  using Scalar = RealScalarOf<M>;
  using RealScalar = Scalar;
  using Index = Eigen::Index;
  using SingularValuesType = typename Eigen::internal::plain_diag_type<M>::type;

 private:
  template <int Size, int MaxSize, bool Thin, int Width = Thin ? int{SingularValuesType::SizeAtCompileTime} : Size,
            int MaxWidth = Thin ? int{SingularValuesType::MaxSizeAtCompileTime} : MaxSize>
  using Basis = Eigen::Matrix<Scalar, Size, Width, MaxWidth != 1 && M::IsRowMajor ? Eigen::RowMajor : Eigen::ColMajor,
                              MaxSize, MaxWidth>;

  struct Transposed {
    const Svd& svd;

    template <class Rhs>
    auto solve(const Eigen::MatrixBase<Rhs>& b) const {
      return Eigen::Matrix<Scalar, kRows, Rhs::ColsAtCompileTime>(svd.solve_dense(b, true));
    }
  };

 public:
  using MatrixUType = Basis<kRows, kMaxRows, (Requested & Eigen::ComputeThinU) != 0>;
  using MatrixVType = Basis<kColumns, kMaxColumns, (Requested & Eigen::ComputeThinV) != 0>;

  Svd() = default;
  Svd(Index /*rows*/, Index /*columns*/, unsigned options = Requested) : options_(options) {}
  template <class Input>
  explicit Svd(const Eigen::EigenBase<Input>& a, unsigned options = Requested) : options_(options) {
    decompose(a.derived());
  }

  template <class Input>
  Derived& compute(const Eigen::EigenBase<Input>& a, unsigned options) {
    options_ = options;
    return compute(a);
  }
  template <class Input>
  Derived& compute(const Eigen::EigenBase<Input>& a) {
    decompose(a.derived());
    return static_cast<Derived&>(*this);
  }

  Derived& setThreshold(const Scalar& threshold) {
    plain_.setThreshold(value_of(threshold));
    return static_cast<Derived&>(*this);
  }
  Derived& setThreshold(Eigen::Default_t) {
    plain_.setThreshold(Eigen::Default);
    return static_cast<Derived&>(*this);
  }
  void setSwitchSize(int size) { plain_.setSwitchSize(size); }

  Scalar threshold() const { return plain_.threshold(); }
  Index rank() const { return plain_.rank(); }
  Index nonzeroSingularValues() const { return plain_.nonzeroSingularValues(); }
  Index rows() const { return plain_.rows(); }
  Index cols() const { return plain_.cols(); }
  Eigen::ComputationInfo info() const { return plain_.info(); }
  bool computeU() const { return (options_ & (Eigen::ComputeThinU | Eigen::ComputeFullU)) != 0; }
  bool computeV() const { return (options_ & (Eigen::ComputeThinV | Eigen::ComputeFullV)) != 0; }

  const SingularValuesType& singularValues() const { return values_; }
  const MatrixUType& matrixU() const {
    if (!computeU()) throw Error("SVD: matrixU() needs ComputeThinU or ComputeFullU");
    return u_;
  }
  const MatrixVType& matrixV() const {
    if (!computeV()) throw Error("SVD: matrixV() needs ComputeThinV or ComputeFullV");
    return v_;
  }

  template <class Rhs>
  auto solve(const Eigen::MatrixBase<Rhs>& b) const {
    return Eigen::Matrix<Scalar, kColumns, Rhs::ColsAtCompileTime>(solve_dense(b, false));
  }
  Transposed transpose() const { return {*this}; }
  Transposed adjoint() const { return {*this}; }

 private:
  void decompose(const Dense<Scalar>& a) {
    const Index size = std::min(a.rows(), a.cols());
    const bool wide = a.rows() < a.cols();
    const bool full = (options_ & (wide ? Eigen::ComputeFullV : Eigen::ComputeFullU)) != 0;
    // Eigen 5 prefers options that are known at compile time.
    SPOOL_ALLOW_DEPRECATED_BEGIN
    plain_.compute(values_of(a), full || !HasThinBases ? kFullBases : kThinBases);
    SPOOL_ALLOW_DEPRECATED_END
    if (info() == Eigen::InvalidInput) return fill_with_nan(a);
    const auto& longer = wide ? plain_.matrixV() : plain_.matrixU();
    const auto& shorter = wide ? plain_.matrixU() : plain_.matrixV();
    unrefined_ = {wide ? transposed(a) : a, longer.leftCols(size).template cast<Scalar>(),
                  shorter.template cast<Scalar>(), plain_.singularValues()};

    TallSvd<Scalar> tall = unrefined_;
    values_ = tall.refine(computeU() || computeV());
    if (full && longer.cols() > size) {
      const Dense<Scalar> others = tall.completed(longer.rightCols(longer.cols() - size).template cast<Scalar>());
      tall.u.conservativeResize(longer.rows(), longer.cols());
      tall.u.rightCols(others.cols()) = others;
    }
    if (computeU()) u_ = wide ? tall.v : tall.u;
    if (computeV()) v_ = wide ? tall.u : tall.v;
    if (info() != Eigen::Success) undefine_results(a, values_, u_, v_);
  }

  /// For a matrix that is not finite, where Eigen leaves its results unset.
  void fill_with_nan(const Dense<Scalar>& a) {
    const Index size = std::min(a.rows(), a.cols());
    const Scalar nan = std::numeric_limits<Scalar>::quiet_NaN();
    values_.setConstant(size, nan);
    u_.setConstant(a.rows(), (options_ & Eigen::ComputeThinU) != 0 ? size : a.rows(), nan);
    v_.setConstant(a.cols(), (options_ & Eigen::ComputeThinV) != 0 ? size : a.cols(), nan);
    undefine_results(a, values_, u_, v_);
  }

  Dense<Scalar> solve_dense(const Dense<Scalar>& b, bool transpose) const {
    if (info() != Eigen::Success)
      throw Error("SVD: cannot solve, because the decomposition failed. Is the matrix finite?");
    eigen_assert(b.rows() == (transpose ? cols() : rows()));
    return unrefined_.solve(b, rank(), transpose != (rows() < cols()));
  }

  unsigned options_ = Requested;
  PlainSvd plain_;
  TallSvd<Scalar> unrefined_;
  SingularValuesType values_;
  MatrixUType u_;
  MatrixVType v_;
};

#if EIGEN_MAJOR_VERSION >= 5
inline constexpr int kBasisOptions = kThinBases | kFullBases;
#else
inline constexpr int kBasisOptions = 0;
#endif

template <class M, int Options, int Preconditioner = Options & ~kBasisOptions>
using JacobiSvdBase = Svd<Eigen::JacobiSVD<M, Options>, M, Eigen::JacobiSVD<PlainDense<M>, Preconditioner>,
                          Options & kBasisOptions, Preconditioner != Eigen::FullPivHouseholderQRPreconditioner>;

}  // namespace spool::detail::eigen

namespace Eigen {

template <spool::detail::eigen::HoldsActive M, int Options>
class JacobiSVD<M, Options> : public spool::detail::eigen::JacobiSvdBase<M, Options> {
  using Base = spool::detail::eigen::JacobiSvdBase<M, Options>;

 public:
  using Base::Base;
};

#if EIGEN_MAJOR_VERSION >= 5
template <spool::detail::eigen::HoldsActive M, int Options>
class BDCSVD<M, Options>
    : public spool::detail::eigen::Svd<
          BDCSVD<M, Options>, M,
          BDCSVD<spool::detail::eigen::PlainDense<M>, Options & ~spool::detail::eigen::kBasisOptions>,
          Options & spool::detail::eigen::kBasisOptions> {
 public:
  using BDCSVD::Svd::Svd;
};
#else
template <spool::detail::eigen::HoldsActive M>
class BDCSVD<M> : public spool::detail::eigen::Svd<BDCSVD<M>, M, BDCSVD<spool::detail::eigen::PlainDense<M>>, 0> {
 public:
  using BDCSVD::Svd::Svd;
};
#endif

}  // namespace Eigen
