// odeint() and solve_ode() on Vars.
#include <cmath>
#include <spool/control.hpp>
#include <spool/ode.hpp>
#include <spool/ops/index.hpp>

#include "ode/problem.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

// `f`, with a check that it gives one value like y.
Function like_the_state(const char* name, const Function& f) {
  return [name, &f](const Var& t, const Var& y) {
    Var result = f(t, y);
    if (result.dtype() != y.dtype() || !may_equal(dims(result), dims(y)))
      fail("odeint: {} is {}, but y is {}", name, describe(result.dtype(), dims(result)), describe(y.dtype(), dims(y)));
    return result;
  };
}

Var rk4(const Function& f, const Var& y0, const Var& times, std::int64_t steps, bool checkpoint) {
  const auto cross = [&](const Var& y, const Var& start, const Var& end) {
    const Var h = (end - start) / steps;
    // Counting steps, and not summing their lengths, keeps rounding from piling up in the time.
    const auto step = [&](const Var& now, const Var& taken) {
      return Vars{rk4_step(f, start + cast(taken, y.dtype()) * h, now, h), taken + 1};
    };
    const Var next = scan(step, {y, zeros({}, int64)}, {}, {.length = steps, .checkpoint = checkpoint}).state[0];
    return Vars{next, next};
  };
  const Vars intervals = {slice(times, 0, 0, -1), slice(times, 0, 1, std::numeric_limits<std::int64_t>::max())};
  return concat({unsqueeze(y0, {0}), scan(cross, {y0}, intervals, {.checkpoint = checkpoint}).stacked[0]});
}

// Between the user's y and the operator's state, which is one block of float64. If an event can stop the solver, the
// block is flat and ends with a clock, which then gives the time with its derivatives.
class StateLayout {
 public:
  StateLayout(const Var& y0, bool has_clock) : like_(stop_gradient(y0)), has_clock_(has_clock) {}

  Var state(const Var& y, const Var& clock) const {
    const Var wide = cast(y, float64);
    return unsqueeze(has_clock_ ? concat({reshape(wide, extent(y, 0, y.rank())), reshape(clock, {1})}) : wide, {0});
  }
  Var y(const Var& state) const {
    return narrow(has_clock_ ? reshape_like(slice(state, 1, 0, -1), like_) : squeeze(state, {0}));
  }
  Var clock(const Var& state) const { return has_clock_ ? state[{0, -1}] : Var(); }
  Var rows(const Var& states) const {
    if (!has_clock_) return narrow(squeeze(states, {1}));
    return narrow(reshape(slice(states, 2, 0, -1), {extent(states, 0), settled(shape_of(like_))}));
  }
  Var narrow(const Var& x) const { return cast(x, like_.dtype()); }

 private:
  Var like_;
  bool has_clock_;
};

Attrs attributes_for(const OdeOptions& options, const std::vector<OdeEvent>& events, DType dtype) {
  Attrs attrs{{"rtol", options.rtol}, {"atol", options.atol}, {"max_steps", options.max_steps}};
  if (options.method != OdeMethod::automatic)
    attrs = attrs.with("method", std::string(options.method == OdeMethod::radau ? "radau" : "dormand_prince"));
  if (options.max_step_size > 0)
    attrs = attrs.with("max_step_size", std::min(options.max_step_size, std::numeric_limits<double>::max()));
  if (dtype != float64) attrs = attrs.with("epsilon", epsilon_of(dtype));
  if (events.empty()) return attrs;
  Shape crossings, stops;
  for (const OdeEvent& event : events) {
    crossings.push_back(static_cast<std::int64_t>(event.crossing));
    stops.push_back(event.jump ? 0 : 1);
  }
  return attrs.with("crossings", crossings).with("stops", stops);
}

Var watch_events(const std::vector<OdeEvent>& events, const Var& t, const Var& y) {
  Vars values;
  for (const OdeEvent& event : events) {
    const Var value = event.when(t, y);
    if (!is_float(value.dtype()) || !may_equal(product(dims(value)), 1)) {
      fail("solve_ode: event {} gives {}, but must give one float, which changes sign", values.size(),
           describe(value.dtype(), dims(value)));
    }
    values.push_back(cast(reshape(value, Shape()), float64));
  }
  return stack(values);
}

