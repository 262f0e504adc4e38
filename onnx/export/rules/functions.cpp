// Transcendental functions. ONNX lacks some, and ONNX Runtime has many in float32 alone. Those are built here, to the
// precision of their type, from Exp, Log, Sqrt, Pow, Sin, Cos and Tanh.
#include <cmath>
#include <numbers>

#include "export/rule.hpp"

namespace spool::detail::exporting {
namespace {

using std::numbers::pi, std::numbers::ln2, std::numbers::sqrt2;

template <Var (*Form)(const Var&)>
Outputs always(const Export& node) {
  return Form(node[0]);
}

template <Var (*Form)(const Var&)>
Outputs in_float64(const Export& node) {
  return node.dtype() == float32 ? same(node) : Form(node[0]);
}

// An odd function, from its half above zero. Unlike abs(), this has the right slope at zero if it is imported again.
template <Var (*Half)(const Var&)>
Var odd(const Var& x) {
  const Var signs = where(x < 0, full({}, -1, x.dtype()), 1);
  return Half(x * signs) * signs;
}

Var expm1_form(const Var& x) { return tanh(0.5 * x) * (exp(x) + 1); }

// The ratio undoes the rounding of 1 + x.
Var log1p_form(const Var& x) {
  const Var rounded = 1 + x;
  return where(rounded == 1 || rounded == kInfinity, x, log(rounded) * (x / (rounded - 1)));
}

Var exp2_form(const Var& x) { return pow(2, x); }
Var log2_form(const Var& x) { return log(x) / ln2; }
Var log10_form(const Var& x) { return log(x) / std::numbers::ln10; }

// A step of Newton's method makes up for the rounding of 1/3.
Var cbrt_half(const Var& x) {
  const Var root = pow(x, 1.0 / 3);
  return where(x == 0 || x == kInfinity, x, root + (x / (root * root) - root) / 3);
}

Outputs export_hypot(const Export& node) {
  const Var a = abs(node[0]), b = abs(node[1]);
  const Var larger = max(a, b);
  const Var length = where(larger == 0, 0, larger * sqrt(1 + square(min(a, b) / larger)));
  return where(a == kInfinity || b == kInfinity, kInfinity, length);
}

Var tan_form(const Var& x) { return sin(x) / cos(x); }

// Refines the float32 arctangent with the tangent subtraction formula. The correction is so small that its tangent
// equals it.
Var atan_half(const Var& x) {
  const Var ratio = where(x > 1, 1 / x, x);
  const Var guess = cast(atan(cast(ratio, float32)), float64);
  const Var slope = tan(guess);
  const Var angle = guess + (ratio - slope) / (1 + ratio * slope);
  return where(x > 1, pi / 2 - angle, angle);
}

Var asin_form(const Var& x) { return atan(x / sqrt((1 - x) * (1 + x))); }
Var acos_form(const Var& x) { return 2 * atan(sqrt((1 - x) / (1 + x))); }

Outputs export_atan2(const Export& node) {
  const Var &y = node[0], &x = node[1];
  const Var one = ones({}, node.dtype());
  const Var up = copysign(one, y), right = copysign(one, x);
  const Var slope = where(y == 0 && x == 0, 0, where(abs(y) == abs(x), up * right, y / x));
  return atan(slope) + where(right < 0, pi * up, 0);
}

// Halving the argument keeps the intermediate values from overflowing before the result does.
Var cosh_form(const Var& x) {
  const Var root = exp(0.5 * x);
  return 0.5 * root * root + 0.5 / root / root;
}

Var sinh_form(const Var& x) { return tanh(x) * cosh(x); }

// Above this, 1 is lost beside x².
constexpr double kHuge = 1e9;

Var asinh_half(const Var& x) { return where(x > kHuge, log(x) + ln2, log1p(x + x * x / (1 + sqrt(1 + x * x)))); }

Var acosh_form(const Var& x) { return where(x > kHuge, log(x) + ln2, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1))); }

Var atanh_half(const Var& x) { return 0.5 * log1p((x + x) / (1 - x)); }

