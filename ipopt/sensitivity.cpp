// At the solution, a step of Newton's method changes no value. But the tapes and transforms see it, and each such step
// makes one more order of their derivatives exact, even though its matrix is a constant.
#include "sensitivity.hpp"

#include <array>
#include <spool/control.hpp>
#include <spool/extend.hpp>
#include <spool/ops.hpp>

#include "active_set.hpp"

namespace spool::detail::nlp {
namespace {

std::array<Var*, 5> results_of(IpoptSolution& solution) {
  return {&solution.x, &solution.cost, &solution.constraints, &solution.multipliers, &solution.bound_multipliers};
}

// Adds to each result a zero that is computed from each parameter.
void tie_by(const Function& zero, const Vars& parameters, IpoptSolution& solution) {
  for (const Var& parameter : parameters) {
    if (!is_float(parameter.dtype())) continue;
    const Var tie = zero(parameter);
    for (Var* result : results_of(solution)) *result = *result + tie;
  }
}

Var empty_sum(const Var& parameter) { return cast(sum(reshape(parameter, {-1})[Range(0, 0)]), float64); }

// The error waits for a derivative, since a tape may be open for another purpose.
void refuse_derivatives(const Vars& parameters, const std::string& reason, IpoptSolution& solution) {
  const auto rule = [&](const Vars& inputs, const Vars&, const Vars& cotangents) {
    const Var refused = checked(cotangents[0], scalar(false), "IpoptSolver: the solution has no derivative: " + reason);
    return Vars{cast(refused, inputs[0].dtype()) * ones_like(inputs[0])};
  };
  tie_by(custom_vjp([](const Var&) { return scalar(0.0); }, rule), parameters, solution);
}

IpoptSolution refined(Problem& problem, const ActiveSet& active, const Vars& parameters, const Shape& shape) {
  const std::int64_t unknowns = problem.unknowns();
  std::vector<bool> is_at_bound;
  for (std::int64_t j = 0; j < unknowns; ++j) is_at_bound.push_back(active.is_active(j));
  const auto at = [&](const Var& x) {
    Vars arguments = {x};
    arguments.insert(arguments.end(), parameters.begin(), parameters.end());
    return problem.function()(arguments);
  };

  IpoptSolution solution{.x = tensor(active.point().x, shape), .multipliers = tensor(active.point().multipliers)};
  for (int steps = max_derivative_order();; --steps) {
    const Pullback pullback = vjp(at, {solution.x});
    const Var gradient = pullback.pull(scalar(1.0), solution.multipliers);
    if (steps == 0) {
      solution.cost = pullback.values[0];
      solution.constraints = pullback.values[1];
      solution.bound_multipliers = where(tensor(is_at_bound, shape), -gradient, 0);
      return solution;
    }
    const Var residuals = concat({reshape(gradient, {unknowns}), pullback.values[1]});
    const Var change = active.correction(residuals - residuals.value());
    solution.x = solution.x - reshape(change[Range(0, unknowns)], shape);
    solution.multipliers = solution.multipliers - change[Range(unknowns)];
  }
}

}  // namespace

void attach_derivatives(Problem& problem, const Limits& limits, const Outcome& outcome, const Vars& parameters,
                        IpoptSolution& solution) {
  // A tape on another thread may track the parameters. It must not take the solution for a constant.
  if (max_derivative_order() == 0) return tie_by(empty_sum, parameters, solution);
  if (outcome.status != IpoptStatus::solved && outcome.status != IpoptStatus::acceptable)
    return refuse_derivatives(parameters, "the solve did not converge, since " + outcome.message, solution);
  try {
    IpoptSolution moving = refined(problem, ActiveSet(problem, limits, outcome.point), parameters, solution.x.shape());
    for (std::size_t i = 0; i < results_of(solution).size(); ++i) {
      Var &result = *results_of(solution)[i], &own = *results_of(moving)[i];
      result = result + (own - own.value());
    }
  } catch (const Degenerate& reason) {
    refuse_derivatives(parameters, reason.what(), solution);
  }
}

}  // namespace spool::detail::nlp
