// normalized() and normalize() that can be traced. A member of MatrixBase cannot be specialised for every expression at
// once, so expressions of Reals derive from a class that hides those two.
#pragma once

#include <spool/detail/eigen/traits.hpp>

// Lookup searches the namespace of a base class for every call with such a matrix, so this one holds nothing else.
namespace spool::detail::eigen::bases {

template <class Derived>
class TraceableMatrixBase : public Eigen::MatrixBase<Derived> {
 public:
  using Eigen::MatrixBase<Derived>::operator=;

  typename Eigen::MatrixBase<Derived>::PlainObject normalized() const {
    typename Eigen::MatrixBase<Derived>::PlainObject unit = this->derived();
    unit.normalize();
    return unit;
  }

  /// As in Eigen, a zero vector stays as it is.
  void normalize() {
    const auto square = this->squaredNorm();
    this->derived() /= sqrt(where(square > 0, square, 1));
  }
};

}  // namespace spool::detail::eigen::bases

namespace Eigen::internal {

template <class Derived>
requires spool::detail::RealBased<typename traits<Derived>::Scalar>
struct dense_xpr_base<Derived, MatrixXpr> {
  using type = spool::detail::eigen::bases::TraceableMatrixBase<Derived>;
};

// The divisor in colwise().normalized(). Eigen 3.4 divides by the norm itself, and lacks this declaration.
template <class Scalar>
struct scalar_replace_zero_with_one_op;
template <spool::detail::RealBased S>
struct scalar_replace_zero_with_one_op<S> {
  S operator()(const S& norm) const { return where(norm == 0, 1, norm); }
};

}  // namespace Eigen::internal