// erfc(x) is (2x/π) · exp(-x²) · ∫ exp(-t²) / (t² + x²) dt over t > 0. The midpoint rule with step h gets that to
// within exp(-π²/h²), but for the pole at t = ix, which adds 1 - tanh(πx/h) while x < π/h.
constexpr double kStep = 0.5;
constexpr int kMidpoints = 13;

Var erfc_integral(const Var& unbounded) {
  std::vector<double> squares, weights;
  for (int n = 0; n < kMidpoints; ++n) {
    squares.push_back(std::pow((n + 0.5) * kStep, 2));
    weights.push_back(2 * kStep / pi * std::exp(-squares.back()));
  }
  const Var x = min(unbounded, 30);  // The result is 0 by then, and infinity would make it NaN.
  const Var squared = x * x;
  const Var terms = tensor(weights).cast(x.dtype()) / (unsqueeze(squared, {-1}) + tensor(squares).cast(x.dtype()));
  return x * sum(terms, -1) * exp(-squared);
}

Var erf_half(const Var& x) { return tanh(pi / kStep * x) - erfc_integral(x); }

Var erfc_form(const Var& x) {
  const Var size = where(x < 0, -x, x);
  const Var tail = erfc_integral(size) + where(size < pi / kStep, 2 / (1 + exp(2 * pi / kStep * size)), 0);
  return where(x < 0, 2 - tail, tail);
}

Var sigmoid_form(const Var& x) { return 1 / (1 + exp(-x)); }

Var softplus_form(const Var& x) { return where(x > 0, x, 0) + log1p(exp(where(x > 0, -x, x))); }

Var normal_distribution(const Var& x) { return 0.5 * (x.dtype() == float32 ? 1 + erf(x / sqrt2) : erfc(x / -sqrt2)); }

Outputs export_gelu(const Export& node) {
  const std::string& approximate = node.text("approximate");
  if (node.dtype() == float32) return node.as("Gelu", node.from(0), {{"approximate", approximate}});
  return approximate == "tanh" ? lowered(node) : chain_mul(normal_distribution(node[0]), node[0]);
}

Var gelu_slope_form(const Var& x) {
  return normal_distribution(x) + chain_mul(exp(-0.5 * x * x) / std::sqrt(2 * pi), x);
}

// ONNX Runtime needs a batch axis ahead of the samples.
Outputs export_fft(const Export& node) {
  const Attrs attrs = {{"inverse", std::int64_t{node.flag("inverse")}}};
  if (node.rank() > 2) return node.as("DFT", node.from(0), attrs);
  const Var batch = unsqueeze(node[0], {0});
  return squeeze(node.emit("DFT", {batch}, {node.dtype(), dims(batch)}, attrs), {0});
}

}  // namespace

Rules function_rules() {
  return {
      {"Acos", in_float64<acos_form>},
      {"Acosh", in_float64<acosh_form>},
      {"Asin", in_float64<asin_form>},
      {"Asinh", in_float64<odd<asinh_half>>},
      {"Atan", in_float64<odd<atan_half>>},
      {"Atan2", export_atan2},
      {"Atanh", in_float64<odd<atanh_half>>},
      {"Cbrt", always<odd<cbrt_half>>},
      {"Cosh", in_float64<cosh_form>},
      {"Erf", in_float64<odd<erf_half>>},
      {"Erfc", always<erfc_form>},
      {"Exp2", always<exp2_form>},
      {"Expm1", always<expm1_form>},
      {"Fft", export_fft},
      {"Gelu", export_gelu},
      {"GeluSlope", always<gelu_slope_form>},
      {"Hypot", export_hypot},
      {"Log10", always<log10_form>},
      {"Log1p", always<log1p_form>},
      {"Log2", always<log2_form>},
      {"Sigmoid", in_float64<sigmoid_form>},
      {"Sinh", in_float64<sinh_form>},
      {"Softplus", in_float64<softplus_form>},
      {"Tan", in_float64<tan_form>},
  };
}

}  // namespace spool::detail::exporting
