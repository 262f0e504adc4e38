// AngleAxis. With no rotation the axis is arbitrary, but the angle times the axis still has a derivative.
#pragma once

#include <Eigen/Geometry>
#include <numbers>
#include <spool/detail/eigen/norms.hpp>
#include <spool/detail/eigen/traced.hpp>
#include <spool/detail/eigen/undefined.hpp>

namespace spool::detail::eigen {

/// A sum that changes with each component. The weights are irrational so that the components do not cancel.
template <class S>
S mixture(const Eigen::Matrix<S, 3, 1>& v) {
  return v[0] + std::numbers::sqrt2 * v[1] + std::numbers::pi * v[2];
}

/// The cause for undefine() if the axis is zero, as it is in AngleAxis(w.norm(), w.normalized()) where w is. The
/// direction of the rotation is then lost. This can be traced.
template <class S>
S lost_direction(const Eigen::Matrix<S, 3, 1>& axis) {
  if (!varies(axis[0]) && !varies(axis[1]) && !varies(axis[2])) return 0;
  return where(abs(axis[0]) + abs(axis[1]) + abs(axis[2]) == 0, mixture(axis), 0);
}

}  // namespace spool::detail::eigen

namespace Eigen {

template <spool::detail::Differentiable S>
class AngleAxis<S> : public RotationBase<AngleAxis<S>, 3> {
 public:
  enum { Dim = 3 };
  using Scalar = S;
  using Matrix3 = Matrix<S, 3, 3>;
  using Vector3 = Matrix<S, 3, 1>;
  using QuaternionType = Quaternion<S>;

  AngleAxis() = default;
  template <class Derived>
  AngleAxis(const S& angle, const MatrixBase<Derived>& axis) : axis_(axis), angle_(angle) {}
  template <class Derived>
  explicit AngleAxis(const QuaternionBase<Derived>& q) {
    *this = q;
  }
  template <class Derived>
  explicit AngleAxis(const MatrixBase<Derived>& rotation) {
    *this = rotation;
  }
  template <class Other>
  explicit AngleAxis(const AngleAxis<Other>& other) : axis_(other.axis().template cast<S>()), angle_(other.angle()) {}

  static AngleAxis Identity() { return {0, Vector3::UnitX()}; }

  S angle() const { return angle_; }
  S& angle() { return angle_; }
  const Vector3& axis() const { return axis_; }
  Vector3& axis() { return axis_; }

  using RotationBase<AngleAxis, 3>::operator*;
  QuaternionType operator*(const AngleAxis& other) const { return *this * QuaternionType(other); }
  QuaternionType operator*(const QuaternionType& other) const { return QuaternionType(*this) * other; }
  friend QuaternionType operator*(const QuaternionType& q, const AngleAxis& turn) { return q * QuaternionType(turn); }
  AngleAxis inverse() const { return {-angle_, axis_}; }

  template <class Derived>
  AngleAxis& operator=(const QuaternionBase<Derived>& q) {
    namespace ours = spool::detail::eigen;
    Vector3 v = q.vec();
    if constexpr (spool::detail::RealBased<S>) {
      if (ours::any_traced(v)) return assign_traced(v, q.w());
    }
    const Number sine = std::hypot(ours::value_of(v[0]), ours::value_of(v[1]), ours::value_of(v[2]));
    const bool moves = ours::varies(v[0]) || ours::varies(v[1]) || ours::varies(v[2]);
    if (sine == 0 && !moves) return *this = Identity();
    if (moves && sine < least_sine()) v[0] += 2 * least_sine();
    assign(v, v.stableNorm(), q.w());
    if (moves && sine < kLeastCurvedSine) undefine_curvature(v);
    return *this;
  }
  template <class Derived>
  AngleAxis& operator=(const MatrixBase<Derived>& rotation) {
    return *this = QuaternionType(rotation);
  }
  template <class Derived>
  AngleAxis& fromRotationMatrix(const MatrixBase<Derived>& rotation) {
    return *this = rotation;
  }

