// The solvers on a vector of doubles, for which a parameter stands in.
#include "solvers/flat_function.hpp"

namespace spool::detail {
namespace {

template <class Result, class Options>
Result solve_in_place(Result (*solver)(const UserFunction&, const Vars&, const Options&), const ScalarFunction& f,
                      std::vector<double>& x, const Options& options) {
  const Var unknowns = parameter(tensor(x), "x");
  Options watched = options;
  watched.on_progress = [&](std::int64_t iteration, double loss) {
    x = unknowns.to_vector();
    return !options.on_progress || options.on_progress(iteration, loss);
  };
  return solver(objective_of(f, Unknowns({unknowns})), {unknowns}, watched);
}

}  // namespace

Minimum lbfgs_of_vector(const ScalarFunction& loss, std::vector<double>& x, const LbfgsOptions& options) {
  return solve_in_place(minimise, loss, x, options);
}

Fit least_squares_of_vector(const ScalarFunction& residuals, std::vector<double>& x, const FitOptions& options) {
  return solve_in_place(fit_residuals, residuals, x, options);
}

}  // namespace spool::detail
