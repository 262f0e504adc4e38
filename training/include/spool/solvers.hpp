// Solvers that run to a minimum: L-BFGS for any smooth loss, and Levenberg-Marquardt for least squares.
//
// Their functions take no arguments and capture the parameters, which start at their current values and end at the
// best ones found. A function is compiled once, or runs on a tape at every step if it reads values.
// Each also takes a function of a vector of Reals, with a vector of doubles in place of the parameters.
#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <spool/function.hpp>
#include <spool/graph.hpp>
#include <spool/optimizers.hpp>
#include <spool/real.hpp>
#include <string_view>

SPOOL_API_BEGIN
namespace spool {

namespace detail {
struct Uncertainty;

using ScalarFunction = std::function<std::vector<Real>(const std::vector<Real>&)>;

template <class F>
inline constexpr bool kGivesOneScalar = std::convertible_to<std::invoke_result_t<F&, const std::vector<Real>&>, Real>;

/// A function that gives a Real, or any range of them. It refers to `f`.
template <class F>
ScalarFunction as_scalar_function(F& f) {
  return [&f](const std::vector<Real>& x) -> std::vector<Real> {
    if constexpr (kGivesOneScalar<F>) {
      return {f(x)};
    } else if constexpr (std::same_as<decltype(f(x)), std::vector<Real>>) {
      return f(x);
    } else {
      const auto& results = f(x);
      return std::vector<Real>(std::begin(results), std::end(results));
    }
  };
}
}  // namespace detail

/// Why a solver stopped.
enum class StopReason {
  /// Converged: the tolerance is met.
  tolerance,
  /// Converged: no step improves the loss by more than its rounding or noise, and the gradient vanishes close by.
  stalled,
  /// The most steps that the options allow were not enough.
  max_iterations,
  /// The progress callback returned false.
  cancelled,
  /// The way down leads only to points where the function or its derivatives are not finite, or where it throws.
  non_finite,
  /// No step lowers the loss, though the gradient says that one should. The derivatives may be wrong, or the function
  /// may have a kink or a jump here.
  no_progress,
};

/// The enumerator's name.
std::string_view to_string(StopReason reason);

/// Called at the start, as iteration 0, and after each step, with the parameters up to date. False stops the solver.
using SolverProgress = std::function<bool(std::int64_t iteration, double loss)>;

/// How a solver ended. The point itself is in the parameters.
struct Minimum {
  /// For a fit, the sum of the squared residuals, or of their robust losses.
  double loss = 0;
  /// Why it stopped.
  StopReason stop = StopReason::tolerance;
  /// The steps that were accepted.
  std::int64_t iterations = 0;
  /// The points at which the function was evaluated, rejected ones included.
  std::int64_t evaluations = 0;
  /// If the solver failed after the function threw an Error at a trial point, that error's message. Otherwise empty.
  std::string cause;

  /// Whether it stopped at a minimum.
  bool converged() const { return stop == StopReason::tolerance || stop == StopReason::stalled; }
};

/// Limits on every element of one parameter.
struct Bound {
  /// One of the parameters that the solver is given.
  Var parameter;
  /// The least value.
  double lower = -std::numeric_limits<double>::infinity();
  /// The greatest value.
  double upper = std::numeric_limits<double>::infinity();
};

/// Options of lbfgs().
struct LbfgsOptions {
  /// The solver stops after so many steps.
  std::int64_t max_iterations = 5000;
  /// Converged once the gradient's largest magnitude is within this, and within this fraction of that at the start.
  double tolerance = 1e-9;
  /// The number of past steps that estimate the curvature.
  int history = 10;
  /// Called after each step.
  SolverProgress on_progress = {};
  /// Limits on whole parameters. The tolerance ignores an element of the gradient that only presses against a bound.
  std::vector<Bound> bounds = {};
  /// The least value of each element, as in FitOptions.
  std::vector<double> lower = {};
  /// The greatest value of each element.
  std::vector<double> upper = {};
};

/// Minimises `loss`, which gives one float, by L-BFGS with a strong-Wolfe line search.
Minimum lbfgs(const Function& loss, const Trainables& parameters, const LbfgsOptions& options = {});

/// A loss ρ(s) in place of the square s of a residual, or of the norm of a block of them. Each is about s up to
/// s = scale², and then grows more slowly, so that outliers pull less.
struct RobustLoss {
  /// With a scale of 1: s up to 1 and then 2√s - 1; 2(√(1 + s) - 1); and log(1 + s).
  enum Kind { huber, soft_l1, cauchy };

