// Taking stretches out of an axis, and putting them together.
#include "movement/slicing.hpp"

#include <cstring>

#include "core/axis_labels.hpp"
#include "core/batching.hpp"
#include "op/emission.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

// Slice and SliceGradient read their bounds alike. `x` is the index of the sliced input; the bounds follow it.
struct Bounds {
  Bounds(const Call& call, std::size_t x) {
    const auto given_starts = list_argument(call, "starts", x + 1);
    const auto given_ends = list_argument(call, "ends", x + 2);
    if (!given_starts || !given_ends) call.fail(R"(needs "starts" and "ends", as attributes or inputs)");
    starts = *given_starts;
    ends = *given_ends;
    axes = list_argument(call, "axes", x + 3).value_or(axis_range(0, std::ssize(starts)));
    steps = list_argument(call, "steps", x + 4).value_or(Shape(starts.size(), 1));
    call.require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
                 "starts {}, ends {}, axes {} and steps {} differ in length", starts, ends, axes, steps);
  }

  Shape starts, ends, axes, steps;
};

struct Region {
  Shape shape;
  Layout layout;
};

Region region_of(const Call& call, std::size_t x, const Shape& strides) {
  const Bounds bounds(call, x);
  if (!is_known(bounds.axes)) return {fresh_symbols(call.rank(x))};
  named_axes(call, bounds.axes, call.rank(x));
  Region region{call.shape(x), {strides}};
  for (std::size_t i = 0; i < bounds.axes.size(); ++i) {
    const std::int64_t axis = call.resolve(bounds.axes[i], call.rank(x));
    const Dim size = region.shape[axis];
    const std::int64_t step = bounds.steps[i];
    call.require(step != 0, "a step is 0");
    if (!is_known({size, bounds.starts[i], bounds.ends[i], step})) {
      region.shape[axis] = fresh_symbol();
      continue;
    }
    // Going down, the bounds run from the last element to just before the first.
    const std::int64_t shift = step < 0 ? -1 : 0;
    const auto clamp = [&](std::int64_t bound) {
      return std::clamp(bound < 0 ? bound + size : bound, shift, size + shift);
    };
    const std::int64_t start = clamp(bounds.starts[i]);
    const std::int64_t span = clamp(bounds.ends[i]) - start;
    const std::int64_t count = (step > 0 ? span <= 0 : span >= 0) ? 0 : 1 + (span + (step > 0 ? -1 : 1)) / step;
    region.shape[axis] = count;
    region.layout.offset += count == 0 ? 0 : start * strides[axis];
    region.layout.strides[axis] *= count > 1 ? step : 1;
  }
  return region;
}

Vars with_bounds(Vars front, const Call& call, std::size_t x) {
  front.insert(front.end(), call.inputs.begin() + static_cast<std::ptrdiff_t>(x) + 1, call.inputs.end());
  return front;
}

Vars batch_slice(const Batched& call, std::size_t x) {
  Vars inputs = all_with_batch(call);
  if (call.size() <= x + 3) return {call.op(inputs, call.attrs.with("axes", past_batch(Bounds(call, x).axes)))};
  inputs[x + 3] = past_batch(inputs[x + 3]);
  return call.with_inputs(inputs);
}

void emit_slice_gradient(const Emission& call) {
  const Layout region = slice_gradient_layout(call);
  const ir::Array dx = call.output(0, "dx");
  fill(dx, product(call.result_shape()), 0);
  ir::copy(call.shape(0), {call.input(0, "dy"), call.strides(0)}, {dx + region.offset, region.strides});
}

Kernel bind_slice_gradient(const Call& call, const Types& outputs) {
  const Layout layout = slice_gradient_layout(call);
  const std::size_t width = size_of(call.dtype());
  return {[copy = StridedCopy(call.dtype(), call.shape(0), call.strides(0), layout.strides),
           offset = layout.offset * width, bytes = product(outputs[0].shape) * width](const Buffers& buffers) {
    std::memset(buffers.outputs[0], 0, bytes);
    copy(buffers.inputs[0], buffers.out<std::byte>() + offset);
    return Fault();
  }};
}

Types infer_concat(const Call& call) {
  const std::int64_t axis = call.axis();
  Shape shape = call.shape();
  for (std::size_t i = 1; i < call.size(); ++i) {
    Shape other = call.shape(i);
    const Dim length = other.size() == shape.size() ? std::exchange(other[axis], shape[axis]) : 0;
    call.require(may_equal(shape, other), "input {} has shape {}, which differs from {} off axis {}", i, call.shape(i),
                 call.shape(0), axis);
    std::transform(shape.begin(), shape.end(), other.begin(), shape.begin(), better_known);
    const bool known = is_known(shape[axis]) && is_known(length);
    call.require(!known || length <= std::numeric_limits<Dim>::max() - shape[axis], "axis {} grows too long", axis);
    shape[axis] = known ? shape[axis] + length : fresh_symbol();
  }
  return {{call.dtype(), shape}};
}

