// What particle and saddle share: gradients in either mode, and the gradient descent that GradBench prescribes.
//
// Every function here is generic in its scalar, so that it can run inside another's derivative.
#pragma once

#include <array>
#include <cmath>
#include <spool/dual.hpp>
#include <spool/tape.hpp>
#include <spool/transforms.hpp>

#include "eval.hpp"

namespace gradbench {

template <class T, std::size_t N = 2>
using Point = std::array<T, N>;

/// Forward mode, with a lane for each coordinate.
struct ByDuals {
  template <class F, class T, std::size_t N>
  static Point<T, N> gradient(const F& f, const Point<T, N>& x) {
    Point<spool::Dual<T, N>, N> inputs;
    for (std::size_t i = 0; i < N; ++i) inputs[i] = spool::Dual<T, N>::variable(x[i], i);
    return f(inputs).tangents();
  }
};

/// Reverse mode, at a point of doubles or Reals.
struct ByTape {
  template <class F, class T, std::size_t N>
  static Point<T, N> gradient(const F& f, const Point<T, N>& x) {
    spool::Tape tape;
    Point<spool::Real, N> inputs;
    for (std::size_t i = 0; i < N; ++i) inputs[i] = tape.watch(spool::Real(x[i]));
    const std::vector<spool::Real> slopes = tape.gradient(f(inputs), inputs);
    Point<T, N> result;
    for (std::size_t i = 0; i < N; ++i) result[i] = static_cast<T>(slopes[i]);
    return result;
  }
};

/// Forward mode around a tape, which records Reals and not Duals.
struct ByJvp {
  template <class F, std::size_t N>
  static Point<double, N> gradient(const F& f, const Point<double, N>& x) {
    Point<double, N> result;
    for (std::size_t i = 0; i < N; ++i) {
      const auto along_axis = [&](const Var& coordinate) {
        Point<spool::Real, N> inputs;
        std::copy(x.begin(), x.end(), inputs.begin());
        inputs[i] = unpack(coordinate)[0];
        return pack(f(inputs));
      };
      result[i] = spool::jvp(along_axis, {spool::scalar(x[i])}, {spool::scalar(1.0)}).tangents[0].item();
    }
    return result;
  }
};

/// The length of `x`, through which no derivative passes.
template <class T, std::size_t N>
double length_of(const Point<T, N>& x) {
  double total = 0;
  for (const T& coordinate : x) total += static_cast<double>(coordinate) * static_cast<double>(coordinate);
  return std::sqrt(total);
}

/// Descends from `x`. The rate doubles after ten good steps in a row, and halves after a bad one.
template <class Mode, class F, class T, std::size_t N>
Point<T, N> argmin(const F& f, Point<T, N> x) {
  constexpr double kTolerance = 1e-5;
  double rate = 1e-5;
  int streak = 0;
  T height = f(x);
  Point<T, N> slope = Mode::gradient(f, x);
  while (true) {
    const double steepness = length_of(slope);
    if (!std::isfinite(steepness)) throw spool::Error("the descent met a gradient that is not finite");
    if (steepness <= kTolerance || rate * steepness <= kTolerance) return x;
    Point<T, N> trial;
    for (std::size_t i = 0; i < N; ++i) trial[i] = x[i] - rate * slope[i];
    if (const T trial_height = f(trial); trial_height < height) {
      x = trial;
      height = trial_height;
      slope = Mode::gradient(f, x);
      if (++streak < 10) continue;
      rate *= 2;
    } else {
      rate /= 2;
    }
    streak = 0;
  }
}

template <class Mode, class F, class T, std::size_t N>
Point<T, N> argmax(const F& f, const Point<T, N>& x) {
  return argmin<Mode>([&](const auto& at) { return -f(at); }, x);
}

/// The four nestings of `Problem<Outer, Inner>::solve`, each named by its outer mode and then its inner one.
template <template <class, class> class Problem>
Module nestings() {
  const auto timed = [](Tensor (*solve)(const Input&)) {
    return [solve](const Input& input) { return direct([solve, input] { return Output{{"", solve(input)}}; }); };
  };
  return {{"ff", timed(Problem<ByDuals, ByDuals>::solve)},
          {"fr", timed(Problem<ByJvp, ByTape>::solve)},
          {"rf", timed(Problem<ByTape, ByDuals>::solve)},
          {"rr", timed(Problem<ByTape, ByTape>::solve)}};
}

}  // namespace gradbench