  /// Which loss.
  Kind kind = huber;
  /// The norm at which a block starts to count as an outlier.
  double scale = 1;
  /// How many consecutive residuals make a block, such as the two coordinates of a point in an image.
  std::int64_t block = 1;
  /// The first of the Fit::residuals that it covers.
  std::int64_t begin = 0;
  /// The residual before which it stops. By default it reaches to the last.
  std::int64_t end = std::numeric_limits<std::int64_t>::max();
};

/// Another library's Cholesky factorisation, for sparse matrices that all have one pattern. See spool/cholmod.hpp.
class CholeskySolver {
 public:
  CholeskySolver() = default;
  CholeskySolver(const CholeskySolver&) = delete;
  CholeskySolver& operator=(const CholeskySolver&) = delete;
  virtual ~CholeskySolver() = default;

  /// Takes a value for each entry of the pattern. False unless the matrix is positive definite.
  virtual bool factorize(std::span<const double> values) = 0;
  /// Multiplies `b` by the inverse of the latest matrix.
  virtual void solve(std::span<double> b) = 0;
  /// The natural logarithm of that matrix's determinant.
  virtual double log_determinant() const = 0;
};

/// Makes one for the lower triangle of a pattern in compressed columns, which outlives it. Each column's rows ascend.
using CholeskyFactory =
    std::function<std::unique_ptr<CholeskySolver>(std::span<const int> starts, std::span<const int> rows)>;

/// Options of least_squares().
struct FitOptions {
  /// The start must be within these, and so is every trial.
  std::vector<Bound> bounds = {};
  /// Says that each residual is divided by its true standard deviation. Otherwise their scatter estimates the noise.
  bool absolute_sigma = false;
  /// The solver stops after so many steps.
  std::int64_t max_iterations = 5000;
  /// Converged once the part of the residuals that a step could remove is within this fraction of their norm. The
  /// default is 1e-10, or 1e-5 for more than Fit::kMaxSmall unknowns.
  std::optional<double> tolerance = {};
  /// Called after each step.
  SolverProgress on_progress = {};
  /// The least value of each element, in the order of Fit::values. It is empty, or has one for every element.
  std::vector<double> lower = {};
  /// Likewise the greatest.
  std::vector<double> upper = {};
  /// Losses for separate ranges of the residuals. Any other residual is squared.
  std::vector<RobustLoss> robust = {};
  /// Parameters that hold rotation vectors along their last axis. A step replaces one that is longer than π by its
  /// shorter equivalent. They cannot have bounds.
  Vars rotations = {};
  /// The first positions in Fit::values of any other such vectors.
  std::vector<std::int64_t> rotation_positions = {};
  /// Replaces spool's own factorisation in a sparse fit.
  CholeskyFactory cholesky = {};
};

/// float64 values with the limits of their confidence intervals.
struct Band {
  /// The prediction at the fit.
  Tensor value;
  /// The lower limit for each of its elements.
  Tensor lower;
  /// The upper limit.
  Tensor upper;
};

/// The outcome of least_squares(). Its vectors run over the elements of all the parameters, in order.
class Fit : public Minimum {
 public:
  /// A fit of more unknowns leaves `standard_errors`, `covariance` and `unidentifiable` empty. Ask for the elements
  /// that you need instead.
  static constexpr std::int64_t kMaxSmall = 500;