// Columns side by side share every cache line of the result, so it is written row by row and not input by input.
Kernel bind_interleave(const Call& call) {
  Shape steps;
  for (std::size_t i = 0; i < call.size(); ++i) steps.push_back(call.strides(i)[0]);
  return visit_width(call.dtype(), [&]<class T>(T) -> Kernel {
    return {[steps, rows = call.shape()[0]](const Buffers& buffers) {
      const std::span<const std::int64_t> step(steps.data(), steps.size());
      T* out = buffers.out<T>();
      for (std::int64_t row = 0; row < rows; ++row) {
        for (std::size_t i = 0; i < step.size(); ++i) *out++ = buffers.in<T>(i)[row * step[i]];
      }
      return Fault();
    }};
  });
}

bool joins_a_few_columns(const Call& call) {
  if (call.rank() != 2 || call.axis() != 1 || call.size() < 4 || call.size() > 64) return false;
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (call.shape(i)[1] != 1) return false;
  }
  return true;
}

void emit_concat(const Emission& call) {
  const Shape strides = contiguous_strides(call.result_shape());
  std::int64_t offset = 0;
  for (std::size_t i = 0; i < call.size(); ++i) {
    ir::copy(call.shape(i), {call.input_arrays[i], call.strides(i)}, {call.output(0, "y") + offset, strides});
    offset += call.shape(i)[call.axis()] * strides[call.axis()];
  }
}

Kernel bind_concat(const Call& call, const Types& outputs) {
  if (joins_a_few_columns(call)) return bind_interleave(call);
  const Shape strides = contiguous_strides(outputs[0].shape);
  std::vector<std::pair<StridedCopy, std::size_t>> pieces;
  std::size_t offset = 0;
  for (std::size_t i = 0; i < call.size(); ++i) {
    pieces.emplace_back(StridedCopy(call.dtype(), call.shape(i), call.strides(i), strides), offset);
    offset += call.shape(i)[call.axis()] * strides[call.axis()] * size_of(call.dtype());
  }
  return {[pieces = std::move(pieces)](const Buffers& buffers) {
    for (std::size_t i = 0; i < pieces.size(); ++i)
      pieces[i].first(buffers.inputs[i], buffers.out<std::byte>() + pieces[i].second);
    return Fault();
  }};
}

void concat_gradient(const Backward& call, std::span<Var> gradients) {
  const int axis = static_cast<int>(call.axis());
  Var start = to_tensor({0});
  for (std::size_t i = 0; i < call.size(); ++i) {
    const Var end = settled(start + extent(call[i], axis));
    if (call.wanted[i]) gradients[i] = reshape_like(slice(call.cotangent(), axis, start, end), call[i]);
    start = end;
  }
}

// `X` is the index of the sliced input. An axis that is taken whole stays independent.
template <std::size_t X>
AxisLabels slice_axes(const Call& call, const Types& outputs) {
  AxisLabels labels(call, outputs);
  const Bounds bounds(call, X);
  if (!is_known(bounds.axes)) return labels;
  Axes shared = axis_range(0, call.rank(X));
  for (std::size_t i = 0; i < bounds.axes.size(); ++i) {
    const std::int64_t axis = call.resolve(bounds.axes[i], call.rank(X));
    const Dim size = call.shape(X)[axis], end = bounds.ends[i];
    const Dim past_the_end = is_known(size) ? size : std::numeric_limits<std::int32_t>::max();
    const bool whole = bounds.starts[i] == 0 && bounds.steps[i] == 1 && (end == size || end >= past_the_end);
    if (!whole) shared[axis] = AxisLabels::kOrdered;
  }
  labels.inputs[0] = labels.inputs[X] = labels.outputs[0] = shared;
  return labels;
}

// Slice crops input 0 by as much as SliceGradient pads it.
template <std::size_t X>
std::optional<Shape> slice_offsets(const Call& call) {
  const Layout layout = region_of(call, X, {1}).layout;
  if (layout.strides[0] != 1) return {};
  return Shape{X == 0 ? -layout.offset : layout.offset};
}

std::optional<Shape> concat_offsets(const Call& call) {
  Shape offsets = {0};
  for (std::size_t i = 1; i < call.size(); ++i) offsets.push_back(offsets.back() + call.shape(i - 1)[0]);
  return offsets;
}

}  // namespace

