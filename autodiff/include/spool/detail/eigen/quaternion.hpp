// Quaternions and maps of them. Only slerp(), inverse() and the conversions differ from Eigen's, but a member cannot
// be specialised alone. The other members that hold an algorithm pass on to Eigen's.
#pragma once

#include <spool/detail/eigen/angle_axis.hpp>

namespace spool::detail::eigen {

template <class S>
struct StockQuaternion;

template <class Q>
concept ActiveQuaternion = Differentiable<typename Eigen::internal::traits<Q>::Scalar> &&
    !std::same_as<Q, StockQuaternion<typename Eigen::internal::traits<Q>::Scalar>>;

/// sin(t θ) / sin(θ). Near θ = 0 it is a series in 1 - cos(θ), because θ itself has a kink there.
template <class S>
S slerp_weight(const S& t, const S& cosine) {
  const S versine = 1 - cosine;
  const auto quotient = [&]() -> S {
    // A trace also evaluates this where the series is taken.
    const S angle = acos(where(versine > 0, cosine, 0));
    return sin(t * angle) / sin(angle);
  };
  const auto series = [&]() -> S {
    S term = t, sum = t;
    for (int k = 1; k <= 9; ++k) {
      term *= (k * k - t * t) * versine / (k * (2 * k + 1));
      sum += term;
    }
    return sum;
  };
  // As in Eigen, quaternions that are too long to have an angle are mixed linearly.
  return where(versine < -std::sqrt(kEpsilon<S>), t, branch(versine * (1 + t * t) > 0.01, quotient, series));
}

/// The coefficients of a rotation's quaternion q, by selection. Each row of the symmetric matrix 4 q qᵀ is linear in
/// the rotation, and a multiple of q. This normalises the row that Eigen takes, whose diagonal entry is at least 1.
template <class S>
Eigen::Matrix<S, 4, 1> traced_quaternion(const Eigen::Matrix<S, 3, 3>& r) {
  const S trace = r.trace(), rest = 1 - trace;
  const S xx = rest + 2 * r(0, 0), yy = rest + 2 * r(1, 1), zz = rest + 2 * r(2, 2), ww = 1 + trace;
  const S xy = r(1, 0) + r(0, 1), xz = r(2, 0) + r(0, 2), yz = r(2, 1) + r(1, 2);
  const S xw = r(2, 1) - r(1, 2), yw = r(0, 2) - r(2, 0), zw = r(1, 0) - r(0, 1);
  const auto take_w = trace > 0, take_y = r(1, 1) > r(0, 0), take_z = r(2, 2) > where(take_y, r(1, 1), r(0, 0));
  const auto pick = [&](const S& x, const S& y, const S& z, const S& w) {
    return where(take_w, w, where(take_z, z, where(take_y, y, x)));
  };
  const S scale = 0.5 / sqrt(pick(xx, yy, zz, ww));
  return {scale * pick(xx, xy, xz, xw), scale * pick(xy, yy, yz, yw), scale * pick(xz, yz, zz, zw),
          scale * pick(xw, yw, zw, ww)};
}

/// The coefficients of the least rotation from one direction to another, by selection. Between opposite directions it
/// is a half turn about any perpendicular axis, and has no derivative.
template <class S>
Eigen::Matrix<S, 4, 1> traced_quaternion(const Eigen::Matrix<S, 3, 1>& from, const Eigen::Matrix<S, 3, 1>& to) {
  const Eigen::Matrix<S, 3, 1> a = from.normalized(), b = to.normalized(), normal = a.cross(b);
  const S cosine = a.dot(b);
  const Condition opposite = cosine<Eigen::NumTraits<double>::dummy_precision() - 1, keeps_x = abs(a[0])> abs(a[2]);
  Eigen::Matrix<S, 4, 1> q(where(opposite, where(keeps_x, -a[1], 0), normal[0]),
                           where(opposite, where(keeps_x, a[0], -a[2]), normal[1]),
                           where(opposite, where(keeps_x, 0, a[1]), normal[2]), where(opposite, 0, 1 + cosine));
  q /= sqrt(where(opposite, q.squaredNorm(), 2 * q[3]));
  S undefined = 0;
  undefine(undefined, where(opposite, traced_variation(mixture(normal)), 0));
  return q.array() + undefined;
}

}  // namespace spool::detail::eigen

