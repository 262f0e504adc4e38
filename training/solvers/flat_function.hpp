// A user's function as the solvers see it: a map from one float64 vector to another.
#pragma once

#include "solvers/evaluator.hpp"

namespace spool::detail {

/// What a user passes to a solver.
struct UserFunction {
  /// It takes no arguments, and captures the parameters.
  Function on_vars;
  /// The same as a function of the unknowns, if that is how it was written.
  ScalarFunction on_scalars = {};
};

/// Chooses how to evaluate a function. It is compiled unless it reads values or is long, unrolled scalar code.
class FlatFunction {
 public:
  FlatFunction(const UserFunction& objective, Unknowns unknowns);

  const Unknowns& unknowns() const { return unknowns_; }
  /// The shape of each of the function's results.
  const std::vector<Shape>& shapes() const { return shapes_; }
  /// The rounding unit of the coarsest type among the parameters and results.
  double epsilon() const { return epsilon_; }
  Evaluator& evaluator() const { return *evaluator_; }

 private:
  bool try_compiling(const Function& f, std::size_t max_operators);
  void note_results(const Vars& results);

  Unknowns unknowns_;
  std::vector<Shape> shapes_;
  double epsilon_ = std::numeric_limits<double>::epsilon();
  std::unique_ptr<Evaluator> evaluator_;
};

/// The solvers themselves.
Minimum minimise(const UserFunction& loss, const Vars& parameters, const LbfgsOptions& options);
Fit fit_residuals(const UserFunction& residuals, const Vars& parameters, const FitOptions& options);

/// `f` of the unknowns as a UserFunction.
UserFunction objective_of(const ScalarFunction& f, const Unknowns& unknowns);

}  // namespace spool::detail