Layout slice_gradient_layout(const Call& call) { return region_of(call, 1, contiguous_strides(call.shape(1))).layout; }

OpList slicing_operators() {
  const std::vector<AttrSpec> bounds = {
      optional_attr("starts", AttrKind::integers), optional_attr("ends", AttrKind::integers),
      optional_attr("axes", AttrKind::integers), optional_attr("steps", AttrKind::integers)};
  return {
      {.name = "Slice",
       .doc = "Positions start, start + step, … before end, along each of the axes. Bounds are attributes or inputs.",
       .signature = "x, [starts], [ends], [axes], [steps]",
       .inputs = {1, 5},
       .types = kAnyType,
       .typed = {0},
       .attrs = bounds,
       .shape_values = InputSet::from(1),
       .infer = [](const Call& call) -> Types {
         return {{call.dtype(), region_of(call, 0, Shape(call.rank())).shape}};
       },
       .execution = {.view = [](const Call& call, const Shape&) { return region_of(call, 0, call.strides()).layout; }},
       .derivative =
           {.saves_inputs = InputSet::from(1),
            .vjp = first_input([](const Backward& call) {
              return builtin<"SliceGradient">()(with_bounds({call.cotangent(), call[0]}, call, 0), call.attrs);
            }),
            .linear = {0}},
       .batch = [](const Batched& call) { return batch_slice(call, 0); },
       .structure = {.kind = Structure::placement, .moved = {0}, .axes = slice_axes<0>, .offsets = slice_offsets<0>}},
      {.name = "SliceGradient",
       .doc = "Zeros in the shape of X, with dY where Slice would read.",
       .signature = "dY, X, [starts], [ends], [axes], [steps]",
       .inputs = {2, 6},
       .types = kNumeric,
       .typed = {0, 1},
       .attrs = bounds,
       .shape_only = {1},
       .shape_values = InputSet::from(2),
       .infer = [](const Call& call) -> Types {
         const Shape sliced = region_of(call, 1, Shape(call.rank(1))).shape;
         call.require(may_equal(sliced, call.shape(0)), "dY has shape {}, but the slice has {}", call.shape(0), sliced);
         return {call.type(1)};
       },
       .execution = {.bind = bind_slice_gradient, .emit = emit_slice_gradient, .strided = {0}},
       .derivative = {.saves_inputs = InputSet::from(2),
                      .vjp = first_input([](const Backward& call) {
                        return builtin<"Slice">()(with_bounds({call.cotangent()}, call, 1), call.attrs);
                      }),
                      .linear = {0}},
       .batch = [](const Batched& call) { return batch_slice(call, 1); },
       .structure =
           {.kind = Structure::placement, .batches_well = true, .axes = slice_axes<1>, .offsets = slice_offsets<1>}},
      {.name = "Concat",
       .doc = "The inputs joined along an axis.",
       .signature = "X0, …",
       .inputs = {1, Arity::kAny},
       .types = kAnyType,
       .attrs = {required_attr("axis", AttrKind::integer)},
       .infer = infer_concat,
       .execution = {.bind = bind_concat, .emit = emit_concat, .strided = InputSet::all()},
       .derivative = {.vjp = concat_gradient, .linear = InputSet::all()},
       .batch = batch_past_axis,
       .structure = {.kind = Structure::placement,
                     .moved = InputSet::all(),
                     .batches_well = true,
                     .axes = axes_mixing_axis,
                     .offsets = concat_offsets}},
  };
}

}  // namespace detail

using namespace detail;

Var slice(const Operand& x, int axis, const Operand& start, const Operand& end, std::int64_t step) {
  Attrs attrs{{"axes", Shape{axis}}};
  if (step != 1) attrs = attrs.with("steps", Shape{step});
  const auto from = known_integer(var_of(start));
  const auto to = known_integer(var_of(end));
  if (!from || !to) return op<"Slice">({var_of(x), var_of(start), var_of(end)}, attrs);
  return op<"Slice">({var_of(x)}, attrs.with("starts", Shape{*from}).with("ends", Shape{*to}));
}

Var concat(const Operands& values, int axis) {
  if (vars_of(values).empty()) fail("Concat: expected at least 1 input, but got 0");
  return builtin<"Concat">()(vars_of(values), {{"axis", axis}});
}

Var stack(const Operands& values, int axis) {
  Vars pieces;
  for (const Var& value : vars_of(values)) pieces.push_back(unsqueeze(value, {axis}));
  return concat(pieces, axis);
}

}  // namespace spool
