// The iterations of root() and fixed_point(), and their tests of convergence. Nothing differentiates them.
#pragma once

#include <spool/implicit.hpp>

namespace spool::detail {

/// Newton's method. `solve(x, b)` gives J⁻¹b, for the Jacobian of `f` at x. The result is checked().
Var find_root(const Function& f, const Function& solve, const Var& guess, const SolveOptions& options);

/// Applies `f` until the result stays. It is checked().
Var find_fixed_point(const Function& f, const Var& guess, const SolveOptions& options);

}  // namespace spool::detail
