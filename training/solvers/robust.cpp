#include "solvers/robust.hpp"

#include "runtime/text.hpp"

namespace spool::detail {

RobustLosses::RobustLosses(std::vector<RobustLoss> losses, std::size_t count) : losses_(std::move(losses)) {
  const auto size = static_cast<std::int64_t>(count);
  for (std::size_t i = 0; i < losses_.size(); ++i) {
    RobustLoss& loss = losses_[i];
    if (loss.end == RobustLoss().end) loss.end = size;
    if (!(loss.scale > 0 && std::isnormal(loss.scale * loss.scale)))
      fail("least_squares: robust loss {} has the scale {}, but it must be positive, with a finite square", i,
           loss.scale);
    if (loss.begin < 0 || loss.begin > loss.end || loss.end > size)
      fail("least_squares: robust loss {} covers the residuals from {} up to {}, but there are {}", i, loss.begin,
           loss.end, size);
    if (loss.block < 1 || (loss.end - loss.begin) % loss.block != 0)
      fail("least_squares: robust loss {} has blocks of {}, which do not divide its {} residuals", i, loss.block,
           loss.end - loss.begin);
  }
  std::erase_if(losses_, [](const RobustLoss& loss) { return loss.begin == loss.end; });
  std::ranges::sort(losses_, {}, &RobustLoss::begin);
  for (std::size_t i = 1; i < losses_.size(); ++i) {
    if (losses_[i].begin < losses_[i - 1].end)
      fail("least_squares: two robust losses cover residual {}", losses_[i].begin);
  }
}

RobustLosses::Shape RobustLosses::shape_at(const RobustLoss& loss, double square) {
  const double knee = loss.scale * loss.scale, ratio = square / knee;
  switch (loss.kind) {
    case RobustLoss::huber: {
      if (ratio <= 1) break;
      const double root = std::sqrt(ratio);
      return {knee * (2 * root - 1), 1 / root, -1 / (2 * root * square)};
    }
    case RobustLoss::soft_l1: {
      const double root = std::sqrt(1 + ratio);
      return {2 * square / (1 + root), 1 / root, -1 / (2 * root * (knee + square))};
    }
    case RobustLoss::cauchy: return {knee * std::log1p(ratio), 1 / (1 + ratio), -1 / ((1 + ratio) * (knee + square))};
  }
  return {square, 1, 0};
}

template <class Visit>
void RobustLosses::for_each_block(const Vector& residuals, const Visit& visit) const {
  std::int64_t next = 0;
  const auto plain_up_to = [&](std::int64_t end) {
    for (; next < end; ++next) {
      const double square = residuals[next] * residuals[next];
      visit(next, 1, square, Shape{square, 1, 0});
    }
  };
  for (const RobustLoss& loss : losses_) {
    for (plain_up_to(loss.begin); next < loss.end; next += loss.block) {
      double square = 0;
      for (std::int64_t i = next; i < next + loss.block; ++i) square += residuals[i] * residuals[i];
      visit(next, loss.block, square, shape_at(loss, square));
    }
  }
  plain_up_to(std::ssize(residuals));
}

// Steps are judged by differences of totals, so the sum is compensated.
double RobustLosses::total(const Vector& residuals) const {
  double total = 0, lost = 0;
  for_each_block(residuals, [&](std::int64_t, std::int64_t, double, const Shape& shape) {
    const double before = std::exchange(total, total + shape.value);
    lost += (std::max(before, shape.value) - total) + std::min(before, shape.value);
  });
  return std::isfinite(total) ? total + lost : total;
}

Vector RobustLosses::weights(const Vector& residuals) const {
  Vector weights(residuals.size());
  for_each_block(residuals, [&](std::int64_t first, std::int64_t count, double, const Shape& shape) {
    std::fill_n(weights.begin() + first, count, shape.slope);
  });
  return weights;
}

// An M-estimate has the covariance mean(ψ²) / mean(ψ')² · (JᵀJ)⁻¹, where ψ = ρ'·r. The model holds the weighted JᵀJ,
// which is about mean(ρ') times that matrix.
double RobustLosses::scatter(const Vector& residuals) const {
  double pulls = 0, weights = 0, stiffness = 0;
  for_each_block(residuals, [&](std::int64_t, std::int64_t count, double square, const Shape& shape) {
    pulls += shape.slope * shape.slope * square;
    weights += shape.slope * static_cast<double>(count);
    stiffness += shape.slope * static_cast<double>(count) + 2 * shape.curvature * square;
  });
  if (!(stiffness > 0)) return std::numeric_limits<double>::quiet_NaN();
  return pulls * (weights / stiffness) * (static_cast<double>(residuals.size()) / stiffness);
}

}  // namespace spool::detail
