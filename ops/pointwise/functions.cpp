// The C++ functions that only apply a pointwise operator. They are not inline, which keeps users' code small and quick
// to compile.
#include "core/builtins.hpp"

namespace spool {

using detail::call;

Var operator+(const Operand& a, const Operand& b) { return call<"Add">(a, b); }
Var operator-(const Operand& a, const Operand& b) { return call<"Sub">(a, b); }
Var operator*(const Operand& a, const Operand& b) { return call<"Mul">(a, b); }
Var operator/(const Operand& a, const Operand& b) { return call<"Div">(a, b); }
Var operator-(const Operand& x) { return call<"Neg">(x); }
Var operator==(const Operand& a, const Operand& b) { return call<"Equal">(a, b); }
Var operator<(const Operand& a, const Operand& b) { return call<"Less">(a, b); }
Var operator<=(const Operand& a, const Operand& b) { return call<"LessOrEqual">(a, b); }
Var operator>(const Operand& a, const Operand& b) { return call<"Greater">(a, b); }
Var operator>=(const Operand& a, const Operand& b) { return call<"GreaterOrEqual">(a, b); }
Var operator!=(const Operand& a, const Operand& b) { return call<"Not">(Operand(a == b, {})); }
Var operator&&(const Operand& a, const Operand& b) { return call<"And">(a, b); }
Var operator||(const Operand& a, const Operand& b) { return call<"Or">(a, b); }
Var logical_xor(const Operand& a, const Operand& b) { return call<"Xor">(a, b); }
Var operator!(const Operand& x) { return call<"Not">(x); }
Var where(const Operand& condition, const Operand& a, const Operand& b) { return call<"Where">(condition, a, b); }
Var abs(const Operand& x) { return call<"Abs">(x); }
Var sign(const Operand& x) { return call<"Sign">(x); }
Var floor(const Operand& x) { return call<"Floor">(x); }
Var ceil(const Operand& x) { return call<"Ceil">(x); }
Var round(const Operand& x) { return call<"Round">(x); }
Var square(const Operand& x) { return call<"Square">(x); }
Var cube(const Operand& x) { return call<"Cube">(x); }
Var reciprocal(const Operand& x) { return call<"Reciprocal">(x); }
Var sqrt(const Operand& x) { return call<"Sqrt">(x); }
Var cbrt(const Operand& x) { return call<"Cbrt">(x); }
Var pow(const Operand& base, const Operand& exponent) { return call<"Pow">(base, exponent); }
Var hypot(const Operand& a, const Operand& b) { return call<"Hypot">(a, b); }
Var fmod(const Operand& a, const Operand& b) { return call<"Fmod">(a, b); }
Var remainder(const Operand& a, const Operand& b) { return call<"Remainder">(a, b); }
Var copysign(const Operand& a, const Operand& b) { return call<"CopySign">(a, b); }
Var exp(const Operand& x) { return call<"Exp">(x); }
Var exp2(const Operand& x) { return call<"Exp2">(x); }
Var expm1(const Operand& x) { return call<"Expm1">(x); }
Var log(const Operand& x) { return call<"Log">(x); }
Var log2(const Operand& x) { return call<"Log2">(x); }
Var log10(const Operand& x) { return call<"Log10">(x); }
Var log1p(const Operand& x) { return call<"Log1p">(x); }
Var sin(const Operand& x) { return call<"Sin">(x); }
Var cos(const Operand& x) { return call<"Cos">(x); }
Var tan(const Operand& x) { return call<"Tan">(x); }
Var asin(const Operand& x) { return call<"Asin">(x); }
Var acos(const Operand& x) { return call<"Acos">(x); }
Var atan(const Operand& x) { return call<"Atan">(x); }
Var atan2(const Operand& y, const Operand& x) { return call<"Atan2">(y, x); }
Var sinh(const Operand& x) { return call<"Sinh">(x); }
Var cosh(const Operand& x) { return call<"Cosh">(x); }
Var tanh(const Operand& x) { return call<"Tanh">(x); }
Var asinh(const Operand& x) { return call<"Asinh">(x); }
Var acosh(const Operand& x) { return call<"Acosh">(x); }
Var atanh(const Operand& x) { return call<"Atanh">(x); }
Var erf(const Operand& x) { return call<"Erf">(x); }
Var erfc(const Operand& x) { return call<"Erfc">(x); }
Var tgamma(const Operand& x) { return call<"Gamma">(x); }
Var lgamma(const Operand& x) { return call<"Lgamma">(x); }
Var relu(const Operand& x) { return call<"Relu">(x); }
Var sigmoid(const Operand& x) { return call<"Sigmoid">(x); }
Var softplus(const Operand& x) { return call<"Softplus">(x); }
Var gelu(const Operand& x) { return call<"Gelu">(x); }
Var clip(const Operand& x, const Operand& low, const Operand& high) { return call<"Clip">(x, low, high); }
Var stop_gradient(const Operand& x) { return call<"StopGradient">(x); }
Var chain_mul(const Operand& cotangent, const Operand& slope) { return call<"ChainMul">(cotangent, slope); }

Var detail::maximum_of(std::initializer_list<const Operand*> operands) { return invoke(builtin<"Max">(), operands); }
Var detail::minimum_of(std::initializer_list<const Operand*> operands) { return invoke(builtin<"Min">(), operands); }

}  // namespace spool
