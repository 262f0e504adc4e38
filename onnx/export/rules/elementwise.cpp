// Arithmetic, logic, casts and selection.
#include <cmath>
#include <spool/control.hpp>

#include "export/rule.hpp"
#include "proto/tensors.hpp"
#include "tensor/elements.hpp"

namespace spool::detail::exporting {
namespace {

template <class Test>
bool is_constant_where(const Var& x, Test test) {
  if (!is_constant(x)) return false;
  const std::vector<double> values = tensor_of(x).to_vector();
  return std::all_of(values.begin(), values.end(), test);
}

// `result`, but 0 where `factor` is 0. The select is left out where a constant operand makes it redundant.
Var zero_with(const Var& factor, const Var& other, const Var& result) {
  const bool safe = is_constant_where(factor, [](double x) { return x != 0; }) ||
                    is_constant_where(other, [](double x) { return std::isnormal(x); });
  return safe ? result : where(factor == 0, 0, result);
}

// Whether `x` is a constant that differs from `neutral` but rounds to it in float32. ONNX Runtime removes an operation
// with a constant 0 or 1, and compares in float32, so it would drop the addition in x + 1e-300.
bool rounds_to(const Var& x, float neutral) {
  return is_constant(x) && tensor_of(x).size() == 1 && is_constant_where(x, [&](double value) {
           return value != neutral && std::abs(value) < 2 && static_cast<float>(value) == neutral;
         });
}

Outputs export_addition(const Export& node) {
  if (!rounds_to(node[0], 0) && !rounds_to(node[1], 0)) return same(node);
  return node.as("Sum", {node[0], node.op.name == "Sub" ? -node[1] : node[1]});
}

Outputs export_scaling(const Export& node) {
  if (!rounds_to(node[0], 1) && !rounds_to(node[1], 1)) return same(node);
  return node.as(node.op.name, {-node[0], -node[1]});
}

// ONNX leaves NaN, and whatever does not fit an integer type, undefined.
Outputs export_cast(const Export& node) {
  const Type& type = node.results[0];
  const auto plain = [&](const Var& x) {
    return node.emit("Cast", {x}, type, {{"to", static_cast<std::int64_t>(onnx::data_type_for(type.dtype))}});
  };
  const Var& x = node[0];
  if (detail::is_half(x.dtype()) && type.dtype != float32) return cast(cast(x, float32), type.dtype);
  if (is_float(x.dtype()) && (type.dtype == int8 || type.dtype == uint8))
    return plain(clip(cast(x, int32), type.dtype == int8 ? INT8_MIN : 0, type.dtype == int8 ? INT8_MAX : UINT8_MAX));
  if (!is_float(x.dtype()) || !kIndices.has(type.dtype)) return plain(x);
  const std::int64_t largest = type.dtype == int32 ? INT32_MAX : INT64_MAX;
  const double limit = static_cast<double>(largest) + 1;
  return where(x >= limit, largest, where(x <= -limit, -largest - 1, plain(where(abs(x) < limit, x, 0))));
}

// ONNX Runtime takes an integer power in floating point. This squares once for each bit of the exponent.
Outputs export_power(const Export& node) {
  if (is_float(node.dtype())) return same(node);
  const Var base = expand(node[0], shape_of(node[1]));
  const auto step = [](const Vars& state) -> Vars {
    const Var &result = state[0], &factor = state[1], &exponent = state[2];
    const Var half = exponent / 2;
    return {where(half * 2 == exponent, result, result * factor), factor * factor, half};
  };
  const Var power = scan(step, {ones_like(base), base, expand_like(node[1], base)}, {}, {.length = 63}).state[0];
  return where(node[1] < 0 && abs(base) != 1, 0, power);
}

Outputs export_where(const Export& node) {
  if (node.dtype(1) != boolean) return same(node);
  return (node[0] && node[1]) || (!node[0] && node[2]);
}

// ONNX's bounds are scalars, and a NaN among them need not win. ONNX Runtime fails on a float64 Clip after a Relu.
Outputs export_clip(const Export& node) {
  if (node.dtype() != float32) return lowered(node);
  Vars inputs = {node[0]};
  for (const char* name : {"min", "max"}) {
    const std::size_t i = inputs.size();
    if (i >= node.size() && !node.has(name)) return lowered(node);
    inputs.push_back(i < node.size() ? node[i] : Var(exact_scalar(node.op, node.attr(name), node.dtype())));
    if (inputs[i].rank() > 0 || !is_constant_where(inputs[i], [](double x) { return std::isfinite(x); }))
      return lowered(node);
  }
  return node.as("Clip", inputs);
}

Var is_negative(const Var& x) { return x < 0 || 1 / x < 0; }

// The IEEE remainder. fmod by twice the divisor is exact, and so are the one or two subtractions that follow.
Outputs export_remainder(const Export& node) {
  const Var divisor = abs(node[1]);
  const Var even = fmod(abs(node[0]), divisor + divisor);
  const Var odd = even - divisor;
  const Var left = where(even + even > divisor, where(odd + odd >= divisor, odd - divisor, odd), even);
  return where(node[0] < 0, -left, left);
}

}  // namespace

Rules elementwise_rules() {
  return {
      {"AbsorbingMul",
       [](const Export& node) -> Outputs {
         return zero_with(node[1], node[0], zero_with(node[0], node[1], node[0] * node[1]));
       }},
      {"Add", export_addition},
      {"Cast", export_cast},
      {"ChainDiv", [](const Export& node) -> Outputs { return zero_with(node[0], node[1], node[0] / node[1]); }},
      {"ChainMul", [](const Export& node) -> Outputs { return zero_with(node[0], node[1], node[0] * node[1]); }},
      {"Clip", export_clip},
      {"CopySign",
       [](const Export& node) -> Outputs {
         return abs(node[0]) * where(is_negative(node[1]), full({}, -1, node.dtype()), 1);
       }},
      {"CubeGradient",
       [](const Export& node) -> Outputs { return where(node[0] == 0, 0, node[0] * (3 * node[1] * node[1])); }},
      {"Div", export_scaling},
      {"Fmod",
       [](const Export& node) -> Outputs {
         return node.as("Mod", node.from(0), {{"fmod", true}});
       }},
      {"Max", same},
      {"MaxGradient", lowered},
      {"Min", same},
      {"MinGradient", lowered},
      {"Mul", export_scaling},
      {"Pow", export_power},
      {"Relu", [](const Export& node) { return is_float(node.dtype()) ? same(node) : max(node[0], 0); }},
      {"Remainder", export_remainder},
      {"Sub", export_addition},
      {"Where", export_where},
  };
}

}  // namespace spool::detail::exporting
