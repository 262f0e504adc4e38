// Operators that find positions by comparing elements.
#include <numeric>

#include "core/axis_labels.hpp"
#include "core/batching.hpp"
#include "core/lines.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

template <class T>
bool is_nan(T x) {
  return x != x;
}

Types infer_arg_extreme(const Call& call) {
  Shape shape = call.shape();
  const std::int64_t axis = call.axis();
  call.require(shape[axis] != 0, "axis {} of shape {} is empty, so it has no extreme", axis, shape);
  shape[axis] = 1;
  if (!call.flag("keepdims")) shape.erase(shape.begin() + axis);
  return {{int64, shape}};
}

template <class Better>
Kernel bind_arg_extreme(const Call& call, const Types&) {
  return visit(call.dtype(), [&]<class T>(T) -> Kernel {
    return {
        [split = AxisSplit(call.shape(), call.axis()), last = call.flag("select_last_index")](const Buffers& buffers) {
          split.for_each_line([&](std::int64_t line, std::int64_t first) {
            const T* x = buffers.in<T>(0) + first;
            std::int64_t best = 0;
            for (std::int64_t i = 1; i < split.length && !is_nan(x[best * split.inner]); ++i) {
              const T candidate = x[i * split.inner];
              const T leader = x[best * split.inner];
              if (is_nan(candidate) || Better()(candidate, leader) || (last && candidate == leader)) best = i;
            }
            buffers.out<std::int64_t>()[line] = best;
          });
          return Fault();
        }};
  });
}

AxisLabels arg_extreme_axes(const Call& call, const Types& outputs) {
  return label_reduction(call, outputs, {call.axis()});
}

template <class Better>
void emit_arg_extreme(const Emission& call) {
  const ir::Array x = call.input(0, "x"), y = call.output(0, "y");
  emit_lines(call, [&](const EmittedLine& line) {
    const ir::Reference best = call.code.variable("best", ir::kIndex, 0);
    const ir::Reference leader = call.code.variable("leader", call.dtype(), x[line.first]);
    call.code.loop("k", 1, line.length, [&](const ir::Value& k) {
      const ir::Value candidate = named("candidate", x[line.offset(k)]), held = leader;
      const ir::Value wins = named("wins", Better()(candidate, held) || (isnan(candidate) && !isnan(held)) ||
                                               (call.flag("select_last_index") && candidate == held));
      best = where(wins, k, best);
      leader = where(wins, candidate, held);
    });
    y[line.number] = cast(best, int64);
  });
}

template <class Better>
OpDef arg_extreme(const char* name, const char* doc) {
  return {.name = name,
          .doc = doc,
          .signature = "x",
          .types = kNumeric,
          .attrs = {integer_attr("axis", -1), flag_attr("keepdims", true), flag_attr("select_last_index", false)},
          .infer = infer_arg_extreme,
          .execution = {.bind = bind_arg_extreme<Better>, .emit = emit_arg_extreme<Better>},
          .derivative = {.kind = Derivative::none},
          .batch = batch_past_axis,
          .structure = {.kind = Structure::reduction, .axes = arg_extreme_axes}};
}

Kernel bind_argsort(const Call& call, const Types&) {
  const AxisSplit split(call.shape(), call.axis());
  return visit(call.dtype(), [&]<class T>(T) -> Kernel {
    const auto run = [split, descending = call.flag("descending")](const Buffers& buffers) {
      auto* order = buffers.temporary<std::int64_t>();
      split.for_each_line([&](std::int64_t, std::int64_t first) {
        const T* x = buffers.in<T>(0) + first;
        const auto below = [](T a, T b) { return a < b || (is_nan(b) && !is_nan(a)); };
        std::iota(order, order + split.length, 0);
        // Breaking ties by position makes it stable; std::stable_sort would allocate.
        std::sort(order, order + split.length, [&](std::int64_t i, std::int64_t j) {
          const T a = x[(descending ? j : i) * split.inner];
          const T b = x[(descending ? i : j) * split.inner];
          return below(a, b) || (!below(b, a) && i < j);
        });
        for (std::int64_t i = 0; i < split.length; ++i) buffers.out<std::int64_t>()[first + i * split.inner] = order[i];
      });
      return Fault();
    };
    return {run, split.length * sizeof(std::int64_t)};
  });
}

