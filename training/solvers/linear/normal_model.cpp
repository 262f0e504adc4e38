// The model through its normal equations (JᵀJ + damping·D²)·p = -Jᵀr.
//
// Each damping needs a factorisation of its own, so a step only roughly meets its radius, and starts from the damping
// of the last. The factor is also a preconditioner for conjugate gradients, whose products use J itself. They make up
// for the two things that it lacks: dense rows, which would fill it, and the digits that squaring J loses. Near a
// minimum, they let the factor of one point serve for the next few.
#include "solvers/linear/model.hpp"
#include "solvers/linear/normal_equations.hpp"

namespace spool::detail {
namespace {

/// Keeps the matrix definite in spite of rounding, where J has a null space.
constexpr double kLeastDamping = 1e-13;
/// The damping of an unknown that is not free.
constexpr double kRigid = 1e40;
/// After a step that gains less than this share of the loss, the matrix has hardly changed.
constexpr double kSmallGain = 1e-2;
/// The iterations of conjugate gradients for a step, which the next can make up for, and for a variance.
constexpr int kMaxRefinements = 50, kMaxVarianceRefinements = 2000;

// All the groups but for a few that are so wide that each would add more to JᵀJ than all of J holds.
GroupList sparse_groups(const JacobianLayout& layout) {
  constexpr std::size_t kMinDenseWidth = 500, kMaxDenseRows = kMaxRefinements / 2;
  const auto build = [&](bool all) {
    GroupList groups;
    std::size_t omitted = 0;
    for (std::size_t g = 0; g < layout.groups.size(); ++g) {
      const std::size_t width = layout.groups[g].width;
      if (!all && width > kMinDenseWidth && width * width > 4 * layout.size) {
        omitted += layout.groups[g].rows;
      } else {
        groups.push_back(static_cast<std::int32_t>(g));
      }
    }
    return std::pair(groups, omitted);
  };
  auto [groups, omitted] = build(false);
  return omitted <= kMaxDenseRows ? std::move(groups) : build(true).first;
}

class CholeskyModel final : public NormalModel {
 public:
  CholeskyModel(double epsilon, CholeskyFactory cholesky)
      : cutoff_(rank_cutoff(epsilon)), cholesky_(std::move(cholesky)) {}

  void reset(const Linearisation& point, const Vector& scales, const std::vector<bool>& free) override {
    if (layout_ != point.jacobian.shared_layout()) analyse(point.jacobian.shared_layout());
    may_reuse_ = may_reuse_ && free == free_ && step_.gain < kSmallGain * point.loss;
    point_ = &point;
    free_ = free;
    squares_ = scales;
    for (double& square : squares_) square = std::clamp(square * square, 1e-250, 1e250);
    downhill_ = only_free(scaled(point.gradient, -1));
    factored_.reset();
    solved_.reset();
    is_rough_ = false;
  }

  double removable(double enough) override {
    double by_one = 0;
    for (std::size_t j = 0; j < downhill_.size(); ++j) {
      if (downhill_[j] != 0) by_one = std::max(by_one, std::abs(downhill_[j]) / point_->column_norms[j]);
    }
    if (by_one > enough || by_one == 0) return by_one;
    if (step_by_old_factor() && step_.gain > enough * enough) return std::sqrt(step_.gain);
    return solve_step(least_damping_, kInfinity) ? std::max(by_one, std::sqrt(step_.gain)) : length(point_->residuals);
  }

  TrialStep step_within(double radius) override {
    constexpr int kMaxRounds = 30;
    constexpr double kSlack = 1.5;
    if (step_by_old_factor() && step_.size <= kSlack * radius) return step_;
    double damping = damping_;
    if (step_.size < radius) damping *= std::pow(step_.size / radius, 2);
    for (int round = 0; round < kMaxRounds && solve_step(std::max(damping, least_damping_), radius); ++round) {
      if (step_.size <= kSlack * radius) return step_;
      // Newton's method on the reciprocal of the size, as for the SVD.
      const Vector pull = weighted(scaled(step_.change, 1 / step_.size));
      damping = damping_ + std::max(damping_, (step_.size / radius - 1) / dot(pull, preconditioned(pull)));
    }
    return {.change = Vector(downhill_.size())};
  }

