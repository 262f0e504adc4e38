// Each step minimises |r + J·p| within a region |D·p| ≤ radius. As in Moré's method, D holds the largest norm that
// each column of J has had, which makes the path independent of the parameters' units. Unknowns that press against
// a bound sit a step out, and a step that crosses a bound is projected onto it.
#include "solvers/levenberg_marquardt.hpp"

#include "solvers/stall.hpp"
#include "solvers/stepping.hpp"

namespace spool::detail {
namespace {

// Thresholds for the ratio of a step's actual gain to that which the linear model promised.
constexpr double kAcceptable = 1e-4;
constexpr double kPoor = 0.25;
constexpr double kGood = 0.75;
/// Stands for the ratio of a step that has met only noise.
constexpr double kNoiseRatio = -kInfinity;

/// Keeps a start near zero from making the first region too small for any gain to show.
constexpr double kMinFirstRadius = 1e-3;
/// How far a column may fall below its scale before a stop is distrusted.
constexpr double kStaleScale = 1e3;

// |r|² - |r + change|², without the cancellation.
double gain_from(const Vector& residuals, const Vector& change) {
  double gain = 0;
  for (std::size_t i = 0; i < change.size(); ++i) gain -= change[i] * (change[i] + 2 * residuals[i]);
  return gain;
}

class Solver {
 public:
  Solver(const FitProblem& problem, LinearModel& model, const FitOptions& options, Linearisation& point)
      : problem_(problem), model_(model), options_(options), here_(point), start_(point.x) {}

  Minimum run() {
    state_.evaluations = 1;
    state_.loss = here_.loss;
    cancelled_ = !publish(problem_.unknowns(), here_.x, state_, options_.on_progress);
    if (!cancelled_ && options_.max_iterations > 0) wake_inert_unknowns();
    std::optional<StopReason> stop;
    while (!stop) {
      do {
        reset_region();
        state_.stop = descend();
      } while ((state_.converged() && has_stale_scale()) || (stuck_ && leave_plateau()));
      stop = state_.stop == StopReason::stalled ? polish() : state_.stop;
      if (stop == StopReason::stalled || stop == StopReason::non_finite) stop = judge_stall();
    }
    state_.stop = *stop;
    if (state_.converged() || state_.stop == StopReason::cancelled) state_.cause.clear();
    return state_;
  }

 private:
  /// The last of a run of conjugate directions, with the gradient where it began and the plain step's slope there.
  struct Conjugate {
    Vector direction;
    Vector gradient;
    double slope;
  };

  void reset_region() {
    scales_ = column_scales(here_);
    // The first step may change the unknowns by about their own size. A bolder one can land on a plateau.
    const double size = effect_of(here_.x);
    radius_ = size > 0 && std::isfinite(size) ? std::max(size, kMinFirstRadius * misfit()) : misfit();
  }

  // An unknown whose effect is multiplied by a tiny one has almost none at the start, so a step would throw it very
  // far. This takes a step without such unknowns, and keeps it if that gives one of them an effect.
  void wake_inert_unknowns() {
    constexpr double kFar = 1e6;
    reset_region();
    std::vector<bool> free = free_unknowns(here_);
    std::vector<std::size_t> inert;
    const double least_effect = misfit() / kFar;
    for (std::size_t j = 0; j < free.size(); ++j) {
      if (!free[j] || std::max(std::abs(here_.x[j]), 1.0) * scales_[j] >= least_effect) continue;
      inert.push_back(j);
      free[j] = false;
    }
    if (inert.empty()) return;
    model_.reset(here_, scales_, free);
    const auto woke = [&](std::size_t j) { return trial_.column_norms[j] > kStaleScale * scales_[j]; };
    if (try_step(moved_by(model_.step_within(radius_).change)) >= kAcceptable && std::ranges::any_of(inert, woke))
      accept();
  }

