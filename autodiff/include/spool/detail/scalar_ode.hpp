// A user's equation and events on scalars, as the functions that ode_sensitivities.hpp solves.
//
// The integrator works at fixed times. Where a time has derivatives, as an event's does, the state is moved by a step
// of rk4 whose length is zero but has those derivatives. That is exact up to the method's order, which is four.
#pragma once

#include <spool/detail/ode_sensitivities.hpp>
#include <spool/detail/runge_kutta.hpp>
#include <spool/tape.hpp>

SPOOL_API_BEGIN
namespace spool {

/// An event of solve_ode() on scalars. See OdeEvent.
template <class T>
struct ScalarOdeEvent {
  std::function<T(const T& t, const std::vector<T>& y)> when;
  std::function<std::vector<T>(const T& t, const std::vector<T>& y)> jump{};  // GCC 12 crashes on "= {}" here.
  Crossing crossing = Crossing::either;
};

/// What solve_ode() gives on scalars. See OdeSolution. The counts are of the state's type, so that they can be traced.
template <class T>
struct ScalarOdeSolution {
  std::vector<std::vector<T>> y;
  T end_time = 0;
  T steps = 0, rejections = 0, events = 0;
};

namespace detail {

void check_time_count(std::size_t count);
void check_state_count(const char* function, std::size_t given, std::size_t states);
/// Throws if a time that moves would need derivatives of a higher order than can be given.
void check_order_of_moving_time(int order, bool takes_scalar_time);
void check_crossing_rate(double rate, std::size_t event);
[[noreturn]] void throw_plain_time();
/// How many of this thread's tapes and jvps differentiate each other.
int order_of_reals();

using RealSlope = std::function<std::vector<Real>(const Real& t, const std::vector<Real>& y)>;
ScalarOdeSolution<Real> solve_as_graph(const RealSlope& f, const std::vector<Real>& y0, const std::vector<Real>& times,
                                       const std::vector<ScalarOdeEvent<Real>>& events, const OdeOptions& options);

template <class T>
int order_of() {
  if constexpr (std::is_floating_point_v<T>)
    return 0;
  else if constexpr (std::is_same_v<T, Real>)
    return order_of_reals();
  else
    return 1 + order_of<std::remove_cvref_t<decltype(T().value())>>();
}

template <class T>
double number_in(const T& x) {
  return static_cast<double>(x);
}

/// The derivative of `g` at zero.
template <class T, class G>
double slope_at_zero(const G& g) {
  if constexpr (std::is_same_v<T, Real>) {
    Tape tape;
    const Real h = tape.watch(Real());
    return tape.gradient(g(h), h).value();
  } else {
    // What g captures has tangents of its own.
    return number_in(g(T::variable(0)).tangent() - g(T()).tangent());
  }
}

template <class T>
class ScalarOde {
 public:
  using State = std::vector<T>;
  using Slope = std::function<State(const T& t, const State& y)>;

  /// `f` reads only the number in t, unless it `takes_scalar_time`.
  ScalarOde(Slope f, bool takes_scalar_time, const std::vector<ScalarOdeEvent<T>>& events)
      : f_(std::move(f)), takes_scalar_time_(takes_scalar_time), events_(events), order_(order_of<T>()) {
    for (const ScalarOdeEvent<T>& event : events) has_clock_ = has_clock_ || !event.jump;
  }

  ScalarOdeSolution<T> solve(const State& y0, const State& times, const OdeOptions& options) const {
    if constexpr (std::is_same_v<T, Real>) {
      for (const Real& time : times) {
        if (time.is_traced()) return solve_as_graph(f_, y0, times, events_, options);
      }
    }
    State start = y0;
    if (has_clock_) start.push_back(times[0]);
    ScalarSolve solve{.options = options, .size = start.size()};
    for (const T& time : times) solve.times.push_back(number_in(time));
    for (const ScalarOdeEvent<T>& event : events_) solve.events.push_back({event.crossing, !event.jump});
    const OdeMap<T> map = [this](const OdeRequest& request, const T& t, const State& y) {
      if (request.kind == OdeRequest::slope) return slope(t, y);
      return request.kind == OdeRequest::watch ? watch(t, y) : cross(request, t, y);
    };
    const std::optional<State> rows = integrate(map, moved(times[0], start, solve.times[0] - times[0]), solve);
    if constexpr (std::is_same_v<T, Real>) {
      if (!rows) return solve_as_graph(f_, y0, times, events_, options);
    }

    ScalarOdeSolution<T> solution{
        {}, times.back(), count(solve.steps), count(solve.rejections), count(solve.events_taken)};
    for (std::size_t i = 0; i < times.size(); ++i) {
      State row(rows->data() + i * start.size(), rows->data() + (i + 1) * start.size());
      if (i < solve.rows_reached) row = moved(T(solve.times[i]), row, times[i] - solve.times[i]);
      if (has_clock_ && solve.rows_reached < times.size()) solution.end_time = row.back();
      row.resize(y0.size());
      solution.y.push_back(std::move(row));
    }
    return solution;
  }

