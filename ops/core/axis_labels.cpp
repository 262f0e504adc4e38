#include "core/axis_labels.hpp"

#include "core/shapes.hpp"

namespace spool::detail {

AxisLabels label_axes(const Call& call, const Types& outputs) {
  if (call.op.structure.kind == Structure::identity) return axes_by_broadcasting(call, outputs);
  return call.op.structure.axes ? call.op.structure.axes(call, outputs) : AxisLabels(call, outputs);
}

Shape kept_shape(const Call& call, const Types& outputs) {
  const AxisLabels labels = label_axes(call, outputs);
  const Axes& survivors = labels.outputs[0];
  Shape kept = call.shape();
  for (std::size_t axis = 0; axis < kept.size(); ++axis) {
    const std::int64_t label = labels.inputs[0][axis];
    if (label < 0 || std::find(survivors.begin(), survivors.end(), label) == survivors.end()) kept[axis] = 1;
  }
  return kept;
}

Axes broadcast_labels(const Shape& shape, const Shape& whole, std::int64_t skipped) {
  Axes labels(shape.size(), AxisLabels::kMixed);
  const std::int64_t shift = std::ssize(whole) - std::ssize(shape);
  for (std::int64_t axis = 0; axis < std::ssize(shape) - skipped; ++axis) {
    if (shape[axis] != 1 || whole[axis + shift] == 1) labels[axis] = axis + shift;
  }
  return labels;
}

AxisLabels label_broadcast(const Call& call, const Types& outputs, std::size_t inputs, std::int64_t skipped) {
  AxisLabels labels(call, outputs);
  const Shape& whole = outputs[0].shape;
  for (std::size_t i = 0; i < inputs; ++i) labels.inputs[i] = broadcast_labels(call.shape(i), whole, skipped);
  labels.outputs[0] = broadcast_labels(whole, whole, skipped);
  return labels;
}

AxisLabels label_leading(const Call& call, const Types& outputs, std::int64_t count, std::size_t inputs) {
  AxisLabels labels(call, outputs);
  for (std::int64_t axis = 0; axis < count; ++axis) {
    for (std::size_t i = 0; i < inputs; ++i) labels.inputs[i][axis] = axis;
    for (Axes& output : labels.outputs) output[axis] = axis;
  }
  return labels;
}

AxisLabels label_reduction(const Call& call, const Types& outputs, const Axes& axes) {
  AxisLabels labels(call, outputs);
  if (!is_known(axes)) return labels;
  const auto reduced = named_axes(call, axes, call.rank());
  labels.inputs[0] = axis_range(0, call.rank());
  labels.outputs[0].clear();
  for (std::int64_t axis = 0; axis < call.rank(); ++axis) {
    if (!reduced[axis] || call.flag("keepdims")) labels.outputs[0].push_back(reduced[axis] ? AxisLabels::kMixed : axis);
  }
  return labels;
}

AxisLabels label_all_but(const Call& call, const Types& outputs, std::int64_t axis, std::int64_t label) {
  AxisLabels labels(call, outputs);
  labels.outputs[0] = axis_range(0, call.rank());
  labels.outputs[0][axis] = label;
  std::fill(labels.inputs.begin(), labels.inputs.end(), labels.outputs[0]);
  return labels;
}

AxisLabels axes_by_broadcasting(const Call& call, const Types& outputs) {
  return label_broadcast(call, outputs, call.size());
}

AxisLabels axes_mixing_axis(const Call& call, const Types& outputs) {
  return label_all_but(call, outputs, call.axis(), AxisLabels::kMixed);
}

AxisLabels axes_mixing_last(const Call& call, const Types& outputs) {
  return label_all_but(call, outputs, call.rank() - 1, AxisLabels::kMixed);
}

}  // namespace spool::detail
