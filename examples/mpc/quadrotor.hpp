// A quadrotor that flies round a pillar, written for multiple shooting. The unknowns are each stage's state and
// controls in turn, and then the last state.
#pragma once

#include <array>
#include <spool/ops.hpp>
#include <spool/real.hpp>
#include <spool/transforms.hpp>

namespace quadrotor {

using namespace spool;

/// The state is the position, the velocity, the roll, pitch and yaw, and the body's rates of turn. The controls are the
/// rotors' thrusts, as accelerations.
inline constexpr int kStates = 12, kControls = 4, kStageSize = kStates + kControls;
inline constexpr double kSeconds = 0.05, kGravity = 9.81, kHoverThrust = kGravity / kControls, kMaxThrust = 4;
inline constexpr double kPillarX = 1, kPillarY = 0.9, kClearance = 0.5;
inline constexpr double kGoalX = 2, kGoalY = 2, kGoalHeight = 1;

using State = std::array<Real, kStates>;

inline State slope(const State& x, const Real* u) {
  const Real sr = sin(x[6]), cr = cos(x[6]), sp = sin(x[7]), cp = cos(x[7]), sy = sin(x[8]), cy = cos(x[8]);
  const Real thrust = u[0] + u[1] + u[2] + u[3], p = x[9], q = x[10], r = x[11], yaw_rate = (q * sr + r * cr) / cp;
  return {x[3],
          x[4],
          x[5],
          thrust * (cy * sp * cr + sy * sr) - 0.1 * x[3],
          thrust * (sy * sp * cr - cy * sr) - 0.1 * x[4],
          thrust * cp * cr - kGravity - 0.1 * x[5],
          p + yaw_rate * sp,
          q * cr - r * sr,
          yaw_rate,
          20 * (u[1] - u[3]) - 0.8 * q * r,
          20 * (u[2] - u[0]) + 0.8 * p * r,
          2 * (u[0] - u[1] + u[2] - u[3])};
}

/// One step of the classical Runge-Kutta method, from a state and then the controls.
inline State advance(const Real* stage, const Real& seconds = kSeconds) {
  const auto along = [&](const State& direction, const Real& time) {
    State x;
    for (int i = 0; i < kStates; ++i) x[i] = stage[i] + time * direction[i];
    return x;
  };
  State start, total;
  std::copy_n(stage, kStates, start.begin());
  const Real* u = stage + kStates;
  const State k1 = slope(start, u), k2 = slope(along(k1, seconds / 2), u), k3 = slope(along(k2, seconds / 2), u),
              k4 = slope(along(k3, seconds), u);
  for (int i = 0; i < kStates; ++i) total[i] = k1[i] + 2 * k2[i] + 2 * k3[i] + k4[i];
  return along(total, seconds / 6);
}

inline Var next_state(const Var& stage) { return pack(advance(unpack(stage).data())); }

/// A row for each stage.
inline Var stages_of(const Var& z) { return reshape(z[Range(0, -kStates)], {-1, kStageSize}); }

/// A row for each stage, with the state at its end.
inline Var ends_of(const Var& z) { return reshape(z[Range(kStates)], {-1, kStageSize})[{all, Range(kControls)}]; }

inline Var goal() { return pad(tensor<double>({kGoalX, kGoalY, kGoalHeight}), {0}, {kStates - 3}); }

inline Var cost(const Var& z) {
  const Var misses = ends_of(z) - goal(), thrusts = stages_of(z)[{all, Range(kStates)}];
  return 0.1 * sum(square(misses)) + 0.1 * sum(square(thrusts - kHoverThrust)) + 10 * sum(square(misses[-1]));
}

/// How far each stage's dynamics end from the next one's start.
inline Var defects(const Var& z) { return vmap(next_state)(stages_of(z)) - ends_of(z); }

/// From the pillar's axis, at the end of each stage.
inline Var squared_distances(const Var& z) {
  return sum(square(ends_of(z)[{all, Range(0, 2)}] - tensor<double>({kPillarX, kPillarY})), 1);
}

/// Unknowns that have `state` in each state and `thrust` in each control.
inline std::vector<double> uniform_plan(int stages, double state, double thrust) {
  std::vector<double> z(stages * kStageSize + kStates);
  for (std::size_t i = 0; i < z.size(); ++i) z[i] = i % kStageSize < kStates ? state : thrust;
  return z;
}

}  // namespace quadrotor