  // A scale that was set far from this point can be so large that its unknown barely moves. Convergence under such a
  // scale is checked by restarting with fresh scales.
  bool has_stale_scale() const {
    for (std::size_t j = 0; j < scales_.size(); ++j) {
      const double norm = here_.column_norms[j];
      if (std::isnormal(norm) && scales_[j] > kStaleScale * norm) return true;
    }
    return false;
  }

  // An unknown on a plateau has so small a scale that every step moves it too far and is rejected, which blocks the
  // other unknowns too. This descends with each unknown limited to about its own magnitude, and returns whether the
  // loss fell.
  bool leave_plateau() {
    const double before = state_.loss;
    radius_ = misfit();
    for (std::size_t j = 0; j < scales_.size(); ++j) {
      const double relative = radius_ / std::abs(here_.x[j]);
      if (std::isfinite(relative)) scales_[j] = std::max(scales_[j], relative);
    }
    const StopReason reason = descend();
    return reason == StopReason::cancelled || reason == StopReason::max_iterations || before - state_.loss > noise();
  }

  std::optional<StopReason> reason_to_stop() {
    if (cancelled_) return StopReason::cancelled;
    const double small = options_.tolerance.value_or(0) * misfit();
    if (model_.removable(small) <= small) return StopReason::tolerance;
    if (state_.iterations == options_.max_iterations) return StopReason::max_iterations;
    return std::nullopt;
  }

  StopReason descend() {
    stuck_ = false;
    while (!cancelled_) {
      std::vector<bool> free = free_unknowns(here_);
      model_.reset(here_, scales_, free);
      if (const auto reason = reason_to_stop()) return *reason;
      TrialStep step = feasible_step(std::move(free));
      if (advance_conjugately(step) || advance(std::move(step))) continue;
      stuck_ = !is_settled();
      return blocked_ && stuck_ ? StopReason::non_finite : StopReason::stalled;
    }
    return StopReason::cancelled;
  }

  // An unknown on a bound whose gradient points inward may still be pushed outward by the others' moves.
  TrialStep feasible_step(std::vector<bool> free) {
    constexpr int kMaxRounds = 10;
    for (int round = 1;; ++round) {
      TrialStep step = model_.step_within(radius_);
      bool pushed = false;
      for (std::size_t j = 0; j < free.size(); ++j) {
        if (!problem_.box().blocks(j, here_.x[j], step.change[j])) continue;
        pushed = true;
        free[j] = false;
      }
      if (!pushed || round == kMaxRounds) return step;
      model_.reset(here_, scales_, free);
    }
  }

  // Reweighting overstates a robust loss's curvature, so close to the minimum its steps fall short by a steady share.
  // They then serve as the preconditioned gradients of Polak and Ribière's method, with a parabola for its line search.
  // False unless that gains at least what `step` promises.
  bool advance_conjugately(const TrialStep& step) {
    constexpr double kClose = 1e-2, kResolved = 1e3, kMaxStretch = 30;
    const std::optional<Conjugate> last = std::exchange(conjugate_, std::nullopt);
    const double share = step.gain / state_.loss;
    if (problem_.losses().empty() || step.damped || !(share < kClose && share > kResolved * problem_.epsilon()))
      return false;
    Conjugate next{step.change, here_.gradient, dot(step.change, here_.gradient)};
    const double weight = last ? (next.slope - dot(step.change, last->gradient)) / last->slope : 0;
    if (weight > 0) next.direction = add_scaled(step.change, weight, last->direction);
    const auto reach = [&](double stretch) {
      return evaluate(problem_.with_short_rotations(moved_by(scaled(next.direction, stretch))));
    };
    const double slope = 2 * dot(next.direction, here_.gradient);
    if (!(slope < 0) || !reach(1)) return false;
    const double curvature = std::max(trial_.loss - state_.loss - slope, -slope / (2 * kMaxStretch));
    if (!reach(-slope / (2 * curvature)) || state_.loss - trial_.loss < step.gain || !differentiate()) return false;
    conjugate_ = std::move(next);
    accept();
    return true;
  }

