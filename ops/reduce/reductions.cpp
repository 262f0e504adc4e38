// The Reduce family. Axes are an attribute or an input, and may be unknown until run time.
#include <cmath>

#include "core/axis_labels.hpp"
#include "core/batching.hpp"
#include "core/ties.hpp"
#include "dispatch/interpreter.hpp"
#include "dispatch/placement.hpp"
#include "reduce/folding.hpp"
#include "reduce/norm_at_zero.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Axes reduced_axes(const Call& call) {
  Axes axes = list_argument(call, "axes", 1).value_or(Axes());
  return axes.empty() && !call.flag("noop_with_empty_axes") ? axis_range(0, call.rank()) : axes;
}

Shape reduced_shape(const Call& call, bool keepdims) {
  const Axes axes = reduced_axes(call);
  call.require(std::ssize(axes) <= call.rank(), "axes {} are too many for shape {}", axes, call.shape());
  if (!is_known(axes)) return fresh_symbols(call.rank() - (keepdims ? 0 : axes.size()));
  const auto reduced = named_axes(call, axes, call.rank());
  Shape shape;
  for (std::int64_t axis = 0; axis < call.rank(); ++axis) {
    if (!reduced[axis] || keepdims) shape.push_back(reduced[axis] ? 1 : call.shape()[axis]);
  }
  return shape;
}

Types infer_reduction(const Call& call) { return {{call.dtype(), reduced_shape(call, call.flag("keepdims"))}}; }

Types infer_extreme(const Call& call) {
  Types types = infer_reduction(call);
  for (const std::int64_t axis : reduced_axes(call)) {
    const bool empty = is_known(axis) && call.shape()[call.resolve(axis, call.rank())] == 0;
    call.require(!empty, "axis {} of shape {} is empty, so it has no extreme", axis, call.shape());
  }
  return types;
}

// The axes as an int64 vector.
Var axes_of(const Call& call) {
  const Axes axes = reduced_axes(call);
  return is_known(axes) ? to_tensor(axes) : cast(call[1], int64);
}

// Reduces `x` over the axes of `call`.
template <Name Op>
Var reduce_as(const Call& call, const Var& x, bool keepdims = true) {
  std::vector<Attr> attrs = {{"keepdims", keepdims}};
  for (const Attr& given : call.attrs.items()) {
    if (given.name == "axes" || given.name == "noop_with_empty_axes") attrs.push_back(given);
  }
  const Attrs same_axes(std::move(attrs));
  return call.size() > 1 ? op<Op>({x, call[1]}, same_axes) : op<Op>({x}, same_axes);
}

// An output or its cotangent, made to broadcast against the input.
Var restored(const Call& call, const Var& y) {
  if (y.rank() == call.rank() || y.rank() == 0) return y;
  return op<"Unsqueeze">({y, axes_of(call)});
}

// The number of elements that go into each output.
Var count_of(const Call& call) {
  const Axes axes = reduced_axes(call);
  if (is_known(axes)) {
    Shape sizes;
    for (const std::int64_t axis : axes) sizes.push_back(call.shape()[call.resolve(axis, call.rank())]);
    if (is_known(sizes)) return full({}, static_cast<double>(product(sizes)), call.dtype());
  }
  return cast(prod(gather(shape_of(call[0]), axes_of(call))), call.dtype());
}

Vars batch_reduction(const Batched& call) {
  const Var one = example(call);
  Vars inputs = call.from(0);
  inputs[0] = one;
  const Var axes = past_batch(axes_of({call.op, inputs, call.attrs}));
  return {call.op(Vars{call[0], axes}, call.attrs.without("axes").with("noop_with_empty_axes", true))};
}

Var extreme_gradient(const Backward& call) {
  const Var& x = call[0];
  Var wins = x == restored(call, call.result());
  Var g = restored(call, call.cotangent());
  if (call.text("ties") == "split") {
    // Unlike a cast, a selection has a vector loop.
    g = g / max(reduce_as<"ReduceSum">(call, where(wins, ones({}, x.dtype()), 0)), 1);
  }
  if (call.text("ties") == "first") {
    const Var size = extent(x, 0, x.rank());
    const Var order = reshape_like(arange(size), x);
    wins = order == reduce_as<"ReduceMin">(call, where(wins, order, std::numeric_limits<std::int64_t>::max()));
  }
  return where(wins, g, 0);
}

