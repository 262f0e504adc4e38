// Whether a solver that finds no lower point has reached a minimum.
//
// The loss cannot tell: it also stops falling at a kink or a jump, and where its derivatives are wrong. Nor can the
// gradient's size, which has units. So the check follows the gradient alone, and asks whether it vanishes close by.
#pragma once

#include <functional>
#include <optional>

#include "solvers/box.hpp"

namespace spool::detail {

/// A point, with the loss and its gradient there.
struct Sample {
  Vector x;
  double loss = kInfinity;
  Vector gradient;
};

class StallCheck {
 public:
  /// Samples the nearest allowed point, or gives nothing where the function is not finite or fails.
  using Sampler = std::function<std::optional<Sample>(const Vector&)>;

  /// A point is close by if reaching it would gain no more than `negligible_gain`, or if it changes the unknowns by a
  /// thousandth of their size, in the norm with these `weights`. `start` gives that size for unknowns that end near 0.
  StallCheck(Sampler sample, const Box& box, Sample stall, const Vector& start, Vector weights, double negligible_gain);

  /// Moves along `direction` to where the slope vanishes, trying the whole step first. False if that is not close by.
  bool follow(Vector direction);
  const Sample& point() const { return point_; }

 private:
  double weighted_length(Vector x) const;
  /// The slope along a path that bends at the bounds.
  double slope_at(const Sample& sample, const Vector& direction) const;

  Sampler sample_;
  const Box& box_;
  Sample point_;
  Vector weights_;
  double negligible_gain_;
  double reach_ = 0;
};

}  // namespace spool::detail
