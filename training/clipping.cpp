// Limiting gradients before a step.
#include <cmath>
#include <spool/ops/reduce.hpp>
#include <spool/optimizers.hpp>

#include "runtime/text.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace {

void check_limit(std::string_view function, double limit) {
  if (!(limit > 0)) detail::fail("{}: the limit must be above 0, but is {}", function, limit);
}

// A gradient times `unit`, a power of two that keeps the sum of its squares in range.
struct ScaledGradient {
  explicit ScaledGradient(const Var& gradient) {
    const DType dtype = gradient.dtype();
    const double largest =
        detail::by_float_type<double>(dtype, std::numeric_limits<float>::max(), std::numeric_limits<double>::max());
    const Var fits = sum(square(gradient)) < detail::by_float_type(dtype, 0x1p120, 0x1p1000);
    const Var own_unit = where(fits, ones({}, dtype), detail::by_float_type(dtype, 0x1p-80, 0x1p-600));
    values = clip(gradient, -largest, largest) * own_unit;
    unit = cast(own_unit, float64);
  }

  Var values;
  /// In float64.
  Var unit;
};

}  // namespace

Vars clip_gradient_norm(const Vars& gradients, double limit) {
  check_limit("clip_gradient_norm", limit);
  if (std::isinf(limit)) return gradients;
  // The joint norm is kept times this, because it may be beyond even float64.
  constexpr double kShrink = 0x1p-64;
  std::vector<ScaledGradient> scaled;
  Var total = scalar(0.0);
  for (const Var& gradient : gradients) {
    if (!gradient.defined()) continue;
    const ScaledGradient& own = scaled.emplace_back(gradient);
    total = hypot(total, sqrt(cast(sum(square(own.values)), float64)) * (kShrink / own.unit));
  }
  const Var ratio = min(limit / (total + 1e-6 * kShrink), 1 / kShrink);
  Vars clipped;
  auto own = scaled.begin();
  for (const Var& gradient : gradients) {
    clipped.push_back(gradient.defined() ? own->values * cast(ratio * (kShrink / own->unit), gradient.dtype()) : Var());
    if (gradient.defined()) ++own;
  }
  return clipped;
}

Vars clip_gradient_values(const Vars& gradients, double limit) {
  check_limit("clip_gradient_values", limit);
  Vars clipped;
  for (const Var& gradient : gradients) clipped.push_back(gradient.defined() ? clip(gradient, -limit, limit) : Var());
  return clipped;
}

}  // namespace spool
