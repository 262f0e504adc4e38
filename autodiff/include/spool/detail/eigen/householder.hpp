// Householder reflections, and so every QR, and the Hessenberg and tridiagonal forms.
//
// Eigen does not reflect a column that is already zero below its head, which loses the derivatives of those zeros. A
// member of MatrixBase cannot be specialised, but the decompositions all call it on a segment, which can hide it.
#pragma once

#include <Eigen/Householder>
#include <spool/detail/eigen/undefined.hpp>

namespace spool::detail::eigen {

/// As makeHouseholder(). `essential` may be the column's own tail.
template <class Vector, class Essential, class S>
void make_reflection(const Vector& column, Essential& essential, S& tau, S& beta) {
  const Index size = column.size();
  const S head = column[0];
  S squared_tail = 0;
  bool tail_varies = false;
  for (Index i = 1; i < size; ++i) {
    squared_tail += column[i] * column[i];
    tail_varies = tail_varies || varies(column[i]);
  }
  essential.resize(size - 1);
  const auto is_zero = [](const S& squared) { return value_of(squared) <= std::numeric_limits<Plain<S>>::min(); };
  const S squared_length = head * head + squared_tail;
  if (!tail_varies && is_zero(squared_tail)) {
    essential.setZero();
    tau = 0;
    beta = head;
  } else if (is_zero(squared_length)) {
    // A zero column has no direction. Any reflection will do, and it passes the NaN on to the later rows.
    S cause = 0;
    for (Index i = 1; i < size; ++i) undefine(cause, variation(column[i]));
    essential.setZero();
    for (Index i = 1; i < size; ++i) undefine(essential[i - 1], cause);
    tau = 2;
    beta = -head;
    undefine(tau, cause);
    undefine(beta, cause);
  } else {
    const S image = head < 0 ? sqrt(squared_length) : -sqrt(squared_length);
    const S divisor = head - image;
    for (Index i = 1; i < size; ++i) essential[i - 1] = column[i] / divisor;
    tau = -divisor / image;
    beta = image;
  }
}

template <class Vector>
inline constexpr bool kIsRow = (Eigen::internal::traits<Vector>::Flags & Eigen::RowMajorBit) != 0;

template <class Vector, int Size>
using SegmentBase = Eigen::Block<Vector, kIsRow<Vector> ? 1 : Size, kIsRow<Vector> ? Size : 1>;

}  // namespace spool::detail::eigen

namespace Eigen {

template <spool::detail::eigen::HoldsActive Vector, int Size>
class VectorBlock<Vector, Size> : public spool::detail::eigen::SegmentBase<Vector, Size> {
  using Base = spool::detail::eigen::SegmentBase<Vector, Size>;
  static constexpr bool kIsRow = spool::detail::eigen::kIsRow<Vector>;

 public:
  EIGEN_DENSE_PUBLIC_INTERFACE(VectorBlock)
  using Base::operator=;

  VectorBlock(Vector& vector, Index start, Index size = Size)
      : Base(vector, kIsRow ? 0 : start, kIsRow ? start : 0, kIsRow ? 1 : size, kIsRow ? size : 1) {
    EIGEN_STATIC_ASSERT_VECTOR_ONLY(VectorBlock)
  }

  template <class Essential>
  void makeHouseholder(Essential& essential, Scalar& tau, RealScalar& beta) const {
    spool::detail::eigen::make_reflection(*this, essential, tau, beta);
  }
  void makeHouseholderInPlace(Scalar& tau, RealScalar& beta) {
    auto essential = this->tail(this->size() - 1);
    makeHouseholder(essential, tau, beta);
  }
};

}  // namespace Eigen

namespace spool::scalars {

/// MatrixBase's own makeHouseholder() is the one place where Eigen gives an unqualified conj() a temporary.
template <detail::Differentiable S>
S conj(S&& x) {
  static_assert(detail::kNever<S>,
                "spool can differentiate makeHouseholder() only on a segment: call it on v.head(v.size()). Anywhere "
                "else, write Eigen::numext::conj(x) in full");
  return x;
}

}  // namespace spool::scalars