template <class S>
struct Eigen::internal::traits<spool::detail::eigen::StockQuaternion<S>> : traits<Quaternion<S>> {};

/// A quaternion that has Eigen's own base class.
template <class S>
struct spool::detail::eigen::StockQuaternion : Eigen::QuaternionBase<StockQuaternion<S>> {
  using Coefficients = Eigen::Matrix<S, 4, 1>;
  using Eigen::QuaternionBase<StockQuaternion>::operator=;

  StockQuaternion() = default;
  explicit StockQuaternion(const Coefficients& coefficients) : xyzw(coefficients) {}

  Coefficients& coeffs() { return xyzw; }
  const Coefficients& coeffs() const { return xyzw; }

  Coefficients xyzw;
};

namespace Eigen {

template <spool::detail::eigen::ActiveQuaternion Derived>
class QuaternionBase<Derived> : public RotationBase<Derived, 3> {
 public:
  enum { Flags = internal::traits<Derived>::Flags };
  using Base = RotationBase<Derived, 3>;
  using Scalar = typename internal::traits<Derived>::Scalar;
  using RealScalar = Scalar;
  using Coefficients = typename internal::traits<Derived>::Coefficients;
  using CoeffReturnType = typename Coefficients::CoeffReturnType;
  using NonConstCoeffReturnType = std::conditional_t<(Flags & LvalueBit) != 0, Scalar&, CoeffReturnType>;
  using Vector3 = Matrix<Scalar, 3, 1>;
  using Matrix3 = Matrix<Scalar, 3, 3>;
  using AngleAxisType = AngleAxis<Scalar>;
  using Base::derived;
  using Base::operator*;

  const Coefficients& coeffs() const { return derived().coeffs(); }
  Coefficients& coeffs() { return derived().coeffs(); }
  Matrix<Scalar, 4, 1> coeffsScalarFirst() const { return {w(), x(), y(), z()}; }
  Matrix<Scalar, 4, 1> coeffsScalarLast() const { return coeffs(); }
  CoeffReturnType x() const { return coeffs().coeff(0); }
  CoeffReturnType y() const { return coeffs().coeff(1); }
  CoeffReturnType z() const { return coeffs().coeff(2); }
  CoeffReturnType w() const { return coeffs().coeff(3); }
  NonConstCoeffReturnType x() { return derived().coeffs()[0]; }
  NonConstCoeffReturnType y() { return derived().coeffs()[1]; }
  NonConstCoeffReturnType z() { return derived().coeffs()[2]; }
  NonConstCoeffReturnType w() { return derived().coeffs()[3]; }
  VectorBlock<const Coefficients, 3> vec() const { return {coeffs(), 0}; }
  VectorBlock<Coefficients, 3> vec() { return {coeffs(), 0}; }

  QuaternionBase& operator=(const QuaternionBase& other) { return assign(other.coeffs()); }
  template <class Other>
  Derived& operator=(const QuaternionBase<Other>& other) {
    return assign(other.coeffs());
  }
  template <class Other>
  Derived& operator=(const MatrixBase<Other>& matrix) {
    const auto& entries = matrix.eval();
    if constexpr (spool::detail::RealBased<Scalar> && Other::ColsAtCompileTime == 3) {
      if (spool::detail::eigen::any_traced(entries))
        return assign(spool::detail::eigen::traced_quaternion<Scalar>(entries));
    }
    return assign((Stock() = entries).coeffs());
  }
  Derived& operator=(const AngleAxisType& turn) {
    assign((Stock() = turn).coeffs());
    const Scalar lost = spool::detail::eigen::lost_direction(turn.axis());
    for (int i = 0; i < 3; ++i) spool::detail::eigen::undefine(coeffs()[i], lost);
    return derived();
  }
  template <class From, class To>
  Derived& setFromTwoVectors(const MatrixBase<From>& from, const MatrixBase<To>& to) {
    const Vector3 a = from, b = to;
    if constexpr (spool::detail::RealBased<Scalar>) {
      if (spool::detail::eigen::any_traced(a) || spool::detail::eigen::any_traced(b))
        return assign(spool::detail::eigen::traced_quaternion(a, b));
    }
    return assign(Stock().setFromTwoVectors(a, b).coeffs());
  }

