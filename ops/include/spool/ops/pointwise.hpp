// Elementwise operators. They broadcast by NumPy's rules, and throw for shapes that do not. They convert no tensor's
// type, so their tensors must all have the same one. Roots, exponentials, trigonometry and the like take only floats,
// and give NaN outside their domains.
#pragma once

#include <spool/operand.hpp>

SPOOL_API_BEGIN
namespace spool {

/// The sum. Integers wrap.
Var operator+(const Operand& a, const Operand& b);
/// The difference. Integers wrap.
Var operator-(const Operand& a, const Operand& b);
/// The product of each pair of elements. For matrices, see matmul().
Var operator*(const Operand& a, const Operand& b);
/// The quotient. That of integers truncates toward zero, and throws for a zero divisor.
Var operator/(const Operand& a, const Operand& b);
/// The negative.
Var operator-(const Operand& x);

/// Makes `a` stand for `a + b`, and leaves its old elements alone. To change a parameter, use Var::assign.
inline Var& operator+=(Var& a, const Operand& b) { return a = a + b; }
/// Makes `a` stand for `a - b`.
inline Var& operator-=(Var& a, const Operand& b) { return a = a - b; }
/// Makes `a` stand for `a * b`.
inline Var& operator*=(Var& a, const Operand& b) { return a = a * b; }
/// Makes `a` stand for `a / b`.
inline Var& operator/=(Var& a, const Operand& b) { return a = a / b; }

/// A bool tensor of where the two are equal. NaN equals nothing.
Var operator==(const Operand& a, const Operand& b);
/// A bool tensor of where `a` is less.
Var operator<(const Operand& a, const Operand& b);
/// A bool tensor of where `a` is less or equal.
Var operator<=(const Operand& a, const Operand& b);
/// A bool tensor of where `a` is greater.
Var operator>(const Operand& a, const Operand& b);
/// A bool tensor of where `a` is greater or equal.
Var operator>=(const Operand& a, const Operand& b);
/// A bool tensor of where the two differ, or either is NaN.
Var operator!=(const Operand& a, const Operand& b);

/// Where both bool tensors hold. Both sides are always evaluated.
Var operator&&(const Operand& a, const Operand& b);
/// Where either bool tensor holds. Both sides are always evaluated.
Var operator||(const Operand& a, const Operand& b);
/// Where exactly one of two bool tensors holds.
Var logical_xor(const Operand& a, const Operand& b);
/// Where a bool tensor does not hold.
Var operator!(const Operand& x);

/// `a` where the condition holds and `b` elsewhere. The branch that is not picked never poisons a gradient.
Var where(const Operand& condition, const Operand& a, const Operand& b);

/// The magnitude. Its slope at 0 is 0.
Var abs(const Operand& x);
/// -1, 0 or 1. Its slope is 0.
Var sign(const Operand& x);
/// Rounds down. Its slope is 0.
Var floor(const Operand& x);
/// Rounds up. Its slope is 0.
Var ceil(const Operand& x);
/// Rounds to the nearest whole number, and a half to the even one. Its slope is 0.
Var round(const Operand& x);
/// x².
Var square(const Operand& x);
/// x³.
Var cube(const Operand& x);
/// 1 / x.
Var reciprocal(const Operand& x);
/// The square root. Its slope at 0 is infinite.
Var sqrt(const Operand& x);
/// The cube root, of negative numbers too.
Var cbrt(const Operand& x);
/// `base` raised to `exponent`. For integers, 0 to a negative power is an error.
Var pow(const Operand& base, const Operand& exponent);
/// √(a² + b²), without overflow.
Var hypot(const Operand& a, const Operand& b);

/// What is left of `a` after dividing by `b`, with the quotient truncated.
Var fmod(const Operand& a, const Operand& b);
/// What is left of `a` after dividing by `b`, with the quotient rounded to the nearest.
Var remainder(const Operand& a, const Operand& b);
/// The magnitude of `a` with the sign of `b`.
Var copysign(const Operand& a, const Operand& b);

/// eˣ.
Var exp(const Operand& x);
/// 2ˣ.
Var exp2(const Operand& x);
/// eˣ - 1, which stays accurate near 0.
Var expm1(const Operand& x);
/// The natural logarithm.
Var log(const Operand& x);
/// The logarithm to base 2.
Var log2(const Operand& x);
/// The logarithm to base 10.
Var log10(const Operand& x);
/// log(1 + x), which stays accurate near 0.
Var log1p(const Operand& x);

/// The sine of an angle in radians.
Var sin(const Operand& x);
/// The cosine of an angle in radians.
Var cos(const Operand& x);
/// The tangent of an angle in radians.
Var tan(const Operand& x);
/// The inverse sine, from -π/2 to π/2.
Var asin(const Operand& x);
/// The inverse cosine, from 0 to π.
Var acos(const Operand& x);
/// The inverse tangent, from -π/2 to π/2.
Var atan(const Operand& x);
/// The angle of the point (x, y), from -π to π.
Var atan2(const Operand& y, const Operand& x);
/// The hyperbolic sine.
Var sinh(const Operand& x);
/// The hyperbolic cosine.
Var cosh(const Operand& x);
/// The hyperbolic tangent.
Var tanh(const Operand& x);
/// The inverse hyperbolic sine.
Var asinh(const Operand& x);
/// The inverse hyperbolic cosine, for x ≥ 1.
Var acosh(const Operand& x);
/// The inverse hyperbolic tangent, for x from -1 to 1.
Var atanh(const Operand& x);

/// The error function.
Var erf(const Operand& x);
/// 1 - erf(x), which stays accurate for large x.
Var erfc(const Operand& x);
/// The gamma function.
Var tgamma(const Operand& x);
/// The logarithm of the gamma function's magnitude.
Var lgamma(const Operand& x);
/// The derivative of lgamma().
Var digamma(const Operand& x);
/// The `order`-th derivative of digamma(). Throws if the order is negative.
Var polygamma(int order, const Operand& x);

/// max(x, 0). Its slope at 0 is 0.
Var relu(const Operand& x);
/// 1 / (1 + exp(-x)), without overflow.
Var sigmoid(const Operand& x);
/// log(1 + exp(x)), without overflow.
Var softplus(const Operand& x);
/// x · Φ(x), where Φ is the normal distribution function. This is the exact form, and not the one with tanh.
Var gelu(const Operand& x);

namespace detail {
Var maximum_of(std::initializer_list<const Operand*> operands);
Var minimum_of(std::initializer_list<const Operand*> operands);
/// An argument that is converted lives until the end of the caller's expression.
inline const Operand* address_of(const Operand& operand) { return &operand; }
}  // namespace detail

/// Who gets the gradient of a maximum or minimum that several elements attain.
enum class Ties {
  /// Each gets the whole gradient, as in Caffe2.
  all,
  /// They share it equally, as in PyTorch and JAX.
  split,
  /// The first gets it.
  first,
};

/// The elementwise maximum of any number of values. NaN wins.
///
/// By default **every tied input gets the whole gradient**, so `max(x, x)` has slope 2.
Var max(const Operands& values, Ties ties = Ties::all);
/// The elementwise minimum, with the same rules as max().
Var min(const Operands& values, Ties ties = Ties::all);
/// The same without braces, as in `max(x, 0)`. It uses Ties::all.
template <std::convertible_to<Operand>... More>
Var max(const Operand& a, const Operand& b, const More&... more) {
  return detail::maximum_of({&a, &b, detail::address_of(more)...});
}
/// The same without braces, as in `min(x, 1)`. It uses Ties::all.
template <std::convertible_to<Operand>... More>
Var min(const Operand& a, const Operand& b, const More&... more) {
  return detail::minimum_of({&a, &b, detail::address_of(more)...});
}

/// `x` limited to [low, high]. The gradient passes to `x` on the bounds too.
Var clip(const Operand& x, const Operand& low, const Operand& high);

/// `x` in another type. Floats truncate and saturate as integers, and NaN becomes 0.
Var cast(const Operand& x, DType dtype);

/// The same value, through which no gradient flows.
Var stop_gradient(const Operand& x);

/// `cotangent * slope`, but zero where the cotangent is zero, even against an infinite or NaN slope.
/// Gradient rules multiply with this.
Var chain_mul(const Operand& cotangent, const Operand& slope);

}  // namespace spool
SPOOL_API_END