  // Inverse iteration estimates the least eigenvalue of D⁻¹·JᵀJ·D⁻¹.
  bool is_well_conditioned() override {
    constexpr double kLeastEigenvalue = 1e-9;
    if (has_dense_rows_ || !factorize(least_damping_)) return false;
    Vector x(squares_.size());
    for (std::size_t j = 0; j < x.size(); ++j) x[j] = std::sin(static_cast<double>(j * j + 1)) / std::sqrt(squares_[j]);
    for (int round = 0; round < 3; ++round) x = preconditioned(weighted(scaled(x, 1 / std::sqrt(dot(x, weighted(x))))));
    return kLeastEigenvalue * std::sqrt(dot(x, weighted(x))) < 1;
  }

  // Each null direction adds log(damping) to the determinant's logarithm, and any other hardly depends on it.
  std::int64_t rank() override {
    constexpr double kRatio = 4;
    const auto nullity = [&]() -> double {
      if (!factorize(least_damping_)) return 0;
      const double low = *factored_, before = equations_->log_determinant();
      if (!factorize(kRatio * low)) return 0;
      const double rigid = static_cast<double>(std::ranges::count(free_, false));
      return (equations_->log_determinant() - before) / std::log(*factored_ / low) - rigid;
    };
    return std::min<std::int64_t>(std::ranges::count(free_, true) - std::llround(nullity()),
                                  std::ssize(point_->residuals));
  }

  double variance(const Vector& gradient, Vector* covariances) override {
    if (!factored_ && !factorize(least_damping_)) return std::numeric_limits<double>::quiet_NaN();
    const Vector right = only_free(gradient);
    double square = 0;
    for (std::size_t j = 0; j < right.size(); ++j) square += right[j] * right[j] / squares_[j];
    // The variance of the least determined direction that counts, beyond which the iteration has met a null one.
    const double limit = square / (cutoff_ * cutoff_);
    Solution solution = conjugate_gradients(
        right, 0, 1e-10, [&](const Solution& now) { return now.energy > limit; }, kMaxVarianceRefinements);
    if (!solution.converged) return kInfinity;
    if (covariances) *covariances = std::move(solution.x);
    return solution.energy;
  }

 private:
  struct Solution {
    Vector x;
    /// Its product with the right-hand side, which rises with each iteration.
    double energy = 0;
    bool converged = false;
  };

  void analyse(const std::shared_ptr<const JacobianLayout>& layout) {
    const GroupList groups = sparse_groups(*layout);
    has_dense_rows_ = groups.size() < layout->groups.size();
    equations_.reset();
    may_reuse_ = false;
    if (!cholesky_) equations_ = make_supernodal_equations(*layout, groups);
    if (!equations_) equations_ = make_assembled_equations(*layout, groups, cholesky_);
    layout_ = layout;
  }

  Vector only_free(Vector x) const {
    for (std::size_t j = 0; j < x.size(); ++j) x[j] = free_[j] ? x[j] : 0;
    return x;
  }

  // D²·x.
  Vector weighted(Vector x) const {
    for (std::size_t j = 0; j < x.size(); ++j) x[j] *= squares_[j];
    return x;
  }

  Vector preconditioned(Vector x) const {
    equations_->solve(x);
    return only_free(std::move(x));
  }

  // Raises the damping, now and from here on, if rounding leaves the matrix indefinite.
  bool factorize(double damping) {
    if (factored_ == damping) return true;
    factored_.reset();
    solved_.reset();
    may_reuse_ = is_rough_ = false;
    for (Vector diagonal(squares_.size());; damping = least_damping_ = 100 * damping) {
      for (std::size_t j = 0; j < diagonal.size(); ++j) diagonal[j] = damping * squares_[j] * (free_[j] ? 1 : kRigid);
      if (equations_->factorize(point_->jacobian, diagonal)) break;
      if (!(damping < 1)) return false;
    }
    factored_ = damping;
    may_reuse_ = damping == least_damping_;
    return true;
  }

