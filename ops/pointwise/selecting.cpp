// Operators that pick among their inputs: Caffe2's variadic Max and Min with their gradient masks, and Clip.
#include "core/batching.hpp"
#include "core/ties.hpp"
#include "pointwise/family.hpp"

namespace spool {
namespace detail {
namespace {

// The share of `g` for each of the first `count` inputs, in the broadcast shape.
Vars select_winners(const Var& y, Var g, std::span<const Var> xs, std::size_t count, const std::string& ties) {
  Vars shares;
  if (ties == "split") {
    Var winners = cast(xs[0] == y, y.dtype());
    for (const Var& x : xs.subspan(1)) winners += cast(x == y, y.dtype());
    g = g / max(winners, 1);
  }
  for (std::size_t i = 0; i < count; ++i) {
    const Var wins = xs[i] == y;
    shares.push_back(where(wins, g, 0));
    if (ties == "first" && i + 1 < count) g = where(wins, 0, g);
  }
  return shares;
}

void extremum_jvp(const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents) {
  *outputs = call.op(call.inputs, call.attrs);
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!tangents[i].defined()) continue;
    const Var share = select_winners(*outputs, tangents[i], call.inputs, i + 1, call.text("ties")).back();
    *output_tangents = output_tangents->defined() ? *output_tangents + share : share;
  }
}

template <Name Gradient>
OpDef extremum(bool largest) {
  OpDef definition = extremum_step(largest);
  definition.doc = text(
      "The elementwise {} of one or more inputs. NaN wins. By default every input that equals the result gets the "
      "whole gradient.",
      largest ? "maximum" : "minimum");
  definition.signature = "X0, …";
  definition.inputs = {1, Arity::kAny};
  definition.attrs = {ties_attr(Ties::all)};
  definition.execution.covers = [](const Call& call) { return call.size() == 2; };
  definition.lower = [](const Call& call) {
    Var result = call[0];
    for (const Var& next : call.inputs.subspan(1)) result = call.op(Vars{result, next});
    return Vars{result};
  };
  definition.derivative.kind = Derivative::defined;
  definition.derivative.saves_inputs = InputSet::all();
  definition.derivative.saves_outputs = true;
  definition.derivative.vjp = [](const Backward& call, std::span<Var> gradients) {
    std::size_t count = call.size();
    while (!call.wanted[count - 1]) --count;
    Vars inputs = {call.result(), call.cotangent()};
    inputs.insert(inputs.end(), call.inputs.begin(), call.inputs.end());
    const Vars shares = builtin<Gradient>().apply_all(inputs, call.attrs, count);
    std::copy(shares.begin(), shares.end(), gradients.begin());
  };
  definition.derivative.jvp = extremum_jvp;
  return definition;
}

OpDef extremum_gradient(const char* name) {
  return {.name = name,
          .doc = "Output i is dY where Xi equals Y and 0 elsewhere, summed to the shape of Xi.",
          .signature = "Y, dY, X0, …",
          .inputs = {3, Arity::kAny},
          .outputs = {1, Arity::kAny},
          .types = kNumeric,
          .attrs = {ties_attr(Ties::all)},
          .infer =
              [](const Call& call) {
                call.require(call.outputs + 2 <= call.size(), "has {} outputs for {} Xs", call.outputs,
                             call.size() - 2);
                broadcast_inputs(call);
                Types types;
                for (std::size_t i = 0; i < call.outputs; ++i) types.push_back(call.type(i + 2));
                return types;
              },
          .lower =
              [](const Call& call) {
                Vars shares = select_winners(call[0], call[1], call.inputs.subspan(2), call.outputs, call.text("ties"));
                for (std::size_t i = 0; i < shares.size(); ++i) shares[i] = sum_like(shares[i], call[i + 2]);
                return shares;
              }};
}

Vars lower_clip(const Call& call) {
  const auto bound = [&](const char* name, std::size_t index) -> Var {
    if (index >= call.size()) return call.has(name) ? exact_scalar(call.op, call.attr(name), call.dtype()) : Tensor();
    call.require(!call.has(name), "\"{}\" is given both as an attribute and as input {}", name, index);
    return call[index];
  };
  Var x = call[0];
  // x is listed first, so that it gets the gradient when it equals a bound.
  if (const Var low = bound("min", 1); low.defined()) x = max({x, low}, Ties::first);
  if (const Var high = bound("max", 2); high.defined()) x = min({x, high}, Ties::first);
  return {x};
}

Attrs ties_attrs(Ties ties) { return ties == Ties::all ? Attrs() : Attrs{{"ties", ties_name(ties)}}; }

Var apply_extremum(const OpDef& definition, const Operands& values, Ties ties) {
  const Attrs attrs = ties_attrs(ties);
  check_schema({definition, vars_of(values), attrs});
  return definition(vars_of(values), attrs);
}

}  // namespace

OpList selecting_operators() {
  return {extremum<"MaxGradient">(true),
          extremum<"MinGradient">(false),
          extremum_gradient("MaxGradient"),
          extremum_gradient("MinGradient"),
          {.name = "Clip",
           .doc = "x limited to [min, max]. The bounds are attributes or inputs. The gradient passes to x on them.",
           .signature = "x, [min], [max]",
           .inputs = {1, 3},
           .types = kNumeric,
           .attrs = {optional_attr("min", AttrKind::number), optional_attr("max", AttrKind::number)},
           .lower = lower_clip}};
}

}  // namespace detail

Var max(const Operands& values, Ties ties) { return detail::apply_extremum(detail::builtin<"Max">(), values, ties); }

Var min(const Operands& values, Ties ties) { return detail::apply_extremum(detail::builtin<"Min">(), values, ties); }

}  // namespace spool
