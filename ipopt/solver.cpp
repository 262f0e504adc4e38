#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <spool/ipopt.hpp>
#include <spool/ops.hpp>

#include "application.hpp"
#include "sensitivity.hpp"

namespace spool {

using namespace detail::nlp;

namespace {

template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
  throw Error("IpoptSolver: " + fmt::format(pattern, std::forward<Arguments>(arguments)...));
}

std::string type_of(const Var& value) {
  return value.defined() ? std::string(to_string(value.dtype())) + to_string(value.shape()) : "undefined";
}

// A cost of rank 0, and the constraints as one vector.
Function as_one_function(Function cost, Function constraints) {
  return [cost = std::move(cost), constraints = std::move(constraints)](const Vars& arguments) {
    const Vars costs = cost(arguments);
    if (costs.size() != 1) refuse("the cost must have one result, but has {}", costs.size());
    if (!costs[0].defined() || !is_float(costs[0].dtype()) ||
        std::ranges::any_of(costs[0].shape(), [](std::int64_t size) { return size != 1; }))
      refuse("the cost is {}, but must be one float", type_of(costs[0]));
    Vars parts = constraints(arguments);
    for (Var& part : parts) {
      if (!part.defined() || !is_float(part.dtype())) refuse("a constraint is {}, but must be a float", type_of(part));
      part = reshape(cast(part, float64), {-1});
    }
    if (parts.empty()) parts.emplace_back(zeros({0}, float64));
    return Vars{reshape(cast(costs[0], float64), Shape()), parts.size() == 1 ? parts[0] : concat(parts)};
  };
}

Limits limits_for(const IpoptBounds& bounds, const Problem& problem) {
  Limits limits;
  const auto add = [](const Numbers& given, const char* name, std::int64_t count, Numbers& all) {
    if (given.size() != 1 && std::ssize(given) != count)
      refuse("{} has {} bounds, but needs 1 or {}", name, given.size(), count);
    for (std::int64_t i = 0; i < count; ++i) all.push_back(given[given.size() == 1 ? 0 : i]);
  };
  const std::int64_t unknowns = problem.unknowns();
  add(bounds.lower, "lower", unknowns, limits.lower);
  add(bounds.upper, "upper", unknowns, limits.upper);
  add(bounds.constraint_lower, "constraint_lower", problem.constraints(), limits.lower);
  add(bounds.constraint_upper, "constraint_upper", problem.constraints(), limits.upper);
  for (std::int64_t i = 0; i < std::ssize(limits.lower); ++i) {
    const double lower = limits.lower[i], upper = limits.upper[i];
    if (lower <= upper && lower != INFINITY && upper != -INFINITY) continue;
    refuse("no number is within the bounds [{}, {}] of {} {}", lower, upper, i < unknowns ? "unknown" : "constraint",
           i < unknowns ? i : i - unknowns);
  }
  return limits;
}

Numbers finite_numbers(const Var& given, const char* name, const Shape& shape) {
  if (!given.defined() || given.dtype() != float64 || given.shape() != shape)
    refuse("{} must be float64{}, but is {}", name, to_string(shape), type_of(given));
  Numbers numbers = given.to_vector();
  if (!std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); }))
    refuse("{} must be finite", name);
  return numbers;
}

}  // namespace

class IpoptSolver::State {
 public:
  State(Function f, const Vars& like, const IpoptBounds& bounds, const IpoptOptions& options)
      : f_(std::move(f)), application_(options) {
    for (const Var& argument : like) {
      if (!argument.defined()) refuse("argument {} holds nothing", like_.size());
      like_.emplace_back(zeros({}, argument.dtype()).broadcast_to(argument.shape()));
    }
    if (like.empty() || like[0].dtype() != float64 || like_[0].value().size() == 0)
      refuse("the unknowns are {}, but must be float64 and not empty", type_of(like.empty() ? Var() : like[0]));
    problem_ = std::make_unique<Problem>(f_, like_);
    set_bounds(bounds);
  }

  const Shape& shape() const { return like_[0].shape(); }
  std::int64_t constraints() const { return problem_->constraints(); }
  bool has_parameters() const { return like_.size() > 1; }

  void set_bounds(const IpoptBounds& bounds) {
    limits_for(bounds, *problem_);
    bounds_ = bounds;
  }

  // A function can change in ways that no handle shows, as through a captured double, so it is traced again. Code on
  // Reals runs far faster than it traces, and is first only compared with its plan near the solution.
  IpoptSolution solve(const Point& start, const Vars& parameters) {
    check(parameters);
    if (std::exchange(is_solving_, true)) refuse("a solve cannot start while the same solver is in another");
    const std::unique_ptr<bool, void (*)(bool*)> solving(&is_solving_, [](bool* flag) { *flag = false; });

    const bool differentiates = detail::max_derivative_order() > 0;
    const bool is_trusted = problem_->function().is_on_reals() && !differentiates &&
                            std::ranges::all_of(problem_->function().variables(), &Var::is_parameter);
    if (!is_trusted) recompile_if_changed();
    for (bool is_checked = !is_trusted;; is_checked = true) {
      Vars inputs = parameters;
      inputs.insert(inputs.end(), problem_->function().variables().begin(), problem_->function().variables().end());
      for (Var& input : inputs) input = input.to(Device());
      problem_->set_parameters(inputs);
      const Limits limits = limits_for(bounds_, *problem_);
      const Outcome outcome = application_.solve(*problem_, limits, start);
      if (!is_checked && !agrees_near(outcome.point.x, limits, parameters) && recompile_if_changed()) continue;
      IpoptSolution solution = solution_of(outcome);
      if (!inputs.empty()) attach_derivatives(*problem_, limits, outcome, inputs, solution);
      return solution;
    }
  }

