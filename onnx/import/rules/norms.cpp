// The normalisations. All but LRN compute in the input's own type, whatever stash_type asks for.
#include <spool/ops.hpp>

#include "import/rule.hpp"
#include "nn/moments.hpp"

namespace spool::detail::onnx {
namespace {

double epsilon_of(OnnxNode& node) { return node.number("epsilon", 1e-5); }

const Var& channelled_input(const OnnxNode& node) {
  if (node[0].rank() < 2) fail("the input has shape {}, but needs axes for the batch and the channels", dims(node[0]));
  return node[0];
}

// [batch, channels, everything else].
Var as_planes(const Var& x) { return reshape(x, {shape_of(x, 0, 2), extent(x, 2, x.rank())}); }

// Applies the node's scale and bias along axis 1.
Var scaled_and_shifted(const OnnxNode& node, const Var& x) {
  const auto along_channels = [&](std::size_t i) {
    if (!may_equal(dims(node[i]), {dims(x)[1]}))
      fail("input {} has shape {}, but must have {} elements", i, dims(node[i]), dims(x)[1]);
    return x.rank() == 2 ? node[i] : unsqueeze(node[i], axis_range(1, x.rank() - 1));
  };
  const Var scaled = x * along_channels(1);
  return scaled + along_channels(2);
}

Var standardized_rows(OnnxNode& node, const Var& x) { return op<"Standardize">({x}, {{"epsilon", epsilon_of(node)}}); }

// Before opset 14, asking for the statistics is what selects training.
Results lower_batch_normalization(OnnxNode& node) {
  const DType dtype = node[0].dtype();
  // A vector is a batch with one channel.
  const bool is_vector = node[0].rank() == 1;
  const auto as_given = [&](const Var& y) { return is_vector ? squeeze(y, {1}) : y; };
  Vars inputs = {is_vector ? unsqueeze(node[0], {1}) : node[0], cast(node[1], dtype), cast(node[2], dtype)};
  const Attrs attrs{{"epsilon", epsilon_of(node)}};
  const double momentum = node.number("momentum", 0.9);
  const bool training = node.opset() < 14 ? node.has_output(1) || node.has_output(2) : node.flag("training_mode");
  const auto is_tracked = [&](std::size_t i) { return node.is_running_statistic(i) && node[i].dtype() == dtype; };
  if (is_tracked(3) && is_tracked(4) && !node.is_read(1) && !node.is_read(2) && !node.is_read(3) && !node.is_read(4)) {
    if (training) node.note_training_mode();
    inputs.insert(inputs.end(), {node[3], node[4]});
    const Var y =
        builtin<"BatchNormalization">()(inputs, attrs.with("momentum", momentum).with("track_running_stats", true));
    // Nothing reads the further outputs, which only have to exist.
    return Vars{as_given(y), node[3], node[4], node[3], node[4]};
  }
  inputs.insert(inputs.end(), {cast(node.statistic(3), dtype), cast(node.statistic(4), dtype)});
  if (!training) return as_given(builtin<"BatchNormalization">()(inputs, attrs));
  const Vars results = builtin<"BatchNormalization">().apply_all(
      inputs, attrs.with("momentum", momentum).with("training_mode", true), 3);
  return Vars{as_given(results[0]), cast(results[1], node[3].dtype()), cast(results[2], node[4].dtype())};
}

Results lower_instance_normalization(OnnxNode& node) {
  const Var& x = channelled_input(node);
  return scaled_and_shifted(node, reshape_like(standardized_rows(node, as_planes(x)), x));
}

// The scale and the bias are per group before opset 21, and per channel from then on.
Results lower_group_normalization(OnnxNode& node) {
  node.ignore("stash_type");
  const Var& x = channelled_input(node);
  const std::int64_t groups = node.integer("num_groups");
  if (groups < 1 || (is_known(dims(x)[1]) && dims(x)[1] % groups != 0))
    fail("num_groups {} does not divide the channels of shape {}", groups, dims(x));
  const Var y = standardized_rows(node, reshape(x, {extent(x, 0), groups, extent(x, 1, x.rank()) / groups}));
  return node.opset() < 21 ? reshape_like(scaled_and_shifted(node, y), x)
                           : scaled_and_shifted(node, reshape_like(y, x));
}

Axes trailing_axes_of(OnnxNode& node) {
  return axis_range(OnnxNode::resolve(node.integer("axis", -1), node[0].rank()), node[0].rank());
}

Results lower_layer_normalization(OnnxNode& node) {
  node.ignore("stash_type");
  const Var& x = node[0];
  const Attrs attrs{{"axis", node.integer("axis", -1)}, {"epsilon", epsilon_of(node)}};
  const Var y = node.has_input(2) ? op<"LayerNormalization">({x, node[1], node[2]}, attrs)
                                  : op<"LayerNormalization">({x, node[1]}, attrs);
  if (!node.has_output(1) && !node.has_output(2)) return y;
  const DType stashed = node.dtype("stash_type", float32);
  const Moments moments(x, trailing_axes_of(node), epsilon_of(node));
  return Vars{y, cast(moments.mean(), stashed),
              cast(moments.unit / moments.scaled_deviation(epsilon_of(node)), stashed)};
}

Results lower_rms_normalization(OnnxNode& node) {
  node.ignore("stash_type");
  const Axes axes = trailing_axes_of(node);
  const double epsilon = epsilon_of(node);
  const Var unit = unit_for(sum(abs(stop_gradient(node[0])), axes, true), epsilon), x = node[0] * unit;
  return cast(x / sqrt(mean(square(x), axes, true) + epsilon * unit * unit), node[1].dtype()) * node[1];
}

// The mean over neighbouring channels is a pooling, once they are the last axis. No one unit would keep the squares
// of every window in range, so they are in float64, as Pow is anyway.
Results lower_local_response(OnnxNode& node) {
  const DType dtype = channelled_input(node).dtype();
  const Var x = is_float(dtype) ? cast(node[0], float64) : node[0];
  const std::int64_t size = node.integer("size");
  if (size < 1) fail("size is {}, but must be at least 1", size);
  const Attrs window{
      {"kernel_shape", Shape{size}}, {"pads", Shape{(size - 1) / 2, size / 2}}, {"count_include_pad", true}};
  const Var means = matrix_transpose(op<"AveragePool">({matrix_transpose(as_planes(square(x)))}, window));
  const Var base = reshape_like(means, x) * node.number("alpha", 1e-4) + node.number("bias", 1);
  return cast(x / pow(base, node.number("beta", 0.75)), dtype);
}

Results lower_lp_normalization(OnnxNode& node) {
  const std::int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) fail("p is {}, but must be 1 or 2", p);
  const Axes axes = {node.integer("axis", -1)};
  const Var x = node[0] * unit_for(sum(abs(stop_gradient(node[0])), axes, true), 0);
  const Var length = p == 1 ? sum(abs(x), axes, true) : norm(x, axes, true);
  return where(length == 0, 0, x / length);
}

Results lower_mean_variance_normalization(OnnxNode& node) {
  const double epsilon = node.opset() < 29 ? 1e-9 : node.number("epsilon", 1e-9F);
  const Var& x = node[0];
  const Axes axes = node.integers("axes", Shape{0, 2, 3});
  const Moments moments(x, axes.empty() ? axis_range(0, x.rank()) : axes, epsilon * epsilon);
  return (moments.scaled - moments.offset) / (sqrt(moments.scaled_variance) + epsilon * moments.unit);
}

}  // namespace

Rules norm_rules() {
  return {
      {"BatchNormalization",
       {5},
       lower_batch_normalization,
       "It [uses the batch only in training](onnx.md#training-mode). Nothing may read `saved_mean` or `saved_var`"},
      {"GroupNormalization", {3}, lower_group_normalization},
      {"InstanceNormalization", {3}, lower_instance_normalization, {}, 6},
      {"LRN", {1}, lower_local_response, {}, 1},
      {"LayerNormalization", {2, 3}, lower_layer_normalization},
      {"LpNormalization", {1}, lower_lp_normalization, {}, 1},
      {"MeanVarianceNormalization", {1}, lower_mean_variance_normalization},
      {"RMSNormalization", {2}, lower_rms_normalization},
  };
}

}  // namespace spool::detail::onnx
