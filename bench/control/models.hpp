// The functions that bench_control differentiates, apart from the arm.
#pragma once

#include <array>
#include <spool/spool.hpp>

namespace spool::bench {

/// A tractor with six trailers. The state is its position, speed and steering angle, and then each body's heading.
inline constexpr int kBodies = 7, kTruckStates = 4 + kBodies, kStageInputs = kTruckStates + 2, kStages = 50;
using TruckState = std::array<Real, kTruckStates>;

inline TruckState truck_slope(const TruckState& x, const Real& acceleration, const Real& steering_rate) {
  constexpr double kWheelbase = 3.5, kTrailerLength = 6;
  const Real* heading = &x[4];
  TruckState slope = {x[2] * cos(heading[0]), x[2] * sin(heading[0]), acceleration, steering_rate,
                      x[2] * sin(x[3]) / cos(x[3]) / kWheelbase};
  Real speed = x[2];
  for (int i = 1; i < kBodies; ++i) {
    slope[4 + i] = speed * sin(heading[i - 1] - heading[i]) / kTrailerLength;
    speed *= cos(heading[i - 1] - heading[i]);
  }
  return slope;
}

/// One step of the classical Runge-Kutta method, from a state and then two controls.
inline Var truck_stage(const Var& stage) {
  constexpr double kSeconds = 0.1;
  const std::vector<Real> given = unpack(stage);
  std::vector<Real> next(given.begin(), given.begin() + kTruckStates);
  TruckState slope = {};
  for (const auto& [ahead, weight] : {std::pair(0.0, 1.0), {0.5, 2.0}, {0.5, 2.0}, {1.0, 1.0}}) {
    TruckState x;
    for (int i = 0; i < kTruckStates; ++i) x[i] = ahead == 0 ? given[i] : given[i] + ahead * kSeconds * slope[i];
    slope = truck_slope(x, given[kTruckStates], given[kTruckStates + 1]);
    for (int i = 0; i < kTruckStates; ++i) next[i] += weight * kSeconds / 6 * slope[i];
  }
  return pack(next);
}

/// For multiple shooting: how far each stage's end is from the next one's start. The last input is only a state.
inline Var truck_defects(const Var& stages) {
  const Var rows = reshape(stages, {kStages + 1, kStageInputs});
  return reshape(vmap(truck_stage)(rows[Range(0, kStages)]) - rows[{Range(1), Range(0, kTruckStates)}], {-1});
}

/// A logistic regression with four slopes, and an intercept for each group. The argument is the slopes and then those.
inline Function log_density(std::int64_t rows, std::int64_t groups) {
  const Var counter = cast(arange(rows), float64);
  const Var features = reshape(cos(0.7 * cast(arange(4 * rows), float64)), {rows, 4});
  const Var outcomes = cast(cos(2.3 * counter) > 0, float64), group = cast(fmod(11 * counter, groups), int64);
  return [=](const Var& theta) {
    const Var logits = matmul(features, theta[Range(0, 4)]) + theta[Range(4)][group];
    return sum(outcomes * logits - softplus(logits)) - 0.5 * sum(square(theta));
  };
}

}  // namespace spool::bench
