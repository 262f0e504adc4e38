// least_squares(), and the statistics of its result.
#include <mutex>

#include "runtime/text.hpp"
#include "solvers/levenberg_marquardt.hpp"
#include "solvers/quantiles.hpp"
#include "solvers/stepping.hpp"

namespace spool {

using namespace detail;

namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

}  // namespace

/// The linearised problem at the solution, from which the error of any function of the unknowns follows.
struct detail::Uncertainty {
  Uncertainty(Unknowns unknowns, bool absolute_sigma) : unknowns(std::move(unknowns)), absolute_sigma(absolute_sigma) {}

  /// Factorises the model on first use, and keeps other threads from it.
  [[nodiscard]] std::unique_lock<std::mutex> open() {
    std::unique_lock lock(mutex);
    if (is_ready) return lock;
    model->reset(point, column_scales(point), free);
    degrees_of_freedom = std::ssize(point.residuals) - model->rank();
    noise = absolute_sigma ? 1 : degrees_of_freedom > 0 ? scatter / static_cast<double>(degrees_of_freedom) : kNaN;
    is_ready = true;
    return lock;
  }

  /// From LinearModel::variance().
  double standard_error(double variance) const {
    return std::isinf(variance) ? kInfinity : std::sqrt(noise) * std::sqrt(variance);
  }

  /// The standard errors of some elements. Their covariance matrix goes to `matrix`, unless that is null.
  Vector errors_of(std::span<const std::int64_t> positions, Tensor* matrix) {
    for (const std::int64_t position : positions) {
      if (position < 0 || position >= std::ssize(free))
        fail("the fit has no element {}: there are {}", position, free.size());
    }
    const auto lock = open();
    const std::size_t count = positions.size();
    Vector errors(count, kNaN), entries(matrix ? count * count : 0, kNaN), unit(free.size()), column;
    for (std::size_t i = 0; i < count; ++i) {
      if (!free[positions[i]]) continue;
      unit[positions[i]] = 1;
      errors[i] = standard_error(model->variance(unit, matrix ? &column : nullptr));
      unit[positions[i]] = 0;
      if (!matrix) continue;
      entries[i * count + i] = errors[i] * errors[i];
      for (std::size_t j = 0; j < i && std::isfinite(errors[i]); ++j) {
        if (std::isfinite(errors[j])) entries[i * count + j] = entries[j * count + i] = noise * column[positions[j]];
      }
    }
    if (matrix) *matrix = tensor(entries, {std::ssize(errors), std::ssize(errors)});
    return errors;
  }

  Band band(const UserFunction& prediction, double level) {
    if (!(level > 0 && level < 1)) fail("band: the level is {}, but must be between 0 and 1", level);
    const FlatFunction function(prediction, unknowns);
    if (function.shapes().size() != 1)
      fail("band: the prediction has {} results, and not one", function.shapes().size());
    Vector centres, errors, gradient(point.x.size());
    Jacobian jacobian;
    function.evaluator().values(point.x, centres);
    function.evaluator().jacobian(point.x, jacobian);
    const auto lock = open();
    jacobian.for_each_row([&](std::size_t, std::span<const std::int32_t> columns, const double* values) {
      for (std::size_t k = 0; k < columns.size(); ++k) gradient[columns[k]] = values[k];
      errors.push_back(all_finite(gradient) ? standard_error(model->variance(gradient, nullptr)) : kNaN);
      for (const std::int32_t column : columns) gradient[column] = 0;
    });
    const double width = absolute_sigma ? normal_half_width(level) : student_half_width(level, degrees_of_freedom);
    const Shape& shape = function.shapes()[0];
    return {tensor(centres, shape), tensor(add_scaled(centres, -width, errors), shape),
            tensor(add_scaled(centres, width, errors), shape)};
  }

  /// Fits, and fills in the result.
  static Fit solve(const UserFunction& residuals, const Vars& parameters, FitOptions options) {
    const auto self = std::make_shared<Uncertainty>(Unknowns(parameters), options.absolute_sigma);
    const std::size_t count = self->unknowns.size();
    const bool is_small = std::cmp_less_equal(count, Fit::kMaxSmall);
    options.tolerance = options.tolerance.value_or(is_small ? 1e-10 : 1e-5);
    check_limits("least_squares", options.max_iterations, *options.tolerance);
    Linearisation& point = self->point;
    const FitProblem problem(residuals, self->unknowns, options, point);
    self->model = problem.make_model(point);

    Fit fit;
    static_cast<Minimum&>(fit) = levenberg_marquardt(problem, *self->model, options, point);
    fit.uncertainty_ = self;
    fit.names = self->unknowns.names();
    fit.values = point.x;
    fit.residuals = tensor(point.raw_residuals);
    fit.weights = tensor(problem.losses().weights(point.raw_residuals));
    self->scatter = problem.losses().scatter(point.raw_residuals);
    for (std::size_t j = 0; j < count; ++j) {
      self->free.push_back(problem.box().lower[j] < point.x[j] && point.x[j] < problem.box().upper[j]);
      if (!self->free[j]) fit.at_bound.push_back(fit.names[j]);
    }
    fit.degrees_of_freedom =
        std::max<std::int64_t>(0, std::ssize(point.residuals) - std::ranges::count(self->free, true));
    if (!is_small) return fit;

    std::vector<std::int64_t> all(count);
    std::iota(all.begin(), all.end(), 0);
    fit.standard_errors = self->errors_of(all, &fit.covariance);
    fit.degrees_of_freedom = self->degrees_of_freedom;
    for (std::size_t j = 0; j < count; ++j) {
      if (std::isinf(fit.standard_errors[j])) fit.unidentifiable.push_back(fit.names[j]);
    }
    return fit;
  }

  Unknowns unknowns;
  bool absolute_sigma;
  Linearisation point;
  std::unique_ptr<LinearModel> model;
  /// The unknowns that are not on a bound.
  std::vector<bool> free;
  /// As RobustLosses::scatter().
  double scatter = 0;

  std::mutex mutex;
  /// Whether open() has set the model and what follows.
  bool is_ready = false;
  std::int64_t degrees_of_freedom = 0;
  /// The variance of one residual.
  double noise = 0;
};

Fit detail::fit_residuals(const UserFunction& residuals, const Vars& parameters, const FitOptions& options) {
  return Uncertainty::solve(residuals, parameters, options);
}

Fit least_squares(const Function& residuals, const Trainables& parameters, const FitOptions& options) {
  return fit_residuals({residuals}, parameters.parameters, options);
}

std::vector<double> Fit::standard_errors_of(const std::vector<std::int64_t>& positions) const {
  return uncertainty_->errors_of(positions, nullptr);
}

Tensor Fit::covariance_of(const std::vector<std::int64_t>& positions) const {
  Tensor matrix;
  uncertainty_->errors_of(positions, &matrix);
  return matrix;
}

Band Fit::band(const Function& prediction, double level) const { return uncertainty_->band({prediction}, level); }

Band Fit::band_of_vector(const ScalarFunction& prediction, bool is_scalar, double level) const {
  const Band band = uncertainty_->band(objective_of(prediction, uncertainty_->unknowns), level);
  return is_scalar ? Band{band.value.reshaped({}), band.lower.reshaped({}), band.upper.reshaped({})} : band;
}

}  // namespace spool
