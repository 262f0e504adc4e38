// L-BFGS with a line search for the strong Wolfe conditions, along a path that is projected onto the bounds.
#include <deque>

#include "runtime/text.hpp"
#include "solvers/flat_function.hpp"
#include "solvers/stall.hpp"
#include "solvers/stepping.hpp"

namespace spool {

using namespace detail;

namespace {

constexpr double kSufficientDecrease = 1e-4;
constexpr double kCurvature = 0.9;
constexpr double kExpansion = 4;
constexpr int kMaxTrials = 100;

/// A point on a line. Its loss is infinite if the function is of no use there.
struct Probe : Sample {
  double step = 0;
  double slope = 0;
  /// Whether a bound has stopped one of the unknowns on the way.
  bool is_bent = false;
};

// The minimum of the cubic through two probes, kept away from both.
double interpolate(const Probe& a, const Probe& b) {
  const double width = b.step - a.step;
  const double excess = a.slope + b.slope - 3 * (b.loss - a.loss) / width;
  const double root = std::copysign(std::sqrt(excess * excess - a.slope * b.slope), width);
  const double fraction = 1 - (b.slope + root - excess) / (b.slope - a.slope + 2 * root);
  return a.step + width * (std::isfinite(fraction) ? std::clamp(fraction, 0.1, 0.9) : 0.25);
}

/// The inverse Hessian, as the last few steps and the changes in the gradient over them.
class History {
 public:
  explicit History(std::size_t capacity) : capacity_(capacity) {}

  bool empty() const { return pairs_.empty(); }

  void add(const Sample& from, const Sample& to) {
    Pair pair{add_scaled(to.x, -1, from.x), add_scaled(to.gradient, -1, from.gradient)};
    pair.curvature = dot(pair.step, pair.change);
    // Only a search that was cut short can give such a pair, and it would make the matrix indefinite.
    if (!(pair.curvature > 0)) return;
    pairs_.push_front(std::move(pair));
    if (pairs_.size() > capacity_) pairs_.pop_back();
  }

  /// The quasi-Newton step from a point, or with no history a unit step straight downhill. Unknowns that press against
  /// a bound stay, and the curvature is that of the others alone.
  Vector direction(const Sample& from, const Box& box) const {
    std::vector<std::size_t> held;
    for (std::size_t j = 0; j < from.x.size(); ++j) {
      if (box.blocks(j, from.x[j], -from.gradient[j])) held.push_back(j);
    }
    const auto only_free = [&](Vector x) {
      for (const std::size_t j : held) x[j] = 0;
      return x;
    };
    Vector result = only_free(scaled(from.gradient, -1));
    struct Term {
      const Pair* pair;
      double curvature;
      double weight;
    };
    std::vector<Term> terms;
    for (const Pair& pair : pairs_) {
      const double curvature = held.empty() ? pair.curvature : dot(only_free(pair.step), pair.change);
      if (!(curvature > 0)) continue;
      terms.push_back({&pair, curvature, dot(pair.step, result) / curvature});
      result = only_free(add_scaled(std::move(result), -terms.back().weight, pair.change));
    }
    const Vector newest = terms.empty() ? Vector() : only_free(terms[0].pair->change);
    const double scale = terms.empty() ? 1 / length(result) : terms[0].curvature / dot(newest, newest);
    result = scaled(std::move(result), scale);
    for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
      const double correction = term->weight - dot(term->pair->change, result) / term->curvature;
      result = only_free(add_scaled(std::move(result), correction, term->pair->step));
    }
    return box.unblocked(from.x, std::move(result));
  }

 private:
  struct Pair {
    Vector step;
    Vector change;
    double curvature = 0;
  };

  std::size_t capacity_;
  /// Newest first.
  std::deque<Pair> pairs_;
};

class Lbfgs {
 public:
  Lbfgs(const FlatFunction& objective, const Box& box, const LbfgsOptions& options, const Vector& start)
      : objective_(objective), box_(box), options_(options), history_(options.history), start_(start) {
    here_.x = start;
    std::tie(here_.loss, here_.gradient) = objective.evaluator().value_and_gradient(start);
    state_.evaluations = 1;
    if (!std::isfinite(here_.loss)) fail("lbfgs: the loss is {} at the start", here_.loss);
    if (const std::size_t j = first_non_finite(here_.gradient); j < here_.x.size()) {
      fail("lbfgs: the gradient for {} is {} at the start", objective.unknowns().names()[j], here_.gradient[j]);
    }
  }

  Minimum run() {
    state_.stop = descend();
    if (state_.converged() || state_.stop == StopReason::cancelled) state_.cause.clear();
    return state_;
  }

 private:
  double steepness() const { return largest_magnitude(box_.unblocked(here_.x, scaled(here_.gradient, -1))); }

  StopReason descend() {
    const double small = options_.tolerance * std::min(1.0, steepness());
    for (;; ++state_.iterations) {
      state_.loss = here_.loss;
      if (!publish(objective_.unknowns(), here_.x, state_, options_.on_progress)) return StopReason::cancelled;
      if (steepness() <= small) return StopReason::tolerance;
      if (state_.iterations == options_.max_iterations) return StopReason::max_iterations;
      std::optional<Probe> next = search();
      if (!next) {
        const History known = std::exchange(history_, History(options_.history));
        if (!known.empty()) next = search();
        if (!next) return judge_stall(known);
      }
      history_.add(here_, *next);
      here_ = std::move(*next);
    }
  }