 private:
  void check(const Vars& parameters) const {
    if (parameters.size() + 1 != like_.size())
      refuse("the problem has {} parameters, but got {}", like_.size() - 1, parameters.size());
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (type_of(parameters[i]) != type_of(like_[i + 1]))
        refuse("parameter {} must be {}, but is {}", i, type_of(like_[i + 1]), type_of(parameters[i]));
    }
  }

  // Gives whether the function or its variables may have changed.
  bool recompile_if_changed() {
    const bool had_variables = !problem_->function().variables().empty();
    if (problem_->function().refresh(f_)) return had_variables;
    problem_ = std::make_unique<Problem>(f_, like_);
    return true;
  }

  // The point is moved a little, since a changed coefficient could multiply a zero at the solution itself.
  bool agrees_near(Numbers x, const Limits& limits, Vars arguments) {
    constexpr double kNudge = 1e-3, kTolerance = 1e-12;
    for (std::size_t j = 0; j < x.size(); ++j) {
      const double step = kNudge * (1 + std::abs(x[j])) * (1.5 + std::sin(static_cast<double>(j)));
      x[j] = x[j] + step <= limits.upper[j] ? x[j] + step : std::max(x[j] - step, (x[j] + limits.lower[j]) / 2);
    }
    const auto compiled = problem_->values(x.data());
    if (!compiled) return false;
    arguments.insert(arguments.begin(), tensor(x, shape()));
    const Vars results = f_(arguments);
    const auto is_near = [](double a, double b) { return std::abs(a - b) <= kTolerance * (kNudge + std::abs(b)); };
    return is_near(results[0].item(), compiled->cost) &&
           std::ranges::equal(results[1].to_vector(), compiled->constraints, is_near);
  }

  IpoptSolution solution_of(const Outcome& outcome) {
    const auto values = problem_->values(outcome.point.x.data());
    Numbers all(constraints(), NAN);
    if (values) std::ranges::copy(values->constraints, all.begin());
    return {tensor(outcome.point.x, shape()),
            scalar<double>(values ? values->cost : NAN),
            tensor(all),
            tensor(outcome.point.multipliers),
            tensor(outcome.point.bound_multipliers, shape()),
            outcome.status,
            outcome.message,
            outcome.iterations};
  }

  Function f_;
  Vars like_;
  IpoptBounds bounds_;
  Application application_;
  std::unique_ptr<Problem> problem_;
  bool is_solving_ = false;
};

IpoptSolver::IpoptSolver(Function cost, Function constraints, const Vars& like, const IpoptBounds& bounds,
                         const IpoptOptions& options)
    : state_(std::make_unique<State>(as_one_function(std::move(cost), std::move(constraints)), like, bounds, options)) {
}

IpoptSolver::IpoptSolver(IpoptSolver&&) noexcept = default;
IpoptSolver& IpoptSolver::operator=(IpoptSolver&&) noexcept = default;
IpoptSolver::~IpoptSolver() = default;

IpoptSolver::State& IpoptSolver::state() const {
  if (!state_) refuse("this solver has been moved from");
  return *state_;
}

void IpoptSolver::set_bounds(const IpoptBounds& bounds) { state().set_bounds(bounds); }

IpoptSolution IpoptSolver::solve(const Var& guess, const Vars& parameters) {
  return state().solve({finite_numbers(guess, "the guess", state().shape())}, parameters);
}

IpoptSolution IpoptSolver::solve(const IpoptSolution& start, const Vars& parameters) {
  return state().solve({finite_numbers(start.x, "the start's x", state().shape()),
                        finite_numbers(start.multipliers, "the start's multipliers", {state().constraints()}),
                        finite_numbers(start.bound_multipliers, "the start's bound_multipliers", state().shape())},
                       parameters);
}

IpoptSolution IpoptSolver::solve(std::vector<double>& x, const std::vector<double>& p) {
  IpoptSolution solution = solve(tensor(x), state().has_parameters() || !p.empty() ? Vars{tensor(p)} : Vars());
  x = solution.x.to_vector();
  return solution;
}

std::string_view to_string(IpoptStatus status) {
  constexpr std::string_view kNames[] = {"solved",         "acceptable", "infeasible", "unbounded",
                                         "max_iterations", "cancelled",  "non_finite", "failed"};
  return kNames[static_cast<int>(status)];
}

}  // namespace spool
