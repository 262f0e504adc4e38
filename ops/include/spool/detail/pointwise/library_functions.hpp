// The pointwise operators whose values go element by element, in double. See slope.hpp for the form of a definition.
#pragma once

#include <cmath>
#include <numbers>
#include <spool/detail/pointwise/definitions.hpp>

SPOOL_API_BEGIN
namespace spool::detail {

/// log |Γ(x)|, safe on any thread.
SPOOL_GPU double log_gamma(double x);

/// The `order`-th derivative of the digamma function. NaN unless the order is a whole number that is not negative.
SPOOL_GPU double polygamma_value(double order, double x);

namespace pointwise {

// clang-format off
struct Pow {
  static constexpr Info info{"Pow", "a to the power b. A negative integer power truncates like division.", Takes::numbers, 2};
  SPOOL_GPU static double value(double a, double b) { return std::pow(a, b); }
  // At a zero base and a zero exponent, chain_mul() makes the slope 0 although a⁻¹ is infinite. At a zero base, the
  // slope in a positive exponent is 0. With a negative exponent aᵇ⁻¹ overflows or underflows before aᵇ does, so the
  // division by a is kept separate.
  template <class T> static auto slope(At<0>, T a, T b) {
    const auto negative = b < 0;
    return Quotient<T>{chain_mul(b, of<Pow>(a, where(negative, b, b - 1))), where(negative, a, 1)};
  }
  template <class T> static T slope(At<1>, T a, T b, T y) { return chain_mul(y, log(where(a == 0, where(b >= 0, 1, a), a))); }
};

struct Cbrt {
  static constexpr Info info{"Cbrt", "The cube root."};
  SPOOL_GPU static double value(double x) { return std::cbrt(x); }
  template <class T> static T output_slope(T y) { return 1 / (3 * y * y); }
};

struct Hypot {
  static constexpr Info info{"Hypot", "√(a² + b²), without overflow. Its gradient at the origin is 0.", Takes::floats, 2};
  SPOOL_GPU static double value(double a, double b) { return std::hypot(a, b); }
  template <class T> static auto slope(At<0>, T a, T, T y) { return Absorbing{where(y == 0, 0, a / y)}; }
  template <class T> static auto slope(At<1>, T, T b, T y) { return Absorbing{where(y == 0, 0, b / y)}; }
};

struct Exp2 {
  static constexpr Info info{"Exp2", "2ˣ."};
  SPOOL_GPU static double value(double x) { return std::exp2(x); }
  template <class T> static T output_slope(T y) { return std::numbers::ln2 * y; }
};

struct Log2 {
  static constexpr Info info{"Log2", "The logarithm to base 2."};
  SPOOL_GPU static double value(double x) { return std::log2(x); }
  template <class T> static auto slope(T x) { return Quotient<T>{number_like(x, std::numbers::log2e), x}; }
};

struct Log10 {
  static constexpr Info info{"Log10", "The logarithm to base 10."};
  SPOOL_GPU static double value(double x) { return std::log10(x); }
  template <class T> static auto slope(T x) { return Quotient<T>{number_like(x, std::numbers::log10e), x}; }
};

struct Tan {
  static constexpr Info info{"Tan", "The tangent."};
  SPOOL_GPU static double value(double x) { return std::tan(x); }
  template <class T> static T output_slope(T y) { return 1 + y * y; }
};

struct Asin {
  static constexpr Info info{"Asin", "The inverse sine."};
  SPOOL_GPU static double value(double x) { return std::asin(x); }
  template <class T> static T slope(T x) { return 1 / sqrt((1 - x) * (1 + x)); }
};

struct Acos {
  static constexpr Info info{"Acos", "The inverse cosine."};
  SPOOL_GPU static double value(double x) { return std::acos(x); }
  template <class T> static T slope(T x) { return -Asin::slope(x); }
};

struct Atan {
  static constexpr Info info{"Atan", "The inverse tangent."};
  SPOOL_GPU static double value(double x) { return std::atan(x); }
  template <class T> static auto slope(T x) {
    const T square = x * x;
    const auto is_huge = square > 0x1p60;  // There 1 + x² is x², which may overflow.
    return TwoFactors<T>{1 / where(is_huge, x, 1), 1 / where(is_huge, x, 1 + square)};
  }
};

struct Atan2 {
  static constexpr Info info{"Atan2", "The angle of the point (b, a).", Takes::floats, 2};
  SPOOL_GPU static double value(double a, double b) { return std::atan2(a, b); }
  template <class T> static auto slope(At<0>, T a, T b) { return over_square(b, of<Hypot>(a, b)); }
  template <class T> static auto slope(At<1>, T a, T b) { return over_square(-a, of<Hypot>(a, b)); }
  template <class T> static auto over_square(T x, T length) { return Quotient<T>{x / length, length}; }  // length² could overflow.
};

struct Cosh;

struct Sinh {
  static constexpr Info info{"Sinh", "The hyperbolic sine."};
  SPOOL_GPU static double value(double x) { return std::sinh(x); }
  template <class T> static T slope(T x) { return of<Cosh>(x); }
};

struct Cosh {
  static constexpr Info info{"Cosh", "The hyperbolic cosine."};
  SPOOL_GPU static double value(double x) { return std::cosh(x); }
  template <class T> static T slope(T x) { return of<Sinh>(x); }
};

struct Asinh {
  static constexpr Info info{"Asinh", "The inverse hyperbolic sine."};
  SPOOL_GPU static double value(double x) { return std::asinh(x); }
  template <class T> static T slope(T x) { return 1 / of<Hypot>(x, number_like(x, 1)); }
};

struct Acosh {
  static constexpr Info info{"Acosh", "The inverse hyperbolic cosine."};
  SPOOL_GPU static double value(double x) { return std::acosh(x); }
  template <class T> static T slope(T x) { return 1 / (sqrt(x - 1) * sqrt(x + 1)); }
};

struct Atanh {
  static constexpr Info info{"Atanh", "The inverse hyperbolic tangent."};
  SPOOL_GPU static double value(double x) { return std::atanh(x); }
  template <class T> static T slope(T x) { return 1 / ((1 - x) * (1 + x)); }
};

struct Polygamma {
  static constexpr Info info{"Polygamma", "The a-th derivative of the digamma function at b. The order a has no gradient.", Takes::floats, 2};
  SPOOL_GPU static double value(double order, double x) { return polygamma_value(order, x); }
  template <class T> static T slope(At<1>, T order, T x) { return of<Polygamma>(order + 1, x); }
};

struct Lgamma {
  static constexpr Info info{"Lgamma", "The logarithm of the gamma function's magnitude."};
  SPOOL_GPU static double value(double x) { return log_gamma(x); }
  template <class T> static T slope(T x) { return of<Polygamma>(number_like(x, 0), x); }
};

struct Gamma {
  static constexpr Info info{"Gamma", "The gamma function."};
  SPOOL_GPU static double value(double x) { return std::tgamma(x); }
  template <class T> static T slope(T x) { return of<Gamma>(x) * Lgamma::slope(x); }
};

struct Fmod {
  static constexpr Info info{"Fmod", "a - n · b exactly, where n is a / b truncated toward zero.", Takes::floats, 2};
  SPOOL_GPU static double value(double a, double b) { return std::fmod(a, b); }
  static One constant_slope(At<0>) { return {}; }
  template <class T> static T slope(At<1>, T a, T b, T y) { return round((y - a) / b); }
};

struct Remainder : Fmod {
  static constexpr Info info{"Remainder", "a - n · b exactly, where n is a / b rounded, with ties to even.", Takes::floats, 2};
  SPOOL_GPU static double value(double a, double b) { return std::remainder(a, b); }
};

struct CopySign {
  static constexpr Info info{"CopySign", "The magnitude of a with the sign of b. Its slope at 0 is 0.", Takes::floats, 2};
  SPOOL_GPU static double value(double a, double b) { return std::copysign(a, b); }
  template <class T> static auto slope(At<0>, T a, T, T y) { return Absorbing{sign(a) * sign(y)}; }
};
// clang-format on

using LibraryFunctions = List<Pow, Cbrt, Hypot, Exp2, Log2, Log10, Tan, Asin, Acos, Atan, Atan2, Sinh, Cosh, Asinh,
                              Acosh, Atanh, Polygamma, Lgamma, Gamma, Fmod, Remainder, CopySign>;

}  // namespace pointwise
}  // namespace spool::detail
SPOOL_API_END
