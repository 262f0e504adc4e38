#include <cmath>
#include <numbers>
#include <spool/ops/pointwise.hpp>
#include <spool/schedules.hpp>

#include "runtime/text.hpp"

namespace spool {

using namespace detail;

namespace {

void check(std::string_view schedule, std::int64_t steps, double factor = 1) {
  if (steps < 1) fail("{}: steps must be at least 1, but is {}", schedule, steps);
  if (!std::isfinite(factor) || factor < 0) {
    fail("{}: the factor must be finite and at least 0, but is {}", schedule, factor);
  }
}

Var share_done(const Var& taken, std::int64_t steps) { return min(taken / steps, 1); }

}  // namespace

Function cosine_decay(std::int64_t steps, double last) {
  check("cosine_decay", steps, last);
  return
      [=](const Var& taken) { return last + (1 - last) / 2 * (1 + cos(std::numbers::pi * share_done(taken, steps))); };
}

Function linear_decay(std::int64_t steps, double last) {
  check("linear_decay", steps, last);
  return [=](const Var& taken) { return last + (1 - last) * (1 - share_done(taken, steps)); };
}

Function step_decay(std::int64_t steps, double factor) {
  check("step_decay", steps, factor);
  return [=](const Var& taken) { return pow(factor, floor(taken / steps)); };
}

Function warm_up(std::int64_t steps, Function after) {
  check("warm_up", steps);
  return [steps, after = std::move(after)](const Var& taken) {
    return where(taken < steps, (taken + 1) / steps, after(max(taken - steps, 0)));
  };
}

Function warm_up(std::int64_t steps) {
  return warm_up(steps, [](const Var&) { return scalar(1.0); });
}

}  // namespace spool
