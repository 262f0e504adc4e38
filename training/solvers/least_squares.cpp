// least_squares(): the checks before the iteration, and the statistics after it.
#include "runtime/text.hpp"
#include "solvers/levenberg_marquardt.hpp"
#include "solvers/quantiles.hpp"
#include "tensor/elements.hpp"

namespace spool {

using namespace detail;

namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

}  // namespace

/// The linearised problem at the solution, from which the error of any function of the unknowns follows.
struct detail::Uncertainty {
  Unknowns unknowns;
  Vector x;
  Vector scales;
  Decomposition model;
  double epsilon;
  bool absolute_sigma;
  std::int64_t degrees_of_freedom;
  /// The standard deviation of one residual.
  double sigma;

  /// What each independent source of error does to a quantity with this gradient.
  Vector errors_of(const Vector& gradient) const {
    Vector errors;
    for (std::size_t k = 0; k < model.directions.size(); ++k) {
      errors.push_back(sigma * dot(gradient, model.directions[k]) / model.singular_values[k]);
    }
    return errors;
  }

  /// Whether a quantity with this gradient is identifiable, which is when it is constant along every null direction of
  /// the Jacobian.
  bool determines(const Vector& gradient) const {
    Vector scaled_gradient = gradient;
    for (std::size_t j = 0; j < scales.size(); ++j) scaled_gradient[j] /= scales[j];
    const double negligible = std::sqrt(rank_cutoff(epsilon)) * length(scaled_gradient);
    return std::none_of(model.null_directions.begin(), model.null_directions.end(),
                        [&](const Vector& direction) { return std::abs(dot(gradient, direction)) > negligible; });
  }

  double standard_error(const Vector& gradient) const {
    if (!determines(gradient)) return kInfinity;
    const Vector errors = errors_of(gradient);
    return all_finite(errors) ? length(errors) : kNaN;
  }
};

namespace {

// A limit that `dtype` can hold, moved toward `inside` if it must move.
double representable(double limit, DType dtype, float inside) {
  return visit_float(dtype, [&]<class T>(T) -> double {
    const auto nearest = static_cast<T>(limit);
    return (inside > 0 ? nearest < limit : nearest > limit) ? std::nextafter(nearest, T{inside}) : nearest;
  });
}

// A limit for each of `count` elements.
Vector limits_or(const Vector& given, double none, std::size_t count, std::string_view name) {
  if (given.empty()) return Vector(count, none);
  if (given.size() != count)
    fail("least_squares: {} has {} limits, but there are {} unknowns", name, given.size(), count);
  return given;
}

// Checks `x` against the bounds, and pulls in what only rounding to float32 has put outside.
Box confine(const Unknowns& unknowns, const FitOptions& options, Vector& x) {
  constexpr float kUp = std::numeric_limits<float>::infinity();
  Box box{Vector(x.size(), -kInfinity), Vector(x.size(), kInfinity)};
  const auto narrow = [&](std::size_t index, const Box& limits) {
    const DType dtype = unknowns.parameters()[index].dtype();
    const auto rounded = [&](double limit) {
      return visit_float(dtype, [&]<class T>(T) -> double { return static_cast<T>(limit); });
    };
    for (std::size_t j = unknowns.offset(index); j < unknowns.offset(index + 1); ++j) {
      const double lower = limits.lower[j], upper = limits.upper[j];
      box.lower[j] = std::max(box.lower[j], representable(lower, dtype, kUp));
      box.upper[j] = std::min(box.upper[j], representable(upper, dtype, -kUp));
      if (!(lower <= upper && box.lower[j] <= box.upper[j])) {
        fail("the bounds [{}, {}] leave no value for {}", lower, upper, unknowns.names()[j]);
      }
      if (x[j] < rounded(lower) || x[j] > rounded(upper)) {
        fail("{} starts at {}, outside its bounds [{}, {}]", unknowns.names()[j], x[j], lower, upper);
      }
      x[j] = std::clamp(x[j], box.lower[j], box.upper[j]);
    }
  };
  const Box by_element{limits_or(options.lower, -kInfinity, x.size(), "lower"),
                       limits_or(options.upper, kInfinity, x.size(), "upper")};
  for (std::size_t index = 0; index < unknowns.parameters().size(); ++index) narrow(index, by_element);
  for (std::size_t b = 0; b < options.bounds.size(); ++b) {
    const Bound& bound = options.bounds[b];
    const std::optional<std::size_t> index = unknowns.find(bound.parameter);
    if (!index) fail("least_squares: bound {} is not on one of the parameters being fitted", b);
    narrow(*index, {Vector(x.size(), bound.lower), Vector(x.size(), bound.upper)});
  }
  return box;
}

Linearisation linearise_start(const FlatFunction& objective, const Vector& x) {
  if (const std::size_t j = first_non_finite(x); j < x.size()) {
    fail("{} starts at {}", objective.unknowns().names()[j], x[j]);
  }
  const Vector residuals = objective.values(x);
  if (residuals.empty()) fail("there are no residuals to fit");
  if (const std::size_t i = first_non_finite(residuals); i < residuals.size()) {
    fail("residual {} is {} at the start", i, residuals[i]);
  }
  if (std::isinf(dot(residuals, residuals))) fail("the sum of the squared residuals overflows at the start");
  Linearisation start{x, residuals, objective.jacobian(x)};
  for (std::size_t j = 0; j < x.size(); ++j) {
    if (const std::size_t i = first_non_finite(start.jacobian[j]); i < residuals.size()) {
      fail("the derivative of residual {} in {} is {} at the start", i, objective.unknowns().names()[j],
           start.jacobian[j][i]);
    }
  }
  return start;
}

Uncertainty assess(const FlatFunction& objective, const Linearisation& point, const std::vector<std::size_t>& free,
                   bool absolute_sigma) {
  const Vector scales = column_scales(point.jacobian);
  const double epsilon = objective.epsilon();
  const Decomposition model = decompose(point.jacobian, point.residuals, scales, free, rank_cutoff(epsilon));
  const std::int64_t degrees = std::ssize(point.residuals) - std::ssize(model.directions);
  const double scatter = degrees > 0 ? length(point.residuals) / std::sqrt(static_cast<double>(degrees)) : kNaN;
  return {objective.unknowns(), point.x, scales, model, epsilon, absolute_sigma, degrees, absolute_sigma ? 1 : scatter};
}

void add_errors(Fit& fit, const Uncertainty& uncertainty, const std::vector<std::size_t>& free) {
  const std::size_t count = fit.values.size();
  fit.standard_errors.assign(count, kNaN);
  Columns errors(count);
  for (const std::size_t j : free) {
    Vector unit(count);
    unit[j] = 1;
    errors[j] = uncertainty.errors_of(unit);
    fit.standard_errors[j] = uncertainty.standard_error(unit);
    if (!uncertainty.determines(unit)) fit.unidentifiable.push_back(fit.names[j]);
  }
  Vector covariance;
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t j = 0; j < count; ++j) {
      const bool known = std::isfinite(fit.standard_errors[i]) && std::isfinite(fit.standard_errors[j]);
      covariance.push_back(known ? dot(errors[i], errors[j]) : i == j ? fit.standard_errors[i] : kNaN);
    }
  }
  fit.covariance = tensor(covariance, {std::ssize(errors), std::ssize(errors)});
}

}  // namespace

