// Operators that only change how elements are addressed, and Shape.
#include "core/axis_labels.hpp"
#include "core/batching.hpp"
#include "dispatch/placement.hpp"
#include "reduce/folding.hpp"

namespace spool {
namespace detail {
namespace {

// Symbols that both shapes have cancel out, so [batch, 28, 28] to [batch, -1] gives 784.
Shape reshaped(const Call& call) {
  const Shape asked = call.integers_in(1);
  Shape from = call.shape();
  Shape rest;
  for (const Dim dim : asked) {
    call.require(dim >= -1 || !is_known(dim), "shape {} has a size below -1", asked);
    const Dim* same = std::find(from.begin(), from.end(), dim);
    if (!is_known(dim) && same != from.end()) {
      from.erase(same);
    } else if (dim != -1) {
      rest.push_back(dim);
    }
  }
  const Dim have = product(from);
  const Dim named = product(rest);
  const auto inferred = std::count(asked.begin(), asked.end(), -1);
  call.require(inferred <= 1, "shape {} has more than one -1", asked);
  const bool known = is_known(have) && is_known(named);
  const bool fits = !known || (inferred == 0 ? have == named : named != 0 && have % named == 0);
  call.require(fits, "cannot reshape {} to {}", call.shape(), asked);
  Shape shape = asked;
  if (inferred == 1)
    *std::find(shape.begin(), shape.end(), -1) = known ? have / named : named == 1 ? have : fresh_symbol();
  return shape;
}

Shape flattened(const Call& call) {
  const std::int64_t axis = call.integer("axis") == call.rank() ? call.rank() : call.axis();
  return {product(call.shape(), 0, axis), product(call.shape(), axis, call.rank())};
}

Shape squeezed(const Call& call) {
  const Axes axes = list_argument(call, "axes", 1).value_or(Axes());
  call.require(std::ssize(axes) <= call.rank(), "axes {} are too many for shape {}", axes, call.shape());
  if (!is_known(axes)) return fresh_symbols(call.rank() - axes.size());
  call.require(!axes.empty() || is_known(call.shape()), "needs its axes, because shape {} is not fixed", call.shape());
  const auto named = named_axes(call, axes, call.rank());
  Shape shape;
  for (std::int64_t axis = 0; axis < call.rank(); ++axis) {
    const Dim dim = call.shape()[axis];
    call.require(!named[axis] || may_equal(dim, 1), "axis {} of shape {} does not have size 1", axis, call.shape());
    if (axes.empty() ? dim != 1 : !named[axis]) shape.push_back(dim);
  }
  return shape;
}

Shape unsqueezed(const Call& call) {
  const std::optional<Axes> axes = list_argument(call, "axes", 1);
  if (!axes) call.fail("needs \"axes\", as an attribute or an input");
  const std::int64_t rank = call.rank() + std::ssize(*axes);
  if (!is_known(*axes)) return fresh_symbols(rank);
  const Dim* next = call.shape().begin();
  Shape shape;
  for (const bool added : named_axes(call, *axes, rank)) shape.push_back(added ? 1 : *next++);
  return shape;
}

Shape unchanged(const Call& call) { return call.shape(); }

// The family of operators that keep the elements in order.
OpDef reshaping(OpDef definition, Shape (*shape)(const Call&)) {
  definition.types = kAnyType;
  definition.typed = definition.structure.moved = definition.derivative.linear = {0};
  definition.shape_values = {1};
  if (definition.structure.kind == Structure::general) definition.structure.kind = Structure::reshape;
  definition.infer = [shape](const Call& call) -> Types { return {{call.dtype(), shape(call)}}; };
  definition.execution.view = [](const Call& call, const Shape& output) -> std::optional<Layout> {
    auto strides = reshape_strides(call.shape(), call.strides(), output);
    return strides ? std::optional(Layout{std::move(*strides)}) : std::nullopt;
  };
  if (definition.is_differentiable()) {
    definition.derivative.vjp =
        first_input([](const Backward& call) { return reshape_like(call.cotangent(), call[0]); });
  }
  definition.batch = [](const Batched& call) {
    if (call.op.inputs.max == 1 && call.op.attrs.empty()) return call.with_inputs(call.inputs);
    Vars inputs = call.from(0);
    inputs[0] = example(call);
    return Vars{reshape(call[0], {call.count, shape_of(call.with_inputs(inputs)[0])})};
  };
  return definition;
}

Axes permutation(const Call& call, std::int64_t rank) {
  Axes order = axis_range(0, rank);
  std::reverse(order.begin(), order.end());
  if (!call.has("perm")) return order;
  const std::optional<Axes> given = as_permutation(call.integers("perm"), rank);
  if (!given) call.fail("perm {} is not an order of the axes of shape {}", call.integers("perm"), call.shape());
  return *given;
}

AxisLabels transpose_axes(const Call& call, const Types& outputs) {
  AxisLabels labels(call, outputs);
  labels.inputs[0] = axis_range(0, call.rank());
  labels.outputs[0] = permutation(call, call.rank());
  return labels;
}

OpDef transpose_operator() {
  return {.name = "Transpose",
          .doc = "Axis i of the output is axis perm[i] of the input. By default the axes are reversed.",
          .signature = "x",
          .types = kAnyType,
          .attrs = {optional_attr("perm", AttrKind::integers)},
          .infer = [](const Call& call) -> Types {
            return {{call.dtype(), permuted(call.shape(), permutation(call, call.rank()))}};
          },
          .execution = {.view =
                            [](const Call& call, const Shape&) {
                              return Layout{permuted(call.strides(), permutation(call, call.rank()))};
                            }},
          .derivative = {.vjp = first_input([](const Backward& call) {
                           const Axes order = permutation(call, call.rank());
                           Axes inverse(order.size());
                           for (std::int64_t axis = 0; axis < call.rank(); ++axis) inverse[order[axis]] = axis;
                           return transpose(call.cotangent(), inverse);
                         }),
                         .linear = {0}},
          .batch = [](const Batched& call) -> Vars {
            return {transpose(call[0], concatenated({0}, past_batch(permutation(call, example_rank(call)))))};
          },
          .structure = {.moved = {0}, .axes = transpose_axes}};
}

Types infer_expand(const Call& call) {
  const Shape asked = call.integers_in(1);
  Shape target = asked;
  for (Dim& dim : target) {
    call.require(dim >= -1 || !is_known(dim), "shape {} has size {}, which is below -1", asked, dim);
    if (dim == -1) dim = 1;
  }
  const std::optional<Shape> shape = broadcast(call.shape(), target);
  if (!shape) call.fail("input 0 has shape {}, which does not broadcast with {}", call.shape(), asked);
  return {{call.dtype(), *shape}};
}

Types infer_expand_gradient(const Call& call) {
  const std::optional<Shape> shape = broadcast(call.shape(0), call.shape(1));
  call.require(shape && may_equal(*shape, call.shape(0)), "X has shape {}, which does not expand to dY's {}",
               call.shape(1), call.shape(0));
  return {call.type(1)};
}

AxisLabels expand_axes(const Call& call, const Types& outputs) { return label_broadcast(call, outputs, 1); }

AxisLabels expand_gradient_axes(const Call& call, const Types& outputs) {
  AxisLabels labels(call, outputs);
  labels.inputs[0] = axis_range(0, call.rank());
  labels.inputs[1] = labels.outputs[0] = broadcast_labels(outputs[0].shape, call.shape());
  return labels;
}

Kernel bind_expand_gradient(const Call& call, const Types&) {
  return bind_folding(call, {Fold::sum, concatenated(Shape(call.rank(0) - call.rank(1), 1), call.shape(1))});
}

Shape clamped_part(const Shape& shape, std::int64_t start, std::int64_t end) {
  const auto clamp = [rank = std::ssize(shape)](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  return part(shape, clamp(start), std::max(clamp(start), clamp(end)));
}

Shape selected_sizes(const Call& call) {
  return clamped_part(call.shape(), call.integer("start"), call.has("end") ? call.integer("end") : call.rank());
}

Var filled_like(double value, const Var& x) {
  Var result = filled(value, x.dtype(), shape_of(x));
  if (!device_of(x).is_cpu()) result = result.to(device_of(x));
  return result;
}

}  // namespace

OpList view_operators() {
  const AttrSpec axes = optional_attr("axes", AttrKind::integers);
  const AttrSpec fast_path = flag_attr("allow_broadcast_fastpath", false);
  return {
      reshaping({.name = "StopGradient",
                 .doc = "x itself, through which no gradient flows.",
                 .signature = "x",
                 .derivative = {.kind = Derivative::none},
                 .structure = {.kind = Structure::identity}},
                unchanged),
      reshaping({.name = "Reshape",
                 .doc = "The same elements under another shape. -1 is inferred, and 0 means zero.",
                 .signature = "x, shape",
                 .inputs = {2}},
                reshaped),
      reshaping({.name = "Flatten",
                 .doc = "A matrix whose rows run over the axes before `axis`.",
                 .signature = "x",
                 .attrs = {integer_attr("axis", 1)}},
                flattened),
      reshaping({.name = "Squeeze",
                 .doc = "Drops the given axes of size 1, by default all of them.",
                 .signature = "x, [axes]",
                 .inputs = {1, 2},
                 .attrs = {axes}},
                squeezed),
      reshaping({.name = "Unsqueeze",
                 .doc = "Adds axes of size 1 at the given positions of the output.",
                 .signature = "x, [axes]",
                 .inputs = {1, 2},
                 .attrs = {axes}},
                unsqueezed),
      transpose_operator(),
      {.name = "Expand",
       .doc = "X broadcast against `shape`, both ways. -1 keeps a size. The attribute is accepted and ignored.",
       .signature = "X, shape",
       .inputs = {2},
       .types = kAnyType,
       .typed = {0},
       .attrs = {fast_path},
       .shape_values = {1},
       .infer = infer_expand,
       .execution = {.view =
                         [](const Call& call, const Shape& output) {
                           return Layout{broadcast_strides(call.shape(), call.strides(), output)};
                         }},
       .derivative = {.vjp = first_input([](const Backward& call) { return call.cotangent(); }), .linear = {0}},
       .batch = [](const Batched& call) -> Vars {
         return {expand(with_example_rank(call[0], product(call.shape(1))), call[1])};
       },
       .structure = {.kind = Structure::broadcast, .moved = {0}, .axes = expand_axes}},
      {.name = "ExpandGradient",
       .doc = "dY summed to the shape of X. The attribute is accepted and ignored.",
       .signature = "dY, X",
       .inputs = {2},
       .types = kNumeric,
       .attrs = {fast_path},
       .shape_only = {1},
       .infer = infer_expand_gradient,
       .execution = {.bind = bind_expand_gradient,
                     .emit = emit_folding,
                     .strided = {0},
                     .covers = [](const Call& call) { return call.shape(0) != call.shape(1); }},
       .lower = [](const Call& call) { return Vars{call[0]}; },
       .derivative = {.vjp = first_input([](const Backward& call) { return expand_like(call.cotangent(), call[0]); }),
                      .linear = {0}},
       .batch = [](const Batched& call) -> Vars {
         const Var like = with_batch(call, 1);
         return {reshape_like(sum_like(call[0], with_example_rank(like, example_rank(call))), like)};
       },
       .structure = {.kind = Structure::reduction,
                     .combiner = Combiner::sum,
                     .batches_well = true,
                     .axes = expand_gradient_axes}},
      {.name = "Shape",
       .doc = "The sizes of axes [start, end), as an int64 vector.",
       .signature = "x",
       .types = kAnyType,
       .attrs = {integer_attr("start", 0), optional_attr("end", AttrKind::integer)},
       .shape_only = {0},
       .infer = [](const Call& call) -> Types {
         return {{int64, {std::ssize(selected_sizes(call))}}};
       },
       .execution = {.evaluate =
                         [](const Call& call, Var* outputs) {
                           outputs[0] = to_tensor(selected_sizes(call));
                           return true;
                         }},
       .derivative = {.kind = Derivative::none}},
  };
}

}  // namespace detail

using namespace detail;

Var shape_of(const Operand& x, int start, int end) {
  const Var value = var_of(x);
  const Shape sizes = clamped_part(dims(value), start, end);
  if (is_known(sizes)) return to_tensor(sizes);
  Attrs attrs;
  if (start != 0) attrs = attrs.with("start", start);
  if (end < value.rank()) attrs = attrs.with("end", end);
  return op<"Shape">({value}, attrs);
}

Var zeros_like(const Operand& x) { return filled_like(0, var_of(x)); }

Var ones_like(const Operand& x) { return filled_like(1, var_of(x)); }

Var reshape(const Operand& x, const Sizes& shape) { return op<"Reshape">({var_of(x), shape.vector()}); }

Var flatten(const Operand& x, int axis) { return op<"Flatten">({var_of(x)}, {{"axis", axis}}); }

Var squeeze(const Operand& x, const Axes& axes) { return op<"Squeeze">({var_of(x)}, {{"axes", axes}}); }

Var unsqueeze(const Operand& x, const Axes& axes) { return op<"Unsqueeze">({var_of(x)}, {{"axes", axes}}); }

Var transpose(const Operand& x, const Axes& order) {
  return op<"Transpose">({var_of(x)}, order.empty() ? Attrs() : Attrs{{"perm", order}});
}

Var swap_axes(const Operand& x, int a, int b) {
  const int rank = var_of(x).rank();
  if (std::min(a, b) < -rank || std::max(a, b) >= rank)
    fail("swap_axes: axes {} and {} do not fit rank {}", a, b, rank);
  Axes order = axis_range(0, rank);
  std::swap(order[(a + rank) % rank], order[(b + rank) % rank]);
  return transpose(x, order);
}

Var expand(const Operand& x, const Sizes& shape) { return op<"Expand">({var_of(x), shape.vector()}); }

}  // namespace spool
