// Dropout and the random operators. Their numbers come from spool's generator, so no other runtime gives the same.
#include <spool/ops/random.hpp>

#include "core/builtins.hpp"
#include "import/rule.hpp"

namespace spool::detail::onnx {
namespace {

// The ratio and the mode may be inputs, and the mask may be read.
Results dropout_as_written(OnnxNode& node, const Var& ratio, const Var& training) {
  const Var& x = node[0];
  const Var share = where(training, cast(ratio, x.dtype()), 0);
  const Var kept = random_uniform(node.key(), shape_of(x), x.dtype()) >= share;
  return Vars{where(kept, x / (1 - share), 0), kept};
}

Results lower_dropout(OnnxNode& node) {
  const Var& x = node[0];
  const double fallback = node.number("ratio", 0.5);
  const std::optional<Tensor> ratio = node.has_input(1) ? node.known(1) : scalar(fallback);
  const std::optional<Tensor> training = node.has_input(2) ? node.known(2) : scalar(false);
  const bool may_drop = (!training || training->item() != 0) && (!ratio || ratio->item() != 0);
  if (may_drop && (!ratio || !training || node.is_read(1)))
    return dropout_as_written(node, ratio ? Var(*ratio) : node[1], node[2]);
  node.ignore("seed");
  if (may_drop) node.note_training_mode();
  const Var mask = node.has_output(1) ? filled(1, node.opset() < 10 ? x.dtype() : boolean, shape_of(x)) : Var();
  if (!ratio || ratio->item() == 0 || node.is_read(1)) return Vars{x, mask};
  return Vars{op<"Dropout">({x}, {{"ratio", ratio->item()}}), mask};
}

Var shifted(const Var& draws, double scale, double shift) {
  return scale == 1 && shift == 0 ? draws : draws * scale + shift;
}

Var uniform(OnnxNode& node, const Sizes& shape, DType dtype) {
  const double low = node.number("low", 0), high = node.number("high", 1);
  return shifted(random_uniform(node.key(), shape, dtype), high - low, low);
}

Var normal(OnnxNode& node, const Sizes& shape, DType dtype) {
  const double mean = node.number("mean", 0), deviation = node.number("scale", 1);
  return shifted(random_normal(node.key(), shape, dtype), deviation, mean);
}

template <Var (*Draw)(OnnxNode&, const Sizes&, DType)>
Results lower_shaped(OnnxNode& node) {
  const Shape shape = node.integers("shape");
  return Draw(node, shape, node.dtype("dtype", float32));
}

template <Var (*Draw)(OnnxNode&, const Sizes&, DType)>
Results lower_like(OnnxNode& node) {
  return Draw(node, shape_of(node[0]), node.dtype("dtype", node[0].dtype()));
}

Results lower_bernoulli(OnnxNode& node) {
  const Var& p = node[0];
  return cast(random_uniform(node.key(), shape_of(p), p.dtype()) < p, node.dtype("dtype", p.dtype()));
}

// The class with the largest sum of its logit and Gumbel noise has the softmax's distribution.
Results lower_multinomial(OnnxNode& node) {
  const Var& logits = node[0];
  if (logits.rank() != 2) fail("the input has shape {}, but must be [batch, classes]", dims(logits));
  const std::int64_t samples = node.integer("sample_size", 1);
  if (samples < 0) fail("sample_size is {}", samples);
  const Var draws = random_uniform(node.key(), {extent(logits, 0), samples, extent(logits, 1)}, float64);
  return cast(argmax(unsqueeze(cast(logits, float64), {1}) - log(-log(draws)), 2), node.dtype("dtype", int32));
}

}  // namespace

Rules random_rules() {
  return {
      {"Bernoulli", {1}, lower_bernoulli},
      {"Dropout", {1, 3}, lower_dropout, "It [drops only in training](onnx.md#training-mode)", 7},
      {"Multinomial", {1}, lower_multinomial, {}, 7},
      {"RandomNormal", {0}, lower_shaped<normal>, {}, 1},
      {"RandomNormalLike", {1}, lower_like<normal>, {}, 1},
      {"RandomUniform", {0}, lower_shaped<uniform>, {}, 1},
      {"RandomUniformLike", {1}, lower_like<uniform>, {}, 1},
  };
}

}  // namespace spool::detail::onnx
