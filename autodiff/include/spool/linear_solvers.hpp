// Solvers for a matrix that is given as a function. `multiply` is linear, maps a float tensor like `b` to another, and
// is traced.
#pragma once

#include <optional>
#include <spool/function.hpp>

SPOOL_API_BEGIN
namespace spool {

/// How conjugate_gradient() iterates.
struct CgOptions {
  /// It stops when |b - A·x| ≤ tolerance · |b|, or as near to that as rounding allows. Zero picks 1e-6 for float32 and
  /// 1e-12 for float64.
  double tolerance = 0;
  /// It is an error not to have converged by then. Zero picks 100 and ten more for each element of `b`.
  int max_iterations = 0;
  /// A symmetric, definite approximation of A⁻¹, as a function like `multiply`. It needs no derivative.
  std::optional<Function> preconditioner = {};
};

/// The x with multiply(x) = b, for a symmetric matrix that is positive or negative definite. Gradients reach `b` and
/// whatever `multiply` captures. Each is another solve, so no iteration is stored. If a solve does not converge it
/// throws, and a graph or a plan that holds it fails when it runs.
Var conjugate_gradient(const Function& multiply, const Var& b, const CgOptions& options = {});

/// Gives the x with multiply(x) = b, for root() and as_root(). It is traced, and called for the Jacobian and for its
/// transpose. It needs no derivative.
using LinearSolver = std::function<Var(const Function& multiply, const Var& b)>;

/// conjugate_gradient() with these options.
LinearSolver cg_solver(const CgOptions& options = {});

/// Finds the matrix's entries as SparseJacobian does, and calls sparse_solve(). The shape of `b` must be fixed.
LinearSolver sparse_solver();

}  // namespace spool
SPOOL_API_END
