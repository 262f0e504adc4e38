// What a pointwise definition may say, and how its slope meets a cotangent.
//
// A definition is a struct with an `info`, a `value` and, unless its derivative is zero, one of:
//   slope(x)                 for one input
//   slope(At<i>, a, b)       for input i of several; a last parameter, if there is one, gets the output
//   output_slope(y)          where the output is all that it needs
//   constant_slope(At<i>)    where it needs nothing
// They are templates, used on SIMD lanes, scalars, Vars and Duals, so they branch with where() and never with if.
// `value`, and whatever it calls, is marked SPOOL_GPU.
#pragma once

#include <spool/detail/compiler.h>

#include <limits>
#include <type_traits>

SPOOL_API_BEGIN
namespace spool::detail {

enum class Takes { floats, numbers, anything, booleans };

struct Info {
  const char* name;
  const char* doc;
  Takes takes = Takes::floats;
  int arity = 1;
};

template <int Input>
struct At {};

// Slopes that need no multiplication, or not an ordinary one.
struct One {};
struct MinusOne {};
/// The cotangent passes where the condition holds. Elsewhere the result is zero, even for an infinite cotangent.
template <class Condition>
struct Passes {
  Condition condition;
};
template <class Condition>
Passes(Condition) -> Passes<Condition>;
/// A slope that gives zero where it is zero, even for an infinite cotangent.
template <class T>
struct Absorbing {
  T slope;
};
template <class T>
Absorbing(T) -> Absorbing<T>;
/// The slopes 1 / divisor, numerator / divisor and first · second. They come in parts, because the whole may overflow
/// or underflow where its product with the cotangent does not.
template <class T>
struct OneOver {
  T divisor;
};
template <class T, bool Absorbs = false>
struct Quotient {
  T numerator;
  T divisor;
};
/// Both parts are on the same side of 1 in magnitude.
template <class T>
struct TwoFactors {
  T first;
  T second;
};

template <class Slope>
concept InParts = requires(Slope slope) {
  slope.divisor;
}
|| requires(Slope slope) { slope.second; };

/// Says how a type of value applies a definition.
template <class T>
struct Applier;

/// The operator that `D` defines, as in `of<Cosh>(x)`.
template <class D, class T, class... Others>
SPOOL_ALWAYS_INLINE SPOOL_GPU inline T of(const T& x, const Others&... others) {
  return Applier<T>::template apply<D>(x, T(others)...);
}

/// A constant with the type of `x`.
template <class T>
T number_like(const T& x, double number) {
  if constexpr (std::is_constructible_v<T, double>)
    return T(number);
  else
    return Applier<T>::number_like(x, number);
}

/// SIMD lanes and plain scalars, which compute the functions below directly. Other types apply them as operators, so
/// that they can be differentiated.
template <class T>
concept Arithmetic = requires {
  typename T::Condition;
};

template <Arithmetic T>
SPOOL_ALWAYS_INLINE SPOOL_GPU inline T chain_mul(T g, T slope) {
  return where(g == 0, 0, g * slope);
}
template <Arithmetic T>
SPOOL_ALWAYS_INLINE SPOOL_GPU inline T chain_div(T g, T divisor) {
  return where(g == 0, 0, g / divisor);
}
template <Arithmetic T>
SPOOL_ALWAYS_INLINE SPOOL_GPU inline T absorbing_mul(T a, T b) {
  return where(a == 0 || b == 0, 0, a * b);
}

namespace pointwise {
struct ChainDiv;
struct AbsorbingMul;
}  // namespace pointwise

template <class T>
T chain_div(T g, T divisor) {
  return of<pointwise::ChainDiv>(g, divisor);
}
template <class T>
T absorbing_mul(T a, T b) {
  return of<pointwise::AbsorbingMul>(a, b);
}

/// Whether x is finite, and neither zero nor so small that it has lost digits.
template <class T>
SPOOL_ALWAYS_INLINE inline auto is_in_range(const T& x) {
  if constexpr (Arithmetic<T>) {
    constexpr auto kMin = std::numeric_limits<typename T::Element>::min();
    constexpr auto kMax = std::numeric_limits<typename T::Element>::max();
    return abs(x) >= kMin && abs(x) <= kMax;
  } else {
    return x * (1 / x) < 2;  // This needs no limits, which the type of a Var does not tell.
  }
}

/// A Quotient that is ready for cotangents, which meet the factor and are then divided.
template <class Factor, class T>
struct ThenDivided {
  Factor factor;
  T divisor;
};

/// The same slope, after the work that does not depend on the cotangent.
template <class Slope>
SPOOL_ALWAYS_INLINE inline Slope prepared(const Slope& slope) {
  return slope;
}
/// If the quotient is out of range, the numerator times the cotangent is in range whenever the result is.
template <class T, bool Absorbs>
SPOOL_ALWAYS_INLINE inline auto prepared(const Quotient<T, Absorbs>& slope) {
  const T whole = slope.numerator / slope.divisor;
  const auto fits = is_in_range(whole);
  using Factor = std::conditional_t<Absorbs, Absorbing<T>, T>;
  return ThenDivided<Factor, T>{Factor{where(fits, whole, slope.numerator)}, where(fits, 1, slope.divisor)};
}

template <class T, class Slope>
SPOOL_ALWAYS_INLINE inline T times(const T& g, const Slope& slope) {
  if constexpr (std::is_same_v<Slope, One>) {
    return g;
  } else if constexpr (std::is_same_v<Slope, MinusOne>) {
    return -g;
  } else if constexpr (requires { slope.condition; }) {
    return where(slope.condition, g, 0);
  } else if constexpr (requires { slope.slope; }) {
    return absorbing_mul(g, slope.slope);
  } else if constexpr (std::is_same_v<Slope, OneOver<T>>) {
    return chain_div(g, slope.divisor);
  } else if constexpr (requires { slope.factor; }) {
    return chain_div(times(g, slope.factor), slope.divisor);
  } else if constexpr (requires { slope.numerator; }) {
    return times(g, prepared(slope));
  } else if constexpr (requires { slope.second; }) {
    return chain_mul(chain_mul(g, slope.first), slope.second);
  } else {
    return chain_mul(g, slope);
  }
}

/// What the slope for input `I` reads, found by trying its signatures on T.
template <class D, int I, class T>
struct SlopeOf {
  static constexpr bool kFromOutput = requires(T y) { D::output_slope(y); };
  static constexpr bool kUnary = requires(T x) { D::slope(x); };
  static constexpr bool kBinary = requires(T x) { D::slope(At<I>(), x, x); };
  static constexpr bool kBinaryWithOutput = requires(T x) { D::slope(At<I>(), x, x, x); };
  static constexpr bool kConstant = requires { D::constant_slope(At<I>()); };

