#include "solvers/stall.hpp"

namespace spool::detail {

StallCheck::StallCheck(Sampler sample, const Box& box, Sample stall, const Vector& start, Vector weights,
                       double negligible_gain)
    : sample_(std::move(sample)),
      box_(box),
      point_(std::move(stall)),
      weights_(std::move(weights)),
      negligible_gain_(negligible_gain) {
  // A loss with a relative error of 1e-6 fixes its minimum to about the square root of that.
  constexpr double kReach = 1e-3;
  reach_ = kReach * weighted_length(typical_sizes(point_.x, start));
}

double StallCheck::weighted_length(Vector x) const {
  for (std::size_t j = 0; j < x.size(); ++j) x[j] *= weights_[j];
  return length(x);
}

double StallCheck::slope_at(const Sample& sample, const Vector& direction) const {
  return dot(sample.gradient, box_.unblocked(sample.x, direction));
}

bool StallCheck::follow(Vector direction) {
  constexpr int kMaxTrials = 20;
  constexpr double kVanished = 0.25;
  constexpr double kExpansion = 8;
  direction = box_.unblocked(point_.x, std::move(direction));
  const double first_slope = dot(point_.gradient, direction);
  if (!(first_slope < 0)) return true;
  const double reach = reach_ / weighted_length(direction);
  const double limit = std::max(reach, 2 * negligible_gain_ / -first_slope);

  struct End {
    double step;
    double slope;
  };
  End low{0, first_slope}, high{kInfinity, kInfinity};
  double step = std::min(1.0, limit);
  for (int trial = 0; trial < kMaxTrials || std::isinf(high.step); ++trial) {
    std::optional<Sample> sample = sample_(add_scaled(point_.x, step, direction));
    const double slope = sample ? slope_at(*sample, direction) : kInfinity;
    if (std::abs(slope) <= kVanished * -first_slope) {
      point_ = std::move(*sample);
      return true;
    }
    (slope < 0 ? low : high) = {step, slope};
    if (std::isinf(high.step)) {
      if (!(step < limit)) return false;
      step = std::min(kExpansion * step, limit);
    } else {
      const double secant = std::isfinite(high.slope) ? low.slope / (low.slope - high.slope) : 0.1;
      step = low.step + (high.step - low.step) * std::clamp(secant, 0.01, 0.9);
    }
  }
  // The slope jumps across zero. That is rounding if it goes on rising well beyond the jump, and otherwise a kink.
  const std::optional<Sample> beyond = sample_(add_scaled(point_.x, high.step + reach, direction));
  return beyond && slope_at(*beyond, direction) > kExpansion * (high.slope - low.slope);
}

}  // namespace spool::detail
