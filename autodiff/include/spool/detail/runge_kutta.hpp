// One step of the classical Runge-Kutta method, on Vars or on lists of scalars.
#pragma once

#include <spool/detail/compiler.h>

#include <vector>

SPOOL_API_BEGIN
namespace spool::detail {

/// A State can be added to another, and scaled by a Time.
template <class F, class Time, class State>
State rk4_step(const F& f, const Time& t, const State& y, const Time& h) {
  const Time half = h / 2;
  const Time middle = t + half;
  const State k1 = f(t, y);
  const State k2 = f(middle, y + half * k1);
  const State k3 = f(middle, y + half * k2);
  const State k4 = f(t + h, y + h * k3);
  return y + h / 6 * (k1 + 2 * (k2 + k3) + k4);
}

template <class T>
struct ScalarState {
  std::vector<T> values;

  friend ScalarState operator+(const ScalarState& a, ScalarState b) {
    for (std::size_t i = 0; i < b.values.size(); ++i) b.values[i] += a.values[i];
    return b;
  }
  template <class Factor>
  friend ScalarState operator*(const Factor& factor, ScalarState state) {
    for (T& value : state.values) value *= factor;
    return state;
  }
};

template <class F, class Time, class T>
std::vector<T> rk4_step(const F& f, const Time& t, const std::vector<T>& y, const Time& h) {
  const auto slope = [&](const Time& time, const ScalarState<T>& state) {
    return ScalarState<T>{f(time, state.values)};
  };
  return rk4_step(slope, t, ScalarState<T>{y}, h).values;
}

}  // namespace spool::detail
SPOOL_API_END