  // Shrinks the region until a step gains. False once the steps are lost in rounding.
  bool advance(TrialStep step) {
    for (;; step = model_.step_within(radius_)) {
      if (!(step.gain > problem_.epsilon() * state_.loss)) return false;
      Vector x = moved_by(step.change);
      if (x == here_.x) return false;
      const double ratio = try_step(std::move(x));
      if (ratio < kPoor) {
        radius_ = std::min(radius_, step.size) / (ratio == kNoiseRatio ? 1000 : ratio < 0 ? 4 : 2);
      } else if (ratio > kGood || !step.damped) {
        radius_ = std::max(radius_, 2 * step.size);
      }
      if (ratio < kAcceptable) continue;
      blocked_ = blocked_ && step.damped;
      if (!blocked_) state_.cause.clear();
      accept();
      return true;
    }
  }

  // Gives the ratio of actual to promised gain, or -1 for a useless point. Completes `trial_` if it is acceptable.
  double try_step(Vector x) {
    const Vector change = add_scaled(x, -1, here_.x), predicted = here_.jacobian.times(change);
    const double promised = gain_from(here_.residuals, predicted);
    if (!(promised > 0)) return -1;
    if (evaluate(problem_.with_short_rotations(std::move(x)))) {
      const Vector actual = add_scaled(trial_.raw_residuals, -1, here_.raw_residuals);
      if (is_noise(change, predicted, actual)) return kNoiseRatio;
      const double gain = problem_.losses().empty() ? gain_from(here_.residuals, actual) : here_.loss - trial_.loss;
      if (gain / promised < kAcceptable || differentiate()) return gain / promised;
    }
    blocked_ = true;
    return -1;
  }

  // Whether a minute step has changed the residuals far more than their slopes explain. It may gain by luck, and
  // accepting such steps would go on for as long as the noise has dips.
  bool is_noise(const Vector& change, const Vector& predicted, Vector actual) const {
    constexpr double kMinute = 1e-6, kUnexplained = 5;
    const Vector sizes = typical_sizes(here_.x, start_);
    for (std::size_t j = 0; j < change.size(); ++j) {
      if (std::abs(change[j]) > kMinute * sizes[j]) return false;
    }
    const Vector weights = problem_.losses().weights(here_.raw_residuals);
    for (std::size_t i = 0; i < actual.size(); ++i) actual[i] *= std::sqrt(weights[i]);
    return length(actual) > kUnexplained * length(predicted);
  }

  // The loss is flat at a minimum, so comparing losses settles only half of the digits. Gauss-Newton steps find the
  // rest, for as long as they shrink the part of the residuals that is left to remove.
  StopReason polish() {
    constexpr double kContraction = 0.9;
    model_.reset(here_, scales_, free_unknowns(here_));
    while (true) {
      if (const auto reason = reason_to_stop())
        return reason == StopReason::max_iterations ? StopReason::stalled : *reason;
      const double left = model_.removable(kInfinity);
      const TrialStep step = model_.step_within(kInfinity);
      if (step.gain > noise() || !evaluate(moved_by(step.change))) break;
      if (trial_.loss > state_.loss + noise() || !differentiate()) break;
      model_.reset(trial_, scales_, free_unknowns(trial_));
      if (model_.removable(kInfinity) > kContraction * left) break;
      accept();
      model_.reset(here_, scales_, free_unknowns(here_));
    }
    return StopReason::stalled;
  }

  // Whether all that a step could remove from the residuals is lost in their rounding, or in that of the unknowns.
  bool is_settled() {
    model_.reset(here_, scales_, free_unknowns(here_));
    const double lost = std::max(std::sqrt(noise()), 4 * problem_.epsilon() * effect_of(here_.x));
    return model_.removable(lost) <= lost;
  }

