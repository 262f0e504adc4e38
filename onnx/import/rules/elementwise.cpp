// Arithmetic, comparisons, logic, casts and activations.
#include "import/rules/arithmetic.hpp"
#include "import/rules/lists.hpp"

namespace spool::detail::onnx {
namespace {

Var sum_of_inputs(const OnnxNode& node) {
  Var total = node[0];
  for (std::size_t i = 1; i < node.size(); ++i) total += node[i];
  return total;
}

Results import_mod(OnnxNode& node) {
  const bool truncated = node.flag("fmod");
  if (!is_float(node[0].dtype())) return (truncated ? truncated_remainder : floored_remainder)(node[0], node[1]);
  if (!truncated && node.opset() < 28) fail("floats need fmod to be 1 before opset 28");
  const Var &divisor = node[1], rest = fmod(node[0], divisor);
  if (truncated) return rest;
  const Var floored = where(rest != 0 && logical_xor(rest < 0, divisor < 0), rest + divisor, rest);
  // These give a zero the divisor's sign, and unlike copysign() they keep its slope.
  return where(divisor < 0, -(0 - floored), floored + 0);
}

Results import_pow(OnnxNode& node) {
  const Var& base = node[0];
  if (const std::optional<Tensor> known = node[1].rank() == 0 ? node.known(1) : std::nullopt) {
    const double power = known->item();
    if (power == 2) return square(base);
    if (power == 3) return cube(base);
    if (const Tensor own = known->cast(base.dtype()); own.item() == power) return pow(base, own);
  }
  const Var exponent = node[1].rank() == 0 ? node.literal(1) : node[1];
  if (exponent.dtype() == base.dtype()) return pow(base, exponent);
  const DType wide = is_float(base.dtype()) || is_float(exponent.dtype()) ? float64 : int64;
  return cast(pow(cast(base, wide), cast(exponent, wide)), base.dtype());
}

// Exporters compare a shape with -1 before they expand to it. No size is negative, so the answer is known even where
// sizes are named.
std::optional<Tensor> known_equality(const OnnxNode& node) {
  const std::optional<Shape> a = traced_integers(node[0]), b = traced_integers(node[1]);
  if (!a || !b || node[0].dtype() != node[1].dtype() || dims(node[0]) != dims(node[1])) return std::nullopt;
  const auto differ = [&](Dim size, Dim other) { return node.is_size(size) && is_known(other) && other < 0; };
  std::vector<bool> equal;
  for (std::size_t i = 0; i < a->size(); ++i) {
    const Dim x = (*a)[i], y = (*b)[i];
    if (x != y && may_equal(x, y) && !differ(x, y) && !differ(y, x)) return std::nullopt;
    equal.push_back(x == y);
  }
  return tensor(equal, dims(node[0]));
}

Results import_equal(OnnxNode& node) {
  const std::optional<Tensor> known = known_equality(node);
  return known ? Var(*known) : node[0] == node[1];
}

Results import_where(OnnxNode& node) {
  const Var &condition = node[0], &a = node[1], &b = node[2];
  const bool picks_sizes = node.known(0) && condition.rank() == 1 && dims(a) == dims(condition) &&
                           dims(b) == dims(condition) && traced_integers(a) && traced_integers(b);
  if (!picks_sizes) return where(condition, a, b);
  // Inference follows a named size through Gather, but not through Where.
  const Var places = positions(a, 0);
  return gather(concat({a, b}), where(condition, places, places + extent(a, 0)));
}

Results import_is_inf(OnnxNode& node) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const bool negative = node.flag("detect_negative", true), positive = node.flag("detect_positive", true);
  if (!negative && !positive) return filled(0, boolean, shape_of(node[0]));
  return negative && positive ? abs(node[0]) == kInfinity : node[0] == (positive ? kInfinity : -kInfinity);
}

Results import_clip(OnnxNode& node) {
  const Var& x = node[0];
  if (node.opset() < 11) {
    constexpr double kMaxMagnitude = std::numeric_limits<float>::max();
    return clip(x, node.number("min", -kMaxMagnitude), node.number("max", kMaxMagnitude));
  }
  const auto bound = [&](std::size_t i) { return single_element(setting_input(node, i)); };
  if (node.has_input(1)) return node.has_input(2) ? clip(x, bound(1), bound(2)) : op<"Clip">({x, bound(1)});
  return node.has_input(2) ? min({x, bound(2)}, Ties::first) : x;
}

Var cast_for(OnnxNode& node, DType dtype) {
  // These two concern only the 8-bit floats.
  node.ignore("saturate");
  node.ignore("round_mode");
  return cast(node[0], dtype);
}

// The activations have PyTorch's slopes at their corners.
Var leaky(const Var& x, const Var& below_zero) { return where(x > 0, x, below_zero); }

Var hard_sigmoid(const Var& x, double alpha, double beta) {
  const Var line = x * alpha + beta;
  return where(line <= 0, 0, where(line >= 1, 1, line));
}

Results import_selu(OnnxNode& node) {
  const Var& x = node[0];
  return leaky(x, expm1(x) * node.number("alpha", 1.67326319F)) * node.number("gamma", 1.05070102F);
}

Results import_celu(OnnxNode& node) {
  const double alpha = node.number("alpha", 1);
  return leaky(node[0], expm1(node[0] / alpha) * alpha);
}

Results import_shrink(OnnxNode& node) {
  const Var& x = node[0];
  const double threshold = node.number("lambd", 0.5), bias = node.number("bias", 0);
  return where(x < -threshold, x + bias, where(x > threshold, x - bias, 0));
}

Results import_gelu(OnnxNode& node) {
  const std::string approximate = node.text("approximate", "none");
  return approximate == "none" ? gelu(node[0]) : op<"Gelu">({node[0]}, {{"approximate", approximate}});
}

Var swish(OnnxNode& node) { return node[0] * sigmoid(node[0] * node.number("alpha", 1)); }

Var gated(const OnnxNode& node, const Var& gate) {
  if (!may_equal(dims(gate), dims(node[1]))) fail("the shapes {} and {} must be equal", dims(gate), dims(node[1]));
  return gate * node[1];
}

}  // namespace

