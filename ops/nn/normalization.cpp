#include <spool/ops/nn.hpp>

#include "core/axis_labels.hpp"
#include "core/batching.hpp"
#include "nn/moments.hpp"
#include "nn/row_kernel.hpp"
#include "nn/rows_emit.hpp"

namespace spool {
namespace detail {
namespace {

Vars lower_standardize_gradient(const Call& call) {
  const Var &g = call[0], &x = call[1];
  const Var y = op<"Standardize">({x}, call.attrs);
  const Var centred = g - mean(g, -1, true) - chain_mul(mean(chain_mul(g, y), -1, true), y);
  const double epsilon = call.number("epsilon");
  const Moments moments(x, {-1}, epsilon);
  return {chain_mul(centred, moments.unit / moments.scaled_deviation(epsilon))};
}

Vars lower_layer_norm(const Call& call) {
  const Var& x = call[0];
  const std::int64_t axis = call.axis();
  const Attrs attrs{{"epsilon", call.number("epsilon")}};
  const Var rows = axis + 1 == call.rank() ? x : flatten(x, static_cast<int>(axis));
  const Var scaled = reshape_like(op<"Standardize">({rows}, attrs), x) * call[1];
  return {call.size() > 2 ? scaled + call[2] : scaled};
}

Types infer_layer_norm(const Call& call) {
  call.axis();
  call.require(may_equal(broadcast_inputs(call), call.shape()), "the scale or the bias is larger than x, of shape {}",
               call.shape());
  return same_as_input(call);
}

Vars lower_batch_norm(const Call& call) {
  const Var& x = call[0];
  const bool training = call.flag("training_mode");
  call.require(call.rank() >= 2, "x has shape {}, but needs axes for the batch and the channels", call.shape());
  call.require(training || call.outputs == 1, "has {} outputs, but only one outside of training_mode", call.outputs);
  for (std::size_t i = 1; i < call.size(); ++i) {
    call.require(may_equal(call.shape(i), {call.shape()[1]}),
                 "input {} has shape {}, which does not fit the channels of {}", i, call.shape(i), call.shape());
  }
  const Axes others = concatenated({0}, axis_range(2, call.rank()));
  const double epsilon = call.number("epsilon"), momentum = call.number("momentum");
  const auto per_channel = [&](const Var& values) { return unsqueeze(values, others); };
  const bool tracks = call.flag("track_running_stats");
  call.require(!training || !tracks, "track_running_stats is only for outside of training_mode");
  if (!training) {
    const Var centre = tracks ? stop_gradient(call[3]) : call[3], spread = tracks ? stop_gradient(call[4]) : call[4];
    const Var shift = per_channel(call[2]), factor = per_channel(call[1] / sqrt(spread + epsilon));
    return {(x - per_channel(centre)) * factor + shift};
  }
  const Moments moments(x, others, epsilon);
  const Var deviation = moments.scaled_deviation(epsilon), factor = per_channel(call[1]) / deviation;
  const Var bias = per_channel(call[2]), shift = bias - moments.offset * factor;
  const auto blended = [&](const Var& running, const Var& own) {
    return momentum * running + (1 - momentum) * squeeze(own, others);
  };
  return {moments.scaled * factor + shift, blended(call[3], moments.mean()), blended(call[4], moments.variance())};
}

}  // namespace

OpList normalization_operators() {
  const AttrSpec epsilon = number_attr("epsilon", 1e-5);
  return {
      {.name = "Standardize",
       .doc = "(x - mean) / √(variance + epsilon) along the last axis.",
       .signature = "x",
       .types = kFloats,
       .attrs = {epsilon},
       .infer = infer_rows,
       .execution = {.bind =
                         [](const Call& call, const Types&) {
                           return bind_rows(call, &RowKernels::standardize, call.number("epsilon"));
                         },
                     .emit = emit_standardize},
       .derivative = {.saves_inputs = {0}, .vjp = first_input([](const Backward& call) {
                                             return op<"StandardizeGradient">({call.cotangent(), call[0]}, call.attrs);
                                           })},
       .batch = batch_as_leading_axis,
       .structure = {.kind = Structure::linewise, .axes = axes_mixing_last}},
      {.name = "StandardizeGradient",
       .doc = "The cotangent of Standardize's input.",
       .signature = "dY, X",
       .inputs = {2},
       .types = kFloats,
       .attrs = {epsilon},
       .infer = infer_rows,
       .execution = {.bind =
                         [](const Call& call, const Types&) {
                           return bind_rows(call, &RowKernels::standardize_gradient, call.number("epsilon"));
                         },
                     .emit = emit_standardize_gradient},
       .lower = lower_standardize_gradient,
       .batch = batch_as_leading_axis,
       .structure = {.axes = axes_mixing_last}},
      {.name = "LayerNormalization",
       .doc =
           "x standardised over the axes from `axis` on, then scaled and shifted. stash_type is accepted and ignored.",
       .signature = "x, scale, [bias]",
       .inputs = {2, 3},
       .types = kFloats,
       .attrs = {integer_attr("axis", -1), epsilon, integer_attr("stash_type", 1)},
       .infer = infer_layer_norm,
       .lower = lower_layer_norm},
      {.name = "BatchNormalization",
       .doc = "Each channel standardised, scaled and shifted. In training_mode it uses the batch's own statistics, and "
              "also gives the new running mean and variance. With track_running_stats, no gradient reaches the "
              "statistics, and training_graph() updates them.",
       .signature = "x, scale, bias, mean, variance",
       .inputs = {5},
       .outputs = {1, 3},
       .types = kFloats,
       .attrs = {epsilon, number_attr("momentum", 0.9), flag_attr("training_mode", false),
                 flag_attr("track_running_stats", false)},
       .lower = lower_batch_norm},
  };
}

}  // namespace detail

using namespace detail;

Var layer_norm(const Operand& x, const Operand& scale, const Operand& bias, int axis, double epsilon) {
  return invoke(builtin<"LayerNormalization">(), {&x, &scale, &bias}, {{"axis", axis}, {"epsilon", epsilon}});
}

Var batch_norm(const Operand& x, const Operand& scale, const Operand& bias, const Operand& mean,
               const Operand& variance, double epsilon) {
  return invoke(builtin<"BatchNormalization">(), {&x, &scale, &bias, &mean, &variance}, {{"epsilon", epsilon}});
}

BatchNormStep batch_norm_training(const Operand& x, const Operand& scale, const Operand& bias,
                                  const Operand& running_mean, const Operand& running_variance, double momentum,
                                  double epsilon) {
  const Vars results = builtin<"BatchNormalization">().apply_all(
      Vars{var_of(x), var_of(scale), var_of(bias), var_of(running_mean), var_of(running_variance)},
      {{"epsilon", epsilon}, {"momentum", momentum}, {"training_mode", true}}, 3);
  return {results[0], results[1], results[2]};
}

}  // namespace spool