  static constexpr bool kExists =
      I < D::info.arity && (kFromOutput || kUnary || kBinary || kBinaryWithOutput || kConstant);
  static constexpr bool kReadsInputs = kUnary || kBinary || kBinaryWithOutput;
  static constexpr bool kReadsOutput = kFromOutput || kBinaryWithOutput;
  /// The inputs, if they are read, and then the output, if it is.
  static constexpr int kReads = (kReadsInputs ? D::info.arity : 0) + (kReadsOutput ? 1 : 0);

  /// The slope, from just what it reads.
  template <class... Read>
  SPOOL_ALWAYS_INLINE static auto from(const Read&... read) {
    if constexpr (kFromOutput)
      return D::output_slope(read...);
    else if constexpr (kConstant)
      return D::constant_slope(At<I>());
    else if constexpr (kUnary)
      return D::slope(read...);
    else
      return D::slope(At<I>(), read...);
  }

  /// The slope, from the output and all the inputs.
  template <class... Inputs>
  SPOOL_ALWAYS_INLINE static auto at(const T& output, const Inputs&... inputs) {
    if constexpr (kFromOutput)
      return from(output);
    else if constexpr (kBinaryWithOutput)
      return from(inputs..., output);
    else
      return from(inputs...);
  }

  /// The cotangent or tangent `g` times the slope.
  template <class... Read>
  SPOOL_ALWAYS_INLINE static T vjp(const T& g, const Read&... read) {
    return times(g, from(read...));
  }
};

/// The same slope as one number, for callers that store it or use it many times. They must check that it is in range.
template <class Slope>
SPOOL_ALWAYS_INLINE inline auto formed(const Slope& slope) {
  if constexpr (requires { slope.numerator; })
    return slope.numerator / slope.divisor;
  else if constexpr (requires { slope.divisor; })
    return 1 / slope.divisor;
  else if constexpr (requires { slope.second; })
    return slope.first * slope.second;
  else
    return slope;
}
template <class T>
SPOOL_ALWAYS_INLINE inline auto formed(const Quotient<T, true>& slope) {
  return Absorbing{chain_div(slope.numerator, slope.divisor)};
}

template <class... Definitions>
struct List {};

}  // namespace spool::detail
SPOOL_API_END