// The product of all the other elements. It never divides, so it is exact at zeros, to any order.
Var product_of_others(const Backward& call) {
  const Axes axes = reduced_axes(call);
  Var rest = call[0];
  Var others = ones_like(rest);
  for (std::int64_t axis = 0; axis < call.rank(); ++axis) {
    if (is_known(axes) && !named_axes(call, axes, call.rank())[axis]) continue;
    const auto running = [&](bool reverse) {
      return op<"Recurrence">({rest, zeros_like(rest)}, {{"axis", axis}, {"initial", 1.0}, {"reverse", reverse}});
    };
    Var factor = running(false) * running(true);
    Var reduced = prod(rest, {axis}, true);
    if (!is_known(axes)) {
      const Var chosen = sum(cast(call[1] == axis || call[1] == axis - call.rank(), int64)) > 0;
      factor = where(chosen, factor, 1);
      reduced = where(chosen, reduced, rest);
    }
    others *= factor;
    rest = reduced;
  }
  return others;
}

bool is_known_finite(const Var& x) {
  const Tensor& values = tensor_of(x);
  if (!is_plain(x) || is_abstract(values) || !device_of(x).is_cpu() || !header(values).contiguous) return false;
  return visit_float(x.dtype(), [&]<class T>(T) {
    const T* first = elements<T>(values);
    return std::all_of(first, first + values.size(), [](T value) { return std::isfinite(value); });
  });
}

Var finite_or(const Var& x, double fallback) { return where(abs(x) < kInfinity, x, fallback); }

// Where the sum overflows, the mean comes from a second sum of smaller terms. That alone would lose tiny values.
// compiler/passes/patterns.cpp recognises this form.
Vars lower_mean(const Call& call) {
  constexpr double kShrink = 0x1p-32;
  const auto total = [&](const Var& x) { return reduce_as<"ReduceSum">(call, x, call.flag("keepdims")); };
  const Var count = count_of(call), whole = total(call[0]);
  if (!is_float(call.dtype()) || is_known_finite(whole)) return {whole / count};
  // Both sums come before either is read, so that a plan takes them in one loop.
  const Var shrunk = total(call[0] * kShrink), plain = whole / count;
  return {where(abs(plain) < kInfinity, plain, shrunk / (count * kShrink))};
}

Vars lower_norm(const Call& call) {
  const bool keepdims = call.flag("keepdims");
  if (tensor_of(call[0]).size() == 0) return {reduce_as<"ReduceSum">(call, call[0], keepdims)};
  const Var peak = finite_or(reduce_as<"ReduceMax">(call, abs(call[0])), 1);
  const Var scale = where(peak == 0, 1, peak);
  const Var length = sqrt(reduce_as<"ReduceSum">(call, square(call[0] / scale))) * scale;
  return {reshape(length, reduced_shape(call, keepdims))};
}

Var norm_gradient(const Backward& call) {
  const Var length = restored(call, call.result());
  const Var at_origin = length == 0;
  return chain_mul(where(at_origin, 0, restored(call, call.cotangent())), call[0] / where(at_origin, 1, length));
}

Var with_input_rank(const Call& call, const Var& y) {
  return y.rank() == call.rank() ? y : op<"Unsqueeze">({y, axes_of(call)});
}

void norm_jvp(const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents) {
  Var result;
  apply(call, &result);
  Var length = with_input_rank(call, result);
  const Var at_origin = length == 0;
  Var tangent =
      where(at_origin, 0, reduce_as<"ReduceSum">(call, chain_mul(tangents[0], call[0] / where(at_origin, 1, length))));
  if (is_differentiated(call[0])) step_from_zero(length, tangent, {call[0]}, {tangents[0]});
  *outputs = reshape_like(length, result);
  *output_tangents = reshape_like(tangent, result);
}

void norm_for_higher_order(const Call& call, Var* outputs) {
  *outputs = reshape_like(with_curvature_at_zero(with_input_rank(call, *outputs), {call[0]}), *outputs);
}

