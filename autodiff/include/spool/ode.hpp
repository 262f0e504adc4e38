// Ordinary differential equations. The tolerances hold for the solution's derivatives too.
#pragma once

#include <optional>
#include <spool/detail/scalar_ode.hpp>
#include <spool/function.hpp>
#include <spool/ode_options.hpp>

SPOOL_API_BEGIN
namespace spool {

/// Solves dy/dt = f(t, y) from y = `y0` at `times[0]`, and gives y at each of `times`, stacked along a new first axis.
///
/// `times` is a vector of `y0`'s float type, at any spacing and in either direction. `f` is traced, so it cannot read
/// values. Derivatives reach `y0`, `times` and whatever `f` captures. It fails, with the reason, if the tolerances
/// cannot be met.
Var odeint(const Function& f, const Var& y0, const Var& times, const OdeOptions& options = {});

/// Something that happens where a function of the solution changes sign. Derivatives pass through its time.
struct OdeEvent {
  /// From t and y to one number.
  Function when;
  /// From t and y to the state that the solver goes on from. Without one the solver stops.
  std::optional<Function> jump = {};
  /// Which changes of sign count.
  Crossing crossing = Crossing::either;
};

/// What solve_ode() gives.
struct OdeSolution {
  /// As from odeint(). After an event has stopped the solver, each row holds the state at that event.
  Var y;
  /// The time of that event, or else the last of the times.
  Var end_time;
  /// How many steps were taken, as an int64 scalar.
  Var steps;
  /// How many were tried and rejected.
  Var rejections;
  /// How many events happened.
  Var events;
};

/// odeint() with events, which also reports on the solve.
OdeSolution solve_ode(const Function& f, const Var& y0, const Var& times, const std::vector<OdeEvent>& events = {},
                      const OdeOptions& options = {});

/// The same on doubles, Reals or Duals. `f(t, y)` takes a time and a `std::vector<T>`, and gives such a vector. The
/// times are doubles, or of type T if derivatives should reach them.
///
/// `f` may branch, and may take its time as a double, except under trace(), compile(), vmap() or scan().
template <class F, class T, class Time = double>
requires(std::same_as<T, double> || detail::Differentiable<T>) ScalarOdeSolution<T> solve_ode(
    F&& f, const std::vector<T>& y0, const std::vector<Time>& times,
    const std::vector<ScalarOdeEvent<std::type_identity_t<T>>>& events = {}, const OdeOptions& options = {}) {
  static_assert(std::is_same_v<Time, double> || std::is_same_v<Time, T>, "the times are doubles, or like the state");
  detail::check_time_count(times.size());
  if (const std::int64_t steps = detail::fixed_steps(options, events.size()))
    return detail::solve_by_rk4(f, y0, times, steps);
  constexpr bool kTakesScalarTime = std::is_invocable_v<F&, const T&, const std::vector<T>&>;
  const auto slope = [&](const T& t, const std::vector<T>& y) -> std::vector<T> {
    if constexpr (kTakesScalarTime)
      return f(t, y);
    else
      return f(detail::plain_time(t), y);
  };
  return detail::ScalarOde<T>(slope, kTakesScalarTime, events).solve(y0, {times.begin(), times.end()}, options);
}

/// The rows alone.
template <class F, class T, class Time = double>
requires(std::same_as<T, double> || detail::Differentiable<T>) std::vector<std::vector<T>> odeint(
    F&& f, const std::vector<T>& y0, const std::vector<Time>& times, const OdeOptions& options = {}) {
  return solve_ode(f, y0, times, {}, options).y;
}

}  // namespace spool
SPOOL_API_END