// The state after the event at `position`, which is one of those from `first` to just before `end`.
Var jump_of_event(std::span<const OdeEvent> events, std::size_t first, std::size_t end, const EventPoint& at,
                  const StateLayout& layout) {
  if (end - first > 1) {
    const std::size_t middle = (first + end) / 2;
    return cond(
        at.event < static_cast<double>(middle), [&] { return jump_of_event(events, first, middle, at, layout); },
        [&] { return jump_of_event(events, middle, end, at, layout); })[0];
  }
  if (!events[first].jump) return at.after;
  const Function jump = like_the_state("an event's jump(t, y)", *events[first].jump);
  return layout.state(jump(layout.narrow(at.time), layout.y(at.after)), layout.clock(at.after));
}

}  // namespace

std::int64_t fixed_steps(const OdeOptions& options, std::size_t events) {
  if (options.steps < 0) fail("odeint: steps is {}, but must not be negative", options.steps);
  if (options.method == OdeMethod::rk4 || (options.method == OdeMethod::automatic && options.steps > 0)) {
    if (events > 0 || options.max_step_size != 0 || !options.discontinuities.empty())
      fail("odeint: events, max_step_size and discontinuities need an adaptive method, but rk4 or steps was chosen");
    constexpr std::int64_t kDefaultSteps = 16;
    return options.steps > 0 ? options.steps : kDefaultSteps;
  }
  if (!(options.rtol >= 0 && options.atol >= std::numeric_limits<double>::min() &&
        std::isfinite(options.rtol + options.atol))) {
    fail("odeint: rtol is {} and atol {}, but rtol must not be negative and atol must be positive", options.rtol,
         options.atol);
  }
  if (options.max_steps < 1) fail("odeint: max_steps is {}, but must be at least 1", options.max_steps);
  if (!(options.max_step_size >= 0)) fail("odeint: max_step_size is {}, but must be positive", options.max_step_size);
  for (const double time : options.discontinuities) {
    if (!std::isfinite(time)) fail("odeint: the discontinuities must be finite, but one is {}", time);
  }
  return 0;
}

}  // namespace detail

using namespace detail;

OdeSolution solve_ode(const Function& f, const Var& y0, const Var& times, const std::vector<OdeEvent>& events,
                      const OdeOptions& options) {
  if (!is_float(y0.dtype())) fail("odeint: y0 is {}, but must be a float", y0.dtype());
  if (times.dtype() != y0.dtype() || times.rank() != 1 || dims(times)[0] == 0) {
    fail("odeint: the times are {}, but must be a {} vector of at least one", describe(times.dtype(), dims(times)),
         y0.dtype());
  }
  const Function slope = like_the_state("f(t, y)", f);
  if (const std::int64_t steps = fixed_steps(options, events.size())) {
    const Var none = zeros({}, int64);
    return {rk4(slope, y0, times, steps, options.checkpoint), times[-1], (extent(times, 0)[0] - 1) * steps, none, none};
  }

  const bool has_clock = std::ranges::any_of(events, [](const OdeEvent& event) { return !event.jump; });
  const StateLayout layout(y0, has_clock);
  std::vector<double> discontinuities = options.discontinuities;
  std::ranges::sort(discontinuities);
  const Var wide_times = cast(times, float64);
  OdeProblem problem{.y0 = layout.state(y0, has_clock ? wide_times[0] : Var()),
                     .times = wide_times,
                     .discontinuities = tensor(discontinuities),
                     .settings = attributes_for(options, events, y0.dtype())};
  problem.trace(
      [&](const Var& t, const Var& y) { return layout.state(slope(layout.narrow(t), layout.y(y)), scalar(1.0)); },
      [&](const Var& t, const Var& y) { return watch_events(events, layout.narrow(t), layout.y(y)); },
      [&](const EventPoint& at) { return jump_of_event(events, 0, events.size(), at, layout); });
  const Vars results = problem.solve();
  const Var& counts = results[1];
  Var end_time = times[-1];
  if (has_clock) {
    const Var has_stopped = counts[int{ode::kRowsReached}] < extent(times, 0)[0];
    end_time = where(has_stopped, layout.narrow(layout.clock(results[0][-1])), end_time);
  }
  return {layout.rows(results[0]), end_time, counts[int{ode::kSteps}], counts[int{ode::kRejections}],
          counts[int{ode::kEvents}]};
}

Var odeint(const Function& f, const Var& y0, const Var& times, const OdeOptions& options) {
  return solve_ode(f, y0, times, {}, options).y;
}

}  // namespace spool
