// The pointwise operators that have vector kernels. See slope.hpp for the form of a definition.
#pragma once

#include <spool/detail/pointwise/slope.hpp>

SPOOL_API_BEGIN
namespace spool::detail::pointwise {

// clang-format off
struct Add {
  static constexpr Info info{"Add", "a + b.", Takes::numbers, 2};
  template <class T> SPOOL_GPU static T value(T a, T b) { return a + b; }
  template <int I> static One constant_slope(At<I>) { return {}; }
};

struct Sub {
  static constexpr Info info{"Sub", "a - b.", Takes::numbers, 2};
  template <class T> SPOOL_GPU static T value(T a, T b) { return a - b; }
  static One constant_slope(At<0>) { return {}; }
  static MinusOne constant_slope(At<1>) { return {}; }
};

struct Mul {
  static constexpr Info info{"Mul", "a · b.", Takes::numbers, 2};
  template <class T> SPOOL_GPU static T value(T a, T b) { return a * b; }
  template <class T> static T slope(At<0>, T, T b) { return b; }
  template <class T> static T slope(At<1>, T a, T) { return a; }
};

struct Div {
  static constexpr Info info{"Div", "a / b. Integers truncate toward zero, and may not divide by zero.", Takes::numbers, 2};
  template <class T> SPOOL_GPU static T value(T a, T b) { return a / b; }
  template <class T> static auto slope(At<0>, T, T b) { return OneOver<T>{b}; }
  template <class T> static auto slope(At<1>, T, T b, T y) { return Quotient<T>{-y, b}; }  // b² could overflow.
};

struct ChainMul {
  static constexpr Info info{"ChainMul", "a · b, but 0 where a is 0: how a cotangent a meets a slope b.", Takes::floats, 2};
  template <class T> SPOOL_GPU static T value(T a, T b) { return chain_mul(a, b); }
  template <class T> static T slope(At<0>, T, T b) { return b; }
  template <class T> static auto slope(At<1>, T a, T) { return Absorbing{a}; }
};

struct ChainDiv {
  static constexpr Info info{"ChainDiv", "a / b, but 0 where a is 0: how a cotangent a meets a divisor b.", Takes::floats, 2};
  template <class T> SPOOL_GPU static T value(T a, T b) { return chain_div(a, b); }
  template <class T> static auto slope(At<0>, T, T b) { return OneOver<T>{b}; }
  template <class T> static auto slope(At<1>, T, T b, T y) { return Quotient<T, true>{-y, b}; }
};

struct AbsorbingMul {
  static constexpr Info info{"AbsorbingMul", "a · b, but 0 where either is 0. It arises in second derivatives.", Takes::floats, 2};
  template <class T> SPOOL_GPU static T value(T a, T b) { return absorbing_mul(a, b); }
  template <class T> static auto slope(At<0>, T, T b) { return Absorbing{b}; }
  template <class T> static auto slope(At<1>, T a, T) { return Absorbing{a}; }
};

struct Neg {
  static constexpr Info info{"Neg", "-x.", Takes::numbers};
  template <class T> SPOOL_GPU static T value(T x) { return -x; }
  static MinusOne constant_slope(At<0>) { return {}; }
};

struct Sign {
  static constexpr Info info{"Sign", "-1, 0 or 1, and NaN for NaN.", Takes::numbers};
  template <class T> SPOOL_GPU static T value(T x) { return where(x > 0, 1, where(x < 0, -1, x)); }
};
template <Arithmetic T> T sign(T x) { return Sign::value(x); }

struct Abs {
  static constexpr Info info{"Abs", "The magnitude of x. Its slope at 0 is 0.", Takes::numbers};
  template <class T> SPOOL_GPU static T value(T x) { return abs(x); }
  template <class T> static auto slope(T x) { return Absorbing{sign(x)}; }
};

struct Floor {
  static constexpr Info info{"Floor", "The nearest whole number that is not above x."};
  template <class T> SPOOL_GPU static T value(T x) { return floor(x); }
};

struct Ceil {
  static constexpr Info info{"Ceil", "The nearest whole number that is not below x."};
  template <class T> SPOOL_GPU static T value(T x) { return -floor(-x); }
};

struct Round {
  static constexpr Info info{"Round", "The nearest whole number, with ties to even."};
  template <class T> SPOOL_GPU static T value(T x) { return round(x); }
};

struct Square {
  static constexpr Info info{"Square", "x².", Takes::numbers};
  template <class T> SPOOL_GPU static T value(T x) { return x * x; }
  template <class T> static T slope(T x) { return x + x; }
};

struct Cube {
  static constexpr Info info{"Cube", "x³.", Takes::numbers};
  template <class T> SPOOL_GPU static T value(T x) { return x * x * x; }
  template <class T> SPOOL_GPU static T slope(T x) { return 3 * x * x; }
};

struct CubeGradient {
  static constexpr Info info{"CubeGradient", "3 · X² · dY, and 0 where dY is 0.", Takes::numbers, 2};
  template <class T> SPOOL_GPU static T value(T dy, T x) { return chain_mul(dy, Cube::slope(x)); }
  template <class T> static T slope(At<0>, T, T x) { return Cube::slope(x); }
  template <class T> static auto slope(At<1>, T dy, T x) { return Absorbing{chain_mul(dy, 6 * x)}; }
};

struct Reciprocal {
  static constexpr Info info{"Reciprocal", "1 / x."};
  template <class T> SPOOL_GPU static T value(T x) { return 1 / x; }
  template <class T> static auto output_slope(T y) { return TwoFactors<T>{-y, y}; }
};

struct Sqrt {
  static constexpr Info info{"Sqrt", "√x."};
  template <class T> SPOOL_GPU static T value(T x) { return sqrt(x); }
  template <class T> static T output_slope(T y) { return 0.5 / y; }
};

struct Exp {
  static constexpr Info info{"Exp", "eˣ."};
  template <class T> SPOOL_GPU static T value(T x) { return exp(x); }
  template <class T> static T output_slope(T y) { return y; }
};

struct Expm1 {
  static constexpr Info info{"Expm1", "eˣ - 1, accurate near 0."};
  template <class T> SPOOL_GPU static T value(T x) { return expm1(x); }
  template <class T> static T slope(T x) { return exp(x); }
};

struct Log {
  static constexpr Info info{"Log", "The natural logarithm."};
  template <class T> SPOOL_GPU static T value(T x) { return log(x); }
  template <class T> static auto slope(T x) { return OneOver<T>{x}; }
};

struct Log1p {
  static constexpr Info info{"Log1p", "log(1 + x), accurate near 0."};
  template <class T> SPOOL_GPU static T value(T x) { return log1p(x); }
  template <class T> static T slope(T x) { return 1 / (1 + x); }
};

struct Sin {
  static constexpr Info info{"Sin", "The sine."};
  template <class T> SPOOL_GPU static T value(T x) { return sin(x); }
  template <class T> static T slope(T x) { return cos(x); }
};

struct Cos {
  static constexpr Info info{"Cos", "The cosine."};
  template <class T> SPOOL_GPU static T value(T x) { return cos(x); }
  template <class T> static T slope(T x) { return -sin(x); }
};

struct Tanh {
  static constexpr Info info{"Tanh", "The hyperbolic tangent."};
  template <class T> SPOOL_GPU static T value(T x) { return tanh(x); }
  template <class T> static T output_slope(T y) { return 1 - y * y; }
};

struct Erf {
  static constexpr Info info{"Erf", "The error function."};
  template <class T> SPOOL_GPU static T value(T x) { return erf(x); }
  template <class T> static T slope(T x) { return 1.1283791670955126 * exp(-x * x); }
};

struct Erfc {
  static constexpr Info info{"Erfc", "1 - erf(x), accurate for large x."};
  template <class T> SPOOL_GPU static T value(T x) { return erfc(x); }
  template <class T> static T slope(T x) { return -Erf::slope(x); }
};

struct Sigmoid {
  static constexpr Info info{"Sigmoid", "1 / (1 + e⁻ˣ)."};
  template <class T> SPOOL_GPU static T value(T x) {
    const T decayed = exp(-abs(x));
    return where(x < 0, decayed, 1) / (1 + decayed);
  }
  template <class T> static T output_slope(T y) { return y * (1 - y); }
};
template <Arithmetic T> T sigmoid(T x) { return Sigmoid::value(x); }

struct Softplus {
  static constexpr Info info{"Softplus", "log(1 + eˣ)."};
  template <class T> SPOOL_GPU static T value(T x) { return where(x > 0, x, 0) + log1p(exp(-abs(x))); }
  template <class T> static T slope(T x) { return sigmoid(x); }
};

struct Relu {
  static constexpr Info info{"Relu", "max(x, 0). Its slope at 0 is 0.", Takes::numbers};
  template <class T> SPOOL_GPU static T value(T x) { return where(x <= 0, 0, x); }
  template <class T> static auto output_slope(T y) { return Passes{y > 0}; }
};

template <class T> SPOOL_ALWAYS_INLINE SPOOL_GPU inline T normal_distribution(T x) { return 0.5 * erfc(-0.7071067811865476 * x); }
template <class T> SPOOL_ALWAYS_INLINE SPOOL_GPU inline T normal_density(T x) { return 0.3989422804014327 * exp(-0.5 * x * x); }

struct GeluSlope {
  static constexpr Info info{"GeluSlope", "The derivative of the exact Gelu."};
  template <class T> SPOOL_GPU static T value(T x) { return normal_distribution(x) + chain_mul(normal_density(x), x); }
  template <class T> static T slope(T x) { return chain_mul(normal_density(x), 2 - x * x); }
};
template <Arithmetic T> T gelu_slope(T x) { return GeluSlope::value(x); }
template <class T> T gelu_slope(T x) { return of<GeluSlope>(x); }

struct Gelu {
  static constexpr Info info{"Gelu", "x · Φ(x), where Φ is the normal distribution."};
  template <class T> SPOOL_GPU static T value(T x) { return chain_mul(normal_distribution(x), x); }
  template <class T> static T slope(T x) { return gelu_slope(x); }
};

// These two are the step of the variadic operators, which have rules of their own.
struct Max {
  static constexpr Info info{"Max", "", Takes::numbers, 2};
  template <class T> SPOOL_GPU static T value(T a, T b) { return where(a > b || a != a, a, b); }
};

struct Min {
  static constexpr Info info{"Min", "", Takes::numbers, 2};
  template <class T> SPOOL_GPU static T value(T a, T b) { return where(a < b || a != a, a, b); }
};

struct Equal {
  static constexpr Info info{"Equal", "a == b, as bool.", Takes::anything, 2};
  template <class T> SPOOL_GPU static auto value(T a, T b) { return a == b; }
};

struct Less {
  static constexpr Info info{"Less", "a < b, as bool.", Takes::numbers, 2};
  template <class T> SPOOL_GPU static auto value(T a, T b) { return a < b; }
};

struct LessOrEqual {
  static constexpr Info info{"LessOrEqual", "a ≤ b, as bool.", Takes::numbers, 2};
  template <class T> SPOOL_GPU static auto value(T a, T b) { return a <= b; }
};

struct Greater {
  static constexpr Info info{"Greater", "a > b, as bool.", Takes::numbers, 2};
  template <class T> SPOOL_GPU static auto value(T a, T b) { return a > b; }
};

struct GreaterOrEqual {
  static constexpr Info info{"GreaterOrEqual", "a ≥ b, as bool.", Takes::numbers, 2};
  template <class T> SPOOL_GPU static auto value(T a, T b) { return a >= b; }
};

// The only operator with three inputs. Its first is the condition.
struct Where {
  static constexpr Info info{"Where", "a where the condition holds, and b elsewhere.", Takes::anything, 3};
  template <class Condition, class T> SPOOL_GPU static T value(Condition condition, T a, T b) { return where(condition, a, b); }
};
// clang-format on

using VectorOperators =
    List<Add, Sub, Mul, Div, ChainMul, ChainDiv, AbsorbingMul, Neg, Sign, Abs, Floor, Ceil, Round, Square, Cube,
         CubeGradient, Reciprocal, Sqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tanh, Erf, Erfc, Sigmoid, Softplus, Relu,
         GeluSlope, Gelu, Max, Min, Equal, Less, LessOrEqual, Greater, GreaterOrEqual, Where>;

/// The functions of one input that Real and Dual have though <cmath> does not, each with its definition.
#define SPOOL_BEYOND_CMATH(FUNCTION) \
  FUNCTION(sign, Sign)               \
  FUNCTION(square, Square)           \
  FUNCTION(cube, Cube)               \
  FUNCTION(relu, Relu)               \
  FUNCTION(sigmoid, Sigmoid)         \
  FUNCTION(softplus, Softplus)       \
  FUNCTION(gelu, Gelu)

}  // namespace spool::detail::pointwise
SPOOL_API_END
