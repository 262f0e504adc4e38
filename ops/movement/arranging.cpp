// Range, and the composites that rearrange a tensor by slicing, joining and indexing it.
#include "core/shapes.hpp"
#include "op/emission.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

Dim single_integer(const Call& call, std::size_t i) {
  const Shape values = call.integers_in(i);
  call.require(values.size() == 1, "input {} must have one element, but has {}", i, values.size());
  return values[0];
}

Types infer_range(const Call& call) {
  const Dim start = single_integer(call, 0), limit = single_integer(call, 1), delta = single_integer(call, 2);
  call.require(delta != 0, "delta is 0");
  if (!is_known({start, limit, delta})) return {{call.dtype(), {start == 0 && delta == 1 ? limit : fresh_symbol()}}};
  Dim span = 0;
  const bool overflows = SPOOL_SUB_OVERFLOWS(limit, start, &span) || span == std::numeric_limits<Dim>::min();
  call.require(!overflows, "the range from {} to {} is too long", start, limit);
  return {{call.dtype(), {(delta > 0 ? span <= 0 : span >= 0) ? 0 : 1 + (span + (delta > 0 ? -1 : 1)) / delta}}};
}

Kernel bind_range(const Call& call, const Types& outputs) {
  return visit(call.dtype(), [&]<class T>(T) -> Kernel {
    return {[start = single_integer(call, 0), delta = single_integer(call, 2),
             count = outputs[0].shape[0]](const Buffers& buffers) {
      for (std::int64_t i = 0; i < count; ++i) buffers.out<T>()[i] = static_cast<T>(start + i * delta);
      return Fault();
    }};
  });
}

void emit_range(const Emission& call) {
  ir::Builder& code = call.code;
  const ir::Value start = code.constant(int64, single_integer(call, 0)),
                  delta = code.constant(int64, single_integer(call, 2));
  code.parallel_loop("i", call.result_shape()[0], [&](const ir::Value& i) {
    call.output(0, "y")[i] = cast(start + cast(i, int64) * delta, call.dtype());
  });
}

// Element i of a list of sizes, as an int64 vector of one.
Var entry(const Var& list, std::int64_t i) { return settled(slice(cast(list, int64), 0, i, i + 1)); }

Vars lower_split(const Call& call) {
  const int axis = static_cast<int>(call.axis());
  const auto count = static_cast<std::int64_t>(call.outputs);
  call.require(!call.has("num_outputs") || call.integer("num_outputs") == count,
               "num_outputs differs from its {} outputs", count);
  const Var length = extent(call[0], axis);
  if (call.size() > 1) {
    const Shape sizes = call.integers_in(1);
    call.require(sizes.size() == call.outputs, "has {} outputs for the sizes {}", count, sizes);
    Dim left = call.shape()[axis];
    for (std::size_t i = 0; is_known(sizes) && is_known(left) && i < sizes.size(); ++i) {
      call.require(sizes[i] >= 0 && (i + 1 < sizes.size() ? sizes[i] <= left : sizes[i] == left),
                   "the sizes {} do not add up to axis {} of shape {}", sizes, axis, call.shape());
      left -= sizes[i];
    }
  }
  Vars parts;
  Var start = to_tensor({0});
  for (std::int64_t i = 0; i < count; ++i) {
    const Var end = settled(start + (call.size() > 1 ? entry(call[1], i) : (length + (count - 1)) / count));
    parts.push_back(slice(call[0], axis, start, end));
    start = end;
  }
  return parts;
}

Vars lower_tile(const Call& call) {
  const Shape repeats = call.integers_in(1);
  call.require(std::ssize(repeats) == call.rank(), "repeats {} do not match the rank of shape {}", repeats,
               call.shape());
  Var x = call[0];
  for (std::int64_t axis = 0; axis < call.rank(); ++axis) {
    call.require(repeats[axis] >= 0 || !is_known(repeats[axis]), "repeats {} has a negative count", repeats);
    if (repeats[axis] == 1) continue;
    const Var times = entry(call[1], axis);
    const Var length = extent(x, axis);
    x = reshape(expand(unsqueeze(x, {axis}), shape_with(x, axis, {times, length})),
                shape_with(x, axis, {times * length}));
  }
  return {x};
}

Var pad_with_value(const Var& x, int axis, const Var& before, const Var& after, const Var& value) {
  const auto margin = [&](const Var& amount) { return expand(value, shape_with(x, axis, {max(amount, 0)})); };
  const Var padded = concat({margin(before), x, margin(after)}, axis);
  return slice(padded, axis, max(-before, 0), max(extent(padded, axis) + min(after, 0), 0));
}

// A negative amount crops first, and the margins repeat what is left.
Var pad_by_index(const Call& call, const Var& x, int axis, const Var& before, const Var& after) {
  const std::string& mode = call.text("mode");
  const Var first = settled(max(-before, 0));
  const Var kept = slice(x, axis, first, settled(max(extent(x, axis) + min(after, 0), 0)));
  const Var length = extent(kept, axis);
  const Var wanted = arange(-max(before, 0), length + max(after, 0));
  call.require(dims(kept)[axis] != 0 || may_equal(dims(wanted)[0], 0),
               "axis {} of shape {} has no elements left for mode \"{}\" to repeat", axis, call.shape(), mode);
  const auto wrapped = [&](const Var& period) {
    const Var remainder = wanted - wanted / period * period;
    return where(remainder < 0, remainder + period, remainder);
  };
  if (mode == "edge") return gather(kept, clip(wanted, 0, length - 1), axis);
  if (mode == "wrap") return gather(kept, wrapped(max(length, 1)), axis);
  return gather(kept, length - 1 - abs(wrapped(max(2 * length - 2, 1)) - (length - 1)), axis);
}

