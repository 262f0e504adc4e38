// Operators that carry a value along an axis.
#include "core/axis_labels.hpp"
#include "core/batching.hpp"
#include "core/lines.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

// Calls `advance(state, index)` along every line, a band of neighbouring lines at a time so that reads are contiguous.
template <class State, class Advance>
void sweep(const AxisSplit& split, bool reverse, State initial, const Advance& advance) {
  constexpr std::int64_t kBand = 64;
  for (std::int64_t outer = 0; outer < split.outer; ++outer) {
    for (std::int64_t first = 0; first < split.inner; first += kBand) {
      const std::int64_t width = std::min(kBand, split.inner - first);
      State states[kBand];
      std::fill_n(states, width, initial);
      for (std::int64_t i = 0; i < split.length; ++i) {
        const std::int64_t start = (outer * split.length + (reverse ? split.length - 1 - i : i)) * split.inner + first;
        for (std::int64_t line = 0; line < width; ++line) advance(states[line], start + line);
      }
    }
  }
}

Kernel bind_cumsum(const Call& call, const Types&) {
  return visit(call.dtype(), [&]<class T>(T) -> Kernel {
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, std::int64_t>;
    return {[split = AxisSplit(call.shape(), call.axis()), exclusive = call.flag("exclusive"),
             reverse = call.flag("reverse")](const Buffers& buffers) {
      sweep(split, reverse, Total(), [&](Total& total, std::int64_t i) {
        const Total before = std::exchange(total, wrapping_add<Total>(total, buffers.in<T>(0)[i]));
        buffers.out<T>()[i] = static_cast<T>(exclusive ? before : total);
      });
      return Fault();
    }};
  });
}

void emit_cumsum(const Emission& call) {
  const ir::Array x = call.input(0, "x"), y = call.output(0, "y");
  emit_lines(call, [&](const EmittedLine& line) {
    const ir::Sum sum(call.code, call.code.wide(call.dtype()), line.length);
    line.sweep(call.flag("reverse"), [&](const ir::Value& i) {
      const ir::Value before = sum.total();
      sum.add(call.code.widen(x[i]));
      y[i] = cast(call.flag("exclusive") ? before : sum.total(), call.dtype());
    });
  });
}

Kernel bind_recurrence(const Call& call, const Types&) {
  return visit_float(call.dtype(), [&]<class T>(T) -> Kernel {
    return {[split = AxisSplit(call.shape(), call.axis()), initial = call.number("initial"),
             reverse = call.flag("reverse")](const Buffers& buffers) {
      sweep(split, reverse, initial, [&](double& y, std::int64_t i) {
        buffers.out<T>()[i] = static_cast<T>(y);
        // With an initial value of 0 this is a gradient's recurrence, in which a zero cotangent must stay zero even if
        // `a` is infinite or NaN.
        y = (initial == 0 && y == 0 ? 0 : buffers.in<T>(0)[i] * y) + buffers.in<T>(1)[i];
      });
      return Fault();
    }};
  });
}

void emit_recurrence(const Emission& call) {
  ir::Builder& code = call.code;
  const ir::Array a = call.input(0, "a"), b = call.input(1, "b"), y = call.output(0, "y");
  emit_lines(call, [&](const EmittedLine& line) {
    const ir::Reference state = code.variable("state", code.wide(call.dtype()), call.number("initial"));
    line.sweep(call.flag("reverse"), [&](const ir::Value& i) {
      const ir::Value before = state, factor = code.widen(a[i]);
      y[i] = cast(before, call.dtype());
      state = (call.number("initial") == 0 ? chain_mul(before, factor) : before * factor) + code.widen(b[i]);
    });
  });
}

Types infer_along_axis(const Call& call) {
  call.axis();
  call.require(may_equal(call.shape(), call.shape(call.size() - 1)), "shapes {} and {} differ", call.shape(),
               call.shape(call.size() - 1));
  return same_as_input(call);
}

Attrs reversed(const Call& call) { return call.attrs.with("reverse", !call.flag("reverse")); }

AxisLabels label_running(const Call& call, const Types& outputs, bool exclusive) {
  AxisLabels labels = label_all_but(call, outputs, call.axis(), AxisLabels::kOrdered);
  labels.reverse = call.flag("reverse");
  labels.exclusive = exclusive;
  return labels;
}

AxisLabels cumsum_axes(const Call& call, const Types& outputs) {
  return label_running(call, outputs, call.flag("exclusive"));
}

AxisLabels recurrence_axes(const Call& call, const Types& outputs) { return label_running(call, outputs, true); }

}  // namespace

OpList cumulative_operators() {
  return {
      {.name = "CumSum",
       .doc = "The running sum along an axis.",
       .signature = "x",
       .types = kNumeric,
       .attrs = {integer_attr("axis", -1), flag_attr("exclusive", false), flag_attr("reverse", false)},
       .infer = infer_along_axis,
       .execution = {.bind = bind_cumsum, .emit = emit_cumsum},
       .derivative = {.vjp = first_input([](const Backward& call) { return call.op(call.cotangents, reversed(call)); }),
                      .linear = {0}},
       .batch = batch_past_axis,
       .structure = {.kind = Structure::cumulative, .combiner = Combiner::sum, .axes = cumsum_axes}},
      {.name = "Recurrence",
       .doc = "y[0] = initial and y[i + 1] = a[i] · y[i] + b[i] along an axis. It gives running products, and their "
              "gradients.",
       .signature = "a, b",
       .inputs = {2},
       .types = kFloats,
       .attrs = {integer_attr("axis", -1), number_attr("initial", 0), flag_attr("reverse", false)},
       .infer = infer_along_axis,
       .execution = {.bind = bind_recurrence, .emit = emit_recurrence},
       .derivative =
           {.saves_inputs = {0},
            .saves_outputs = true,
            .vjp =
                [](const Backward& call, std::span<Var> gradients) {
                  gradients[1] = op<"Recurrence">({call[0], call.cotangent()}, reversed(call).without("initial"));
                  if (call.wanted[0]) gradients[0] = chain_mul(gradients[1], call.result());
                }},
       .batch = batch_past_axis,
       .structure = {.kind = Structure::cumulative, .axes = recurrence_axes}},
  };
}

}  // namespace detail

using namespace detail;

Var cumsum(const Operand& x, int axis) { return op<"CumSum">({var_of(x)}, {{"axis", axis}}); }

Var cumprod(const Operand& x, int axis) {
  const Var values = var_of(x);
  return op<"Recurrence">({values, zeros_like(values)}, {{"axis", axis}, {"initial", 1.0}}) * values;
}

}  // namespace spool