  // Goes on for a few steps by the gradient alone. The first may only cross a narrow valley, which later ones follow.
  StopReason judge_stall(History history) {
    constexpr int kRounds = 5;
    const std::size_t count = here_.x.size();
    const auto sample = [&](const Vector& x) {
      Sample found = sample_at(x);
      return std::isinf(found.loss) ? std::nullopt : std::optional(std::move(found));
    };
    StallCheck check(sample, box_, here_, start_, Vector(count, 1),
                     std::sqrt(objective_.epsilon()) * std::abs(here_.loss));
    for (int round = 0; round < kRounds; ++round) {
      const Sample from = check.point();
      if (!check.follow(history.direction(from, box_)))
        return blocked_ ? StopReason::non_finite : StopReason::no_progress;
      if (check.point().x == from.x) break;
      history.add(from, check.point());
    }
    if (check.point().loss < here_.loss) {
      state_.loss = check.point().loss;
      ++state_.iterations;
      publish(objective_.unknowns(), check.point().x, state_, options_.on_progress);
    }
    return StopReason::stalled;
  }

  // Widens the step until a minimum lies between `best` and `beyond`, and then closes in. Gives a point that meets
  // both conditions, or failing that the lowest one, or nothing if none is lower than here.
  std::optional<Probe> search() {
    const Vector direction = history_.direction(here_, box_);
    const double slope = dot(here_.gradient, direction);
    if (!(slope < 0)) return std::nullopt;
    Probe best{here_, 0, slope};
    std::optional<Probe> beyond;
    double step = 1;
    bool met_non_finite = false;
    for (int trial = 0; trial < kMaxTrials; ++trial) {
      Probe probe = probe_at(direction, step);
      met_non_finite = met_non_finite || std::isinf(probe.loss);
      const bool unresolved = probe.x == best.x || -slope * step <= objective_.epsilon() * std::abs(here_.loss);
      const double promised = probe.is_bent ? dot(here_.gradient, add_scaled(probe.x, -1, here_.x)) : step * slope;
      if (probe.loss < best.loss && probe.loss <= here_.loss + kSufficientDecrease * promised) {
        // The slope jumps where the path bends at a bound, so there may be no point at which it is small.
        if (std::abs(probe.slope) <= -kCurvature * slope || probe.is_bent) {
          blocked_ = false;
          state_.cause.clear();
          return probe;
        }
        if (probe.slope * (step - best.step) >= 0) beyond = std::move(best);
        best = std::move(probe);
      } else if (!unresolved) {
        beyond = std::move(probe);
      } else if (beyond || !history_.empty() || std::isinf(probe.loss)) {
        break;
      }
      step = beyond ? interpolate(best, *beyond) : kExpansion * step;
    }
    blocked_ = blocked_ || (met_non_finite && (!beyond || std::isinf(beyond->loss)));
    return best.step > 0 ? std::optional(std::move(best)) : std::nullopt;
  }

  Probe probe_at(const Vector& direction, double step) {
    Probe probe{sample_at(add_scaled(here_.x, step, direction)), step};
    const Vector onward = box_.unblocked(probe.x, direction);
    probe.is_bent = onward != direction;
    if (std::isfinite(probe.loss)) probe.slope = dot(probe.gradient, onward);
    if (!std::isfinite(probe.slope)) probe.loss = kInfinity;
    return probe;
  }

  Sample sample_at(const Vector& x) {
    Sample sample{.x = box_.clamped(objective_.unknowns().rounded(x))};
    ++state_.evaluations;
    within_domain([&] { std::tie(sample.loss, sample.gradient) = objective_.evaluator().value_and_gradient(sample.x); },
                  state_.cause);
    if (!std::isfinite(sample.loss) || !all_finite(sample.gradient)) sample.loss = kInfinity;
    return sample;
  }

  const FlatFunction& objective_;
  const Box& box_;
  const LbfgsOptions& options_;
  History history_;
  const Vector& start_;
  Sample here_;
  Minimum state_;
  /// Whether a search has ended against a non-finite point, since the last that met both conditions.
  bool blocked_ = false;
};

}  // namespace

Minimum detail::minimise(const UserFunction& loss, const Vars& parameters, const LbfgsOptions& options) {
  check_limits("lbfgs", options.max_iterations, options.tolerance);
  if (options.history < 1) fail("lbfgs: the history is {}, but must be at least 1", options.history);
  const Unknowns unknowns(parameters);
  Vector start = unknowns.read();
  const Box box = confine("lbfgs", unknowns, options.bounds, options.lower, options.upper, start);
  const FlatFunction objective(loss, unknowns);
  const std::vector<Shape>& shapes = objective.shapes();
  if (shapes.size() != 1) fail("lbfgs: the loss has {} results, but must be one float", shapes.size());
  if (std::any_of(shapes[0].begin(), shapes[0].end(), [](std::int64_t size) { return size != 1; })) {
    fail("lbfgs: the loss has shape {}, but must be one float. Use sum() or least_squares()", shapes[0]);
  }
  return Lbfgs(objective, box, options, start).run();
}

Minimum lbfgs(const Function& loss, const Trainables& parameters, const LbfgsOptions& options) {
  return minimise({loss}, parameters.parameters, options);
}

}  // namespace spool
