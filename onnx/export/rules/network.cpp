// Convolution, pooling, softmax and normalisation.
#include <spool/ops/linalg.hpp>

#include "export/windows.hpp"

namespace spool::detail::exporting {
namespace {

// Conv or one of its gradients. As products, its values are matrices for each image and group.
struct Convolution {
  Convolution(const Export& node, Var image, Var weights)
      : x(std::move(image)),
        w(std::move(weights)),
        placement(node, x, part(dims(w), 2, w.rank())),
        groups(node.integer("group") > 0 ? Var(to_tensor({node.integer("group")}))
                                         : max(extent(x, 1) / max(extent(w, 1), 1), 1)),
        native_groups(node.dtype() == float32 ? known_integer(groups) : std::nullopt) {}

  Var filter_matrices() const { return reshape(w, {groups, extent(w, 0) / groups, extent(w, 1, w.rank())}); }
  Var tap_matrices(const Taps& taps) const {
    const Var read = taps.read(x);
    return reshape(read, {extent(x, 0), groups, extent(w, 1, w.rank()), extent(read, 3)});
  }
  Var result_matrices(const Var& y) const {
    return reshape(y, {extent(y, 0), groups, extent(w, 0) / groups, extent(y, 2, y.rank())});
  }

  Var x, w;
  Placement placement;
  Var groups;
  /// Empty if ONNX's own operators cannot be used: ONNX Runtime has them only in float32.
  std::optional<std::int64_t> native_groups;
};

Outputs export_conv(const Export& node) {
  const Convolution conv(node, node[0], node[1]);
  if (const auto attrs = conv.placement.attributes(); attrs && conv.native_groups)
    return node.as("Conv", node.from(0), attrs->with("group", *conv.native_groups));
  if (node.size() > 2) return lowered(node);
  return reshape(matmul(conv.filter_matrices(), conv.tap_matrices(Taps(conv.placement, conv.x))),
                 {extent(conv.x, 0), extent(conv.w, 0), conv.placement.counts});
}

Outputs export_conv_input_gradient(const Export& node) {
  const Convolution conv(node, node[2], node[1]);
  const Placement& at = conv.placement;
  if (!conv.native_groups) {
    const Var taps = matmul(matrix_transpose(conv.filter_matrices()), conv.result_matrices(node[0]));
    return Taps(at, conv.x).spread(reshape(taps, {shape_of(conv.x, 0, 2), product(at.window.kernel), extent(taps, 3)}));
  }
  // With the most output padding, the result covers the padded image whatever its size.
  Shape spare = at.window.strides;
  for (Dim& amount : spare) --amount;
  const Var padded = node.emit("ConvTranspose", {node[0], conv.w},
                               {float32, concatenated(part(dims(conv.x), 0, 2), fresh_symbols(spare.size()))},
                               {{"strides", at.window.strides},
                                {"dilations", at.window.dilations},
                                {"group", *conv.native_groups},
                                {"output_padding", spare}});
  return op<"Slice">({padded, at.before, at.before + at.sizes}, {{"axes", axis_range(2, node.rank())}});
}

Outputs export_conv_weight_gradient(const Export& node) {
  const Convolution conv(node, node[1], node[2]);
  const Var taps = conv.tap_matrices(Taps(conv.placement, conv.x));
  return reshape_like(sum(matmul(conv.result_matrices(node[0]), matrix_transpose(taps)), 0), conv.w);
}

Placement pool_placement(const Export& node) { return {node, node.inputs.back(), node.integers("kernel_shape")}; }
Taps pool_taps(const Export& node) { return {pool_placement(node), node.inputs.back()}; }

// ONNX Runtime pools float32 over up to three axes, with less padding than a window has taps.
std::optional<Attrs> pool_attributes(const Export& node) {
  const Placement placement = pool_placement(node);
  const Window& window = placement.window;
  if (node.dtype() != float32 || window.rank() > 3) return {};
  for (std::size_t axis = 0; axis < window.rank(); ++axis) {
    if (std::max(window.before[axis], window.after[axis]) >= window.kernel[axis]) return {};
  }
  return placement.attributes();
}

Outputs export_max_pool_select(const Export& node) {
  const Taps taps = pool_taps(node);
  return taps.unflattened(gather_elements(planes(node[0]), taps.argmax_positions(), 2));
}

// ONNX Runtime's MaxPool skips NaN, and never gives -infinity. A second pool finds the windows that must give either.
Outputs export_max_pool(const Export& node) {
  const Var& x = node[0];
  const std::optional<Attrs> attrs = pool_attributes(node);
  if (!attrs) return export_max_pool_select(node);
  const Var kinds = node.as("MaxPool", {where(is_nan(x), 1, where(x == -kInfinity, -1, zeros({})))}, *attrs)[0];
  return where(kinds == 0, node.as("MaxPool", {x}, *attrs)[0], where(kinds > 0, kNaN, full({}, -kInfinity)));
}

Outputs export_max_pool_gradient(const Export& node) {
  const Taps taps = pool_taps(node);
  return taps.scattered(taps.argmax_positions(), planes(node[0]));
}

Outputs export_average_pool(const Export& node) {
  const bool with_padding = node.flag("count_include_pad");
  if (const std::optional<Attrs> attrs = pool_attributes(node))
    return node.as("AveragePool", {node[0]}, attrs->with("count_include_pad", with_padding));
  const Taps taps = pool_taps(node);
  return taps.unflattened(sum(taps.read(node[0]), 2) / taps.count(with_padding));
}

Outputs export_average_pool_gradient(const Export& node) {
  const Taps taps = pool_taps(node);
  return taps.spread(unsqueeze(planes(node[0]) / taps.count(node.flag("count_include_pad")), {2}));
}

Outputs export_softmax(const Export& node) { return node.as(node.op.name, {node[0]}, {{"axis", node.axis()}}); }

// ONNX Runtime takes the logarithm in float32, whatever the type.
Outputs export_log_softmax(const Export& node) {
  if (node.dtype() == float32) return export_softmax(node);
  const Axes axes = {node.axis()};
  Type kept = node.type();
  kept.shape[axes[0]] = 1;
  const Var shifted = node[0] - node.emit("ReduceMax", {node[0], to_tensor(axes)}, kept);
  return shifted - log(sum(exp(shifted), axes, true));
}

Outputs export_cross_entropy(const Export& node) {
  return -squeeze(gather_elements(log_softmax(node[0]), unsqueeze(node[1], {-1}), -1), {-1});
}

Outputs export_standardize(const Export& node) {
  const Var centred = node[0] - mean(node[0], -1, true);
  return centred / sqrt(mean(square(centred), -1, true) + node.number("epsilon"));
}

// In ONNX epsilon is a float32, and so are the statistics.
Outputs export_layer_norm(const Export& node) {
  const Shape row = part(node.shape(), node.axis(), node.rank());
  if (node.dtype() != float32 || node.shape(1) != row || node.shape(node.size() - 1) != row) return lowered(node);
  return node.as("LayerNormalization", node.from(0), {{"axis", node.axis()}, {"epsilon", node.number("epsilon")}});
}

Outputs export_batch_norm(const Export& node) {
  if (node.dtype() != float32 || node.flag("training_mode")) return lowered(node);
  const Attrs attrs{{"epsilon", node.number("epsilon")}};
  return node.as("BatchNormalization", node.from(0),
                 node.flag("track_running_stats") ? attrs.with("momentum", node.number("momentum")) : attrs);
}

// Runtimes accept no ratio of 1, even outside of training.
Outputs export_dropout(const Export& node) {
  const auto ratio = static_cast<float>(node.number("ratio"));
  return ratio < 1 ? Outputs(node.as("Dropout", {node[0], scalar(ratio)})) : lowered(node);
}

Outputs export_conv_transpose(const Export& node) {
  return node.dtype() == float32 ? node.as("ConvTranspose", node.from(0), node.attrs) : lowered(node);
}

}  // namespace

Rules network_rules() {
  return {
      {"AveragePool", export_average_pool},
      {"AveragePoolGradient", export_average_pool_gradient},
      {"BatchNormalization", export_batch_norm},
      {"Conv", export_conv},
      {"ConvInputGradient", export_conv_input_gradient},
      {"ConvTranspose", export_conv_transpose},
      {"ConvWeightGradient", export_conv_weight_gradient},
      {"CrossEntropy", export_cross_entropy},
      {"CrossEntropyGradient", lowered},
      {"Dropout", export_dropout},
      {"LayerNormalization", export_layer_norm},
      {"LogSoftmax", export_log_softmax},
      {"MaxPool", export_max_pool},
      {"MaxPoolGradient", export_max_pool_gradient},
      {"MaxPoolSelect", export_max_pool_select},
      {"Softmax", export_softmax},
      {"SoftmaxCrossEntropyLoss", lowered},
      {"SoftmaxGradient", lowered},
      {"Standardize", export_standardize},
      {"StandardizeGradient", lowered},
  };
}

}  // namespace spool::detail::exporting
