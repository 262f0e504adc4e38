#include <cmath>
#include <spool/losses.hpp>
#include <spool/ops/reduce.hpp>

#include "op/var_access.hpp"
#include "runtime/text.hpp"
#include "tensor/dims.hpp"

namespace spool {

using namespace detail;

namespace {

void check_alike(std::string_view loss, const Var& prediction, const Var& target) {
  if (is_float(prediction.dtype()) && prediction.dtype() == target.dtype() && may_equal(dims(prediction), dims(target)))
    return;
  fail("{}: the prediction is {} and the target is {}, but they must be floats of one type and shape", loss,
       describe(prediction.dtype(), dims(prediction)), describe(target.dtype(), dims(target)));
}

Var reduced(const Var& losses, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  return reduction == Reduction::mean ? mean(losses) : sum(losses);
}

}  // namespace

Var mean_squared_error(const Var& prediction, const Var& target, Reduction reduction) {
  check_alike("mean_squared_error", prediction, target);
  return reduced(square(prediction - target), reduction);
}

Var mean_absolute_error(const Var& prediction, const Var& target, Reduction reduction) {
  check_alike("mean_absolute_error", prediction, target);
  return reduced(abs(prediction - target), reduction);
}

Var huber_loss(const Var& prediction, const Var& target, double delta, Reduction reduction) {
  check_alike("huber_loss", prediction, target);
  if (!std::isfinite(delta) || delta <= 0) fail("huber_loss: delta must be finite and above 0, but is {}", delta);
  const Var error = prediction - target;
  const Var size = abs(error);
  return reduced(where(size <= delta, 0.5 * square(error), delta * (size - 0.5 * delta)), reduction);
}

// Both terms are non-negative, so there is no cancellation. chain_mul() makes the loss of an infinite, correct logit 0
// and not NaN.
Var binary_cross_entropy(const Var& logits, const Var& target, Reduction reduction) {
  check_alike("binary_cross_entropy", logits, target);
  return reduced(chain_mul(target, softplus(-logits)) + chain_mul(1 - target, softplus(logits)), reduction);
}

}  // namespace spool