  static Quaternion<Scalar> Identity() { return {1, 0, 0, 0}; }
  QuaternionBase& setIdentity() { return *this = Identity(); }

  Scalar squaredNorm() const { return coeffs().squaredNorm(); }
  Scalar norm() const { return coeffs().norm(); }
  void normalize() { coeffs().normalize(); }
  Quaternion<Scalar> normalized() const { return Quaternion<Scalar>(coeffs().normalized()); }
  Quaternion<Scalar> inverse() const {
    const Scalar square = squaredNorm();
    const auto invertible = square > 0;
    Quaternion<Scalar> result = conjugate();
    for (Scalar& x : result.coeffs()) x = where(invertible, x / square, 0);
    return result;
  }
  Quaternion<Scalar> conjugate() const { return stock().conjugate(); }
  Matrix3 toRotationMatrix() const { return stock().toRotationMatrix(); }
  Vector3 _transformVector(const Vector3& v) const { return stock()._transformVector(v); }

  template <class Other>
  Scalar dot(const QuaternionBase<Other>& other) const {
    return coeffs().dot(other.coeffs());
  }
  template <class Other>
  Scalar angularDistance(const QuaternionBase<Other>& other) const {
    return stock().angularDistance(other);
  }
  template <class Other>
  Quaternion<Scalar> operator*(const QuaternionBase<Other>& other) const {
    return stock() * other;
  }
  template <class Other>
  Derived& operator*=(const QuaternionBase<Other>& other) {
    return assign((stock() * other).coeffs());
  }

  /// Eigen mixes two equal quaternions linearly, which loses the curvature.
  template <class Other>
  Quaternion<Scalar> slerp(const Scalar& t, const QuaternionBase<Other>& other) const {
    const Scalar product = dot(other);
    const auto opposed = product < 0;
    const Scalar cosine = where(opposed, -product, product);
    const Scalar own = spool::detail::eigen::slerp_weight<Scalar>(1 - t, cosine);
    const Scalar theirs = spool::detail::eigen::slerp_weight<Scalar>(t, cosine);
    return Quaternion<Scalar>(own * coeffs() + where(opposed, -theirs, theirs) * other.coeffs());
  }

  template <class Other>
  bool operator==(const QuaternionBase<Other>& other) const {
    return coeffs() == other.coeffs();
  }
  template <class Other>
  bool isApprox(const QuaternionBase<Other>& other,
                const Scalar& precision = NumTraits<Scalar>::dummy_precision()) const {
    return coeffs().isApprox(other.coeffs(), precision);
  }
  template <class Other>
  Quaternion<Other> cast() const {
    return Quaternion<Other>(coeffs().template cast<Other>());
  }

  friend std::ostream& operator<<(std::ostream& stream, const QuaternionBase& q) { return stream << q.stock(); }

 protected:
  QuaternionBase() = default;
  QuaternionBase(const QuaternionBase&) = default;

 private:
  using Stock = spool::detail::eigen::StockQuaternion<Scalar>;

  Stock stock() const { return Stock(coeffs()); }

  template <class Vector>
  Derived& assign(const Vector& xyzw) {
    coeffs() = xyzw;
    return derived();
  }
};

}  // namespace Eigen
