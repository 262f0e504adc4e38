#include "application.hpp"

#include <IpIpoptApplication.hpp>
#include <IpTNLP.hpp>
#include <algorithm>
#include <cmath>
#include <mutex>

namespace spool::detail::nlp {
namespace {

using Ipopt::Index;

// MUMPS, the linear solver, keeps global state, and so do Ipopt's objects before version 3.14.
std::recursive_mutex& ipopt_mutex() {
  static auto* const mutex = new std::recursive_mutex();
  return *mutex;
}

void list_entries(const Csr& pattern, Index* rows, Index* columns) {
  for (Index row = 0; row < pattern.rows; ++row)
    std::fill(rows + pattern.row_starts[row], rows + pattern.row_starts[row + 1], row);
  std::ranges::copy(pattern.column_indices, columns);
}

// A callback that returns false makes Ipopt shorten its step, or stop.
class Callbacks final : public Ipopt::TNLP {
 public:
  Callbacks(Problem& problem, const Limits& limits, const IpoptOptions& options, Outcome& outcome,
            std::exception_ptr& thrown)
      : problem_(problem), limits_(limits), options_(options), outcome_(outcome), thrown_(thrown) {}

  bool get_nlp_info(Index& n, Index& m, Index& jacobian_entries, Index& hessian_entries,
                    IndexStyleEnum& style) override {
    n = static_cast<Index>(problem_.unknowns());
    m = static_cast<Index>(problem_.constraints());
    jacobian_entries = static_cast<Index>(problem_.jacobian_pattern().column_indices.size());
    hessian_entries = static_cast<Index>(problem_.hessian_pattern().column_indices.size());
    style = C_STYLE;
    return true;
  }

  bool get_bounds_info(Index n, double* lower, double* upper, Index m, double* constraint_lower,
                       double* constraint_upper) override {
    std::copy_n(limits_.lower.begin(), n, lower);
    std::copy_n(limits_.upper.begin(), n, upper);
    std::copy_n(limits_.lower.begin() + n, m, constraint_lower);
    std::copy_n(limits_.upper.begin() + n, m, constraint_upper);
    return true;
  }

  bool get_starting_point(Index n, bool wants_x, double* x, bool wants_bounds, double* at_lower, double* at_upper,
                          Index, bool wants_multipliers, double* multipliers) override {
    const Point& start = outcome_.point;
    if (wants_x) std::ranges::copy(start.x, x);
    if (wants_multipliers) std::ranges::copy(start.multipliers, multipliers);
    for (Index j = 0; j < n && wants_bounds; ++j) {
      at_lower[j] = std::max(-start.bound_multipliers[j], 0.0);
      at_upper[j] = std::max(start.bound_multipliers[j], 0.0);
    }
    return true;
  }

  bool eval_f(Index, const double* x, bool, double& cost) override {
    const auto values = problem_.values(x);
    if (values) cost = values->cost;
    return values.has_value();
  }

  bool eval_g(Index, const double* x, bool, Index, double* constraints) override {
    const auto values = problem_.values(x);
    if (values) std::ranges::copy(values->constraints, constraints);
    return values.has_value();
  }

  bool eval_grad_f(Index, const double* x, bool, double* gradient) override {
    const auto slopes = problem_.slopes(x);
    if (slopes) std::ranges::copy(slopes->gradient, gradient);
    return slopes.has_value();
  }

  bool eval_jac_g(Index, const double* x, bool, Index, Index, Index* rows, Index* columns, double* entries) override {
    if (rows) list_entries(problem_.jacobian_pattern(), rows, columns);
    if (!entries) return true;
    const auto slopes = problem_.slopes(x);
    if (slopes) std::ranges::copy(slopes->jacobian, entries);
    return slopes.has_value();
  }

