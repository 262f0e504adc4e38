#include <spool/control.hpp>
#include <spool/linear_solvers.hpp>
#include <spool/sparse_linalg.hpp>

#include "control/subgraphs.hpp"
#include "dispatch/placement.hpp"
#include "linalg/linear_solve.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

Function keeping_type(const char* name, const Function& f) {
  return [name, f](const Var& x) {
    Var y = f(x);
    if (y.dtype() != x.dtype() || !may_equal(dims(y), dims(x))) {
      fail("conjugate_gradient: {} gives {}, but b is {}", name, describe(y.dtype(), dims(y)),
           describe(x.dtype(), dims(x)));
    }
    return y;
  };
}

// The recurrence's own residual keeps shrinking whatever the matrix is, so the true one has the last word. Rounding
// leaves in that a multiple of |A|·|x|, and being noise, it also serves to measure |A|. The length of `b` is 1 or 0.
Var is_solution(const Function& multiply, const Var& b, const Var& x, const Var& iterations, double tolerance) {
  const Var residual = b - multiply(x), size = norm(residual);
  const Var roundings = 8 * epsilon_of(b.dtype()) * sqrt(cast(iterations, b.dtype()));
  return size <= 2 * tolerance || (size < 0.1 && size <= roundings * norm(multiply(residual / size)) * norm(x));
}

Var iterate_to_solution(const Function& multiply, const Var& right, const CgOptions& options) {
  const double tolerance = options.tolerance > 0 ? options.tolerance : by_float_type(right.dtype(), 1e-6, 1e-12);
  const Var limit = options.max_iterations > 0 ? scalar<std::int64_t>(options.max_iterations)
                                               : 100 + 10 * squeeze(extent(right, 0, right.rank()));
  // A unit length keeps the squares in range.
  const Var length = norm(right), b = right / where(length == 0, 1, length);
  // The preconditioned residual, its product with the residual, and the residual's own square.
  const auto measure = [&](const Var& residual) -> Vars {
    const Var squared = sum(square(residual));
    if (!options.preconditioner) return {residual, squared, squared};
    const Var z = keeping_type("the preconditioner", *options.preconditioner)(residual);
    return {z, sum(residual * z), squared};
  };
  const auto step = [&](const Var& x, const Var& residual, const Var& direction, const Var& product, const Var&,
                        const Var& count) {
    const Var image = multiply(direction), distance = product / sum(direction * image);
    const Var rest = residual - distance * image;
    const Vars next = measure(rest);
    return Vars{x + distance * direction, rest, next[0] + next[1] / product * direction, next[1], next[2], count + 1};
  };
  const auto goes_on = [&](const Vars& state) { return state[4] > tolerance * tolerance && state[5] < limit; };
  const Vars start = joined(joined({zeros_like(b), b}, measure(b)), Vars{zeros({}, int64)});
  const Vars last = while_loop(goes_on, step, start, {.max_steps = std::numeric_limits<int>::max()});
  return checked(last[0] * length,
                 last[4] <= tolerance * tolerance && is_solution(multiply, b, last[0], last[5], tolerance),
                 text("conjugate_gradient: did not converge to {}. The matrix must be symmetric and definite, and b "
                      "finite. If they are, give a preconditioner or more iterations",
                      tolerance));
}

}  // namespace
}  // namespace detail

using namespace detail;

Var conjugate_gradient(const Function& multiply, const Var& b, const CgOptions& options) {
  if (!is_float(b.dtype())) fail("conjugate_gradient: b is {}, but must be a float", b.dtype());
  if (options.max_iterations < 0 || !(options.tolerance >= 0)) {
    fail("conjugate_gradient: max_iterations is {} and tolerance {}, but neither may be negative",
         options.max_iterations, options.tolerance);
  }
  const DeviceScope ambient(device_of(b));
  // A matrix that is only nearly symmetric converges too, so the gradient uses its true transpose.
  return solve_implicitly(
      keeping_type("multiply", multiply), b,
      [&](const Function& f, const Var& right) { return iterate_to_solution(f, right, options); }, Symmetry::unknown);
}

LinearSolver cg_solver(const CgOptions& options) {
  return [options](const Function& multiply, const Var& b) { return conjugate_gradient(multiply, b, options); };
}

LinearSolver sparse_solver() {
  return [](const Function& multiply, const Var& b) {
    const Csr matrix = SparseJacobian(multiply, b)(zeros_like(b));
    return reshape_like(sparse_solve(matrix, reshape(b, {matrix.rows})), b);
  };
}

}  // namespace spool
