// Convolution and pooling.
#include "import/rules/windows.hpp"

#include <spool/ops.hpp>

namespace spool::detail::onnx {
namespace {

Axes spatial_axes_of(const Var& x) {
  if (x.rank() < 3) fail("the input has shape {}, but needs axes for the batch, the channels and space", dims(x));
  return axis_range(2, x.rank());
}

// An attribute with `repeats` entries for each spatial axis.
Tensor spatial_list(OnnxNode& node, std::string_view name, Dim fallback, std::size_t repeats = 1) {
  const std::size_t length = repeats * spatial_axes_of(node[0]).size();
  const Shape values = node.integers(name, Shape(length, fallback));
  if (values.size() != length) fail("{} {} must have {} entries", name, values, length);
  return to_tensor(values);
}

Attrs with_lists(Attrs attrs, OnnxNode& node, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (node.has(name)) attrs = attrs.with(name, node.integers(name));
  }
  return attrs;
}

// Some exporters write pads of zero beside auto_pad.
Attrs window_placement(OnnxNode& node) {
  Attrs attrs = with_lists({}, node, {"dilations", "kernel_shape", "strides"});
  const Shape pads = node.integers("pads", Shape());
  if (pads != Shape(pads.size(), 0)) attrs = attrs.with("pads", pads);
  const std::string automatic = node.text("auto_pad", "NOTSET");
  return automatic == "NOTSET" ? attrs : attrs.with("auto_pad", automatic);
}

Attrs with_group(const Attrs& attrs, OnnxNode& node) {
  const std::int64_t group = node.integer("group", 1);
  if (group < 1) fail("group is {}", group);
  return group == 1 ? attrs : attrs.with("group", group);
}

Vars convolution_operands(const OnnxNode& node) {
  return node.has_input(2) ? Vars{node[0], node[1], node[2]} : Vars{node[0], node[1]};
}

Results lower_conv(OnnxNode& node) {
  return builtin<"Conv">()(convolution_operands(node), convolution_attributes(node));
}

// An output of a given size is cut from the whole one. If that is too short, zeros follow it.
Results lower_conv_transpose(OnnxNode& node) {
  const Attrs attrs = with_group(with_lists({}, node, {"dilations", "kernel_shape", "strides"}), node);
  const std::string automatic = node.text("auto_pad", "NOTSET");
  const bool same = automatic == "SAME_UPPER" || automatic == "SAME_LOWER";
  if (!same && automatic != "NOTSET" && automatic != "VALID") fail("auto_pad \"{}\" is not supported", automatic);
  if (!same && !node.has("output_shape"))
    return builtin<"ConvTranspose">()(convolution_operands(node), with_lists(attrs, node, {"output_padding", "pads"}));

  node.ignore("pads");
  const Axes axes = spatial_axes_of(node[0]);
  const Var whole = op<"ConvTranspose">({node[0], node[1]}, attrs);
  const Var wanted = node.has("output_shape") ? Var(spatial_list(node, "output_shape", 0))
                                              : shape_of(node[0], 2) * spatial_list(node, "strides", 1);
  const Var excess = shape_of(whole, 2) - wanted;
  const Var total = max(excess + spatial_list(node, "output_padding", 0), 0);
  const Var before = automatic == "SAME_UPPER" ? total / 2 : total - total / 2;
  const Var y = op<"Pad">({whole, concat({-before, before - excess}), zeros({}, whole.dtype()), to_tensor(axes)});
  return node.has_input(2) ? y + unsqueeze(node[2], axis_range(1, y.rank() - 1)) : y;
}

Attrs pool_placement(OnnxNode& node) {
  const Attrs attrs = window_placement(node);
  return node.flag("ceil_mode") ? attrs.with("ceil_mode", true) : attrs;
}

// Each element's position in the flattened tensor, whose spatial axes may be in reverse order.
Var flat_positions(const Var& x, bool column_major) {
  Axes order = axis_range(0, x.rank());
  if (column_major) std::reverse(order.begin() + 2, order.end());
  return transpose(reshape(arange(extent(x, 0, x.rank())), shape_of(transpose(x, order))), order);
}

Results lower_max_pool(OnnxNode& node) {
  const Var& x = node[0];
  const Attrs attrs = pool_placement(node);
  const bool column_major = node.flag("storage_order");
  const Var y = op<"MaxPool">({x}, attrs);
  if (!node.has_output(1)) return y;
  // Only floats can be selected, and float64 holds any position exactly.
  const Var argmax_positions =
      op<"MaxPoolSelect">({cast(flat_positions(x, column_major), float64), cast(x, float64)}, attrs);
  return Vars{y, cast(argmax_positions, int64)};
}

Results lower_max_unpool(OnnxNode& node) {
  if (node.has_input(2)) fail("the input \"output_shape\" is not supported");
  if (!node.has("kernel_shape")) fail("the attribute \"kernel_shape\" is missing");
  const Var& x = node[0];
  const Vars pads = split(spatial_list(node, "pads", 0, 2), 2);
  const Var space = (shape_of(x, 2) - 1) * spatial_list(node, "strides", 1) + spatial_list(node, "kernel_shape", 1);
  const Var blank = filled(0, x.dtype(), {shape_of(x, 0, 2), space - pads[0] - pads[1]});
  return reshape_like(scatter(reshape(blank, {-1}), reshape(node[1], {-1}), reshape(x, {-1})), blank);
}

Results lower_average_pool(OnnxNode& node) {
  const Attrs attrs = pool_placement(node);
  const bool counts_padding = node.flag("count_include_pad");
  const Var y = op<"AveragePool">({node[0]}, counts_padding ? attrs.with("count_include_pad", true) : attrs);
  // Where a window overhangs the padding, the current version counts that part as padding too. PyTorch does not.
  if (!counts_padding || !attrs.find("ceil_mode") || attrs.find("auto_pad") || node.opset() < 22 ||
      node.producer() == "pytorch")
    return y;
  const Tensor axes = to_tensor(spatial_axes_of(y));
  const Var none = zeros_like(axes), overhang = Var(spatial_list(node, "strides", 1)) - 1;
  const Var amounts = spatial_list(node, "pads", 0, 2) + concat({none, overhang});
  const Var padded = op<"Pad">({node[0], amounts, zeros({}, y.dtype()), axes});
  const Var means = op<"AveragePool">({padded}, attrs.without("pads").without("ceil_mode"));
  return op<"Slice">({means, none, shape_of(y, 2), axes});
}

// The p-norm, from a function that sums. Its gradient at zero is 0.
template <class Total>
Var pooled_norm(OnnxNode& node, const Total& total) {
  const std::int64_t p = node.integer("p", 2);
  if (p < 1) fail("p is {}, but must be at least 1", p);
  const Var sums = total(pow(abs(node[0]), p));
  return where(sums == 0, 0, pow(sums, 1 / static_cast<double>(p)));
}

Results lower_lp_pool(OnnxNode& node) {
  if (node.flag("ceil_mode")) fail("ceil_mode is not supported");
  const Attrs attrs = window_placement(node).with("count_include_pad", true);
  return pooled_norm(node, [&](const Var& powers) {
    const Var means = op<"AveragePool">({powers}, attrs);
    return means * product(node.integers("kernel_shape"));
  });
}

Results lower_global_lp_pool(OnnxNode& node) {
  return pooled_norm(node, [](const Var& powers) { return sum(powers, spatial_axes_of(powers), true); });
}

Results lower_global_average_pool(OnnxNode& node) { return mean(node[0], spatial_axes_of(node[0]), true); }

Results lower_global_max_pool(OnnxNode& node) {
  return reduce_max(node[0], spatial_axes_of(node[0]), true, Ties::first);
}

}  // namespace

Attrs convolution_attributes(OnnxNode& node) { return with_group(window_placement(node), node); }

Rules window_rules() {
  return {
      {"AveragePool",
       {1},
       lower_average_pool,
       "From opset 22, `count_include_pad` also counts the overhang that `ceil_mode` adds, as ONNX's reference does, "
       "unless PyTorch wrote the model",
       1},
      {"Conv", {2, 3}, lower_conv, {}, 1},
      {"ConvTranspose", {2, 3}, lower_conv_transpose, "`output_padding` must be below the strides", 1},
      {"GlobalAveragePool", {1}, lower_global_average_pool, {}, 1},
      {"GlobalLpPool", {1}, lower_global_lp_pool, {}, 2},
      {"GlobalMaxPool", {1}, lower_global_max_pool, {}, 1},
      {"LpPool", {1}, lower_lp_pool, "No `ceil_mode`", 2},
      {"MaxPool", {1}, lower_max_pool, {}, 1},
      {"MaxUnpool", {2, 3}, lower_max_unpool, "No `output_shape`"},
  };
}

}  // namespace spool::detail::onnx
