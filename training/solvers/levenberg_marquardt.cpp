// Each step minimises |r + J·p| within a region |D·p| ≤ radius. As in Moré's method, D holds the largest norm that
// each column of J has had, which makes the path independent of the parameters' units. Unknowns that press against
// a bound sit a step out, and a step that crosses a bound is projected onto it.
#include "solvers/levenberg_marquardt.hpp"

#include "runtime/text.hpp"
#include "solvers/stall.hpp"

namespace spool::detail {
namespace {

// Thresholds for the ratio of a step's actual gain to that which the linear model promised.
constexpr double kAcceptable = 1e-4;
constexpr double kPoor = 0.25;
constexpr double kGood = 0.75;

/// Keeps a start near zero from making the first region too small for any gain to show.
constexpr double kMinFirstRadius = 1e-3;
/// How far a column may fall below its scale before a stop is distrusted.
constexpr double kStaleScale = 1e3;

struct TrialStep {
  Vector change;
  /// |D·change|.
  double size = 0;
  /// The fall in the sum of squares that the linear model promises.
  double gain = 0;
  bool damped = false;
};

// The step is Σ -s·u / (s² + damping) along the singular directions. The reciprocal of its size is concave and nearly
// linear in the damping, so Newton's method from zero rises to the radius in a few rounds.
TrialStep step_within(const Decomposition& model, std::size_t unknowns, double radius) {
  constexpr int kMaxRounds = 50;
  constexpr double kSlack = 1.01;
  const Vector& s = model.singular_values;
  Vector weights(s.size());
  double damping = 0;
  for (int round = 0; round < kMaxRounds; ++round) {
    for (std::size_t k = 0; k < s.size(); ++k) weights[k] = -model.projections[k] / (s[k] + damping / s[k]);
    const double size = length(weights);
    if (size <= kSlack * radius) break;
    double rate = 0;
    for (std::size_t k = 0; k < s.size(); ++k) rate += std::pow(weights[k] / size, 2) / (s[k] * s[k] + damping);
    damping += (size / radius - 1) / rate;
  }
  TrialStep step{.change = Vector(unknowns), .size = length(weights), .damped = damping > 0};
  for (std::size_t k = 0; k < s.size(); ++k) {
    step.change = add_scaled(std::move(step.change), weights[k], model.directions[k]);
    step.gain -= s[k] * weights[k] * (2 * model.projections[k] + s[k] * weights[k]);
  }
  return step;
}

// |r|² - |r + change|², without the cancellation.
double gain_from(const Vector& residuals, const Vector& change) {
  return -dot(change, add_scaled(change, 2, residuals));
}

class Solver {
 public:
  Solver(const FlatFunction& objective, const Box& box, const FitOptions& options, Linearisation& point)
      : objective_(objective), box_(box), options_(options), here_(point), start_(point.x) {}

  Minimum run() {
    state_.evaluations = 1;
    state_.loss = dot(here_.residuals, here_.residuals);
    cancelled_ = !publish(objective_.unknowns(), here_.x, state_, options_.on_progress);
    if (!cancelled_ && options_.max_iterations > 0) wake_inert_unknowns();
    do {
      reset_region();
      state_.stop = descend();
    } while ((state_.converged() && has_stale_scale()) || (stuck_ && leave_plateau()));
    if (state_.stop == StopReason::stalled) state_.stop = polish();
    if (state_.stop == StopReason::stalled || state_.stop == StopReason::non_finite) state_.stop = judge_stall();
    if (state_.converged() || state_.stop == StopReason::cancelled) state_.cause.clear();
    return state_;
  }

 private:
  void reset_region() {
    scales_ = column_scales(here_.jacobian);
    Vector extent = here_.x;
    for (std::size_t j = 0; j < extent.size(); ++j) extent[j] *= length(here_.jacobian[j]);
    // The first step may change the unknowns by about their own size. A bolder one can land on a plateau.
    const double size = length(extent), misfit = length(here_.residuals);
    radius_ = size > 0 && std::isfinite(size) ? std::max(size, kMinFirstRadius * misfit) : misfit;
  }

  // An unknown whose effect is multiplied by a tiny one has almost none at the start, so a step would throw it very
  // far. This takes a step without such unknowns, and keeps it if that gives one of them an effect.
  void wake_inert_unknowns() {
    constexpr double kFar = 1e6;
    reset_region();
    std::vector<std::size_t> free = free_unknowns(here_), inert;
    const double misfit = length(here_.residuals);
    std::erase_if(free, [&](std::size_t j) {
      if (kFar * std::max(std::abs(here_.x[j]), 1.0) * scales_[j] >= misfit) return false;
      inert.push_back(j);
      return true;
    });
    if (inert.empty() || free.empty()) return;
    Linearisation trial{.x = moved_by(step_within(model_of(here_, free), here_.x.size(), radius_).change)};
    const auto woke = [&](std::size_t j) { return length(trial.jacobian[j]) > kStaleScale * scales_[j]; };
    if (try_step(trial) >= kAcceptable && std::ranges::any_of(inert, woke)) accept(std::move(trial));
  }

