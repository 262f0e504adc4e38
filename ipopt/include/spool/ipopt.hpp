// Constrained minimisation by Ipopt, on sparse derivatives from plans. This is not part of spool.hpp: link
// spool::ipopt.
//
//   minimise cost(x, p…)  subject to  lower ≤ x ≤ upper  and  constraint_lower ≤ constraints(x, p…) ≤ constraint_upper
#pragma once

#include <limits>
#include <map>
#include <memory>
#include <spool/function.hpp>
#include <spool/real.hpp>
#include <string>
#include <string_view>
#include <variant>

SPOOL_API_BEGIN
namespace spool {

/// Each list has one number for all elements, or one for each. By default x is free and every constraint is zero.
struct IpoptBounds {
  /// The least values of x.
  std::vector<double> lower = {-std::numeric_limits<double>::infinity()};
  /// The greatest values of x.
  std::vector<double> upper = {std::numeric_limits<double>::infinity()};
  /// The least values of the constraints. Make one equal to its upper bound for an equality.
  std::vector<double> constraint_lower = {0};
  /// The greatest values of the constraints.
  std::vector<double> constraint_upper = {0};
};

/// Options of IpoptSolver.
struct IpoptOptions {
  /// The solver stops after so many steps.
  int max_iterations = 3000;
  /// Converged once Ipopt's scaled error in the optimality conditions is within this.
  double tolerance = 1e-8;
  /// Called at the start, as iteration 0, and after each step, with the cost and the largest violation of a
  /// constraint. False stops the solver.
  std::function<bool(std::int64_t iteration, double cost, double violation)> on_progress = {};
  /// Ipopt's own options, such as {{"mu_strategy", "adaptive"}, {"print_level", 5}}. They override spool's choices.
  std::map<std::string, std::variant<int, double, std::string>> ipopt = {};
};

/// Why Ipopt stopped.
enum class IpoptStatus {
  /// Converged: the tolerance is met.
  solved,
  /// Progress ended short of the tolerance, but within Ipopt's looser "acceptable_tol".
  acceptable,
  /// No point nearby violates the constraints less.
  infeasible,
  /// The unknowns grow without limit, so the cost probably has no minimum.
  unbounded,
  /// IpoptOptions::max_iterations were not enough.
  max_iterations,
  /// The progress callback returned false.
  cancelled,
  /// A function or a derivative failed or was not finite, and no shorter step avoided that.
  non_finite,
  /// Any other reason. The message gives it.
  failed,
};

/// The enumerator's name.
std::string_view to_string(IpoptStatus status);

/// The last point of a solve. Its Vars are float64, and differentiable in the parameters.
///
/// The multipliers make cost + multipliers · constraints + bound_multipliers · x stationary. So each is positive at an
/// upper bound, negative at a lower one, and zero in between.
struct IpoptSolution {
  /// In the shape of the guess.
  Var x;
  /// Of rank 0.
  Var cost;
  /// The constraints' values, as a vector.
  Var constraints;
  /// A vector with the multiplier of each constraint.
  Var multipliers;
  /// In the shape of x.
  Var bound_multipliers;
  /// Why the solver stopped.
  IpoptStatus status = IpoptStatus::failed;
  /// The status as a sentence, with the error of any function that failed.
  std::string message;
  /// The steps that it took.
  std::int64_t iterations = 0;

  /// Whether the tolerance is met.
  bool converged() const { return status == IpoptStatus::solved; }
};

namespace detail {
/// A function of one or two vectors of Reals as one of Vars.
template <bool HasParameters, class F>
Function on_packed_reals(F f) {
  return [f = std::move(f)](const Vars& arguments) mutable {
    const std::vector<Real> x = unpack(arguments[0]);
    if constexpr (HasParameters) {
      const std::vector<Real> p = unpack(arguments[1]);
      return pack(f(x, p));
    } else {
      return pack(f(x));
    }
  };
}
}  // namespace detail

/// One problem, compiled once and then solved for any parameters and bounds. Use it on one thread at a time.
///
/// The parameters are the functions' further arguments, and whatever parameter() or tracked value they capture. If
/// anything else that they capture changes, the next solve compiles them again.
class IpoptSolver {
 public:
  /// Both functions are traced on arguments with the types and shapes of `like`: the unknowns, which are float64, and
  /// then the parameters. `cost` gives one element. The elements of all that `constraints` gives, which may be nothing,
  /// are the constraints. Throws for bounds that do not fit or that cross, and for an option that Ipopt refuses.
  IpoptSolver(Function cost, Function constraints, const Vars& like, const IpoptBounds& bounds = {},
              const IpoptOptions& options = {});

  /// For functions from a `const std::vector<Real>&` like `x`, to a Real and to a vector of them.
  template <class Cost, class Constraints>
  IpoptSolver(Cost cost, Constraints constraints, const std::vector<double>& x, const IpoptBounds& bounds = {},
              const IpoptOptions& options = {})
      : IpoptSolver(detail::on_packed_reals<false>(std::move(cost)),
                    detail::on_packed_reals<false>(std::move(constraints)), Vars{tensor(x)}, bounds, options) {}

  /// The same for functions that also take a vector of parameters like `p`.
  template <class Cost, class Constraints, std::same_as<std::vector<double>> Parameters>
  IpoptSolver(Cost cost, Constraints constraints, const std::vector<double>& x, const Parameters& p,
              const IpoptBounds& bounds = {}, const IpoptOptions& options = {})
      : IpoptSolver(detail::on_packed_reals<true>(std::move(cost)),
                    detail::on_packed_reals<true>(std::move(constraints)), Vars{tensor(x), tensor(p)}, bounds,
                    options) {}

  /// Takes over another's problem.
  IpoptSolver(IpoptSolver&&) noexcept;
  /// Likewise.
  IpoptSolver& operator=(IpoptSolver&&) noexcept;
  ~IpoptSolver();

  /// For later solves. Throws like the constructor.
  void set_bounds(const IpoptBounds& bounds);

  /// Solves from a guess. Throws if the arguments are not like the constructor's, or have no values, as under trace()
  /// and vmap(). A derivative of the result throws unless the solve converged to a point that is not degenerate.
  IpoptSolution solve(const Var& guess, const Vars& parameters = {});
  /// A warm start, from the `x` and the multipliers of an earlier solution, which may have been edited.
  IpoptSolution solve(const IpoptSolution& start, const Vars& parameters = {});
  /// For functions on Reals. `x` holds the guess, and ends at the last point.
  IpoptSolution solve(std::vector<double>& x, const std::vector<double>& p = {});

 private:
  class State;
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace spool
SPOOL_API_END