Vars lower_pad(const Call& call) {
  const Axes axes = call.size() > 3 ? call.integers_in(3) : axis_range(0, call.rank());
  const Shape pads = call.integers_in(1);
  call.require(is_known(axes), "the axes must be constant");
  named_axes(call, axes, call.rank());
  call.require(pads.size() == 2 * axes.size(), "pads {} must have two entries for each of {} axes", pads, axes.size());
  call.require(call.size() < 3 || call.rank(2) == 0, "the value must be a scalar");
  Var x = call[0];
  for (std::int64_t i = 0; i < std::ssize(axes); ++i) {
    if (pads[i] == 0 && pads[i + axes.size()] == 0) continue;
    const int axis = static_cast<int>(call.resolve(axes[i], call.rank()));
    const Var before = entry(call[1], i);
    const Var after = entry(call[1], i + std::ssize(axes));
    x = call.text("mode") == "constant"
            ? pad_with_value(x, axis, before, after, call.size() > 2 ? call[2] : zeros({}, x.dtype()))
            : pad_by_index(call, x, axis, before, after);
  }
  return {x};
}

Vars lower_trilu(const Call& call) {
  call.require(call.rank() >= 2, "input 0 has shape {}, but needs at least two axes", call.shape());
  const Var above = positions(call[0], -1) - positions(call[0], -2);
  const Var diagonal = call.size() > 1 ? call[1] : scalar<std::int64_t>(0);
  return {where(call.flag("upper") ? above >= diagonal : above <= diagonal, call[0], 0)};
}

}  // namespace

OpList arranging_operators() {
  return {
      {.name = "Range",
       .doc = "The integers start, start + delta, … before limit.",
       .signature = "start, limit, delta",
       .inputs = {3},
       .types = kIndices,
       .shape_values = InputSet::all(),
       .infer = infer_range,
       .execution = {.bind = bind_range, .emit = emit_range},
       .derivative = {.kind = Derivative::none}},
      {.name = "Split",
       .doc = "An axis cut into parts of the given sizes, or into equal parts of which the last may be shorter.",
       .signature = "x, [sizes]",
       .inputs = {1, 2},
       .outputs = {1, Arity::kAny},
       .types = kAnyType,
       .typed = {0},
       .attrs = {integer_attr("axis", 0), optional_attr("num_outputs", AttrKind::integer)},
       .shape_values = {1},
       .lower = lower_split},
      {.name = "Tile",
       .doc = "x repeated along each axis.",
       .signature = "x, repeats",
       .inputs = {2},
       .types = kAnyType,
       .typed = {0},
       .shape_values = {1},
       .lower = lower_tile},
      {.name = "Pad",
       .doc = "x extended by pads, which lists all the starts and then all the ends. Negative amounts crop first.",
       .signature = "x, pads, [value], [axes]",
       .inputs = {2, 4},
       .types = kAnyType,
       .typed = {0, 2},
       .attrs = {choice_attr("mode", {"constant", "edge", "reflect", "wrap"})},
       .shape_values = {1, 3},
       .lower = lower_pad},
      {.name = "Trilu",
       .doc = "The upper or lower triangle of the last two axes from diagonal k, with zeros elsewhere.",
       .signature = "x, [k]",
       .inputs = {1, 2},
       .typed = {0},
       .attrs = {flag_attr("upper", true)},
       .lower = lower_trilu},
  };
}

}  // namespace detail

using namespace detail;

Var arange(const Operand& start, const Operand& end, const Operand& step) { return call<"Range">(start, end, step); }

Var eye(const Operand& n, DType dtype) {
  const Var line = arange(n);
  return cast(unsqueeze(line, {1}) == line, dtype);
}

Var tile(const Operand& x, const Sizes& repeats) { return op<"Tile">({var_of(x), repeats.vector()}); }

Vars split(const Operand& x, int count, int axis) {
  if (count < 1) fail("Split: the count is {}, but must be at least 1", count);
  return builtin<"Split">().apply_all(Vars{var_of(x)}, {{"axis", axis}}, count);
}

Vars split(const Operand& x, std::initializer_list<std::int64_t> sizes, int axis) {
  return split(x, Shape(sizes), axis);
}

Vars split(const Operand& x, const Shape& sizes, int axis) {
  if (sizes.empty()) fail("Split: no sizes were given");
  return builtin<"Split">().apply_all(Vars{var_of(x), to_tensor(sizes)}, {{"axis", axis}}, sizes.size());
}

Var pad(const Operand& x, const Shape& before, const Shape& after, Padding mode, const Operand& value) {
  if (before.size() != after.size()) fail("Pad: {} and {} differ in length", before, after);
  const OpDef& definition = builtin<"Pad">();
  const Tensor amounts = to_tensor(concatenated(before, after));
  const Operand pads(amounts);
  return invoke(definition, {&x, &pads, &value}, {{"mode", definition.attrs[0].choices[static_cast<int>(mode)]}});
}

Var tril(const Operand& x, std::int64_t diagonal) {
  return op<"Trilu">({var_of(x), scalar(diagonal)}, {{"upper", false}});
}

Var triu(const Operand& x, std::int64_t diagonal) { return op<"Trilu">({var_of(x), scalar(diagonal)}); }

}  // namespace spool