  /// Such as "rate", or "w[1,0]" for an element.
  std::vector<std::string> names;
  /// The best value that was found for each element.
  std::vector<double> values;
  /// Infinite for an unidentifiable element, and NaN for one at a bound.
  std::vector<double> standard_errors;
  /// A float64 matrix. An element that is unidentifiable or at a bound has NaN covariances with the others.
  Tensor covariance;
  /// The elements that can move, alone or together, without changing the residuals.
  std::vector<std::string> unidentifiable;
  /// The elements that ended on a bound. The uncertainties treat them as fixed there.
  std::vector<std::string> at_bound;
  /// The residuals at those values, as a float64 vector.
  Tensor residuals;
  /// The weight of each residual under FitOptions::robust, which is 1 for a plain square.
  Tensor weights;
  /// The number of residuals, less the number of directions that they determine. Beyond kMaxSmall unknowns it takes
  /// each element that is not on a bound for such a direction.
  std::int64_t degrees_of_freedom = 0;

  /// The standard errors of the elements at these positions in `values`. Each costs a few solves with the Jacobian's
  /// factor. Throws for a position that is out of range.
  std::vector<double> standard_errors_of(const std::vector<std::int64_t>& positions) const;
  /// The covariance matrix of those elements, likewise.
  Tensor covariance_of(const std::vector<std::int64_t>& positions) const;

  /// Pointwise confidence intervals for any function of the parameters with one result, linearised at the fit.
  /// They use Student's t, or the normal distribution under FitOptions::absolute_sigma.
  Band band(const Function& prediction, double level = 0.95) const;
  /// The same for a function from a `const std::vector<Real>&` like `values` to a Real or a vector of them.
  template <class F>
  requires(!std::invocable<F&> && std::invocable<F&, const std::vector<Real>&>) Band
      band(F&& prediction, double level = 0.95)
  const { return band_of_vector(detail::as_scalar_function(prediction), detail::kGivesOneScalar<F>, level); }

 private:
  friend struct detail::Uncertainty;
  Fit() = default;
  Band band_of_vector(const detail::ScalarFunction& prediction, bool is_scalar, double level) const;

  std::shared_ptr<detail::Uncertainty> uncertainty_;
};

/// Minimises the sum of the squares of all that `residuals` gives, by a trust-region Levenberg-Marquardt method.
/// It finds and uses the sparsity of their Jacobian.
/// Throws if the start is out of bounds, or the residuals or their derivatives are not finite there.
Fit least_squares(const Function& residuals, const Trainables& parameters, const FitOptions& options = {});

/// What Fit::names will be for these parameters, so that a log can name its columns before the fit starts.
std::vector<std::string> element_names(const Vars& parameters);

/// A graph whose one output is the float value `name` of `graph`, by default its only output. It shares the parameters,
/// has no updates, and keeps only the inputs that the value needs.
Graph residual_graph(const Graph& graph, const std::string& name = {});

namespace detail {
Minimum lbfgs_of_vector(const ScalarFunction& loss, std::vector<double>& x, const LbfgsOptions& options);
Fit least_squares_of_vector(const ScalarFunction& residuals, std::vector<double>& x, const FitOptions& options);
}  // namespace detail

/// For a function from a `const std::vector<Real>&` to a Real. `x` holds the start, and ends at the best point found.
template <class F>
Minimum lbfgs(F&& loss, std::vector<double>& x, const LbfgsOptions& options = {}) {
  return detail::lbfgs_of_vector(detail::as_scalar_function(loss), x, options);
}

/// For a function from a `const std::vector<Real>&` to a vector of Reals. `x` holds the start, and ends at the best
/// point found. Its elements are named like "x[0]".
template <class F>
Fit least_squares(F&& residuals, std::vector<double>& x, const FitOptions& options = {}) {
  return detail::least_squares_of_vector(detail::as_scalar_function(residuals), x, options);
}

}  // namespace spool
SPOOL_API_END