  // Sets `step_` to a rough undamped step, if an earlier point's factor gives one in a few iterations. Its gain is at
  // most that of the exact step.
  bool step_by_old_factor() {
    constexpr double kRough = 0.02;
    constexpr int kIterations = 3;
    if (is_rough_ || factored_ || !may_reuse_) return is_rough_;
    Solution solution = conjugate_gradients(downhill_, least_damping_, kRough, {}, kIterations);
    // A tiny gain may only mean that the old factor hides the directions that matter.
    may_reuse_ = is_rough_ = solution.converged && solution.energy > kRough * step_.gain;
    if (!is_rough_) return false;
    const double size = std::sqrt(dot(solution.x, weighted(solution.x)));
    step_ = {std::move(solution.x), size, solution.energy, false};
    return true;
  }

  // Sets `step_` and `damping_`.
  bool solve_step(double damping, double radius) {
    constexpr double kAccuracy = 1e-4;
    if (solved_ == damping) return true;
    if (!factorize(damping)) return false;
    solved_ = damping_ = *factored_;
    const auto take = [&](Vector change, double counted) {
      const double square = dot(change, weighted(change)), gain = dot(change, downhill_) + counted * square;
      step_ = {std::move(change), std::sqrt(square), std::max(gain, 0.0), damping_ > least_damping_};
    };
    take(has_dense_rows_ ? conjugate_gradients(downhill_, damping_, kAccuracy * kAccuracy, {}).x
                         : preconditioned(downhill_),
         damping_);
    // Where even the least damping holds the step back, J is too ill-conditioned for its normal equations. A gain near
    // rounding is left alone, since that would lead along null directions.
    const bool is_held_back = !step_.damped && step_.size < radius &&
                              damping_ * step_.size * step_.size > 1e-2 * step_.gain &&
                              step_.gain > cutoff_ * dot(point_->residuals, point_->residuals);
    if (is_held_back) {
      const auto too_long = [&](const Solution& now) { return dot(now.x, weighted(now.x)) > radius * radius; };
      Solution refined = conjugate_gradients(downhill_, cutoff_ * cutoff_, kAccuracy, too_long);
      if (refined.energy > step_.gain) take(std::move(refined.x), cutoff_ * cutoff_);
    }
    return true;
  }

  // Solves (JᵀJ + damping·D²)·x = right, until an iteration adds less than `accuracy` of the energy. If an iterate is
  // `too_far`, it gives the one before.
  Solution conjugate_gradients(Vector right, double damping, double accuracy,
                               const std::function<bool(const Solution&)>& too_far,
                               int iterations = kMaxRefinements) const {
    Solution solution{Vector(right.size())};
    Vector direction(right.size());
    double previous = 1;
    for (int iteration = 0; iteration < iterations; ++iteration) {
      const Vector guess = preconditioned(right);
      const double product = dot(right, guess);
      if (product <= 0) return {std::move(solution.x), solution.energy, true};
      direction = add_scaled(guess, product / std::exchange(previous, product), direction);
      const Vector image = point_->jacobian.times(direction), pull = weighted(direction);
      const double step = product / (dot(image, image) + damping * dot(direction, pull));
      Solution next{add_scaled(solution.x, step, direction), solution.energy + step * product,
                    step * product <= accuracy * solution.energy};
      if (!std::isfinite(next.energy) || (too_far && too_far(next))) break;
      solution = std::move(next);
      if (solution.converged) break;
      right = add_scaled(std::move(right), -step,
                         only_free(add_scaled(point_->jacobian.transposed_times(image), damping, pull)));
    }
    return solution;
  }

  double cutoff_;
  CholeskyFactory cholesky_;
  std::shared_ptr<const JacobianLayout> layout_;
  std::unique_ptr<NormalEquations> equations_;
  bool has_dense_rows_ = false;
  double least_damping_ = kLeastDamping;

  const Linearisation* point_ = nullptr;
  std::vector<bool> free_;
  /// The diagonal of D², and -Jᵀr.
  Vector squares_;
  Vector downhill_;
  /// The damping for which the factor, and the step, hold at this point.
  std::optional<double> factored_;
  std::optional<double> solved_;
  /// Whether the factor is undamped and worth trying at a later point, and whether `step_` has come from such a try.
  bool may_reuse_ = false;
  bool is_rough_ = false;
  /// The latest step and its damping, perhaps from an earlier point.
  TrialStep step_;
  double damping_ = 0;
};

}  // namespace

std::unique_ptr<NormalModel> make_normal_model(double epsilon, CholeskyFactory cholesky) {
  return std::make_unique<CholeskyModel>(epsilon, std::move(cholesky));
}

}  // namespace spool::detail
