// Where F(x, θ) = 0 defines x(θ), a cotangent g of x becomes -(∂F/∂θ)ᵀ (∂F/∂x)⁻ᵀ g.
#include <spool/extend.hpp>
#include <spool/implicit.hpp>
#include <spool/ops/linalg.hpp>
#include <spool/transforms.hpp>

#include "core/shapes.hpp"
#include "graph/replay.hpp"
#include "graph/tracer.hpp"
#include "linalg/linear_solve.hpp"
#include "solve/iterations.hpp"

namespace spool {
namespace detail {
namespace {

// The user's function with its captures made explicit, so that rules can differentiate in them.
struct Equation {
  // Takes x, and then the captures.
  Function f;
  Vars captures;
  LinearSolver solver;

  Vars arguments(const Var& x) const {
    Vars all = {x};
    all.insert(all.end(), captures.begin(), captures.end());
    return all;
  }
  Var operator()(const Var& x) const { return f(arguments(x))[0]; }

  // Solves J · result = b, or the same with Jᵀ, for the Jacobian at x.
  Var solve_linearised(const Var& x, const Var& b, bool transposed) const {
    if (solver) {
      // A pullback keeps what it needs of f(x), so that each product is only the linear part.
      const Function pull = vjp(*this, {x}).pull;
      return transposed ? solve_implicitly(pull, b, solver, Symmetry::unknown) : solver(transposed_function(pull), b);
    }
    const Var size = extent(x, 0, x.rank());
    const Var slopes = reshape(jacobian(f)(arguments(x))[0], {size, size});
    return reshape_like(solve(transposed ? transpose(slopes) : slopes, reshape(b, {size})), x);
  }
};

Equation equation_of(const char* caller, const Function& f, const Var& x, const LinearSolver& solver) {
  if (!is_float(x.dtype())) fail("{}: x is {}, but must be a float", caller, x.dtype());
  const auto of_same_type = [&](const Var& argument) {
    Var y = f(argument);
    if (y.dtype() != x.dtype() || !may_equal(dims(y), dims(x))) {
      fail("{}: f(x) is {}, but x is {}", caller, describe(y.dtype(), dims(y)), describe(x.dtype(), dims(x)));
    }
    return y;
  };
  Closure closure = trace_closure(of_same_type, types_of({&x, 1}));
  Equation equation{as_function(std::move(closure.graph)), std::move(closure.captures)};
  if (!solver) return equation;
  equation.solver = [caller, solver](const Function& multiply, const Var& b) {
    Var solution = solver(multiply, b);
    if (solution.defined() && solution.dtype() == b.dtype() && may_equal(dims(solution), dims(b))) return solution;
    fail("{}: the linear solver must give a {}, as b is", caller, describe(b.dtype(), dims(b)));
  };
  return equation;
}

Equation held_constant(Equation equation) {
  for (Var& capture : equation.captures) capture = stop_gradient(capture);
  return equation;
}

// The cotangents of x's guess, which is zero, and of the captures.
Vars root_vjp(const Equation& equation, const Var& x, const Var& cotangent) {
  std::vector<std::size_t> positions;
  Vars floats;
  for (std::size_t i = 0; i < equation.captures.size(); ++i) {
    if (!is_float(equation.captures[i].dtype())) continue;
    positions.push_back(i + 1);
    floats.push_back(equation.captures[i]);
  }
  Vars gradients(equation.captures.size() + 1);
  if (floats.empty()) return gradients;
  const auto residual = [&](const Vars& varied) {
    Vars arguments = equation.arguments(x);
    for (std::size_t i = 0; i < varied.size(); ++i) arguments[positions[i]] = varied[i];
    return equation.f(arguments);
  };
  const Vars vjps = vjp(residual, floats).pull(Vars{-equation.solve_linearised(x, cotangent, true)});
  for (std::size_t i = 0; i < vjps.size(); ++i) gradients[positions[i]] = vjps[i];
  return gradients;
}

Var with_implicit_rule(const Equation& equation, const Var& solution) {
  // The rule reads x from the output, which has this same rule attached. Derivatives of every order follow from that.
  const auto rule = [f = equation.f, solver = equation.solver](const Vars& inputs, const Vars& outputs,
                                                               const Vars& cotangents) {
    return root_vjp({f, {inputs.begin() + 1, inputs.end()}, solver}, outputs[0], cotangents[0]);
  };
  const Function identity = [](const Vars& arguments) { return arguments[0]; };
  return custom_vjp(identity, rule)(equation.arguments(stop_gradient(solution)))[0];
}

}  // namespace
}  // namespace detail

using namespace detail;

Var root(const Function& f, const Var& guess, const SolveOptions& options) {
  const Equation equation = equation_of("root", f, guess, options.linear_solver);
  const Equation fixed = held_constant(equation);
  const auto linearise = [&](const Var& x, const Var& b) { return fixed.solve_linearised(x, b, false); };
  return with_implicit_rule(equation, find_root(fixed, linearise, stop_gradient(guess), options));
}

Var fixed_point(const Function& f, const Var& guess, const SolveOptions& options) {
  const Equation map = equation_of("fixed_point", f, guess, options.linear_solver);
  const Function residual = [next = map.f](const Vars& arguments) { return next(arguments)[0] - arguments[0]; };
  return with_implicit_rule({residual, map.captures, map.solver},
                            find_fixed_point(held_constant(map), stop_gradient(guess), options));
}

Var as_root(const Function& f, const Var& solution, const LinearSolver& linear_solver) {
  return with_implicit_rule(equation_of("as_root", f, solution, linear_solver), solution);
}

}  // namespace spool