  // A scale that was set far from this point can be so large that its unknown barely moves. Convergence under such a
  // scale is checked by restarting with fresh scales.
  bool has_stale_scale() const {
    for (std::size_t j = 0; j < scales_.size(); ++j) {
      const double norm = length(here_.jacobian[j]);
      if (std::isnormal(norm) && scales_[j] > kStaleScale * norm) return true;
    }
    return false;
  }

  // An unknown on a plateau has so small a scale that every step moves it too far and is rejected, which blocks the
  // other unknowns too. This descends with each unknown limited to about its own magnitude, and returns whether the
  // loss fell.
  bool leave_plateau() {
    for (std::size_t j = 0; j < scales_.size(); ++j) {
      const double relative = length(here_.residuals) / std::abs(here_.x[j]);
      if (std::isfinite(relative)) scales_[j] = std::max(scales_[j], relative);
    }
    const double before = state_.loss;
    radius_ = length(here_.residuals);
    const StopReason reason = descend();
    return reason == StopReason::cancelled || reason == StopReason::max_iterations || before - state_.loss > noise();
  }

  std::optional<StopReason> reason_to_stop(const Decomposition& model) const {
    if (cancelled_) return StopReason::cancelled;
    if (length(model.projections) <= options_.tolerance * length(here_.residuals)) return StopReason::tolerance;
    if (state_.iterations == options_.max_iterations) return StopReason::max_iterations;
    return std::nullopt;
  }

  StopReason descend() {
    stuck_ = false;
    while (true) {
      std::vector<std::size_t> free = free_unknowns(here_);
      Decomposition model = model_of(here_, free);
      if (const auto reason = reason_to_stop(model)) return *reason;
      // An unknown on a bound whose gradient points inward may still be pushed outward by the others' moves.
      while (true) {
        const Vector change = step_within(model, here_.x.size(), radius_).change;
        if (std::erase_if(free, [&](std::size_t j) { return box_.blocks(j, here_.x[j], change[j]); }) == 0) break;
        model = model_of(here_, free);
      }
      if (advance(model)) continue;
      stuck_ = !is_negligible(model_of(here_, free_unknowns(here_)));
      return blocked_ && stuck_ ? StopReason::non_finite : StopReason::stalled;
    }
  }

  // Shrinks the region until a step gains. False once the steps are lost in rounding.
  bool advance(const Decomposition& model) {
    while (true) {
      const TrialStep step = step_within(model, here_.x.size(), radius_);
      if (!(step.gain > objective_.epsilon() * state_.loss)) return false;
      Linearisation trial{.x = moved_by(step.change)};
      if (trial.x == here_.x) return false;
      const double ratio = try_step(trial);
      if (ratio < kPoor) {
        radius_ = std::min(radius_, step.size) / (ratio < 0 ? 4 : 2);
      } else if (ratio > kGood || !step.damped) {
        radius_ = std::max(radius_, 2 * step.size);
      }
      if (ratio < kAcceptable) continue;
      blocked_ = blocked_ && step.damped;
      if (!blocked_) state_.cause.clear();
      accept(std::move(trial));
      return true;
    }
  }

  // Gives the ratio of actual to promised gain, or -1 for a useless point. Completes `trial` if it is acceptable.
  double try_step(Linearisation& trial) {
    Vector linear_change(here_.residuals.size());
    for (std::size_t j = 0; j < trial.x.size(); ++j) {
      linear_change = add_scaled(std::move(linear_change), trial.x[j] - here_.x[j], here_.jacobian[j]);
    }
    const double promised = gain_from(here_.residuals, linear_change);
    if (!(promised > 0)) return -1;
    if (add_residuals(trial)) {
      const double ratio = gain_from(here_.residuals, add_scaled(trial.residuals, -1, here_.residuals)) / promised;
      if (ratio < kAcceptable || add_jacobian(trial)) return ratio;
    }
    blocked_ = true;
    return -1;
  }

  // The loss is flat at a minimum, so comparing losses settles only half of the digits. Gauss-Newton steps find the
  // rest, for as long as they shrink the part of the residuals that is left to remove.
  StopReason polish() {
    constexpr double kContraction = 0.9;
    Decomposition model = model_of(here_, free_unknowns(here_));
    while (true) {
      if (const auto reason = reason_to_stop(model)) {
        return reason == StopReason::max_iterations ? StopReason::stalled : *reason;
      }
      const TrialStep step = step_within(model, here_.x.size(), std::numeric_limits<double>::infinity());
      Linearisation trial{.x = moved_by(step.change)};
      if (step.gain > noise() || !add_residuals(trial)) return StopReason::stalled;
      if (dot(trial.residuals, trial.residuals) > state_.loss + noise() || !add_jacobian(trial)) break;
      Decomposition next = model_of(trial, free_unknowns(trial));
      if (length(next.projections) > kContraction * length(model.projections)) break;
      model = std::move(next);
      accept(std::move(trial));
    }
    return StopReason::stalled;
  }

