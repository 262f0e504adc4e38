// Values are drawn in float64, so that a model starts alike in both float types.
#include <cmath>
#include <spool/module.hpp>
#include <spool/ops/pointwise.hpp>
#include <spool/ops/random.hpp>

#include "runtime/text.hpp"

namespace spool::init {
namespace {

void check_spread(std::string_view what, double value) {
  if (!std::isfinite(value) || value < 0) detail::fail("{} must be finite and at least 0, but is {}", what, value);
}

Initializer uniform_with_variance(double variance) { return uniform(std::sqrt(3 * variance)); }
Initializer normal_with_variance(double variance) { return normal(std::sqrt(variance)); }

Initializer scaled_by_fans(Initializer (*distribution)(double), double (*variance)(Fans)) {
  return [=](const Var& key, const Shape& shape, Fans fans) { return distribution(variance(fans))(key, shape, fans); };
}

double fan_in_variance(Fans fans) { return 1 / (3 * fans.in); }
double glorot_variance(Fans fans) { return 2 / (fans.in + fans.out); }
double he_variance(Fans fans) { return 2 / fans.in; }

}  // namespace

Initializer constant(double value) {
  return [=](const Var&, const Shape& shape, Fans) { return Var(full(shape, value, float64)); };
}

Initializer uniform(double bound) {
  check_spread("init::uniform: the bound", bound);
  return
      [=](const Var& key, const Shape& shape, Fans) { return (2 * random_uniform(key, shape, float64) - 1) * bound; };
}

Initializer normal(double deviation) {
  check_spread("init::normal: the deviation", deviation);
  return [=](const Var& key, const Shape& shape, Fans) { return random_normal(key, shape, float64) * deviation; };
}

Initializer fan_in_uniform() { return scaled_by_fans(uniform_with_variance, fan_in_variance); }
Initializer glorot_uniform() { return scaled_by_fans(uniform_with_variance, glorot_variance); }
Initializer glorot_normal() { return scaled_by_fans(normal_with_variance, glorot_variance); }
Initializer he_uniform() { return scaled_by_fans(uniform_with_variance, he_variance); }
Initializer he_normal() { return scaled_by_fans(normal_with_variance, he_variance); }

}  // namespace spool::init
