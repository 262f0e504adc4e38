#include <cmath>
#include <spool/control.hpp>
#include <spool/ode.hpp>
#include <spool/ops/index.hpp>

#include "core/shapes.hpp"
#include "dispatch/interpreter.hpp"

namespace spool {
namespace detail {
namespace {

Var slope_at(const Function& f, const Var& t, const Var& y) {
  Var slope = f(t, y);
  if (slope.dtype() != y.dtype() || !may_equal(dims(slope), dims(y))) {
    fail("odeint: f(t, y) is {}, but y is {}", describe(slope.dtype(), dims(slope)), describe(y.dtype(), dims(y)));
  }
  return slope;
}

Var rk4_step(const Function& f, const Var& t, const Var& y, const Var& h) {
  const Var half = h / 2;
  const Var middle = t + half;
  const Var k1 = slope_at(f, t, y);
  const Var k2 = slope_at(f, middle, y + half * k1);
  const Var k3 = slope_at(f, middle, y + half * k2);
  const Var k4 = slope_at(f, t + h, y + h * k3);
  return y + h / 6 * (k1 + 2 * (k2 + k3) + k4);
}

Var rk4(const Function& f, const Var& y0, const Var& times, const OdeOptions& options) {
  if (options.steps < 1) fail("odeint: steps is {}, but must be at least 1", options.steps);
  const auto cross = [&](const Var& y, const Var& start, const Var& end) {
    const Var h = (end - start) / options.steps;
    // Counting steps, and not summing their lengths, keeps rounding from piling up in the time.
    const auto step = [&](const Var& now, const Var& taken) {
      return Vars{rk4_step(f, start + cast(taken, y.dtype()) * h, now, h), taken + 1};
    };
    const Var next =
        scan(step, {y, zeros({}, int64)}, {}, {.length = options.steps, .checkpoint = options.checkpoint}).state[0];
    return Vars{next, next};
  };
  const Vars intervals = {slice(times, 0, 0, -1), slice(times, 0, 1, std::numeric_limits<std::int64_t>::max())};
  return concat({unsqueeze(y0, {0}), scan(cross, {y0}, intervals, {.checkpoint = options.checkpoint}).stacked[0]});
}

// The tableau of Dormand and Prince (1980). The last stage is taken at the result, so it starts the next step.
constexpr std::size_t kStages = 7;
constexpr double kNodes[kStages] = {0, 1. / 5, 3. / 10, 4. / 5, 8. / 9, 1, 1};
constexpr double kWeights[kStages][kStages] = {{},
                                               {1. / 5},
                                               {3. / 40, 9. / 40},
                                               {44. / 45, -56. / 15, 32. / 9},
                                               {19372. / 6561, -25360. / 2187, 64448. / 6561, -212. / 729},
                                               {9017. / 3168, -355. / 33, 46732. / 5247, 49. / 176, -5103. / 18656},
                                               {35. / 384, 0, 500. / 1113, 125. / 192, -2187. / 6784, 11. / 84}};
constexpr double kErrorWeights[kStages] = {71. / 57600,      0,         -71. / 16695, 71. / 1920,
                                           -17253. / 339200, 22. / 525, -1. / 40};

Var combination(const double* weights, const Vars& slopes) {
  Var total = weights[0] * slopes[0];
  for (std::size_t i = 1; i < slopes.size(); ++i) {
    if (weights[i] != 0) total += weights[i] * slopes[i];
  }
  return total;
}

std::vector<double> read(const Var& value) {
  if (is_abstract(tensor_of(value)) || active_tracer()) {
    fail(
        "odeint: dormand_prince reads values to choose its steps, so it cannot run under trace, compile, vmap or scan: "
        "use OdeMethod::rk4");
  }
  return value.to_vector();
}

// Each step is a constant fraction of its interval, which is how gradients reach the times.
class DormandPrince {
 public:
  DormandPrince(const Function& f, const Var& t, const Var& y, const OdeOptions& options)
      : f_(f), options_(options), y_(y), slope_(slope_at(f, t, y)) {
    const double size = scaled_norm(y_, y_);
    const double speed = scaled_norm(slope_, y_);
    if (!std::isfinite(size + speed)) fail("odeint: y or f(t, y) is not finite at t = {}", t.item());
    if (std::min(size, speed) > 1e-5) step_ = 0.01 * size / speed;
  }