Vars lower_logsumexp(const Call& call) {
  const bool keepdims = call.flag("keepdims");
  if (tensor_of(call[0]).size() == 0) return {log(reduce_as<"ReduceSum">(call, call[0], keepdims))};
  const Var peak = finite_or(reduce_as<"ReduceMax">(call, call[0]), 0);
  return {reshape(log(reduce_as<"ReduceSum">(call, exp(call[0] - peak))) + peak, reduced_shape(call, keepdims))};
}

// It repeats the lowering's exponentials and their sum, so that a plan computes them once. An axis that may be empty
// has no maximum, and there the result serves as the shift.
Var logsumexp_gradient(const Backward& call) {
  const bool has_peak = is_known(call.shape()) && product(call.shape()) > 0;
  const Var peak = stop_gradient(has_peak ? reduce_as<"ReduceMax">(call, call[0]) : restored(call, call.result()));
  const Var all_masked = peak == -kInfinity;
  const Var weights = exp(call[0] - finite_or(peak, 0));
  // peak - peak makes every share of an infinite total NaN.
  const Var total = where(all_masked, 1, reduce_as<"ReduceSum">(call, weights) + (peak - peak));
  return chain_mul(op<"ChainDiv">({where(all_masked, 0, restored(call, call.cotangent())), total}), weights);
}

// The combiners that tile programs have loops for.
std::optional<Fold> fold_for(Combiner combiner) {
  switch (combiner) {
    case Combiner::sum: return Fold::sum;
    case Combiner::product: return Fold::product;
    case Combiner::max: return Fold::max;
    case Combiner::min: return Fold::min;
    case Combiner::other:
    case Combiner::mean:
    case Combiner::norm: break;
  }
  return std::nullopt;
}

AxisLabels reduction_axes(const Call& call, const Types& outputs) {
  return label_reduction(call, outputs, reduced_axes(call));
}

OpDef reduction(OpDef definition) {
  definition.signature = "x, [axes]";
  definition.inputs = {1, 2};
  definition.typed = {0};
  definition.attrs.insert(definition.attrs.begin(),
                          {optional_attr("axes", AttrKind::integers), flag_attr("keepdims", true),
                           flag_attr("noop_with_empty_axes", false)});
  definition.shape_values = {1};
  if (!definition.infer) definition.infer = infer_reduction;
  if (const std::optional<Fold> fold = fold_for(definition.structure.combiner)) {
    definition.execution.bind = [fold = *fold](const Call& call, const Types&) {
      return bind_folding(call, {fold, reduced_shape(call, true)});
    };
    definition.execution.emit = emit_folding;
    definition.structure.batches_well = true;
  }
  definition.execution.strided = {0};
  definition.batch = batch_reduction;
  definition.structure.kind = Structure::reduction;
  definition.structure.axes = reduction_axes;
  return definition;
}

OpDef extreme(const char* name, const char* doc, Combiner combiner) {
  return reduction(
      {.name = name,
       .doc = doc,
       .attrs = {ties_attr(Ties::split)},
       .infer = infer_extreme,
       .derivative = {.saves_inputs = InputSet::all(), .saves_outputs = true, .vjp = first_input(extreme_gradient)},
       .structure = {.combiner = combiner}});
}

template <Name Op>
Var reduce(const Operand& x, const Over& over, bool keepdims, std::optional<Ties> ties = {}) {
  static const Attrs kToScalar{{"keepdims", false}};
  Attrs attrs = keepdims ? Attrs() : kToScalar;
  if (!over.axes.empty()) attrs = attrs.with("axes", over.axes);
  if (ties && *ties != Ties::split) attrs = attrs.with("ties", ties_name(*ties));
  return op<Op>({var_of(x)}, attrs);
}

struct Sample {
  Sample(const char* caller, const Var& values, const Over& over) {
    if (!is_float(values.dtype())) fail("{}: the input is {}, but must be a float", caller, values.dtype());
    const Attrs attrs{{"axes", over.axes}};
    deviations = values - mean(values, over, true);
    count = count_of({builtin<"ReduceSum">(), {&values, 1}, attrs});
  }

  Var deviations, count;
};

}  // namespace

std::optional<Folding> as_folding(const Call& call) {
  const Structure& structure = call.op.structure;
  const std::optional<Fold> fold = fold_for(structure.combiner);
  if (structure.kind != Structure::reduction || !fold) return std::nullopt;
  return Folding{*fold, kept_shape(call, call.op.infer(call))};
}

