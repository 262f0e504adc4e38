// The iteration behind least_squares().
#pragma once

#include "solvers/problem.hpp"

namespace spool::detail {

/// Moves `point`, which is finite and within the bounds, to a minimum. `options.tolerance` is set.
Minimum levenberg_marquardt(const FitProblem& problem, LinearModel& model, const FitOptions& options,
                            Linearisation& point);

}  // namespace spool::detail
