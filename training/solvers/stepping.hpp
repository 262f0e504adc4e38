// What both solvers do around their steps.
#pragma once

#include "runtime/function_ref.hpp"
#include "solvers/unknowns.hpp"

namespace spool::detail {

/// Runs `evaluate`, and gives false, with the message in `cause`, if it throws an Error. An operator that refuses its
/// input, as Cholesky may, marks the edge of the domain just as a NaN does. A lack of memory says nothing about the
/// point, and is thrown on.
bool within_domain(FunctionRef<void()> evaluate, std::string& cause);

/// Checks the options that both solvers have. `solver` names the caller.
void check_limits(std::string_view solver, std::int64_t max_iterations, double tolerance);

/// Puts a solver's current point in the parameters, and tells the caller. False if the caller cancels.
bool publish(const Unknowns& unknowns, const Vector& x, const Minimum& state, const SolverProgress& on_progress);

}  // namespace spool::detail
