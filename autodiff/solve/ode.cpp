#include <cmath>
#include <spool/control.hpp>
#include <spool/ode.hpp>
#include <spool/ops/index.hpp>

#include "core/shapes.hpp"
#include "dispatch/interpreter.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

// `f`, with its results checked.
auto checked_slope(const Function& f) {
  return [&f](const Var& t, const Var& y) {
    Var slope = f(t, y);
    if (slope.dtype() != y.dtype() || !may_equal(dims(slope), dims(y))) {
      fail("odeint: f(t, y) is {}, but y is {}", describe(slope.dtype(), dims(slope)), describe(y.dtype(), dims(y)));
    }
    return slope;
  };
}

Var rk4(const Function& f, const Var& y0, const Var& times, const OdeOptions& options) {
  check_rk4(options);
  const auto cross = [&](const Var& y, const Var& start, const Var& end) {
    const Var h = (end - start) / options.steps;
    // Counting steps, and not summing their lengths, keeps rounding from piling up in the time.
    const auto step = [&](const Var& now, const Var& taken) {
      return Vars{rk4_step(checked_slope(f), start + cast(taken, y.dtype()) * h, now, h), taken + 1};
    };
    const Var next =
        scan(step, {y, zeros({}, int64)}, {}, {.length = options.steps, .checkpoint = options.checkpoint}).state[0];
    return Vars{next, next};
  };
  const Vars intervals = {slice(times, 0, 0, -1), slice(times, 0, 1, std::numeric_limits<std::int64_t>::max())};
  return concat({unsqueeze(y0, {0}), scan(cross, {y0}, intervals, {.checkpoint = options.checkpoint}).stacked[0]});
}

std::vector<double> read_state(const Var& value) {
  if (is_abstract(tensor_of(value)) || active_tracer()) throw_unreadable_state();
  return value.to_vector();
}

}  // namespace

void check_rk4(const OdeOptions& options) {
  if (options.steps < 1) fail("odeint: steps is {}, but must be at least 1", options.steps);
}

void check_time_count(std::size_t count) {
  if (count == 0) fail("odeint: there are no times, but there must be at least one");
}

void check_slope_count(std::size_t slopes, std::size_t states) {
  if (slopes != states) fail("odeint: f(t, y) has {} elements, but y has {}", slopes, states);
}

void throw_unreadable_state() {
  fail(
      "odeint: dormand_prince reads values to choose its steps, so it cannot run under trace, compile, vmap or scan: "
      "use OdeMethod::rk4");
}

StepControl::StepControl(const OdeOptions& options, DType dtype, std::vector<double> times)
    : options_(options), dtype_(dtype), times_(std::move(times)) {
  if (!(options.rtol >= 0 && options.atol > 0)) {
    fail("odeint: rtol is {} and atol {}, but rtol must not be negative and atol must be positive", options.rtol,
         options.atol);
  }
  for (const double time : times_) {
    if (!std::isfinite(time)) fail("odeint: the times must be finite, but one is {}", time);
  }
}

void StepControl::start(std::vector<double> y, const std::vector<double>& slope) {
  y_ = std::move(y);
  const double size = scaled_norm(y_, y_);
  const double speed = scaled_norm(slope, y_);
  if (!std::isfinite(size + speed)) fail("odeint: y or f(t, y) is not finite at t = {}", times_[0]);
  if (std::min(size, speed) > 1e-5) step_ = 0.01 * size / speed;
}

void StepControl::enter(std::size_t index) {
  start_ = times_[index];
  span_ = times_[index + 1] - start_;
  span_ = visit_float(dtype_, [&]<class T>(T) -> double { return static_cast<T>(span_); });
  done_ = 0;
}

double StepControl::propose() {
  if (++tried_ > options_.max_steps) {
    fail("odeint: reached only t = {} in max_steps = {} steps: the equation may be stiff", now(), options_.max_steps);
  }
  lands_ = step_ >= (1 - done_) * std::abs(span_);
  fraction_ = lands_ ? 1 - done_ : step_ / std::abs(span_);
  return fraction_;
}

bool StepControl::accepts(std::vector<double> next, const std::vector<double>& estimate) {
  const double error = scaled_norm(estimate, next);
  const double tried = fraction_ * std::abs(span_);
  const double proposed = tried * (std::isfinite(error) ? std::clamp(0.9 * std::pow(error, -0.2), 0.2, 5.0) : 0.2);
  const bool accepted = error <= 1;
  // A step that was shortened to land on an output time is no evidence that the longer step would fail, so that one is
  // kept.
  step_ = lands_ && accepted ? std::max(step_, proposed) : proposed;
  if (step_ < tried) require_progress(now(), error);
  if (accepted) {
    y_ = std::move(next);
    done_ = lands_ ? 1 : done_ + fraction_;
  }
  return accepted;
}

// The root mean square in units of the tolerance around the current and the next state. NaN if that is not finite.
double StepControl::scaled_norm(const std::vector<double>& values, const std::vector<double>& next) const {
  double total = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(next[i])) return std::numeric_limits<double>::quiet_NaN();
    total += std::pow(values[i] / (options_.atol + options_.rtol * std::max(std::abs(y_[i]), std::abs(next[i]))), 2);
  }
  return values.empty() ? 0 : std::sqrt(total / static_cast<double>(values.size()));
}

void StepControl::require_progress(double t, double error) const {
  const double epsilon = epsilon_of(dtype_);
  if (step_ > epsilon * std::max(std::abs(t), epsilon * std::abs(span_))) return;
  if (!std::isfinite(error)) fail("odeint: y or f(t, y) is not finite just after t = {}", t);
  fail(
      "odeint: the step size underflowed at t = {}: the solution may be singular there, or the tolerances too tight "
      "for {}",
      t, dtype_);
}

}  // namespace detail

Var odeint(const Function& f, const Var& y0, const Var& times, const OdeOptions& options) {
  using namespace detail;
  if (!is_float(y0.dtype())) fail("odeint: y0 is {}, but must be a float", y0.dtype());
  if (times.dtype() != y0.dtype() || times.rank() != 1 || dims(times)[0] == 0) {
    fail("odeint: the times are {}, but must be a {} vector of at least one", describe(times.dtype(), dims(times)),
         y0.dtype());
  }
  if (options.method == OdeMethod::rk4) return rk4(f, y0, times, options);
  const StepControl control(options, y0.dtype(), read_state(times));
  return stack(dormand_prince(checked_slope(f), y0, times, control, read_state));
}

}  // namespace spool
