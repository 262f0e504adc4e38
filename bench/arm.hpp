// The inverse dynamics of a seven-joint arm, by the recursive Newton-Euler algorithm, for any scalar. Its friction
// branches on each joint's direction, so it cannot be traced.
#pragma once

#include <Eigen/Geometry>
#include <array>

namespace spool::bench {

inline constexpr int kJoints = 7;
/// The angles, then their rates, then their accelerations.
inline constexpr int kArmInputs = 3 * kJoints;

template <class T>
std::array<T, kJoints> arm_torques(const T* x) {
  using std::cos, std::sin;
  using Vector = Eigen::Matrix<T, 3, 1>;
  using Matrix = Eigen::Matrix<T, 3, 3>;
  const T *angle = x, *rate = x + kJoints, *acceleration = rate + kJoints;

  // Outwards: the motion of each link, and the force and moment that it needs.
  std::array<Matrix, kJoints> to_parent;
  std::array<Vector, kJoints> origin, force, moment;
  const Vector axis = Vector::UnitZ();
  Vector spin = Vector::Zero(), spin_rate = Vector::Zero(), linear = axis * T(9.81);
  for (int i = 0; i < kJoints; ++i) {
    const double twist = 0.4 * i - 1.1, ct = cos(twist), st = sin(twist), mass = 5.0 / (1 + i);
    const T c = cos(angle[i]), s = sin(angle[i]);
    to_parent[i] << c, -s, T(0), ct * s, ct * c, T(-st), st * s, st * c, T(ct);
    origin[i] = Eigen::Vector3d(0.05, 0.02 * i, 0.3).cast<T>();
    const Vector centre = Eigen::Vector3d(0.02, -0.01, 0.15).cast<T>();
    Eigen::Matrix3d shape;
    shape << 20, 1, 2, 1, 18, 1, 2, 1, 7;
    const Matrix inertia = (1e-3 * mass * shape).cast<T>();
    const auto at = [&](const Vector& point) -> Vector {
      return linear + spin_rate.cross(point) + spin.cross(spin.cross(point));
    };

    linear = to_parent[i].transpose() * at(origin[i]);
    const Vector carried = to_parent[i].transpose() * spin, own = axis * rate[i];
    spin_rate = Vector(to_parent[i].transpose() * spin_rate) + carried.cross(own) + axis * acceleration[i];
    spin = carried + own;
    force[i] = T(mass) * at(centre);
    moment[i] = inertia * spin_rate + spin.cross(inertia * spin) + centre.cross(force[i]);
  }

  // Inwards: each joint bears the links beyond it.
  std::array<T, kJoints> torques;
  for (int i = kJoints; i-- > 0;) {
    torques[i] = moment[i].z() + (rate[i] > T(0) ? 0.2 * rate[i] + 0.1 : 0.3 * rate[i] - 0.1);
    if (i == 0) break;
    const Vector passed = to_parent[i] * force[i];
    moment[i - 1] += to_parent[i] * moment[i] + origin[i].cross(passed);
    force[i - 1] += passed;
  }
  return torques;
}

/// The sum of the squared torques.
template <class T>
T arm_effort(const T* x) {
  T total(0);
  for (const T& torque : arm_torques(x)) total += torque * torque;
  return total;
}

}  // namespace spool::bench