  const Var& cross(const Var& start, const Var& end) {
    const Var span = end - start;
    const double length = std::abs(span.item());
    for (double done = 0; done < 1;) {
      const bool last = step_ >= (1 - done) * length;
      const double fraction = last ? 1 - done : step_ / length;
      const Var t = start + done * span;
      if (++tried_ > options_.max_steps) {
        fail("odeint: reached only t = {} in max_steps = {} steps: the equation may be stiff", t.item(),
             options_.max_steps);
      }
      const double error = attempt(t, fraction * span);
      const double proposed =
          fraction * length * (std::isfinite(error) ? std::clamp(0.9 * std::pow(error, -0.2), 0.2, 5.0) : 0.2);
      // A step that was cut short to land on a time says nothing against a longer one.
      step_ = last && error <= 1 ? std::max(step_, proposed) : proposed;
      if (error <= 1) done = last ? 1 : done + fraction;
      if (step_ < fraction * length) require_progress(t.item(), length, error);
    }
    return y_;
  }

 private:
  // Gives the scaled error, and takes the step if that is within 1.
  double attempt(const Var& t, const Var& h) {
    Vars slopes = {slope_};
    Var next;
    for (std::size_t stage = 1; stage < kStages; ++stage) {
      next = y_ + h * combination(kWeights[stage], slopes);
      slopes.push_back(slope_at(f_, t + kNodes[stage] * h, next));
    }
    const double error = scaled_norm(h * combination(kErrorWeights, slopes), next);
    if (error <= 1) {
      y_ = next;
      slope_ = slopes.back();
    }
    return error;
  }

  // The root mean square in units of the tolerance around the current and the next state. NaN if that is not finite.
  double scaled_norm(const Var& value, const Var& next) const {
    const std::vector<double> values = read(value), before = read(y_), after = read(next);
    double total = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!std::isfinite(after[i])) return std::numeric_limits<double>::quiet_NaN();
      total +=
          std::pow(values[i] / (options_.atol + options_.rtol * std::max(std::abs(before[i]), std::abs(after[i]))), 2);
    }
    return values.empty() ? 0 : std::sqrt(total / static_cast<double>(values.size()));
  }

  void require_progress(double t, double length, double error) const {
    const double epsilon = y_.dtype() == float64 ? 0x1p-52 : 0x1p-23;
    if (step_ > epsilon * std::max(std::abs(t), epsilon * length)) return;
    if (!std::isfinite(error)) fail("odeint: y or f(t, y) is not finite just after t = {}", t);
    fail(
        "odeint: the step size underflowed at t = {}: the solution may be singular there, or the tolerances too tight "
        "for {}",
        t, y_.dtype());
  }

  const Function& f_;
  const OdeOptions& options_;
  Var y_;
  Var slope_;
  double step_ = 1e-6;
  std::int64_t tried_ = 0;
};

Var dormand_prince(const Function& f, const Var& y0, const Var& times, const OdeOptions& options) {
  if (!(options.rtol >= 0 && options.atol > 0)) {
    fail("odeint: rtol is {} and atol {}, but rtol must not be negative and atol must be positive", options.rtol,
         options.atol);
  }
  for (const double time : read(times)) {
    if (!std::isfinite(time)) fail("odeint: the times must be finite, but one is {}", time);
  }
  DormandPrince solver(f, times[0], y0, options);
  Vars states = {y0};
  for (std::int64_t i = 1; i < times.size(0); ++i) states.push_back(solver.cross(times[i - 1], times[i]));
  return stack(states);
}

}  // namespace
}  // namespace detail

Var odeint(const Function& f, const Var& y0, const Var& times, const OdeOptions& options) {
  using namespace detail;
  if (!is_float(y0.dtype())) fail("odeint: y0 is {}, but must be a float", y0.dtype());
  if (times.dtype() != y0.dtype() || times.rank() != 1 || dims(times)[0] == 0) {
    fail("odeint: the times are {}, but must be a {} vector of at least one", describe(times.dtype(), dims(times)),
         y0.dtype());
  }
  return options.method == OdeMethod::rk4 ? rk4(f, y0, times, options) : dormand_prince(f, y0, times, options);
}

}  // namespace spool