  Matrix3 toRotationMatrix() const {
    if (spool::detail::eigen::is_traced(angle_)) {
      for (int i = 0; i < 3; ++i) {
        if (is_along(i)) return rotation_about(i);
      }
    }
    const S cosine = cos(angle_), lost = spool::detail::eigen::lost_direction(axis_);
    const Vector3 along = (1 - cosine) * axis_, across = sin(angle_) * axis_;
    Matrix3 rotation;
    for (int i = 0; i < 3; ++i) {
      const int j = (i + 1) % 3, k = (i + 2) % 3;
      const S symmetric = along[j] * axis_[k];
      S skew = across[i];
      spool::detail::eigen::undefine(skew, lost);
      rotation(i, i) = cosine + along[i] * axis_[i];
      rotation(j, k) = symmetric - skew;
      rotation(k, j) = symmetric + skew;
    }
    return rotation;
  }

  template <class Other>
  AngleAxis<Other> cast() const {
    return AngleAxis<Other>(*this);
  }

  bool isApprox(const AngleAxis& other, const S& precision = NumTraits<S>::dummy_precision()) const {
    return axis_.isApprox(other.axis_, precision) && internal::isApprox(angle_, other.angle_, precision);
  }

 private:
  using Number = spool::detail::eigen::Plain<S>;

  static constexpr Number kLeastCurvedSine = 1000 * spool::detail::eigen::kEpsilon<S>;

  /// A turn far below rounding has an axis, and the product has the slope that it has at no turn.
  static Number least_sine() { return std::pow(std::numeric_limits<Number>::min(), Number(0.25)); }

  void assign(const Vector3& v, const S& length, const S& w) {
    const auto negative = w < 0;
    angle_ = 2 * atan2(length, where(negative, -w, w));
    axis_ = v / where(negative, -length, length);
  }

  /// The conversion from a quaternion, by selection. One power stands in for those of undefine_curvature(), since a
  /// plan evaluates it at every call.
  AngleAxis& assign_traced(Vector3 v, const S& w) {
    const S square = v.squaredNorm(), change = spool::detail::eigen::traced_variation(spool::detail::eigen::mixture(v));
    v[0] = where(square < least_sine() * least_sine(), v[0] + 2 * least_sine(), v[0]);
    assign(v, v.norm(), w);
    const spool::Condition flat = square < kLeastCurvedSine * kLeastCurvedSine;
    const S zero = where(flat, pow(where(flat, change, 1), 1.5), 0);
    angle_ += zero;
    for (S& component : axis_) component += zero;
    return *this;
  }

  /// Whether the axis is the constant unit vector `i`, or its opposite.
  bool is_along(int i) const {
    using spool::detail::eigen::is_constant_zero;
    return is_constant_zero(axis_[(i + 1) % 3]) && is_constant_zero(axis_[(i + 2) % 3]) &&
           !spool::detail::eigen::varies(axis_[i]) && abs(axis_[i]) == 1;
  }

  /// Five of the entries are constants, which the general formula would hide from the compiler.
  Matrix3 rotation_about(int i) const {
    const int j = (i + 1) % 3, k = (i + 2) % 3;
    const S sine = sin(angle_), opposite = -sine;
    Matrix3 rotation = Matrix3::Identity();
    rotation(j, j) = rotation(k, k) = cos(angle_);
    rotation(k, j) = axis_[i] > 0 ? sine : opposite;
    rotation(j, k) = axis_[i] > 0 ? opposite : sine;
    return rotation;
  }

  /// So near to no turn, second derivatives are differences of huge terms, and no digit survives. This makes them NaN
  /// and leaves the first: at zero, x to the power 1.5 has no slope and infinite curvature.
  void undefine_curvature(const Vector3& v) {
    for (int i = 0; i < 3; ++i) {
      const S change = spool::detail::eigen::variation(v[i]);
      const S zero = pow(change, 1.5) - pow(2 * change, 1.5);
      angle_ += zero;
      axis_[i] += zero;
    }
  }

  Vector3 axis_;
  S angle_;
};

}  // namespace Eigen
