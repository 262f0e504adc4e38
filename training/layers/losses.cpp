#include <cmath>
#include <spool/losses.hpp>

#include "core/builtins.hpp"
#include "core/shapes.hpp"
#include "nn/padding_label.hpp"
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

Var cross_entropy(const Var& scores, const Var& labels, const CrossEntropyOptions& options) {
  const auto& [axis, weights, smoothing, ignored, reduction] = options;
  const int rank = scores.rank();
  if (rank < 2 || axis < -rank || axis >= rank)
    fail("cross_entropy: scores of shape {} need an axis for the batch, and the class axis {}", dims(scores), axis);
  if (!(smoothing >= 0 && smoothing <= 1)) fail("cross_entropy: smoothing must be from 0 to 1, but is {}", smoothing);

  const int classes = (axis + rank) % rank;
  Vars inputs{classes == 1 ? scores : move_axis(scores, classes, 1), labels};
  if (weights.defined()) inputs.push_back(weights);
  const auto label_losses = [&](Reduction how) {
    const std::string name = how == Reduction::sum ? "sum" : "none";
    const Attrs attrs = how == Reduction::mean ? Attrs() : Attrs{{"reduction", name}};
    return builtin<"SoftmaxCrossEntropyLoss">()(inputs,
                                                options.ignored ? attrs.with("ignore_index", *options.ignored) : attrs);
  };
  if (smoothing == 0) return label_losses(reduction);

  const Var own = label_losses(Reduction::none);
  const Var left_out = ignored ? labels == *ignored : labels != labels;
  const Var logs = log_softmax(classes == rank - 1 ? scores : move_axis(scores, classes, -1));
  const Var spread = where(left_out, 0, mean(weights.defined() ? chain_mul(weights, logs) : logs, -1));
  const Var losses = (1 - smoothing) * own - smoothing * spread;
  if (reduction != Reduction::mean) return reduced(losses, reduction);
  const Var counts = weights.defined() ? gather(weights, where(left_out, 0, labels)) : Var(ones({}, scores.dtype()));
  return sum(losses) / sum(where(left_out, 0, counts));
}

Var next_tokens(const Var& tokens) {
  if (tokens.rank() != 2 || !kIndices.has(tokens.dtype()))
    fail("next_tokens: the tokens must be integers [batch, tokens], but are {}",
         describe(tokens.dtype(), dims(tokens)));
  return pad(tokens, {0, -1}, {0, 1}, Padding::constant, kPaddingLabel);
}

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
