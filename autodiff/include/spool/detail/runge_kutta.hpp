// The methods of odeint(), for any State that can be added to another and scaled by a Time: Vars, or lists of scalars.
#pragma once

#include <spool/dtype.hpp>
#include <vector>

SPOOL_API_BEGIN
namespace spool {

struct OdeOptions;

namespace detail {

template <class F, class Time, class State>
State rk4_step(const F& f, const Time& t, const State& y, const Time& h) {
  const Time half = h / 2;
  const Time middle = t + half;
  const State k1 = f(t, y);
  const State k2 = f(middle, y + half * k1);
  const State k3 = f(middle, y + half * k2);
  const State k4 = f(t + h, y + h * k3);
  return y + h / 6 * (k1 + 2 * (k2 + k3) + k4);
}

/// The tableau of Dormand and Prince (1980). The last stage is taken at the result, so it starts the next step.
struct DormandPrince {
  static constexpr std::size_t kStages = 7;
  static constexpr double kNodes[kStages] = {0, 1. / 5, 3. / 10, 4. / 5, 8. / 9, 1, 1};
  static constexpr double kWeights[kStages][kStages] = {
      {},
      {1. / 5},
      {3. / 40, 9. / 40},
      {44. / 45, -56. / 15, 32. / 9},
      {19372. / 6561, -25360. / 2187, 64448. / 6561, -212. / 729},
      {9017. / 3168, -355. / 33, 46732. / 5247, 49. / 176, -5103. / 18656},
      {35. / 384, 0, 500. / 1113, 125. / 192, -2187. / 6784, 11. / 84}};
  static constexpr double kErrorWeights[kStages] = {71. / 57600,      0,         -71. / 16695, 71. / 1920,
                                                    -17253. / 339200, 22. / 525, -1. / 40};
};

/// Chooses the steps of dormand_prince() from plain numbers. Each step is a constant fraction of its interval, which
/// is how gradients reach the times.
class StepControl {
 public:
  /// Throws unless the tolerances and the times are usable.
  StepControl(const OdeOptions& options, DType dtype, std::vector<double> times);

  std::size_t intervals() const { return times_.size() - 1; }
  /// Guesses the first step from the state and the slope at the first time.
  void start(std::vector<double> y, const std::vector<double>& slope);
  /// Moves on to the interval from time `index` to the next.
  void enter(std::size_t index);
  /// The fraction of the interval that is behind.
  double done() const { return done_; }
  /// The fraction to try next.
  double propose();
  /// Whether to take that step, given its result and the estimate of its error.
  bool accepts(std::vector<double> next, const std::vector<double>& estimate);

 private:
  double now() const { return start_ + done_ * span_; }
  double scaled_norm(const std::vector<double>& values, const std::vector<double>& next) const;
  void require_progress(double t, double error) const;

  const OdeOptions& options_;
  DType dtype_;
  std::vector<double> times_;
  std::vector<double> y_;
  double start_ = 0;
  double span_ = 0;
  double done_ = 0;
  double fraction_ = 0;
  bool lands_ = false;
  double step_ = 1e-6;
  std::int64_t tried_ = 0;
};

template <class State>
State weighted_slopes(const double* weights, const std::vector<State>& slopes) {
  State total = weights[0] * slopes[0];
  for (std::size_t i = 1; i < slopes.size(); ++i) {
    if (weights[i] != 0) total = std::move(total) + weights[i] * slopes[i];
  }
  return total;
}

/// The state at each of `times`. `read` gives the numbers in a state.
template <class F, class State, class Times, class Read>
std::vector<State> dormand_prince(const F& f, State y, const Times& times, StepControl control, const Read& read) {
  std::vector<State> states = {y}, slopes = {f(times[0], y)};
  control.start(read(y), read(slopes[0]));
  for (std::size_t i = 0; i < control.intervals(); ++i) {
    const auto start = times[i], span = times[i + 1] - start;
    for (control.enter(i); control.done() < 1; slopes.resize(1)) {
      const auto t = start + control.done() * span, h = control.propose() * span;
      State next;
      for (std::size_t stage = 1; stage < DormandPrince::kStages; ++stage) {
        next = y + h * weighted_slopes(DormandPrince::kWeights[stage], slopes);
        slopes.push_back(f(t + DormandPrince::kNodes[stage] * h, next));
      }
      if (control.accepts(read(next), read(h * weighted_slopes(DormandPrince::kErrorWeights, slopes)))) {
        y = std::move(next);
        slopes.front() = std::move(slopes.back());
      }
    }
    states.push_back(y);
  }
  return states;
}

}  // namespace detail
}  // namespace spool
SPOOL_API_END
