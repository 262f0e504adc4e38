// Rotations in three dimensions, with exponential and logarithmic maps that are smooth at the identity.
//
// A rotation vector is the axis times the angle in radians. A quaternion is (w, x, y, z). A matrix turns column
// vectors, and is listed row by row. Each function takes arrays of doubles, Reals or Duals, or else Vars that have the
// components along their last axes, whose other axes broadcast. None branches, so all can be traced.
#pragma once

#include <array>
#include <cmath>
#include <spool/real.hpp>

SPOOL_API_BEGIN
namespace spool {

namespace detail {
/// The polynomial in `x` whose coefficient k is `coefficient(k)`.
template <int Terms, class T, class Coefficient>
T power_series(const T& x, Coefficient coefficient) {
  T total = x * coefficient(Terms - 1) + coefficient(Terms - 2);
  for (int k = Terms - 3; k >= 0; --k) total = total * x + coefficient(k);
  return total;
}

/// (-1/4)ᵏ / (2k + odd)!, for `odd` 0 or 1.
constexpr double half_angle_coefficient(int k, int odd) {
  double coefficient = 1;
  for (int i = 1; i <= k; ++i) coefficient /= -4.0 * (2 * i - 1 + odd) * (2 * i + odd);
  return coefficient;
}
}  // namespace detail

/// Rotations in three dimensions.
namespace so3 {

/// The unit quaternion of a rotation vector. Near the identity it is a series, whose derivatives are exact to rounding.
template <class T>
std::array<T, 4> exp(const std::array<T, 3>& v) {
  using scalars::where, std::cos, std::sin, std::sqrt;
  constexpr int kTerms = 10;
  const T square = v[0] * v[0] + v[1] * v[1] + v[2] * v[2];
  const auto is_small = square < 1.0;
  const T angle = sqrt(where(is_small, 1.0, square)), small_square = where(is_small, square, 0.0);
  const T cosine =
      detail::power_series<kTerms>(small_square, [](int k) { return detail::half_angle_coefficient(k, 0); });
  const T sine =
      detail::power_series<kTerms>(small_square, [](int k) { return detail::half_angle_coefficient(k, 1) / 2; });
  const T factor = where(is_small, sine, sin(angle * 0.5) / angle);
  return {where(is_small, cosine, cos(angle * 0.5)), factor * v[0], factor * v[1], factor * v[2]};
}

/// The rotation vector, of length at most π, of a quaternion of any nonzero length. It is as accurate near π as
/// elsewhere. At π itself, where it jumps to the opposite vector, its derivatives are those from one side.
template <class T>
std::array<T, 3> log(const std::array<T, 4>& q) {
  using scalars::where, std::atan2, std::sqrt;
  constexpr int kTerms = 16;
  const T square = q[1] * q[1] + q[2] * q[2] + q[3] * q[3];
  const auto is_small = square * 16.0 < q[0] * q[0];
  const T secant = 1.0 / where(is_small, q[0], 1.0), sine = sqrt(where(is_small, 1.0, square));
  const T series = detail::power_series<kTerms>(where(is_small, square, 0.0) * secant * secant,
                                                [](int k) { return (k % 2 == 0 ? 2.0 : -2.0) / (2 * k + 1); });
  const auto is_negative = q[0] < 0.0;
  const T closed = 2.0 * atan2(sine, where(is_negative, -q[0], q[0])) / where(is_negative, -sine, sine);
  const T factor = where(is_small, series * secant, closed);
  return {factor * q[1], factor * q[2], factor * q[3]};
}

/// The rotation by `b` and then by `a`.
template <class T>
std::array<T, 4> compose(const std::array<T, 4>& a, const std::array<T, 4>& b) {
  return {a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3], a[0] * b[1] + a[1] * b[0] + a[2] * b[3] - a[3] * b[2],
          a[0] * b[2] + a[2] * b[0] + a[3] * b[1] - a[1] * b[3], a[0] * b[3] + a[3] * b[0] + a[1] * b[2] - a[2] * b[1]};
}

/// The opposite rotation.
template <class T>
std::array<T, 4> inverse(const std::array<T, 4>& q) {
  return {q[0], -q[1], -q[2], -q[3]};
}

/// The point `p`, turned by a unit quaternion.
template <class T>
std::array<T, 3> rotate(const std::array<T, 4>& q, const std::array<T, 3>& p) {
  const T x = 2.0 * (q[2] * p[2] - q[3] * p[1]), y = 2.0 * (q[3] * p[0] - q[1] * p[2]),
          z = 2.0 * (q[1] * p[1] - q[2] * p[0]);
  return {p[0] + q[0] * x + q[2] * z - q[3] * y, p[1] + q[0] * y + q[3] * x - q[1] * z,
          p[2] + q[0] * z + q[1] * y - q[2] * x};
}

/// The matrix of a unit quaternion.
template <class T>
std::array<T, 9> to_matrix(const std::array<T, 4>& q) {
  const auto& [w, x, y, z] = q;
  return {1.0 - 2.0 * (y * y + z * z), 2.0 * (x * y - w * z),       2.0 * (x * z + w * y),
          2.0 * (x * y + w * z),       1.0 - 2.0 * (x * x + z * z), 2.0 * (y * z - w * x),
          2.0 * (x * z - w * y),       2.0 * (y * z + w * x),       1.0 - 2.0 * (x * x + y * y)};
}

/// A unit quaternion of a rotation matrix.
template <class T>
std::array<T, 4> from_matrix(const std::array<T, 9>& m) {
  using scalars::where, std::sqrt;
  // Each row of 4·q·qᵀ is a multiple of q. The one that is chosen has a diagonal element of at least 1.
  const T wx = m[7] - m[5], wy = m[2] - m[6], wz = m[3] - m[1], xy = m[1] + m[3], xz = m[2] + m[6], yz = m[5] + m[7];
  const auto w_or_z = m[8] > 0.0, w_over_z = m[0] + m[4] > 0.0, x_over_y = m[0] > m[4];
  const auto choose = [&](const T& w, const T& x, const T& y, const T& z) -> T {
    return where(w_or_z, where(w_over_z, w, z), where(x_over_y, x, y));
  };
  const T w = choose(1.0 + m[0] + m[4] + m[8], wx, wy, wz), x = choose(wx, 1.0 + m[0] - m[4] - m[8], xy, xz),
          y = choose(wy, xy, 1.0 - m[0] + m[4] - m[8], yz), z = choose(wz, xz, yz, 1.0 - m[0] - m[4] + m[8]);
  const T length = sqrt(w * w + x * x + y * y + z * z);
  return {w / length, x / length, y / length, z / length};
}

/// From rotation vectors [..., 3] to unit quaternions [..., 4]. Each function on Vars throws for any other shape, and
/// unless they are floats.
Var exp(const Var& v);
/// From quaternions [..., 4] to rotation vectors [..., 3].
Var log(const Var& q);
/// The rotations by `b` and then by `a`, all [..., 4].
Var compose(const Var& a, const Var& b);
/// The opposite rotations, [..., 4].
Var inverse(const Var& q);
/// The points `p` [..., 3], turned by the unit quaternions `q` [..., 4].
Var rotate(const Var& q, const Var& p);
/// From unit quaternions [..., 4] to matrices [..., 3, 3].
Var to_matrix(const Var& q);
/// From rotation matrices [..., 3, 3] to unit quaternions [..., 4].
Var from_matrix(const Var& m);

}  // namespace so3
}  // namespace spool
SPOOL_API_END
