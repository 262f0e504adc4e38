// The pieces that Structure::axes hooks are made of.
#pragma once

#include "op/op_def.hpp"

namespace spool::detail {

/// The labels that the call's operator gives, or all mixed if it gives none.
AxisLabels label_axes(const Call& call, const Types& outputs);

/// The shape of input 0, with size 1 for each axis whose label the output lacks.
Shape kept_shape(const Call& call, const Types& outputs);

/// Labels each axis of `shape` by the axis of `whole` that it broadcasts to. The last `skipped` axes are mixed.
Axes broadcast_labels(const Shape& shape, const Shape& whole, std::int64_t skipped = 0);

/// The first `inputs` inputs broadcast to the output, apart from their last `skipped` axes.
AxisLabels label_broadcast(const Call& call, const Types& outputs, std::size_t inputs, std::int64_t skipped = 0);

/// The first `count` axes of the first `inputs` inputs line up with those of every output.
AxisLabels label_leading(const Call& call, const Types& outputs, std::int64_t count, std::size_t inputs = 1);

/// Input 0 is reduced over `axes`, which stay in the output if the attribute "keepdims" says so.
AxisLabels label_reduction(const Call& call, const Types& outputs, const Axes& axes);

/// The axes of all the inputs line up with the output's, except for `axis`, which gets `label`.
AxisLabels label_all_but(const Call& call, const Types& outputs, std::int64_t axis, std::int64_t label);

/// The hook for operators that broadcast all their inputs against each other.
AxisLabels axes_by_broadcasting(const Call& call, const Types& outputs);

/// The hook for operators that mix the positions along the attribute "axis".
AxisLabels axes_mixing_axis(const Call& call, const Types& outputs);

/// The hook for operators that mix the positions along the last axis.
AxisLabels axes_mixing_last(const Call& call, const Types& outputs);

}  // namespace spool::detail
