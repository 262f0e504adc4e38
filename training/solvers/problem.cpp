#include "solvers/problem.hpp"

#include <numbers>

#include "runtime/text.hpp"
#include "solvers/stepping.hpp"

namespace spool::detail {

FitProblem::FitProblem(const UserFunction& residuals, const Unknowns& unknowns, const FitOptions& options,
                       Linearisation& start)
    : box_(confine("least_squares", unknowns, options.bounds, options.lower, options.upper, start.x = unknowns.read())),
      function_(residuals, unknowns),
      cholesky_(options.cholesky) {
  find_rotations(options);
  if (const std::size_t j = first_non_finite(start.x); j < start.x.size())
    fail("{} starts at {}", unknowns.names()[j], start.x[j]);
  const Vector& values = start.raw_residuals;
  function_.evaluator().values(start.x, start.raw_residuals);
  residual_count_ = values.size();
  if (values.empty()) fail("there are no residuals to fit");
  if (const std::size_t i = first_non_finite(values); i < values.size())
    fail("residual {} is {} at the start", i, values[i]);
  losses_ = RobustLosses(options.robust, values.size());
  start.loss = losses_.total(values);
  if (!std::isfinite(start.loss)) fail("the sum of the squared residuals overflows at the start");
  function_.evaluator().jacobian(start.x, start.jacobian);
  weigh(start);
  if (!all_finite(start.column_norms)) check_derivatives(start);
}

void FitProblem::check_derivatives(const Linearisation& start) const {
  start.jacobian.for_each_row([&](std::size_t row, std::span<const std::int32_t> columns, const double* values) {
    for (std::size_t k = 0; k < columns.size(); ++k) {
      if (!std::isfinite(values[k]))
        fail("the derivative of residual {} in {} is {} at the start", row, unknowns().names()[columns[k]], values[k]);
    }
  });
  fail("the norm of the residuals' derivatives overflows at the start");
}

void FitProblem::find_rotations(const FitOptions& options) {
  const std::size_t count = unknowns().size();
  for (const std::int64_t position : options.rotation_positions) {
    if (position < 0 || static_cast<std::size_t>(position) + 3 > count)
      fail("least_squares: a rotation starts at position {}, but there are {} unknowns", position, count);
    rotations_.push_back(position);
  }
  for (std::size_t r = 0; r < options.rotations.size(); ++r) {
    const Var& parameter = options.rotations[r];
    const std::optional<std::size_t> index = unknowns().find(parameter);
    if (!index) fail("least_squares: rotation {} is not one of the parameters being solved for", r);
    if (parameter.rank() == 0 || parameter.size(-1) != 3)
      fail("least_squares: rotation {} has shape {}, but its last axis must have 3 elements", r, parameter.shape());
    for (std::size_t j = unknowns().offset(*index); j < unknowns().offset(*index + 1); j += 3) rotations_.push_back(j);
  }
  std::vector<bool> taken(count);
  for (const std::size_t first : rotations_) {
    for (std::size_t j = first; j < first + 3; ++j) {
      if (taken[j]) fail("least_squares: {} is part of two rotations", unknowns().names()[j]);
      taken[j] = true;
      if (box_.lower[j] > -kInfinity || box_.upper[j] < kInfinity)
        fail("least_squares: {} is part of a rotation, and so cannot have bounds", unknowns().names()[j]);
    }
  }
}

Vector FitProblem::with_short_rotations(Vector x) const {
  for (const std::size_t first : rotations_) {
    const double angle = std::hypot(x[first], x[first + 1], x[first + 2]);
    if (!(angle > std::numbers::pi)) continue;
    const double factor = std::remainder(angle, 2 * std::numbers::pi) / angle;
    for (std::size_t j = first; j < first + 3; ++j) x[j] *= factor;
  }
  return rotations_.empty() ? std::move(x) : unknowns().rounded(std::move(x));
}

bool FitProblem::add_residuals(Linearisation& point, std::string& cause) const {
  if (!all_finite(point.x)) return false;
  if (!within_domain([&] { function_.evaluator().values(point.x, point.raw_residuals); }, cause)) return false;
  if (point.raw_residuals.size() != residual_count_)
    fail("least_squares: the number of residuals changed from {} to {}", residual_count_, point.raw_residuals.size());
  point.loss = losses_.total(point.raw_residuals);
  return std::isfinite(point.loss);
}

bool FitProblem::add_jacobian(Linearisation& point, std::string& cause) const {
  if (!within_domain([&] { function_.evaluator().jacobian(point.x, point.jacobian); }, cause)) return false;
  weigh(point);
  return all_finite(point.column_norms);
}

void FitProblem::weigh(Linearisation& point) const {
  if (point.jacobian.layout().rows != residual_count_)
    fail("least_squares: the number of residuals changed from {} to {}", residual_count_, point.jacobian.layout().rows);
  point.residuals = point.raw_residuals;
  if (!losses_.empty()) {
    Vector factors = losses_.weights(point.raw_residuals);
    for (std::size_t i = 0; i < factors.size(); ++i) point.residuals[i] *= factors[i] = std::sqrt(factors[i]);
    point.jacobian.scale_rows(factors);
  }
  point.column_norms = point.jacobian.column_norms(point.residuals, point.gradient);
}

std::unique_ptr<LinearModel> FitProblem::make_model(const Linearisation& point) const {
  const JacobianLayout& layout = point.jacobian.layout();
  if (layout.columns <= kMaxDenseUnknowns) return make_svd_model(epsilon());
  if (4 * layout.size > layout.rows * layout.columns) return make_switching_model(epsilon());
  return make_normal_model(epsilon(), cholesky_);
}

}  // namespace spool::detail