  // Whether all that a step could remove from the residuals is lost in their rounding, or in that of the unknowns.
  bool is_negligible(const Decomposition& model) const {
    const double removable = length(model.projections);
    return removable * removable <= noise() || removable <= 4 * objective_.epsilon() * effect_of(here_.x);
  }

  // About how much the residuals would change if each unknown changed by this much.
  double effect_of(Vector changes) const {
    for (std::size_t j = 0; j < changes.size(); ++j) changes[j] *= length(here_.jacobian[j]);
    return length(changes);
  }

  // The linear model promises too much at a minimum where J is singular, and where the residuals carry a solver's
  // error. Each of the directions can hide a slope that another shows.
  StopReason judge_stall() {
    constexpr double kResidualError = 1e-5;
    scales_ = column_scales(here_.jacobian);
    const Decomposition model = model_of(here_, free_unknowns(here_));
    if (is_negligible(model)) return StopReason::stalled;

    const StopReason failure = blocked_ ? StopReason::non_finite : StopReason::no_progress;
    const auto sample = [&](const Vector& x) -> std::optional<Sample> {
      Linearisation trial{.x = box_.clamped(objective_.unknowns().rounded(x))};
      return add_residuals(trial) && add_jacobian(trial) ? std::optional(sample_of(trial)) : std::nullopt;
    };
    const double error = kResidualError * effect_of(typical_sizes(here_.x, start_));
    StallCheck check(sample, box_, sample_of(here_), start_, scales_,
                     noise() + error * (2 * length(here_.residuals) + error));
    if (!check.follow(step_within(model, here_.x.size(), kInfinity).change)) return failure;
    for (const Vector& scales : {scales_, Vector(scales_.size(), largest_magnitude(scales_))}) {
      Vector downhill = check.point().gradient;
      for (std::size_t j = 0; j < scales.size(); ++j) downhill[j] = -downhill[j] / scales[j] / scales[j] / 2;
      if (!check.follow(downhill)) return failure;
    }
    Linearisation lower{.x = check.point().x};
    if (check.point().loss < state_.loss && state_.iterations < options_.max_iterations && add_residuals(lower) &&
        add_jacobian(lower)) {
      accept(std::move(lower));
    }
    return StopReason::stalled;
  }

  static Sample sample_of(const Linearisation& point) {
    Sample sample{point.x, dot(point.residuals, point.residuals), {}};
    for (const Vector& column : point.jacobian) sample.gradient.push_back(2 * dot(column, point.residuals));
    return sample;
  }

  // A generous limit on what rounding in the residuals does to the loss.
  double noise() const { return std::sqrt(objective_.epsilon()) * state_.loss; }

  void accept(Linearisation trial) {
    here_ = std::move(trial);
    for (std::size_t j = 0; j < scales_.size(); ++j) scales_[j] = std::max(scales_[j], length(here_.jacobian[j]));
    state_.loss = dot(here_.residuals, here_.residuals);
    ++state_.iterations;
    cancelled_ = !publish(objective_.unknowns(), here_.x, state_, options_.on_progress);
  }

  bool add_residuals(Linearisation& trial) {
    ++state_.evaluations;
    if (!within_domain([&] { trial.residuals = objective_.values(trial.x); }, state_.cause)) return false;
    if (trial.residuals.size() != here_.residuals.size()) {
      fail("least_squares: the number of residuals changed from {} to {}", here_.residuals.size(),
           trial.residuals.size());
    }
    return all_finite(trial.x) && std::isfinite(dot(trial.residuals, trial.residuals));
  }

  bool add_jacobian(Linearisation& trial) {
    if (!within_domain([&] { trial.jacobian = objective_.jacobian(trial.x); }, state_.cause)) return false;
    return std::all_of(trial.jacobian.begin(), trial.jacobian.end(), all_finite);
  }

  std::vector<std::size_t> free_unknowns(const Linearisation& point) const {
    std::vector<std::size_t> free;
    for (std::size_t j = 0; j < point.x.size(); ++j) {
      if (!box_.blocks(j, point.x[j], -dot(point.jacobian[j], point.residuals))) free.push_back(j);
    }
    return free;
  }

  Decomposition model_of(const Linearisation& point, const std::vector<std::size_t>& free) const {
    return decompose(point.jacobian, point.residuals, scales_, free, rank_cutoff(objective_.epsilon()));
  }

  Vector moved_by(const Vector& change) const {
    return box_.clamped(objective_.unknowns().rounded(add_scaled(here_.x, 1, change)));
  }

  const FlatFunction& objective_;
  const Box& box_;
  const FitOptions& options_;
  Linearisation& here_;
  const Vector start_;
  Vector scales_;
  double radius_ = 0;
  Minimum state_;
  bool cancelled_ = false;
  /// Whether the last descent found no step though the linear model promised much.
  bool stuck_ = false;
  /// Whether a trial has been non-finite since the last undamped step.
  bool blocked_ = false;
};

}  // namespace

Minimum levenberg_marquardt(const FlatFunction& objective, const Box& box, const FitOptions& options,
                            Linearisation& point) {
  return Solver(objective, box, options, point).run();
}

}  // namespace spool::detail