// Heapsort, which needs neither recursion nor further memory.
void emit_argsort(const Emission& call) {
  ir::Builder& code = call.code;
  const ir::Array x = call.input(0, "x"), y = call.output(0, "order");
  emit_lines(call, [&](const EmittedLine& line) {
    const auto order = [&](const ir::Value& k) { return y[line.offset(k)]; };
    const auto precedes = [&](const ir::Value& i, const ir::Value& j) {
      const auto key = [&](const ir::Value& position) {
        return named("key", x[line.offset(cast(position, ir::kIndex))]);
      };
      const auto below = [](const ir::Value& a, const ir::Value& b) { return a < b || (isnan(b) && !isnan(a)); };
      const ir::Value a = key(call.flag("descending") ? j : i), b = key(call.flag("descending") ? i : j);
      return named("precedes", below(a, b) || (!below(b, a) && i < j));
    };
    // Moves `position` down from `top`, in a heap of `count` positions.
    const auto sift = [&](const ir::Value& position, const ir::Value& top, const ir::Value& count) {
      const ir::Reference hole = code.variable("hole", ir::kIndex, top), sinks = code.variable("sinks", boolean, true);
      code.while_loop([&] { return sinks && hole < count / 2; },
                      [&] {
                        const ir::Value left = named("left", 2 * hole + 1),
                                        right = named("right", where(left + 1 < count, left + 1, left));
                        const ir::Value child = named("child", where(precedes(order(left), order(right)), right, left));
                        sinks = precedes(position, order(child));
                        code.when(sinks, [&] {
                          order(hole) = order(child);
                          hole = child;
                        });
                      });
      order(hole) = position;
    };
    code.loop("k", line.length, [&](const ir::Value& k) { order(k) = cast(k, int64); });
    // The first passes build the heap. Each of the others moves its top to the end.
    const std::int64_t parents = line.length / 2;
    code.rolled_loop("pass", parents + line.length - 1, [&](const ir::Value& pass) {
      const ir::Value builds = named("builds", pass < parents);
      const ir::Value count = named("count", where(builds, line.length, parents + line.length - 1 - pass));
      const ir::Value top = named("top", where(builds, parents - 1 - pass, 0));
      const ir::Value moving = named("moving", order(where(builds, top, count)));
      code.when(!builds, [&] { order(count) = order(0); });
      sift(moving, top, count);
    });
  });
}

Types infer_top_k(const Call& call) {
  const Shape k = call.integers_in(1);
  Shape shape = call.shape();
  Dim& length = shape[call.axis()];
  call.require(k.size() == 1, "K must have one element, but has {}", k.size());
  call.require(!is_known(k[0]) || (k[0] >= 0 && (!is_known(length) || k[0] <= length)), "K is {}, but the shape is {}",
               k[0], shape);
  length = k[0];
  return {{call.dtype(), shape}, {int64, shape}};
}

Vars lower_top_k(const Call& call) {
  const int axis = static_cast<int>(call.axis());
  const Var indices = slice(argsort(call[0], axis, call.flag("largest")), axis, 0, call[1]);
  return {gather_elements(call[0], indices, axis), indices};
}

}  // namespace

OpList ordering_operators() {
  return {
      arg_extreme<std::greater<>>("ArgMax",
                                  "The int64 index of the first largest element along an axis, or of the first NaN."),
      arg_extreme<std::less<>>("ArgMin",
                               "The int64 index of the first smallest element along an axis, or of the first NaN."),
      {.name = "ArgSort",
       .doc = "The int64 indices that sort an axis, stably. NaN counts as the largest value.",
       .signature = "x",
       .types = kNumeric,
       .attrs = {integer_attr("axis", -1), flag_attr("descending", false)},
       .infer = [](const Call& call) -> Types {
         call.axis();
         return {{int64, call.shape()}};
       },
       .execution = {.bind = bind_argsort, .emit = emit_argsort},
       .derivative = {.kind = Derivative::none},
       .batch = batch_past_axis,
       .structure = {.axes = axes_mixing_axis}},
      {.name = "TopK",
       .doc = "The K largest or smallest elements along an axis, in order, and their indices.",
       .signature = "x, K",
       .inputs = {2},
       .outputs = {2},
       .types = kNumeric,
       .typed = {0},
       .attrs = {integer_attr("axis", -1), flag_attr("largest", true), flag_attr("sorted", true)},
       .shape_values = {1},
       .infer = infer_top_k,
       .lower = lower_top_k},
  };
}

}  // namespace detail

using namespace detail;

Var argmax(const Operand& x, int axis, bool keepdims) {
  return op<"ArgMax">({var_of(x)}, {{"axis", axis}, {"keepdims", keepdims}});
}

Var argmin(const Operand& x, int axis, bool keepdims) {
  return op<"ArgMin">({var_of(x)}, {{"axis", axis}, {"keepdims", keepdims}});
}

Var argsort(const Operand& x, int axis, bool descending) {
  return op<"ArgSort">({var_of(x)}, {{"axis", axis}, {"descending", descending}});
}

Var sort(const Operand& x, int axis, bool descending) { return gather_elements(x, argsort(x, axis, descending), axis); }

TopK top_k(const Operand& x, std::int64_t k, int axis, bool largest) {
  const Vars results =
      builtin<"TopK">().apply_all(Vars{var_of(x), to_tensor({k})}, {{"axis", axis}, {"largest", largest}}, 2);
  return {results[0], results[1]};
}

}  // namespace spool
