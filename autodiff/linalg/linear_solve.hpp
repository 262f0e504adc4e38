#pragma once

#include <spool/linear_solvers.hpp>

namespace spool::detail {

enum class Symmetry { unknown, symmetric };

/// The x, of the type and shape of `b`, for which the linear function `multiply` gives `b`. The solver computes it and
/// its derivatives of every order, and is not itself differentiated. Gradients reach `b` and what `multiply` captures.
Var solve_implicitly(const Function& multiply, const Var& b, const LinearSolver& solver, Symmetry symmetry);

/// The transpose of a linear function whose result is like its argument.
Function transposed_function(Function linear);

}  // namespace spool::detail
