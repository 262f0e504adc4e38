// The settings of odeint() and solve_ode().
#pragma once

#include <spool/detail/compiler.h>

#include <cstdint>
#include <vector>

SPOOL_API_BEGIN
namespace spool {

/// The solvers of odeint().
enum class OdeMethod {
  /// Starts with dormand_prince, and uses radau while the equation is stiff. It is rk4 if OdeOptions::steps is set.
  automatic,
  /// Dormand-Prince 5(4), which is explicit and adaptive.
  dormand_prince,
  /// Radau IIA of order 5, which is implicit and adaptive. It factorises a dense Jacobian.
  radau,
  /// Fixed steps of the classical Runge-Kutta method, with no control of the error.
  rk4,
};

/// OdeMethod::automatic stays explicit for a state with more elements than this.
inline constexpr std::int64_t kMaxAutomaticallyStiff = 1024;

/// How odeint() steps.
struct OdeOptions {
  /// The solver.
  OdeMethod method = OdeMethod::automatic;
  /// For rk4: the equal steps from each time to the next. Zero stands for 16.
  std::int64_t steps = 0;
  /// For rk4: as in ScanOptions. The number of times must then be fixed.
  bool checkpoint = false;
  /// The relative tolerance. Each step keeps the error of every element, and of its derivatives, within atol + rtol ·
  /// |y|.
  double rtol = 1e-6;
  /// The absolute tolerance.
  double atol = 1e-8;
  /// The most steps to try in all, rejected ones included.
  std::int64_t max_steps = 100000;
  /// The longest step. Zero stands for a tenth of the time to be covered, or for no limit if f does not read t.
  double max_step_size = 0;
  /// Fixed times at which f jumps. Steps end on them, and f sees only one side of each during a step.
  std::vector<double> discontinuities = {};
};

/// The changes of sign that count as an event, in the order in which the solver passes them.
enum class Crossing { falling = -1, either = 0, rising = 1 };

namespace detail {

/// What the solver knows of an event, apart from its functions.
struct EventRule {
  Crossing crossing;
  bool stops;
};

/// Throws unless the options are usable, with so many events. Gives rk4's steps, or 0 for an adaptive method.
std::int64_t fixed_steps(const OdeOptions& options, std::size_t events);

}  // namespace detail
}  // namespace spool
SPOOL_API_END