OpList reduction_operators() {
  return {
      reduction({.name = "ReduceSum",
                 .doc = "The sum over axes, by default all of them.",
                 .types = kNumeric,
                 .derivative = {.saves_inputs = {1},
                                .vjp = first_input([](const Backward& call) {
                                  return expand_like(restored(call, call.cotangent()), call[0]);
                                }),
                                .linear = {0}},
                 .structure = {.combiner = Combiner::sum}}),
      reduction({.name = "ReduceMean",
                 .doc = "The mean over axes, without overflow for floats. Integers truncate.",
                 .types = kNumeric,
                 .lower = lower_mean,
                 .derivative = {.saves_inputs = {1},
                                .vjp = first_input([](const Backward& call) {
                                  return expand_like(restored(call, call.cotangent()) / count_of(call), call[0]);
                                }),
                                .linear = {0}},
                 .structure = {.combiner = Combiner::mean}}),
      reduction({.name = "ReduceProd",
                 .doc = "The product over axes.",
                 .types = kNumeric,
                 .derivative = {.saves_inputs = InputSet::all(), .vjp = first_input([](const Backward& call) {
                                                                   return chain_mul(restored(call, call.cotangent()),
                                                                                    product_of_others(call));
                                                                 })},
                 .structure = {.combiner = Combiner::product}}),
      reduction({.name = "ReduceL2",
                 .doc = "The Euclidean norm over axes, without overflow. Its gradient at zero is 0.",
                 .types = kFloats,
                 .lower = lower_norm,
                 .derivative = {.saves_inputs = InputSet::all(),
                                .saves_outputs = true,
                                .vjp = first_input(norm_gradient),
                                .jvp = norm_jvp,
                                .for_higher_order = norm_for_higher_order},
                 .structure = {.combiner = Combiner::norm}}),
      reduction({.name = "ReduceLogSumExp",
                 .doc = "log Σ eˣ over axes, without overflow. Of all -∞ it is -∞, with gradient 0.",
                 .types = kFloats,
                 .lower = lower_logsumexp,
                 .derivative = {.saves_inputs = InputSet::all(),
                                .saves_outputs = true,
                                .vjp = first_input(logsumexp_gradient)}}),
      extreme("ReduceMax", "The largest element over axes, which may not be empty. NaN wins.", Combiner::max),
      extreme("ReduceMin", "The smallest element over axes, which may not be empty. NaN wins.", Combiner::min),
  };
}

}  // namespace detail

using namespace detail;

Var sum(const Operand& x, const Over& over, bool keepdims) { return reduce<"ReduceSum">(x, over, keepdims); }
Var mean(const Operand& x, const Over& over, bool keepdims) { return reduce<"ReduceMean">(x, over, keepdims); }
Var prod(const Operand& x, const Over& over, bool keepdims) { return reduce<"ReduceProd">(x, over, keepdims); }
Var norm(const Operand& x, const Over& over, bool keepdims) { return reduce<"ReduceL2">(x, over, keepdims); }
Var logsumexp(const Operand& x, const Over& over, bool keepdims) {
  return reduce<"ReduceLogSumExp">(x, over, keepdims);
}
Var reduce_max(const Operand& x, const Over& over, bool keepdims, Ties ties) {
  return reduce<"ReduceMax">(x, over, keepdims, ties);
}
Var reduce_min(const Operand& x, const Over& over, bool keepdims, Ties ties) {
  return reduce<"ReduceMin">(x, over, keepdims, ties);
}

Var variance(const Operand& x, const Over& over, bool keepdims, int correction) {
  const Sample sample("variance", var_of(x), over);
  const Var biased = mean(square(sample.deviations), over, keepdims);
  return correction == 0 ? biased : biased * (sample.count / max(sample.count - correction, 0));
}

Var standard_deviation(const Operand& x, const Over& over, bool keepdims, int correction) {
  const Sample sample("standard_deviation", var_of(x), over);
  return norm(sample.deviations / sqrt(sample.count), over, keepdims) *
         sqrt(sample.count / max(sample.count - correction, 0));
}

}  // namespace spool
