// Solutions of equations, differentiated by the implicit function theorem and not through the iterations.
//
// `f` maps a float tensor to one of the same shape, and is traced. Gradients reach whatever it captures, at the cost
// of one linear solve with its Jacobian.
#pragma once

#include <spool/linear_solvers.hpp>

SPOOL_API_BEGIN
namespace spool {

/// When root() and fixed_point() stop.
struct SolveOptions {
  /// It is an error not to have converged by then.
  int max_iterations = 1000;
  /// The error allowed in each element, as a fraction of its own magnitude. Zero picks 1e-5 for float32 and 1e-12 for
  /// float64.
  double tolerance = 0;
  /// For Newton's steps and for derivatives. By default the Jacobian is formed as a dense matrix, which sparse_solver()
  /// and cg_solver() never do.
  LinearSolver linear_solver = {};
};

/// The x with f(x) = 0, by Newton's method with a line search from `guess`. If it does not converge it throws, and a
/// graph or a plan that holds it fails when it runs.
Var root(const Function& f, const Var& guess, const SolveOptions& options = {});

/// The x with f(x) = x, by iterating `f` from `guess`. It fails like root().
Var fixed_point(const Function& f, const Var& guess, const SolveOptions& options = {});

/// For a solver of your own: gives back `solution`, a root of `f`, with its implicit derivatives attached.
/// `linear_solver` is as in SolveOptions.
Var as_root(const Function& f, const Var& solution, const LinearSolver& linear_solver = {});

}  // namespace spool
SPOOL_API_END
