// The layers that are one operator and its parameters.
#include <spool/layers.hpp>
#include <spool/ops.hpp>

#include "core/builtins.hpp"
#include "dispatch/parameters.hpp"
#include "layers/checks.hpp"
#include "modes/steps.hpp"

namespace spool {

using namespace detail;

namespace {

void add_scale_and_shift(const LayerChecks& check, std::int64_t width, double epsilon) {
  check.positive("the width", width);
  check.require(epsilon >= 0, "epsilon must be at least 0, but is {}", epsilon);
  check.part.add("weight", {width}, init::constant(1));
  check.part.add("bias", {width}, init::constant(0));
}

}  // namespace

Linear::Linear(Module part, std::int64_t inputs, std::int64_t outputs, const LinearOptions& options)
    : part_(std::move(part)), inputs_(inputs), bias_(options.bias) {
  const LayerChecks check{"Linear", part_};
  check.positive("inputs", inputs);
  check.positive("outputs", outputs);
  part_.add("weight", {inputs, outputs}, options.initializer,
            {static_cast<double>(inputs), static_cast<double>(outputs)});
  if (bias_) part_.add("bias", {outputs}, init::constant(0));
}

Var Linear::operator()(const Var& x) const {
  LayerChecks{"Linear", part_}.last_axis(x, inputs_);
  const Var y = matmul(x, part_["weight"]);
  return bias_ ? y + part_["bias"] : y;
}

Conv::Conv(Module part, std::int64_t inputs, std::int64_t outputs, const Shape& window, const ConvOptions& options)
    : part_(std::move(part)),
      window_{options.strides, options.pads, options.dilations, options.groups},
      bias_(options.bias) {
  const LayerChecks check{"Conv", part_};
  const std::int64_t groups = check.positive("groups", options.groups);
  check.require(check.positive("inputs", inputs) % groups == 0 && check.positive("outputs", outputs) % groups == 0,
                "{} inputs and {} outputs do not both divide into {} groups", inputs, outputs, groups);
  check.require(!window.empty(), "the window needs a size for each spatial axis");
  Shape shape = {outputs, inputs / groups};
  double taps = 1;
  for (const std::int64_t size : window) {
    shape.push_back(check.positive("the window's size", size));
    taps *= size;
  }
  part_.add("weight", shape, options.initializer, {taps * inputs / groups, taps * outputs / groups});
  if (bias_) part_.add("bias", {outputs}, init::constant(0));
}

Var Conv::operator()(const Var& x) const {
  Var y = conv(x, part_["weight"], window_);
  if (!bias_) return y;
  Shape per_channel(y.rank() - 1, 1);
  per_channel[0] = -1;
  return y + reshape(part_["bias"], per_channel);
}

Embedding::Embedding(Module part, std::int64_t count, std::int64_t width, const EmbeddingOptions& options)
    : part_(std::move(part)), padding_(options.padding) {
  const LayerChecks check{"Embedding", part_};
  check.require(!padding_ || (*padding_ >= 0 && *padding_ < count), "the padding index must be from 0 to {}, but is {}",
                count - 1, padding_.value_or(0));
  const auto initializer = [&](const Var& key, const Shape& shape, Fans fans) {
    const Var rows = options.initializer(key, shape, fans);
    return padding_ ? where(unsqueeze(arange(count) == *padding_, {1}), 0, rows) : rows;
  };
  part_.add("weight", {check.positive("the count", count), check.positive("the width", width)}, initializer,
            {static_cast<double>(count), static_cast<double>(width)});
}

Var Embedding::operator()(const Var& indices) const {
  const Var rows = op<"Gather">({part_["weight"], indices}, {{"axis", 0}, {"from_end", false}});
  return padding_ ? where(unsqueeze(indices == *padding_, {-1}), stop_gradient(rows), rows) : rows;
}

LayerNorm::LayerNorm(Module part, std::int64_t width, double epsilon)
    : part_(std::move(part)), width_(width), epsilon_(epsilon) {
  add_scale_and_shift({"LayerNorm", part_}, width, epsilon);
}

Var LayerNorm::operator()(const Var& x) const {
  LayerChecks{"LayerNorm", part_}.last_axis(x, width_);
  return layer_norm(x, part_["weight"], part_["bias"], -1, epsilon_);
}

BatchNorm::BatchNorm(Module part, std::int64_t channels, const BatchNormOptions& options)
    : part_(std::move(part)), options_(options) {
  const LayerChecks check{"BatchNorm", part_};
  check.fraction("momentum", options.momentum);
  add_scale_and_shift(check, channels, options.epsilon);
  part_.add_state("running_mean", zeros({channels}, part_.dtype()));
  part_.add_state("running_var", ones({channels}, part_.dtype()));
}

Var BatchNorm::operator()(const Var& x) const {
  const Var weight = part_["weight"], bias = part_["bias"];
  if (!part_.training() || part_.frozen())
    return batch_norm(x, weight, bias, part_["running_mean"], part_["running_var"], options_.epsilon);
  return batch_norm_step(x, weight, bias, part_.parameter("running_mean"), part_.parameter("running_var"),
                         options_.momentum, options_.epsilon);
}

Dropout::Dropout(Module part, double rate) : part_(std::move(part)), rate_(rate) {
  LayerChecks{"Dropout", part_}.fraction("the rate", rate);
  if (rate > 0) part_.add_state("key", part_.key());
}

Var Dropout::operator()(const Var& x) const {
  if (rate_ == 0 || !part_.training()) return detail::current_value(x);
  return dropout_step(x, part_.parameter("key"), rate_);
}

}  // namespace spool
