// The gradient of f(|x|) is f′(|x|) · x / |x|. If f′(0) is 0, as for a squared norm, that is differentiable at x = 0,
// but the chain rule cannot see it, because the direction x / |x| does not exist there. These rules take for it the
// direction v in which the second derivative is asked: |x| grows by |v|, f′ by f″(0) · |v|, and so the gradient by
// f″(0) · v.
//
// NormAtZero returns the length unchanged, and a zero like each part, called its heading. NormAtZeroGradient adds zero
// to the gradient. Neither changes any value. They exist for their derivatives, in which the tangent or cotangent of a
// heading carries the direction v from one operator to the other.
#include "reduce/norm_at_zero.hpp"

#include "core/batching.hpp"
#include "dispatch/interpreter.hpp"
#include "dispatch/placement.hpp"

namespace spool::detail {
namespace {

// Vectors as their lengths and their unit directions. Both are zero for a zero vector, and wherever `chosen` is false.
struct Polar {
  /// The vectors come in parts like `parts`, and a part that is not defined() is zero. `length` will be like `norm`.
  Polar(const Var& chosen, std::span<const Var> vectors, const Var& norm, std::span<const Var> parts) {
    for (std::size_t i = 0; i < parts.size(); ++i)
      directions.push_back(vectors[i].defined() ? where(chosen, vectors[i], 0) : zeros_like(parts[i]));
    const auto total = [&](const auto& term) {
      Var terms = term(directions[0]);
      for (std::size_t i = 1; i < directions.size(); ++i) terms += term(directions[i]);
      return sum_like(terms, norm);
    };
    const auto divide = [&](const Var& divisor) {
      for (Var& direction : directions) direction = op<"ChainDiv">({direction, divisor});
      return divisor;
    };
    // Dividing by the sum of the magnitudes first keeps the squares in range.
    length = divide(total([](const Var& v) { return abs(stop_gradient(v)); }));
    length *= divide(sqrt(total([](const Var& v) { return square(v); })));
  }

  /// The component of the parts in this direction.
  Var along(std::span<const Var> parts) const {
    Var total = zeros_like(length);
    for (std::size_t i = 0; i < parts.size(); ++i) total += sum_like(chain_mul(directions[i], parts[i]), length);
    return total;
  }

