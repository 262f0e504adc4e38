// The operators that read narrow weights. Each takes the stored elements, then a scale, then a zero point.
#include <spool/ops/linalg.hpp>

#include "core/axis_labels.hpp"
#include "core/batching.hpp"
#include "narrow/product.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

// `x` is the input that holds the stored elements, and `scale` the one at which a scale would be. Gives the type of
// the values that they stand for.
DType check_scales(const Call& call, std::size_t x, std::size_t scale) {
  const bool takes_int32 = is_builtin<"Dequantize">(call.op);
  call.require(is_narrow(call.dtype(x)) || (takes_int32 && call.dtype(x) == int32),
               "input {} is {}, but must have a narrow type", x, call.dtype(x));
  const std::int64_t block = call.integer("block_size");
  call.require(block >= 0 && block <= INT32_MAX, "block_size is {}", block);
  if (call.size() <= scale) return float32;
  const Shape &sizes = call.shape(x), &scales = call.shape(scale);
  bool fits = scales.size() <= sizes.size();
  for (std::size_t back = 1; fits && back <= scales.size(); ++back) {
    const Dim size = sizes[sizes.size() - back], count = scales[scales.size() - back];
    fits = may_equal(count, 1) || may_equal(count, size) || (block > 0 && size > 0 && count == (size - 1) / block + 1);
  }
  call.require(fits, "a scale of shape {} does not fit elements of shape {} with block_size {}", scales, sizes, block);
  if (call.size() == scale + 1) return call.dtype(scale);
  call.require(!is_half(call.dtype(x)), "{} elements have no zero point", call.dtype(x));
  call.require(call.dtype(scale + 1) == call.dtype(x) && may_equal(call.shape(scale + 1), scales),
               "the zero point is {}, but must be {}", describe(call.dtype(scale + 1), call.shape(scale + 1)),
               describe(call.dtype(x), scales));
  return call.dtype(scale);
}

// For each position of `x` along an axis, which counts from the end: that of its scale. Not defined() if the scale
// broadcasts along that axis as it is.
Var scale_positions(const Call& call, const Var& x, const Var& scale, int axis) {
  const Dim count = dims(scale)[scale.rank() + axis];
  if (call.integer("block_size") == 0 || count == 1 || count == dims(x)[x.rank() + axis]) return {};
  const Var size = extent(x, axis), scales = extent(scale, axis);
  return min(arange(size) / where(scales == size, 1, scalar(call.integer("block_size"))), scales - 1);
}

Var one_for_each_element(const Call& call, const Var& x, Var scale) {
  for (int axis = -scale.rank(); axis < 0; ++axis) {
    if (const Var places = scale_positions(call, x, scale, axis); places.defined()) scale = gather(scale, places, axis);
  }
  return scale;
}

Vars lower_dequantize(const Call& call) {
  const DType dtype = check_scales(call, 0, 1);
  Var values = cast(call[0], dtype);
  if (call.size() > 2) values -= one_for_each_element(call, call[0], cast(call[2], dtype));
  return {values * one_for_each_element(call, call[0], call[1])};
}

// `parts` are the elements, and any scale and zero point.
Var widened_values(const Call& call, const Vars& parts) {
  return parts.size() == 1 ? cast(parts[0], float32) : builtin<"Dequantize">()(parts, call.attrs);
}

Types infer_narrow_product(const Call& call) {
  const DType dtype = check_scales(call, 1, 2);
  call.require(call.dtype() == dtype, "input 0 is {}, but must be {}", call.dtype(), dtype);
  call.require(call.rank() >= 1 && call.rank(1) == 2 && may_equal(call.shape().back(), call.shape(1)[0]),
               "cannot multiply {} by {}, which must be one matrix with a row for each of its columns", call.shape(),
               call.shape(1));
  return {{dtype, concatenated(part(call.shape(), 0, call.rank() - 1), {call.shape(1)[1]})}};
}

Var with_rank(const Var& x, int rank) { return x.rank() < rank ? unsqueeze(x, axis_range(0, rank - x.rank())) : x; }

Var narrow_scale_gradient(const Backward& call) {
  const auto as_rows = [](const Var& x) { return flatten(x, x.rank() - 1); };
  Vars unscaled = call.from(1);
  unscaled[1] = ones_like(call[2]);
  Var terms = matmul(transpose(as_rows(call[0])), as_rows(call.cotangent())) * widened_values(call, unscaled);
  for (int axis = -call[2].rank(); axis < 0; ++axis) {
    const Var places = scale_positions(call, call[1], call[2], axis);
    if (!places.defined()) continue;
    const Var blank = filled(0, terms.dtype(), shape_with(terms, axis + 2, extent(call[2], axis)));
    terms = scatter_add(blank, expand_like(axis == -1 ? places : unsqueeze(places, {1}), terms), terms, axis);
  }
  return terms;
}

Var narrow_product_gradient(const Backward& call, std::size_t input) {
  if (input == 2) return narrow_scale_gradient(call);
  Vars inputs = {call.cotangent()};
  for (const Var& part : call.inputs.subspan(1)) inputs.push_back(transpose(with_rank(part, 2)));
  return call.op(inputs, call.attrs);
}

