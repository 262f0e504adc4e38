// Quaternions and maps of them. Only slerp() and the conversion from AngleAxis differ from Eigen's, but a member cannot
// be specialised alone. The members that hold an algorithm pass on to Eigen's.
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
  // As in Eigen, quaternions that are too long to have an angle are mixed linearly.
  if (versine < -std::sqrt(kEpsilon<S>)) return t;
  if (versine * (1 + t * t) > 0.01) {
    const S angle = acos(cosine);
    return sin(t * angle) / sin(angle);
  }
  S term = t, sum = t;
  for (int k = 1; k <= 9; ++k) {
    term *= (k * k - t * t) * versine / (k * (2 * k + 1));
    sum += term;
  }
  return sum;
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
    return assign((Stock() = matrix).coeffs());
  }
  Derived& operator=(const AngleAxisType& turn) {
    assign((Stock() = turn).coeffs());
    const Scalar lost = spool::detail::eigen::lost_direction(turn.axis());
    for (int i = 0; i < 3; ++i) spool::detail::eigen::undefine(coeffs()[i], lost);
    return derived();
  }
  template <class From, class To>
  Derived& setFromTwoVectors(const MatrixBase<From>& from, const MatrixBase<To>& to) {
    return assign(Stock().setFromTwoVectors(from, to).coeffs());
  }

  static Quaternion<Scalar> Identity() { return {1, 0, 0, 0}; }
  QuaternionBase& setIdentity() { return *this = Identity(); }

  Scalar squaredNorm() const { return coeffs().squaredNorm(); }
  Scalar norm() const { return coeffs().norm(); }
  void normalize() { coeffs().normalize(); }
  Quaternion<Scalar> normalized() const { return Quaternion<Scalar>(coeffs().normalized()); }
  Quaternion<Scalar> inverse() const { return stock().inverse(); }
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
    const int sign = product < 0 ? -1 : 1;
    const Scalar own = spool::detail::eigen::slerp_weight<Scalar>(1 - t, sign * product);
    const Scalar theirs = sign * spool::detail::eigen::slerp_weight<Scalar>(t, sign * product);
    return Quaternion<Scalar>(own * coeffs() + theirs * other.coeffs());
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
