// Ordinary differential equations, differentiated through the solver's steps.
#pragma once

#include <spool/function.hpp>

namespace spool {

enum class OdeMethod {
  /// Fixed steps of the classical Runge-Kutta method, as a scan(). It works under every transform and trace().
  rk4,
  /// Dormand-Prince 5(4). It reads values to choose its steps, so it cannot run under trace(), vmap() or scan().
  dormand_prince,
};

struct OdeOptions {
  OdeMethod method = OdeMethod::rk4;
  /// For rk4: the equal steps from each time to the next.
  std::int64_t steps = 16;
  /// For rk4: as in ScanOptions. The number of times must then be fixed.
  bool checkpoint = false;
  /// For dormand_prince: each step keeps the root mean square of error / (atol + rtol · |y|) within 1.
  double rtol = 1e-6;
  double atol = 1e-8;
  /// For dormand_prince: the most steps to try in all, rejected ones included.
  std::int64_t max_steps = 100000;
};

/// Solves dy/dt = f(t, y) from y = `y0` at `times[0]`, and gives y at each of `times`, stacked along a new first axis.
///
/// `times` is a vector of `y0`'s float type, at any spacing and in either direction. Gradients reach `y0`, `times`
/// and whatever `f` captures.
Var odeint(const Function& f, const Var& y0, const Var& times, const OdeOptions& options = {});

}  // namespace spool