 private:
  static T count(const Real& counted) {
    if constexpr (RealBased<T>)
      return counted;
    else
      return counted.value();
  }

  // If an event can stop the solver, the state ends with a clock, which then gives the time with its derivatives.
  template <class Function>
  auto without_clock(const Function& function, const T& t, const State& y) const {
    return has_clock_ ? function(t, State(y.begin(), y.end() - 1)) : function(t, y);
  }

  State slope(const T& t, const State& y) const {
    State result = without_clock(f_, t, y);
    check_state_count("f(t, y)", result.size(), y.size() - (has_clock_ ? 1 : 0));
    if (has_clock_) result.emplace_back(1);
    return result;
  }

  State watch(const T& t, const State& y) const {
    State values;
    for (const ScalarOdeEvent<T>& event : events_) values.push_back(without_clock(event.when, t, y));
    return values;
  }

  State jump(const ScalarOdeEvent<T>& event, const T& t, const State& y) const {
    if (!event.jump) return y;
    State result = without_clock(event.jump, t, y);
    check_state_count("an event's jump(t, y)", result.size(), y.size() - (has_clock_ ? 1 : 0));
    if (has_clock_) result.push_back(y.back());
    return result;
  }

  // The state at t + h, where the value of h is zero.
  State moved(const T& t, const State& y, const T& h) const {
    if constexpr (!std::is_floating_point_v<T>) {
      if (h.is_constant()) return y;
      check_order_of_moving_time(order_, takes_scalar_time_);
      return rk4_step([this](const T& time, const State& state) { return slope(time, state); }, t, y, h);
    }
    return y;
  }

  // From the state at a fixed time just after an event's zero, to the state at that time once the event has happened.
  State cross(const OdeRequest& at, const T& t, const State& y) const {
    const ScalarOdeEvent<T>& event = events_[at.event];
    if constexpr (!std::is_floating_point_v<T>) {
      if (order_ > 0) return cross_with_derivatives(event, at, t, y);
    }
    return jump(event, t, y);
  }

  // It goes to the event's own time, jumps, and comes back. On the way there f must see the near side of the zero.
  State cross_with_derivatives(const ScalarOdeEvent<T>& event, const OdeRequest& at, const T& t, const State& y) const {
    const T time_before = at.time_before;
    State before = y;
    for (std::size_t i = 0; i < y.size(); ++i) before[i] = y[i] - number_in(y[i]) + at.before[i];
    const State speed = slope(time_before, before);
    const double rate = slope_at_zero<T>([&](const T& h) {
      State ahead;
      for (std::size_t i = 0; i < y.size(); ++i) ahead.push_back(at.before[i] + h * number_in(speed[i]));
      return without_clock(event.when, time_before + h, ahead);
    });
    check_crossing_rate(rate, at.event);

    // Each step of this iteration makes one more order of the delay's derivatives exact.
    T delay = 0;
    State reached = before;
    for (int i = 0; i < order_; ++i) {
      const T miss = without_clock(event.when, time_before + delay, reached);
      delay -= (miss - number_in(miss)) / rate;
      reached = moved(time_before, before, delay);
    }
    for (std::size_t i = 0; i < y.size(); ++i) reached[i] = reached[i] - at.before[i] + number_in(y[i]);
    return event.jump ? moved(t + delay, jump(event, t + delay, reached), -delay) : reached;
  }

  Slope f_;
  bool takes_scalar_time_;
  const std::vector<ScalarOdeEvent<T>>& events_;
  int order_;
  bool has_clock_ = false;
};

/// The number in a time, for an f that takes a double.
template <class T>
double plain_time(const T& t) {
  if constexpr (RealBased<T>) {
    if (primal(t).is_traced()) throw_plain_time();
  }
  return number_in(t);
}

template <class F, class T, class Time>
ScalarOdeSolution<T> solve_by_rk4(F& f, const std::vector<T>& y0, const std::vector<Time>& times, std::int64_t steps) {
  const auto slope = [&](const Time& t, const std::vector<T>& y) {
    std::vector<T> result = f(t, y);
    check_state_count("f(t, y)", result.size(), y.size());
    return result;
  };
  ScalarOdeSolution<T> solution{{y0}, times.back(), static_cast<double>(steps * (std::ssize(times) - 1))};
  std::vector<T> y = y0;
  for (std::size_t i = 1; i < times.size(); ++i) {
    const Time h = (times[i] - times[i - 1]) / steps;
    for (std::int64_t k = 0; k < steps; ++k) y = rk4_step(slope, times[i - 1] + k * h, y, h);
    solution.y.push_back(y);
  }
  return solution;
}

}  // namespace detail
}  // namespace spool
SPOOL_API_END
