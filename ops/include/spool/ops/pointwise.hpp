// Elementwise operators. All of them broadcast by NumPy's rules, and none converts a tensor's type.
#pragma once

#include <spool/detail/builtin.hpp>

SPOOL_API_BEGIN
namespace spool {

/// Arithmetic. Integers wrap; their division truncates toward zero, and throws for a zero divisor.
inline Var operator+(const Operand& a, const Operand& b) { return detail::call<"Add">(a, b); }
inline Var operator-(const Operand& a, const Operand& b) { return detail::call<"Sub">(a, b); }
inline Var operator*(const Operand& a, const Operand& b) { return detail::call<"Mul">(a, b); }
inline Var operator/(const Operand& a, const Operand& b) { return detail::call<"Div">(a, b); }
inline Var operator-(const Operand& x) { return detail::call<"Neg">(x); }

/// These rebind `a` to the result, and leave its old elements alone. To change a parameter, use Var::assign.
inline Var& operator+=(Var& a, const Operand& b) { return a = a + b; }
inline Var& operator-=(Var& a, const Operand& b) { return a = a - b; }
inline Var& operator*=(Var& a, const Operand& b) { return a = a * b; }
inline Var& operator/=(Var& a, const Operand& b) { return a = a / b; }

/// Comparisons give bool tensors.
inline Var operator==(const Operand& a, const Operand& b) { return detail::call<"Equal">(a, b); }
inline Var operator<(const Operand& a, const Operand& b) { return detail::call<"Less">(a, b); }
inline Var operator<=(const Operand& a, const Operand& b) { return detail::call<"LessOrEqual">(a, b); }
inline Var operator>(const Operand& a, const Operand& b) { return detail::call<"Greater">(a, b); }
inline Var operator>=(const Operand& a, const Operand& b) { return detail::call<"GreaterOrEqual">(a, b); }
inline Var operator!=(const Operand& a, const Operand& b) { return detail::call<"Not">(Operand(a == b, {})); }

/// Logic on bool tensors. Both sides are always evaluated.
inline Var operator&&(const Operand& a, const Operand& b) { return detail::call<"And">(a, b); }
inline Var operator||(const Operand& a, const Operand& b) { return detail::call<"Or">(a, b); }
inline Var logical_xor(const Operand& a, const Operand& b) { return detail::call<"Xor">(a, b); }
inline Var operator!(const Operand& x) { return detail::call<"Not">(x); }

/// `a` where the condition holds and `b` elsewhere. The branch that is not picked never poisons a gradient.
inline Var where(const Operand& condition, const Operand& a, const Operand& b) {
  return detail::call<"Where">(condition, a, b);
}

/// Signs, rounding and powers. round() takes ties to even; the slope of abs() at 0 is 0.
inline Var abs(const Operand& x) { return detail::call<"Abs">(x); }
inline Var sign(const Operand& x) { return detail::call<"Sign">(x); }
inline Var floor(const Operand& x) { return detail::call<"Floor">(x); }
inline Var ceil(const Operand& x) { return detail::call<"Ceil">(x); }
inline Var round(const Operand& x) { return detail::call<"Round">(x); }
inline Var square(const Operand& x) { return detail::call<"Square">(x); }
inline Var cube(const Operand& x) { return detail::call<"Cube">(x); }
inline Var reciprocal(const Operand& x) { return detail::call<"Reciprocal">(x); }
inline Var sqrt(const Operand& x) { return detail::call<"Sqrt">(x); }
inline Var cbrt(const Operand& x) { return detail::call<"Cbrt">(x); }
inline Var pow(const Operand& base, const Operand& exponent) { return detail::call<"Pow">(base, exponent); }
inline Var hypot(const Operand& a, const Operand& b) { return detail::call<"Hypot">(a, b); }

/// As in <cmath>: what is left of `a` after a quotient that is truncated, or rounded to the nearest; and the
/// magnitude of `a` with the sign of `b`.
inline Var fmod(const Operand& a, const Operand& b) { return detail::call<"Fmod">(a, b); }
inline Var remainder(const Operand& a, const Operand& b) { return detail::call<"Remainder">(a, b); }
inline Var copysign(const Operand& a, const Operand& b) { return detail::call<"CopySign">(a, b); }

/// Exponentials and logarithms.
inline Var exp(const Operand& x) { return detail::call<"Exp">(x); }
inline Var exp2(const Operand& x) { return detail::call<"Exp2">(x); }
inline Var expm1(const Operand& x) { return detail::call<"Expm1">(x); }
inline Var log(const Operand& x) { return detail::call<"Log">(x); }
inline Var log2(const Operand& x) { return detail::call<"Log2">(x); }
inline Var log10(const Operand& x) { return detail::call<"Log10">(x); }
inline Var log1p(const Operand& x) { return detail::call<"Log1p">(x); }

/// Trigonometric and hyperbolic functions, in radians.
inline Var sin(const Operand& x) { return detail::call<"Sin">(x); }
inline Var cos(const Operand& x) { return detail::call<"Cos">(x); }
inline Var tan(const Operand& x) { return detail::call<"Tan">(x); }
inline Var asin(const Operand& x) { return detail::call<"Asin">(x); }
inline Var acos(const Operand& x) { return detail::call<"Acos">(x); }
inline Var atan(const Operand& x) { return detail::call<"Atan">(x); }
inline Var atan2(const Operand& y, const Operand& x) { return detail::call<"Atan2">(y, x); }
inline Var sinh(const Operand& x) { return detail::call<"Sinh">(x); }
inline Var cosh(const Operand& x) { return detail::call<"Cosh">(x); }
inline Var tanh(const Operand& x) { return detail::call<"Tanh">(x); }
inline Var asinh(const Operand& x) { return detail::call<"Asinh">(x); }
inline Var acosh(const Operand& x) { return detail::call<"Acosh">(x); }
inline Var atanh(const Operand& x) { return detail::call<"Atanh">(x); }

/// Special functions.
inline Var erf(const Operand& x) { return detail::call<"Erf">(x); }
inline Var erfc(const Operand& x) { return detail::call<"Erfc">(x); }
inline Var tgamma(const Operand& x) { return detail::call<"Gamma">(x); }
inline Var lgamma(const Operand& x) { return detail::call<"Lgamma">(x); }
/// The derivative of lgamma().
Var digamma(const Operand& x);
/// The `order`-th derivative of digamma().
Var polygamma(int order, const Operand& x);

/// Activations. The slope of relu() at 0 is 0; gelu() is the exact x · Φ(x).
inline Var relu(const Operand& x) { return detail::call<"Relu">(x); }
inline Var sigmoid(const Operand& x) { return detail::call<"Sigmoid">(x); }
inline Var softplus(const Operand& x) { return detail::call<"Softplus">(x); }
inline Var gelu(const Operand& x) { return detail::call<"Gelu">(x); }

/// Who gets the gradient of a maximum or minimum that several elements attain.
enum class Ties {
  /// Each gets the whole gradient, as in Caffe2.
  all,
  /// They share it equally, as in PyTorch and JAX.
  split,
  /// The first gets it.
  first,
};

/// The elementwise maximum or minimum of any number of values. NaN wins.
///
/// By default **every tied input gets the whole gradient**, so `max(x, x)` has slope 2.
Var max(const Operands& values, Ties ties = Ties::all);
Var min(const Operands& values, Ties ties = Ties::all);
template <std::convertible_to<Operand>... More>
Var max(const Operand& a, const Operand& b, const More&... more) {
  return detail::call<"Max">(a, b, Operand(more)...);
}
template <std::convertible_to<Operand>... More>
Var min(const Operand& a, const Operand& b, const More&... more) {
  return detail::call<"Min">(a, b, Operand(more)...);
}

/// `x` limited to [low, high]. The gradient passes to `x` on the bounds too.
inline Var clip(const Operand& x, const Operand& low, const Operand& high) {
  return detail::call<"Clip">(x, low, high);
}

/// `x` in another type. Floats truncate and saturate as integers, and NaN becomes 0.
Var cast(const Operand& x, DType dtype);

/// The same value, through which no gradient flows.
inline Var stop_gradient(const Operand& x) { return detail::call<"StopGradient">(x); }

/// `cotangent * slope`, but zero where the cotangent is zero, even against an infinite or NaN slope.
/// Gradient rules multiply with this.
inline Var chain_mul(const Operand& cotangent, const Operand& slope) {
  return detail::call<"ChainMul">(cotangent, slope);
}

}  // namespace spool
SPOOL_API_END