  // The linear model promises too much at a minimum where J is singular, and where the residuals carry a solver's
  // error. Each of the directions can hide a slope that another shows. Gives nothing if they lead to a far lower point.
  std::optional<StopReason> judge_stall() {
    constexpr double kResidualError = 1e-5;
    scales_ = column_scales(here_);
    if (is_settled()) return StopReason::stalled;

    const auto sample_of = [](const Linearisation& point) {
      return Sample{point.x, point.loss, scaled(point.gradient, 2)};
    };
    const auto sample = [&](const Vector& x) {
      return evaluate(problem_.allowed(x)) && differentiate() ? std::optional(sample_of(trial_)) : std::nullopt;
    };
    const double error = kResidualError * effect_of(typical_sizes(here_.x, start_));
    const double negligible = noise() + error * (2 * misfit() + error);
    StallCheck check(sample, problem_.box(), sample_of(here_), start_, scales_, negligible);
    const StopReason failure = blocked_ ? StopReason::non_finite : StopReason::no_progress;
    if (!check.follow(model_.step_within(kInfinity).change)) return failure;
    for (const Vector& scales : {scales_, Vector(scales_.size(), largest_magnitude(scales_))}) {
      Vector downhill = check.point().gradient;
      for (std::size_t j = 0; j < scales.size(); ++j) downhill[j] = -downhill[j] / scales[j] / scales[j] / 2;
      if (!check.follow(downhill)) return failure;
    }
    const double gain = state_.loss - check.point().loss;
    if (gain > 0 && state_.iterations < options_.max_iterations && sample(check.point().x)) accept();
    return gain > negligible ? std::nullopt : std::optional(StopReason::stalled);
  }

  // A generous limit on what rounding in the residuals does to the loss.
  double noise() const { return std::sqrt(problem_.epsilon()) * state_.loss; }
  double misfit() const { return length(here_.residuals); }

  // About how much the residuals would change if each unknown changed by this much.
  double effect_of(Vector changes) const {
    for (std::size_t j = 0; j < changes.size(); ++j) changes[j] *= here_.column_norms[j];
    return length(changes);
  }

  bool evaluate(Vector x) {
    ++state_.evaluations;
    trial_.x = std::move(x);
    return problem_.add_residuals(trial_, state_.cause);
  }

  bool differentiate() { return problem_.add_jacobian(trial_, state_.cause); }

  void accept() {
    std::swap(here_, trial_);
    for (std::size_t j = 0; j < scales_.size(); ++j) scales_[j] = std::max(scales_[j], here_.column_norms[j]);
    state_.loss = here_.loss;
    ++state_.iterations;
    cancelled_ = !publish(problem_.unknowns(), here_.x, state_, options_.on_progress);
  }

  std::vector<bool> free_unknowns(const Linearisation& point) const {
    std::vector<bool> free(point.x.size());
    for (std::size_t j = 0; j < free.size(); ++j) free[j] = !problem_.box().blocks(j, point.x[j], -point.gradient[j]);
    return free;
  }

  Vector moved_by(const Vector& change) const { return problem_.allowed(add_scaled(here_.x, 1, change)); }

  const FitProblem& problem_;
  LinearModel& model_;
  const FitOptions& options_;
  Linearisation& here_;
  /// The latest point to be evaluated. It trades memory with `here_`.
  Linearisation trial_;
  const Vector start_;
  Vector scales_;
  double radius_ = 0;
  std::optional<Conjugate> conjugate_;
  Minimum state_;
  bool cancelled_ = false;
  /// Whether the last descent found no step though the linear model promised much.
  bool stuck_ = false;
  /// Whether a trial has been non-finite since the last undamped step.
  bool blocked_ = false;
};

}  // namespace

Minimum levenberg_marquardt(const FitProblem& problem, LinearModel& model, const FitOptions& options,
                            Linearisation& point) {
  return Solver(problem, model, options, point).run();
}

}  // namespace spool::detail
