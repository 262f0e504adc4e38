#include "solvers/stepping.hpp"

#include "runtime/text.hpp"

namespace spool {

std::string_view to_string(StopReason reason) {
  switch (reason) {
    case StopReason::tolerance: return "tolerance";
    case StopReason::stalled: return "stalled";
    case StopReason::max_iterations: return "max_iterations";
    case StopReason::cancelled: return "cancelled";
    case StopReason::non_finite: return "non_finite";
    case StopReason::no_progress: return "no_progress";
  }
  return "unknown";
}

namespace detail {

bool within_domain(FunctionRef<void()> evaluate, std::string& cause) {
  try {
    evaluate();
    return true;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    cause = error.what();
    return false;
  }
}

void check_limits(std::string_view solver, std::int64_t max_iterations, double tolerance) {
  if (max_iterations < 0) fail("{}: max_iterations is {}, but must not be negative", solver, max_iterations);
  if (!(tolerance >= 0 && tolerance < 1)) fail("{}: the tolerance is {}, but must be in [0, 1)", solver, tolerance);
}

bool publish(const Unknowns& unknowns, const Vector& x, const Minimum& state, const SolverProgress& on_progress) {
  unknowns.write(x);
  return !on_progress || on_progress(state.iterations, state.loss);
}

}  // namespace detail
}  // namespace spool
