// The rigid-body dynamics of an arm with seven revolute joints, for any scalar: double, Real or Dual.
#pragma once

#include <array>
#include <spool/eigen.hpp>

namespace robot_arm {

inline constexpr int kJoints = 7;
inline constexpr int kStates = 2 * kJoints;
inline constexpr double kGravity = 9.81;

template <class T>
using Vector3 = Eigen::Matrix<T, 3, 1>;
template <class T>
using Matrix3 = Eigen::Matrix<T, 3, 3>;
/// One number for each joint.
template <class T>
using Joints = Eigen::Matrix<T, kJoints, 1>;
/// The joints' angles, and then their speeds.
template <class T>
using State = Eigen::Matrix<T, kStates, 1>;

/// In SI units. A link's frame sits at its joint, and all frames are parallel when the angles are zero.
struct Link {
  /// The coordinate axis that the joint turns about.
  int axis;
  /// The joint's place in the frame of the link before it.
  Eigen::Vector3d offset;
  double mass;
  Eigen::Vector3d centre;
  /// The principal moments of inertia about the centre.
  Eigen::Vector3d moments;
};

/// Made-up numbers for an arm of 1.2 m and 21 kg.
inline const std::array<Link, kJoints> kLinks = {{
    {2, {0, 0, 0.15}, 5.0, {0, -0.03, 0.12}, {0.040, 0.035, 0.015}},
    {1, {0, 0.01, 0.20}, 4.5, {0.01, 0.04, 0.06}, {0.035, 0.030, 0.015}},
    {2, {0, -0.01, 0.20}, 3.5, {0, 0.03, 0.13}, {0.030, 0.025, 0.010}},
    {1, {0.04, 0, 0.20}, 3.0, {-0.01, -0.03, 0.07}, {0.020, 0.018, 0.008}},
    {2, {-0.04, 0, 0.18}, 2.2, {0, -0.02, 0.10}, {0.012, 0.010, 0.006}},
    {1, {0, 0.02, 0.20}, 1.8, {0.01, 0, 0.02}, {0.006, 0.006, 0.005}},
    {2, {0.03, 0, 0.08}, 1.0, {0.01, 0.01, 0.04}, {0.004, 0.004, 0.005}},
}};

/// For each link, the rotation from its frame to that of the link before it.
template <class T>
std::array<Matrix3<T>, kJoints> rotations(const Joints<T>& angles) {
  std::array<Matrix3<T>, kJoints> turns;
  for (int i = 0; i < kJoints; ++i)
    turns[i] = Eigen::AngleAxis<T>(angles[i], Vector3<T>::Unit(kLinks[i].axis)).toRotationMatrix();
  return turns;
}

/// The torques that give these accelerations, by the recursive Newton-Euler algorithm.
template <class T>
Joints<T> inverse_dynamics(const Joints<T>& angles, const Joints<T>& speeds, const Joints<T>& accelerations) {
  const auto turns = rotations(angles);
  // Gravity acts like an upward acceleration of the base.
  Vector3<T> spin = Vector3<T>::Zero(), spin_rate = Vector3<T>::Zero(), acceleration(0, 0, kGravity);
  const auto acceleration_at = [&](const Vector3<T>& point) -> Vector3<T> {
    return acceleration + spin_rate.cross(point) + spin.cross(spin.cross(point));
  };
  std::array<Vector3<T>, kJoints> forces, moments;
  for (int i = 0; i < kJoints; ++i) {
    const Link& link = kLinks[i];
    const Vector3<T> centre = link.centre.cast<T>(), inertia = link.moments.cast<T>();
    Vector3<T> joint_spin = Vector3<T>::Zero();
    joint_spin[link.axis] = speeds[i];
    acceleration = turns[i].transpose() * acceleration_at(link.offset.cast<T>());
    spin = turns[i].transpose() * spin;
    spin_rate = turns[i].transpose() * spin_rate;
    spin_rate += spin.cross(joint_spin);
    spin[link.axis] += speeds[i];
    spin_rate[link.axis] += accelerations[i];
    forces[i] = link.mass * acceleration_at(centre);
    moments[i] = inertia.cwiseProduct(spin_rate) + spin.cross(inertia.cwiseProduct(spin)) + centre.cross(forces[i]);
  }
  Joints<T> torques;
  for (int i = kJoints - 1; i >= 0; --i) {
    torques[i] = moments[i][kLinks[i].axis];
    if (i == 0) break;
    const Vector3<T> force = turns[i] * forces[i], offset = kLinks[i].offset.cast<T>();
    forces[i - 1] += force;
    moments[i - 1] += turns[i] * moments[i] + offset.cross(force);
  }
  return torques;
}

/// By the composite-rigid-body algorithm: column i holds the torques that accelerate joint i alone, from rest.
template <class T>
Eigen::Matrix<T, kJoints, kJoints> mass_matrix(const Joints<T>& angles) {
  const auto turns = rotations(angles);
  Eigen::Matrix<T, kJoints, kJoints> matrix;
  // The links from i on, as one body: its mass, its mass times its centre, and its inertia about joint i.
  double mass = 0;
  Vector3<T> lever = Vector3<T>::Zero();
  Matrix3<T> inertia = Matrix3<T>::Zero();
  for (int i = kJoints - 1; i >= 0; --i) {
    const Link& link = kLinks[i];
    Eigen::Matrix3d own = -link.mass * link.centre * link.centre.transpose();
    own.diagonal() += link.moments + Eigen::Vector3d::Constant(link.mass * link.centre.squaredNorm());
    mass += link.mass;
    lever += link.mass * link.centre;
    inertia += own;

    Vector3<T> force = Vector3<T>::Unit(link.axis).cross(lever), moment = inertia.col(link.axis);
    for (int j = i; j >= 0; --j) {
      matrix(i, j) = matrix(j, i) = moment[kLinks[j].axis];
      const Vector3<T> offset = kLinks[j].offset.cast<T>();
      force = turns[j] * force;
      moment = turns[j] * moment;
      moment += offset.cross(force);
    }

    // The parallel-axis theorem moves the body to the frame of the link before.
    const Vector3<T> offset = link.offset.cast<T>(), halfway = turns[i] * lever + mass / 2 * offset;
    const Matrix3<T> shift = halfway * offset.transpose();
    inertia = turns[i] * inertia * turns[i].transpose();
    inertia -= shift + shift.transpose();
    inertia.diagonal().array() += 2 * shift.trace();
    lever = halfway + mass / 2 * offset;
  }
  return matrix;
}

/// The accelerations that these torques give.
template <class T>
Joints<T> forward_dynamics(const Joints<T>& angles, const Joints<T>& speeds, const Joints<T>& torques) {
  return mass_matrix(angles).llt().solve(torques - inverse_dynamics<T>(angles, speeds, Joints<T>::Zero()));
}

/// One step of the semi-implicit Euler method.
template <class T>
State<T> step(const State<T>& state, const Joints<T>& torques, double seconds) {
  const Joints<T> angles = state.head(kJoints), speeds = state.tail(kJoints);
  const Joints<T> next_speeds = speeds + seconds * forward_dynamics(angles, speeds, torques);
  State<T> next;
  next << angles + seconds * next_speeds, next_speeds;
  return next;
}

}  // namespace robot_arm
