// Operators that move elements about, and their gradients.
#include "export/rule.hpp"

namespace spool::detail::exporting {
namespace {

Outputs first_input(const Export& node) { return node[0]; }

// ONNX counts a negative index from the end. Where that is an error, the model asks for a position past the end.
Outputs export_gather(const Export& node) {
  if (node.flag("from_end")) return mapped(node);
  const Var beyond = cast(squeeze(extent(node[0], node.axis()), {0}), node.dtype(1));
  return node.as(node.op.name, {node[0], where(node[1] < 0, beyond, node[1])}, {{"axis", node.axis()}});
}

// Its attributes are ONNX's, with the same defaults.
Outputs with_attributes(const Export& node) { return node.as(node.op.name, node.from(0), node.attrs); }

// With no axes, Squeeze has a fixed shape and Unsqueeze does nothing.
Outputs with_axes(const Export& node) {
  const Var axes = node.list(1, "axes");
  if (!axes.defined() || dims(axes)[0] == 0)
    return node.op.name == "Squeeze" ? reshape(node[0], node.results[0].shape) : node[0];
  return node.as(node.op.name, {node[0], axes});
}

Outputs export_transpose(const Export& node) {
  if (node.rank() < 2) return node[0];
  if (!node.has("perm")) return same(node);
  Axes order = node.integers("perm");
  for (std::int64_t& axis : order) axis = node.resolve(axis, node.rank());
  return node.as("Transpose", {node[0]}, {{"perm", order}});
}

// In ONNX it is 1 that keeps a size, and -1 is an error.
Outputs export_expand(const Export& node) {
  const Shape sizes = node.integers_in(1);
  const bool plain =
      std::all_of(sizes.begin(), sizes.end(), [&](Dim size) { return size >= 0 || node.builder.is_size(size); });
  return node.as("Expand", {node[0], plain ? node.list(1) : abs(node.list(1))});
}

// A named size may be 1 at run time, and then was broadcast. So such an axis is split into [copies, X's size] and
// summed over the copies, which is right in both cases.
Outputs export_expand_gradient(const Export& node) {
  const std::int64_t added = node.rank(0) - node.rank(1);
  Var total = added > 0 ? sum(node[0], axis_range(0, added)) : node[0];
  Axes stretched;
  for (int axis = 0; axis < node.rank(1); ++axis) {
    const Dim size = node.shape(1)[axis];
    if (size == dims(total)[axis]) continue;
    if (size == 1) stretched.push_back(axis);
    if (is_known(size)) continue;
    const Var own = extent(node[1], axis);
    total = sum(reshape(total, shape_with(total, axis, {extent(total, axis) / max(own, 1), own})), axis);
  }
  return stretched.empty() ? total : sum(total, stretched, true);
}

// The bounds of Slice or SliceGradient, as int64 vectors. They follow input `x`, which is the one that is sliced.
struct Bounds {
  Bounds(const Export& node, std::size_t x)
      : starts(node.list(x + 1, "starts")),
        ends(node.list(x + 2, "ends")),
        axes(node.list(x + 3, "axes")),
        steps(node.list(x + 4, "steps")) {
    if (!axes.defined()) axes = to_tensor(axis_range(0, count()));
    if (!steps.defined()) steps = ones({count()}, int64);
  }

  Dim count() const { return dims(starts)[0]; }
  template <class Test>
  bool all_steps(Test test) const {
    if (!is_constant(steps)) return false;
    const std::vector<std::int64_t> values = tensor_of(steps).to_vector<std::int64_t>();
    return std::all_of(values.begin(), values.end(), test);
  }