Fit least_squares(const Function& residuals, const Trainables& parameters, const FitOptions& options) {
  check_limits("least_squares", options.max_iterations, options.tolerance);
  const Unknowns unknowns(parameters.parameters);
  Vector start = unknowns.read();
  const Box box = confine(unknowns, options, start);
  const FlatFunction objective(residuals, unknowns);
  Linearisation point = linearise_start(objective, start);

  Fit fit;
  static_cast<Minimum&>(fit) = levenberg_marquardt(objective, box, options, point);
  fit.names = unknowns.names();
  fit.values = point.x;
  fit.residuals = tensor(point.residuals);
  std::vector<std::size_t> free;
  for (std::size_t j = 0; j < unknowns.size(); ++j) {
    if (box.lower[j] < point.x[j] && point.x[j] < box.upper[j]) {
      free.push_back(j);
    } else {
      fit.at_bound.push_back(fit.names[j]);
    }
  }
  fit.uncertainty_ = std::make_shared<const Uncertainty>(assess(objective, point, free, options.absolute_sigma));
  fit.degrees_of_freedom = fit.uncertainty_->degrees_of_freedom;
  add_errors(fit, *fit.uncertainty_, free);
  return fit;
}

Band Fit::band_of_vector(const Function& prediction, double level) const {
  return band([&] { return prediction(uncertainty_->unknowns.flattened()); }, level);
}

Band Fit::band(const Function& prediction, double level) const {
  if (!(level > 0 && level < 1)) fail("band: the level is {}, but must be between 0 and 1", level);
  const Uncertainty& uncertainty = *uncertainty_;
  const FlatFunction objective(prediction, uncertainty.unknowns);
  if (objective.shapes().size() != 1)
    fail("band: the prediction has {} results, and not one", objective.shapes().size());
  const Vector centres = objective.values(uncertainty.x);
  const Columns jacobian = objective.jacobian(uncertainty.x);
  Vector errors, gradient(jacobian.size());
  for (std::size_t i = 0; i < centres.size(); ++i) {
    for (std::size_t j = 0; j < jacobian.size(); ++j) gradient[j] = jacobian[j][i];
    errors.push_back(uncertainty.standard_error(gradient));
  }
  const double width =
      uncertainty.absolute_sigma ? normal_half_width(level) : student_half_width(level, uncertainty.degrees_of_freedom);
  const Shape& shape = objective.shapes()[0];
  return {tensor(centres, shape), tensor(add_scaled(centres, -width, errors), shape),
          tensor(add_scaled(centres, width, errors), shape)};
}

}  // namespace spool