Rules elementwise_rules() {
  constexpr Arity kVariadic = {1, Arity::kAny};
  constexpr std::string_view kSplitTies = "Tied inputs share the gradient";
  // clang-format off
  return {
      {"Sum", kVariadic, [](OnnxNode& n) -> Results { return sum_of_inputs(n); }},
      {"Mean", kVariadic, [](OnnxNode& n) -> Results { return sum_of_inputs(n) / n.size(); }},
      {"Max", kVariadic, [](OnnxNode& n) -> Results { return max(n.from(0), Ties::split); }, kSplitTies},
      {"Min", kVariadic, [](OnnxNode& n) -> Results { return min(n.from(0), Ties::split); }, kSplitTies},
      {"Mod", {2}, import_mod},
      {"Pow", {2}, import_pow},
      {"Clip", {1, 3}, import_clip},

      {"Equal", {2}, import_equal},
      {"Where", {3}, import_where},
      {"IsNaN", {1}, [](OnnxNode& n) -> Results { return n[0] != n[0]; }},
      {"IsInf", {1}, import_is_inf},
      {"Cast", {1}, [](OnnxNode& n) -> Results { return cast_for(n, n.dtype("to")); }},
      {"CastLike", {2}, [](OnnxNode& n) -> Results { return cast_for(n, n[1].dtype()); }},

      {"BitwiseNot", {1}, [](OnnxNode& n) -> Results { return -1 - n[0]; }},
      {"BitwiseAnd", {2}, [](OnnxNode& n) -> Results { return common_bits(n[0], n[1]); }},
      {"BitwiseOr", {2}, [](OnnxNode& n) -> Results { return n[0] + n[1] - common_bits(n[0], n[1]); }},
      {"BitwiseXor", {2}, [](OnnxNode& n) -> Results { return n[0] + n[1] - 2 * common_bits(n[0], n[1]); }},

      {"LeakyRelu", {1}, [](OnnxNode& n) -> Results { return leaky(n[0], n[0] * n.number("alpha", 0.01F)); }},
      {"PRelu", {2}, [](OnnxNode& n) -> Results { return leaky(n[0], n[0] * n[1]); }},
      {"Elu", {1}, [](OnnxNode& n) -> Results { return leaky(n[0], expm1(n[0]) * n.number("alpha", 1)); }},
      {"Selu", {1}, import_selu},
      {"Celu", {1}, import_celu},
      {"Gelu", {1}, import_gelu},
      {"ThresholdedRelu", {1}, [](OnnxNode& n) -> Results { return where(n[0] > n.number("alpha", 1), n[0], 0); }},
      {"Shrink", {1}, import_shrink},
      {"HardSigmoid", {1},
       [](OnnxNode& n) -> Results { return hard_sigmoid(n[0], n.number("alpha", 0.2F), n.number("beta", 0.5)); }},
      {"HardSwish", {1}, [](OnnxNode& n) -> Results { return n[0] * hard_sigmoid(n[0], 1.0 / 6, 0.5); }},
      {"Swish", {1}, [](OnnxNode& n) -> Results { return swish(n); }},
      {"SwiGLU", {2}, [](OnnxNode& n) -> Results { return gated(n, swish(n)); }, {}, 28},
      {"GeGLU", {2}, [](OnnxNode& n) -> Results { return gated(n, import_gelu(n)[0]); }, {}, 29},
      {"Mish", {1}, [](OnnxNode& n) -> Results { return n[0] * tanh(softplus(n[0])); }},
      {"Softsign", {1}, [](OnnxNode& n) -> Results { return n[0] / (1 + abs(n[0])); }},
  };
  // clang-format on
}

}  // namespace spool::detail::onnx