  Var starts, ends, axes, steps;
};

Outputs export_slice(const Export& node) {
  Bounds bounds(node, 0);
  if (bounds.count() == 0) return node[0];
  if (!bounds.all_steps([](std::int64_t step) { return step > 0; })) {
    // Going down from before the first element, ONNX starts at that element. ONNX Runtime also reads the largest
    // integer as the far end in either direction.
    const Var sizes = gather(shape_of(node[0]), bounds.axes);
    bounds.ends = where(bounds.steps < 0 && bounds.starts < -sizes, sizes, min(bounds.ends, sizes));
  }
  return node.as("Slice", {node[0], bounds.starts, bounds.ends, bounds.axes, bounds.steps});
}

// With unit steps, the gradient is dY padded with zeros. Otherwise dY is scattered to the positions that the same slice
// reads.
Outputs export_slice_gradient(const Export& node) {
  const Bounds bounds(node, 1);
  const Var &g = node[0], &x = node[1];
  if (bounds.count() == 0) return g;
  if (bounds.all_steps([](std::int64_t step) { return step == 1; })) {
    const Var sizes = gather(shape_of(x), bounds.axes);
    const Var before = min(max(where(bounds.starts < 0, bounds.starts + sizes, bounds.starts), 0), sizes);
    const Var pads = concat({before, sizes - before - gather(shape_of(g), bounds.axes)});
    return node.as("Pad", {g, pads, zeros({}, g.dtype()), bounds.axes});
  }
  const Var count = extent(x, 0, x.rank());
  const Var read = op<"Slice">({reshape_like(arange(count), x), bounds.starts, bounds.ends, bounds.axes, bounds.steps});
  return reshape_like(scatter(filled(0, x.dtype(), count), reshape(read, {-1}), reshape(g, {-1})), x);
}

// Runtimes disagree on cropping, and on reflecting by more than an axis holds.
Outputs export_pad(const Export& node) {
  const Shape pads = node.integers_in(1);
  const bool plain = node.text("mode") == "constant" && !pads.empty() &&
                     std::all_of(pads.begin(), pads.end(), [](Dim amount) { return amount >= 0; });
  if (!plain) return lowered(node);
  Vars inputs = node.from(0);
  for (std::size_t i = 1; i < node.size(); i += 2) inputs[i] = node.list(i);
  return node.as("Pad", inputs);
}

Outputs export_split(const Export& node) {
  const std::int64_t axis = node.axis();
  Shape sizes;
  for (const Type& part : node.results) sizes.push_back(part.shape[axis]);
  return is_known(sizes) ? node.as("Split", {node[0], to_tensor(sizes)}, {{"axis", axis}}) : lowered(node);
}

Outputs export_range(const Export& node) {
  Vars scalars;
  for (const Var& input : node.inputs) scalars.push_back(input.rank() == 0 ? input : squeeze(input, {0}));
  return node.as("Range", scalars);
}

Outputs export_trilu(const Export& node) {
  return node.size() > 1 && (node.rank(1) > 0 || node.dtype(1) != int64) ? lowered(node) : with_attributes(node);
}

}  // namespace

Rules shape_rules() {
  return {
      {"Expand", export_expand},
      {"ExpandGradient", export_expand_gradient},
      {"Gather", export_gather},
      {"GatherElements", export_gather},
      {"Identity", first_input},
      {"Pad", export_pad},
      {"Range", export_range},
      {"Reshape",
       [](const Export& node) -> Outputs {
         return node.as("Reshape", {node[0], node.list(1)}, {{"allowzero", true}});
       }},
      {"ScatterElements", with_attributes},
      {"Shape", with_attributes},
      {"Slice", export_slice},
      {"SliceGradient", export_slice_gradient},
      {"Split", export_split},
      {"Squeeze", with_axes},
      {"StopGradient", first_input},
      {"Tile",
       [](const Export& node) -> Outputs {
         return node.rank() == 0 ? Vars{node[0]} : node.as("Tile", {node[0], node.list(1)});
       }},
      {"Transpose", export_transpose},
      {"Trilu", export_trilu},
      {"Unsqueeze", with_axes},
  };
}

}  // namespace spool::detail::exporting