Vars batch_narrow_product(const Batched& call) {
  if (std::none_of(call.mapped.begin() + 1, call.mapped.end(), std::identity())) return call.with_inputs(call.inputs);
  Vars parts;
  for (std::size_t i = 1; i < call.size(); ++i) parts.push_back(with_example_rank(with_batch(call, i), 2));
  const Var a = with_batch(call, 0), matrices = widened_values(call, parts);
  const Var rows = reshape(a, {call.count, extent(a, 1, a.rank() - 1), extent(a, -1)});
  return {reshape(matmul(rows, matrices), {shape_of(a, 0, -1), extent(matrices, -1)})};
}

Vars lower_narrow_gather(const Call& call) {
  check_scales(call, 0, 2);
  call.require(call.rank() == 2, "the table has shape {}, but must be a matrix", call.shape());
  const Var& indices = call[1];
  Vars parts = {op<"Gather">({call[0], indices}, {{"axis", 0}, {"from_end", call.flag("from_end")}})};
  for (const Var& given : call.inputs.subspan(2)) {
    const Var all = with_rank(given, 2), places = scale_positions(call, call[0], all, -2);
    const Var rows = places.defined() ? gather(all, places) : expand(all, {extent(call[0], 0), 1});
    parts.push_back(gather(rows, indices));
  }
  return {widened_values({call.op, call.inputs, call.attrs.without("from_end")}, parts)};
}

AxisLabels narrow_gather_axes(const Call& call, const Types& outputs) {
  AxisLabels labels(call, outputs);
  labels.inputs[1] = labels.outputs[0] = axis_range(0, call.rank(1));
  labels.outputs[0].push_back(AxisLabels::kMixed);
  return labels;
}

std::optional<Vars> refuse_gradient(const Call& call) {
  call.fail(
      "it rounds to {}, so no gradient passes. Freeze what comes before it, or use a model in which only the weights "
      "are quantised",
      call.dtype(1));
}

Types infer_quantize(const Call& call) {
  call.require(call.dtype(1) == int8 || call.dtype(1) == uint8, "the zero point is {}, but must be int8 or uint8",
               call.dtype(1));
  return {{call.dtype(1), broadcast_inputs(call)}};
}

}  // namespace

OpList narrow_operators() {
  const AttrSpec block_size = integer_attr("block_size", 0);
  return {
      {.name = "Dequantize",
       .doc =
           "(x - zero_point) · scale, for x of a narrow type or int32. The scale broadcasts, except that it may have "
           "one element for each run of `block_size` along an axis. The zero point has x's type and the scale's shape.",
       .signature = "x, scale, [zero_point]",
       .inputs = {2, 3},
       .types = kFloats,
       .typed = {1},
       .attrs = {block_size},
       .infer = [](const Call& call) -> Types {
         return {{check_scales(call, 0, 1), call.shape()}};
       },
       .lower = lower_dequantize},
      {.name = "Quantize",
       .doc = "round(x) + zero_point in the zero point's type, int8 or uint8, at whose limits it saturates. A gradient "
              "through it is an error.",
       .signature = "x, zero_point",
       .inputs = {2},
       .types = kFloats,
       .typed = {0},
       .infer = infer_quantize,
       .lower = [](const Call& call) -> Vars {
         return {cast(round(call[0]) + cast(call[1], call.dtype()), infer_quantize(call)[0].dtype)};
       },
       .derivative = {.unfold = refuse_gradient},
       .batch = batch_by_broadcasting,
       .structure = {.axes = axes_by_broadcasting}},
      {.name = "NarrowMatMul",
       .doc = "MatMul(a, Dequantize(b, scale, zero_point)) for one matrix b, which is widened as it is read. With no "
              "scale, a is float32.",
       .signature = "a, b, [scale], [zero_point]",
       .inputs = {2, 4},
       .types = kFloats,
       .typed = {0, 2},
       .attrs = {block_size},
       .infer = infer_narrow_product,
       .execution = {.bind = bind_narrow_product,
                     .strided = {1},
                     .covers = [](const Call& call) { return call.dtype() == float32; }},
       .lower = [](const Call& call) -> Vars {
         infer_narrow_product(call);
         return {matmul(call[0], widened_values(call, call.from(1)))};
       },
       .derivative = {.saves_inputs = InputSet::all(), .vjp = each_input(narrow_product_gradient)},
       .batch = batch_narrow_product,
       .structure = {.kind = Structure::as_lowered,
                     .batches_well = true,
                     .axes = [](const Call& call,
                                const Types& outputs) { return label_leading(call, outputs, call.rank() - 1); }}},
      {.name = "NarrowGather",
       .doc = "Gather(Dequantize(table, scale, zero_point), indices) for the rows of a matrix, of which only those are "
              "widened. With no scale, the result is float32.",
       .signature = "table, indices, [scale], [zero_point]",
       .inputs = {2, 4},
       .types = kFloats,
       .typed = {2},
       .attrs = {block_size, flag_attr("from_end", true)},
       .lower = lower_narrow_gather,
       .structure = {.axes = narrow_gather_axes}},
  };
}

}  // namespace detail

Var dequantize(const Operand& x, const Operand& scale, std::int64_t block_size, const Var& zero_point) {
  using namespace detail;
  Vars inputs = {var_of(x), var_of(scale)};
  if (zero_point.defined()) inputs.push_back(zero_point);
  return builtin<"Dequantize">()(inputs, block_size == 0 ? Attrs() : Attrs{{"block_size", block_size}});
}

}  // namespace spool