  bool eval_h(Index, const double* x, bool, double cost_factor, Index, const double* multipliers, bool, Index,
              Index* rows, Index* columns, double* entries) override {
    if (rows) list_entries(problem_.hessian_pattern(), rows, columns);
    if (!entries) return true;
    const auto hessian = problem_.hessian(x, cost_factor, multipliers);
    if (hessian) std::ranges::copy(*hessian, entries);
    return hessian.has_value();
  }

  bool intermediate_callback(Ipopt::AlgorithmMode, Index iteration, double cost, double violation, double, double,
                             double, double, double, double, Index, const Ipopt::IpoptData*,
                             Ipopt::IpoptCalculatedQuantities*) override {
    outcome_.iterations = iteration;
    try {
      return !options_.on_progress || options_.on_progress(iteration, cost, violation);
    } catch (...) {
      thrown_ = std::current_exception();  // Ipopt would swallow it.
      return false;
    }
  }

  void finalize_solution(Ipopt::SolverReturn, Index n, const double* x, const double* at_lower, const double* at_upper,
                         Index m, const double*, const double* multipliers, double, const Ipopt::IpoptData*,
                         Ipopt::IpoptCalculatedQuantities*) override {
    Point& end = outcome_.point;
    end.x.assign(x, x + n);
    if (multipliers) end.multipliers.assign(multipliers, multipliers + m);
    if (at_lower && at_upper)
      std::transform(at_upper, at_upper + n, at_lower, end.bound_multipliers.begin(), std::minus());
  }