  Var length;
  Vars directions;
};

bool any_defined(std::span<const Var> values) {
  return std::any_of(values.begin(), values.end(), [](const Var& value) { return value.defined(); });
}

// The direction is correct only to second order. So this adds a zero whose slope in the parts is infinite, which makes
// a higher derivative non-finite instead of silently wrong.
Vars headings_of(const Polar& polar, const Var& length, std::span<const Var> parts) {
  Var zero = zeros_like(length);
  for (const Var& part : parts) zero += sum_like(sqrt(where(length == 0, part, 0)), length);
  Vars headings;
  for (const Var& direction : polar.directions) headings.push_back(direction + zero);
  return headings;
}

Vars zeros_like_each(std::span<const Var> values) {
  Vars results;
  for (const Var& value : values) results.push_back(zeros_like(value));
  return results;
}

// The inputs before `first` have the shape of the length, and the rest that of the parts. The outputs are like the
// inputs from `first_output` on.
Types infer_at_zero(const Call& call, std::size_t first, std::size_t first_output) {
  call.require(call.outputs + first_output == call.size(), "has {} outputs for {} inputs", call.outputs, call.size());
  const Shape whole = broadcast_inputs(call);
  Types types;
  for (std::size_t i = 0; i < call.size(); ++i) {
    call.require(call.rank(i) == call.rank() && may_equal(call.shape(i), i < first ? call.shape() : whole),
                 "input {} has shape {}, which does not fit the others", i, call.shape(i));
    if (i >= first_output) types.push_back(call.type(i));
  }
  return types;
}

void norm_at_zero_vjp(const Backward& call, std::span<Var> gradients) {
  const Var &g = call.cotangent(), &length = call[0];
  if (!g.defined()) return;
  gradients[0] = g;
  const std::span<const Var> parts = call.inputs.subspan(1), asked = call.cotangents.subspan(1);
  Vars inputs = {g, length};
  inputs.insert(inputs.end(), call.results.begin() + 1, call.results.end());
  Vars shares = builtin<"NormAtZeroGradient">().apply_all(inputs, {}, parts.size());
  if (any_defined(asked)) {
    const Vars headings = headings_of(Polar(length == 0, asked, length, parts), length, parts);
    for (std::size_t i = 0; i < parts.size(); ++i) shares[i] = op<"AbsorbingMul">({g, headings[i]});
  }
  std::copy(shares.begin(), shares.end(), gradients.begin() + 1);
}

void norm_at_zero_jvp(const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents) {
  apply(call, outputs);
  const std::span<const Var> parts = call.inputs.subspan(1);
  const Polar polar(call[0] == 0, tangents.subspan(1), call[0], parts);
  output_tangents[0] = tangents[0].defined() ? where(call[0] == 0, polar.length, tangents[0]) : polar.length;
  const Vars headings = headings_of(polar, call[0], parts);
  std::copy(headings.begin(), headings.end(), output_tangents + 1);
  if (std::ranges::none_of(parts, is_differentiated)) return;
  // A step along the direction serves one more derivative, so the tangent gets a zero whose curvature is infinite.
  outputs[0] = where(call[0] == 0, polar.along(parts), outputs[0]);
  for (const Var& part : parts) output_tangents[0] += sum_like(pow(where(call[0] == 0, part, 0), 1.5), call[0]);
}

// With a cotangent that is not zero the function has a kink, where its second derivative is taken as 0.
Var is_smooth_at_zero(const Call& call) { return call[0] == 0 && call[1] == 0; }

void gradient_at_zero_vjp(const Backward& call, std::span<Var> gradients) {
  const Var smooth = is_smooth_at_zero(call);
  gradients[0] = Polar(smooth, call.cotangents, call[1], call.inputs.subspan(2)).length;
  for (std::size_t i = 0; i < call.outputs; ++i) {
    if (call.cotangents[i].defined()) gradients[i + 2] = where(smooth, call.cotangents[i], 0);
  }
}

void gradient_at_zero_jvp(const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents) {
  apply(call, outputs);
  if (!tangents[0].defined()) return;
  const Var growth = where(is_smooth_at_zero(call), tangents[0], 0);
  for (std::size_t i = 0; i < call.outputs; ++i) {
    if (tangents[i + 2].defined()) output_tangents[i] = op<"AbsorbingMul">({growth, tangents[i + 2]});
  }
}

}  // namespace

Var with_curvature_at_zero(const Var& length, const Vars& parts) {
  const DeviceScope ambient(device_of(length));
  Vars inputs = {length};
  inputs.insert(inputs.end(), parts.begin(), parts.end());
  return builtin<"NormAtZero">().apply_all(inputs, {}, inputs.size())[0];
}

bool is_differentiated(const Var& x) {
  for (Var value = without_stale_tags(x); owner_of(value) != 0; value = wrapper_of(value)->inner) {
    // With no layer, the tag is a tracer's if the value has no elements, and otherwise a tape's.
    if (!wrapper_of(value)) return !is_abstract(tensor_of(value));
    if (wrapper_of(value)->kind != Wrapper::Kind::mapped) return true;
  }
  return false;
}

void step_from_zero(Var& length, Var& tangent, const Vars& parts, const Vars& tangents) {
  const Var at_zero = length == 0;
  const Polar polar(at_zero, tangents, length, parts);
  tangent = where(at_zero, polar.length, tangent);
  length = where(at_zero, polar.along(parts), length);
}

OpList norm_at_zero_operators() {
  // Their rules add to a norm's only where that already reads every element, so the lowerings show every dependence.
  return {
      {.name = "NormAtZero",
       .doc =
           "The length, which is the norm of the parts, and zeros like each part. With NormAtZeroGradient, it gives a "
           "smooth function of the length its second derivative at zero.",
       .signature = "length, parts…",
       .inputs = {2, 3},
       .outputs = {2, 3},
       .types = kFloats,
       .infer = [](const Call& call) { return infer_at_zero(call, 1, 0); },
       .lower =
           [](const Call& call) {
             Vars results = zeros_like_each(call.inputs.subspan(1));
             results.insert(results.begin(), call[0]);
             return results;
           },
       .derivative =
           {.saves_inputs = InputSet::all(), .saves_outputs = true, .vjp = norm_at_zero_vjp, .jvp = norm_at_zero_jvp},
       .batch = batch_as_leading_axis,
       .structure = {.kind = Structure::as_lowered}},
      {.name = "NormAtZeroGradient",
       .doc = "Zeros like each of the headings, which are the later outputs of NormAtZero.",
       .signature = "dY, length, headings…",
       .inputs = {3, 4},
       .outputs = {1, 2},
       .types = kFloats,
       .infer = [](const Call& call) { return infer_at_zero(call, 2, 2); },
       .lower = [](const Call& call) { return zeros_like_each(call.inputs.subspan(2)); },
       .derivative = {.saves_inputs = {0, 1}, .vjp = gradient_at_zero_vjp, .jvp = gradient_at_zero_jvp},
       .batch = batch_as_leading_axis,
       .structure = {.kind = Structure::as_lowered}},
  };
}

}  // namespace spool::detail
