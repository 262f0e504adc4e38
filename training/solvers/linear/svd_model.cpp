// The model diagonalised: J·D⁻¹ = U·S·Vᵀ. One decomposition gives the step for any radius.
#include "solvers/linear/factored_svd.hpp"
#include "solvers/linear/model.hpp"

namespace spool::detail {
namespace {

class SvdModel final : public LinearModel {
 public:
  explicit SvdModel(double epsilon) : cutoff_(rank_cutoff(epsilon)) {}

  void reset(const Linearisation& point, const Vector& scales, const std::vector<bool>& free) override {
    scales_ = scales;
    moving_.clear();
    idle_.clear();
    std::vector<std::int64_t> place(scales.size(), -1);
    for (std::size_t j = 0; j < scales.size(); ++j) {
      if (!free[j]) continue;
      if (point.column_norms[j] > 0) place[j] = std::ssize(moving_);
      (point.column_norms[j] > 0 ? moving_ : idle_).push_back(j);
    }
    svd_ = FactoredSvd(point.residuals.size(), moving_.size(), [&](const FactoredSvd::AddRow& add) {
      Vector dense;
      point.jacobian.for_each_row([&](std::size_t row, std::span<const std::int32_t> columns, const double* values) {
        dense.assign(moving_.size() + 1, 0);
        for (std::size_t k = 0; k < columns.size(); ++k) {
          if (place[columns[k]] >= 0) dense[place[columns[k]]] = values[k] / scales[columns[k]];
        }
        dense.back() = point.residuals[row];
        add(dense);
      });
    });
    const double negligible = cutoff_ * largest_magnitude(svd_.singular_values());
    kept_.clear();
    for (std::size_t k = 0; k < moving_.size(); ++k) {
      if (std::abs(svd_.singular_values()[k]) > negligible) kept_.push_back(k);
    }
  }

  double removable(double /*enough*/) override {
    Vector parts;
    for (const std::size_t k : kept_) parts.push_back(svd_.projections()[k]);
    return length(parts);
  }

  // The step is Σ -s·u / (s² + damping) along the singular directions. The reciprocal of its size is concave and nearly
  // linear in the damping, so Newton's method from zero rises to the radius in a few rounds.
  TrialStep step_within(double radius) override {
    constexpr int kMaxRounds = 50;
    constexpr double kSlack = 1.01;
    const Vector &s = svd_.singular_values(), &u = svd_.projections();
    Vector weights(s.size());
    double damping = 0;
    for (int round = 0; round < kMaxRounds; ++round) {
      for (const std::size_t k : kept_) weights[k] = -u[k] / (s[k] + damping / s[k]);
      const double size = length(weights);
      if (size <= kSlack * radius) break;
      double rate = 0;
      for (const std::size_t k : kept_) rate += std::pow(weights[k] / size, 2) / (s[k] * s[k] + damping);
      damping += (size / radius - 1) / rate;
    }
    TrialStep step{.change = in_unknowns(weights), .size = length(weights), .damped = damping > 0};
    for (const std::size_t k : kept_) step.gain -= s[k] * weights[k] * (2 * u[k] + s[k] * weights[k]);
    return step;
  }

  std::int64_t rank() override { return std::ssize(kept_); }

  double variance(const Vector& gradient, Vector* covariances) override {
    if (std::ranges::any_of(idle_, [&](std::size_t j) { return gradient[j] != 0; })) return kInfinity;
    Vector parts;
    for (const std::size_t j : moving_) parts.push_back(gradient[j] / scales_[j]);
    const double negligible = std::sqrt(cutoff_) * length(parts);
    parts = svd_.times_v_transposed(std::move(parts));
    Vector errors(parts.size());
    for (const std::size_t k : kept_) errors[k] = std::exchange(parts[k], 0) / svd_.singular_values()[k];
    if (length(parts) > negligible) return kInfinity;
    const double variance = dot(errors, errors);
    if (covariances) {
      for (const std::size_t k : kept_) errors[k] /= svd_.singular_values()[k];
      *covariances = in_unknowns(errors);
    }
    return variance;
  }

 private:
  // D⁻¹·V·weights.
  Vector in_unknowns(const Vector& weights) const {
    const Vector scaled_change = svd_.times_v(weights);
    Vector change(scales_.size());
    for (std::size_t k = 0; k < moving_.size(); ++k) change[moving_[k]] = scaled_change[k] / scales_[moving_[k]];
    return change;
  }

  double cutoff_;
  Vector scales_;
  /// The free unknowns that have an effect, and those that have none.
  std::vector<std::size_t> moving_;
  std::vector<std::size_t> idle_;
  FactoredSvd svd_;
  /// The singular values that stand out from rounding.
  std::vector<std::size_t> kept_;
};

}  // namespace

std::unique_ptr<LinearModel> make_svd_model(double epsilon) { return std::make_unique<SvdModel>(epsilon); }

}  // namespace spool::detail