 private:
  Problem& problem_;
  const Limits& limits_;
  const IpoptOptions& options_;
  Outcome& outcome_;
  std::exception_ptr& thrown_;
};

std::pair<IpoptStatus, std::string> meaning_of(Ipopt::ApplicationReturnStatus status) {
  using enum IpoptStatus;
  switch (status) {
    case Ipopt::Solve_Succeeded: return {solved, "the tolerance is met"};
    case Ipopt::Feasible_Point_Found: return {acceptable, "the constraints are met, and leave no freedom"};
    case Ipopt::Solved_To_Acceptable_Level: return {acceptable, "only the acceptable tolerance is met"};
    case Ipopt::Infeasible_Problem_Detected: return {infeasible, "no point nearby meets the constraints"};
    case Ipopt::Diverging_Iterates: return {unbounded, "the unknowns grow without limit"};
    case Ipopt::Maximum_Iterations_Exceeded: return {max_iterations, "the iterations ran out"};
    case Ipopt::User_Requested_Stop: return {cancelled, "the progress callback returned false"};
    case Ipopt::Invalid_Number_Detected: return {non_finite, "a function could not be evaluated"};
    case Ipopt::Maximum_CpuTime_Exceeded: return {failed, "the time ran out"};
    case Ipopt::Search_Direction_Becomes_Too_Small: return {failed, "the steps became too small"};
    case Ipopt::Restoration_Failed: return {failed, "no step could reduce the violation of the constraints"};
    case Ipopt::Error_In_Step_Computation: return {failed, "no step could be computed"};
    case Ipopt::Not_Enough_Degrees_Of_Freedom: return {failed, "there are more equalities than free unknowns"};
    case Ipopt::Invalid_Option:
      throw Error("IpoptSolver: Ipopt cannot use these options, as when it lacks the linear solver that one names");
    case Ipopt::Insufficient_Memory: throw std::bad_alloc();
    default: return {failed, "Ipopt stopped with status " + std::to_string(status)};
  }
}

// Ipopt takes fixed unknowns out of the problem, and before version 3.14 gives them no multipliers.
void add_multipliers_of_fixed(Problem& problem, const Limits& limits, Point& point) {
  const auto slopes = problem.slopes(point.x.data());
  if (!slopes) return;
  const Numbers gradient = problem.lagrangian_gradient(*slopes, point.multipliers);
  for (std::size_t j = 0; j < gradient.size(); ++j) {
    if (limits.lower[j] == limits.upper[j]) point.bound_multipliers[j] = -gradient[j];
  }
}

}  // namespace

Application::Application(IpoptOptions options) : options_(std::move(options)) {
  const std::lock_guard lock(ipopt_mutex());
  const bool prints = options_.ipopt.contains("print_level");
  ipopt_.reset(new Ipopt::IpoptApplication(prints), [](Ipopt::IpoptApplication* application) {
    const std::lock_guard held(ipopt_mutex());
    delete application;
  });
  set_options(false);
  // With no file name, it does not read options from the working directory.
  if (ipopt_->Initialize(std::string()) != Ipopt::Solve_Succeeded)
    throw Error("IpoptSolver: Ipopt could not start with these options");
}

void Application::set_options(bool warm) const {
  // A warm start is near the end of the central path, so it needs a small barrier and no push away from the bounds.
  decltype(options_.ipopt) all = {{"sb", "yes"},
                                  {"max_iter", options_.max_iterations},
                                  {"tol", options_.tolerance},
                                  {"honor_original_bounds", "yes"},
                                  {"warm_start_init_point", warm ? "yes" : "no"},
                                  {"mu_init", warm ? 1e-6 : 0.1},
                                  {"warm_start_bound_push", 1e-6},
                                  {"warm_start_slack_bound_push", 1e-6},
                                  {"warm_start_mult_bound_push", 1e-6}};
  for (const auto& [name, value] : options_.ipopt) all[name] = value;
  Ipopt::OptionsList& list = *ipopt_->Options();
  for (const auto& [name, value] : all) {
    const Ipopt::SmartPtr<const Ipopt::RegisteredOption> known = ipopt_->RegOptions()->GetOption(name);
    if (IsNull(known)) throw Error("IpoptSolver: Ipopt has no option \"" + name + "\"");
    const int* integer = std::get_if<int>(&value);
    const double* number = std::get_if<double>(&value);
    const bool is_set = integer && known->Type() == Ipopt::OT_Integer ? list.SetIntegerValue(name, *integer)
                        : integer || number ? list.SetNumericValue(name, integer ? *integer : *number)
                                            : list.SetStringValue(name, std::get<std::string>(value));
    if (!is_set || (number && std::isnan(*number)))
      throw Error("IpoptSolver: the value of Ipopt's option \"" + name + "\" has the wrong type or is out of range");
  }
}

Outcome Application::solve(Problem& problem, const Limits& limits, const Point& start) const {
  const std::size_t entries =
      problem.jacobian_pattern().column_indices.size() + problem.hessian_pattern().column_indices.size();
  if (entries + limits.lower.size() > static_cast<std::size_t>(std::numeric_limits<Index>::max()))
    throw Error("IpoptSolver: the derivatives have " + std::to_string(entries) + " entries, too many for Ipopt");

  Outcome outcome{start};
  // A function that has changed since the start was found may have other constraints.
  outcome.point.multipliers.resize(problem.constraints());
  outcome.point.bound_multipliers.resize(problem.unknowns());
  std::exception_ptr thrown;
  Ipopt::ApplicationReturnStatus status{};
  {
    const std::lock_guard lock(ipopt_mutex());
    set_options(!start.bound_multipliers.empty());
    const Ipopt::SmartPtr<Ipopt::TNLP> callbacks = new Callbacks(problem, limits, options_, outcome, thrown);
    status = ipopt_->OptimizeTNLP(callbacks);
  }
  if (thrown) std::rethrow_exception(thrown);
  std::tie(outcome.status, outcome.message) = meaning_of(status);
  const bool is_stuck = outcome.status == IpoptStatus::non_finite || outcome.status == IpoptStatus::failed;
  if (is_stuck && !problem.failure().empty()) outcome.message += ": " + problem.failure();
  add_multipliers_of_fixed(problem, limits, outcome.point);
  return outcome;
}

}  // namespace spool::detail::nlp
