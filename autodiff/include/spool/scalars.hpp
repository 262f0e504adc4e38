// Arithmetic, comparisons and the functions of `<cmath>` for Real and Dual. Argument-dependent lookup finds them, so
// call them unqualified. Values are those of the standard library, and derivatives those of the tensor operators. Of
// two arguments, either may be a plain number.
#pragma once

#include <concepts>
#include <limits>
#include <spool/detail/pointwise/library_functions.hpp>
#include <spool/detail/pointwise/scalar.hpp>
#include <spool/detail/source_line.hpp>

SPOOL_API_BEGIN
namespace spool {

class Condition;
class Real;

/// The functions of Real and Dual.
namespace scalars {
/// The base of Real and Dual, which leads lookup here. It is not for other types.
template <class S>
struct Base {};
}  // namespace scalars

namespace detail {

template <class S>
concept Differentiable = std::is_base_of_v<scalars::Base<S>, S>;

template <class T>
concept PlainNumber = std::is_arithmetic_v<T> || std::is_enum_v<T>;

/// Whether `S` is the type of an expression that mixes it with `Other`.
template <class S, class Other>
concept Absorbs = Differentiable<S> && std::convertible_to<Other, S> &&
    (PlainNumber<Other> || Differentiable<Other> || std::same_as<Other, Condition>);

template <class A, class B>
concept Mixed = Absorbs<A, B> || Absorbs<B, A>;

template <class A, class B>
using Common = std::conditional_t<Absorbs<A, B>, A, B>;

/// The Real or the plain number at the bottom of any Duals.
template <class S>
SPOOL_ALWAYS_INLINE inline const auto& primal(const S& x) {
  if constexpr (Differentiable<S> && !std::is_same_v<S, Real>)
    return primal(x.value());
  else
    return x;
}

/// A Real, or Duals around one. Only these can be traced.
template <class S>
concept RealBased = Differentiable<S> && std::same_as<decltype(primal(std::declval<S>())), const Real&>;

/// What the comparisons in real.hpp take, which note the caller's line.
template <class X>
concept Comparable = RealBased<X> ||(PlainNumber<X>&& std::convertible_to<X, double>);

/// The plain number in `x`. If that is traced, the error names `place`.
template <class S>
auto read_number(const S& x, [[maybe_unused]] SourceLine place) {
  if constexpr (RealBased<S>)
    return primal(x).value(place);
  else
    return primal(x);
}

/// A Condition has an overload that keeps the place.
constexpr bool located(std::same_as<bool> auto holds, SourceLine) { return holds; }

template <class D, class A, class B>
SPOOL_ALWAYS_INLINE inline Common<A, B> mix(const A& a, const B& b) {
  return Applier<Common<A, B>>::template apply<D>(a, b);
}

template <class D, class A, class B>
SPOOL_ALWAYS_INLINE inline auto compare(const A& a, const B& b) {
  return Applier<Common<A, B>>::template compare<D>(a, b);
}

/// The limits of the floating-point type beneath `S`, as values of `S`.
template <class S, class Beneath>
struct LimitsOf : std::numeric_limits<Beneath> {
  using Base = std::numeric_limits<Beneath>;

  static constexpr S min() noexcept { return Base::min(); }
  static constexpr S max() noexcept { return Base::max(); }
  static constexpr S lowest() noexcept { return Base::lowest(); }
  static constexpr S epsilon() noexcept { return Base::epsilon(); }
  static constexpr S round_error() noexcept { return Base::round_error(); }
  static constexpr S infinity() noexcept { return Base::infinity(); }
  static constexpr S quiet_NaN() noexcept { return Base::quiet_NaN(); }
  static constexpr S signaling_NaN() noexcept { return Base::signaling_NaN(); }
  static constexpr S denorm_min() noexcept { return Base::denorm_min(); }
};

}  // namespace detail

namespace scalars {

// clang-format off
#define SPOOL_UNARY(name, Definition) \
  template <detail::Differentiable S> \
  SPOOL_ALWAYS_INLINE inline S name(const S& x) { return detail::of<detail::pointwise::Definition>(x); }
#define SPOOL_BINARY(name, Definition) \
  template <class A, class B> requires detail::Mixed<A, B> \
  SPOOL_ALWAYS_INLINE inline auto name(const A& a, const B& b) { return detail::mix<detail::pointwise::Definition>(a, b); }
#define SPOOL_COMPARISON(name, Definition) \
  template <class A, class B> requires detail::Mixed<A, B> && (!detail::Comparable<A> || !detail::Comparable<B>) \
  SPOOL_ALWAYS_INLINE inline auto name(const A& a, const B& b) { return detail::compare<detail::pointwise::Definition>(a, b); }

/// The sum.
SPOOL_BINARY(operator+, Add)
/// The difference.
SPOOL_BINARY(operator-, Sub)
/// The product.
SPOOL_BINARY(operator*, Mul)
/// The quotient.
SPOOL_BINARY(operator/, Div)
/// The negative.
SPOOL_UNARY(operator-, Neg)
/// `x` itself.
template <detail::Differentiable S> S operator+(const S& x) { return x; }

/// Adds `b` to `a`.
template <class S, class B> requires detail::Absorbs<S, B> SPOOL_ALWAYS_INLINE inline S& operator+=(S& a, const B& b) { return a = a + b; }
/// Subtracts `b` from `a`.
template <class S, class B> requires detail::Absorbs<S, B> SPOOL_ALWAYS_INLINE inline S& operator-=(S& a, const B& b) { return a = a - b; }
/// Multiplies `a` by `b`.
template <class S, class B> requires detail::Absorbs<S, B> SPOOL_ALWAYS_INLINE inline S& operator*=(S& a, const B& b) { return a = a * b; }
/// Divides `a` by `b`.
template <class S, class B> requires detail::Absorbs<S, B> SPOOL_ALWAYS_INLINE inline S& operator/=(S& a, const B& b) { return a = a / b; }
/// Adds 1.
template <detail::Differentiable S> S& operator++(S& x) { return x += 1; }
/// Subtracts 1.
template <detail::Differentiable S> S& operator--(S& x) { return x -= 1; }
/// Adds 1, and gives the old value.
template <detail::Differentiable S> S operator++(S& x, int) { S old = x; ++x; return old; }
/// Subtracts 1, and gives the old value.
template <detail::Differentiable S> S operator--(S& x, int) { S old = x; --x; return old; }

/// Whether two Duals have the same value. Where a Real is involved, comparisons give a Condition, and real.hpp has
/// them.
SPOOL_COMPARISON(operator==, Equal)
/// Whether the value of `a` is less.
SPOOL_COMPARISON(operator<, Less)
/// Whether it is less or equal.
SPOOL_COMPARISON(operator<=, LessOrEqual)
/// Whether it is greater.
SPOOL_COMPARISON(operator>, Greater)
/// Whether it is greater or equal.
SPOOL_COMPARISON(operator>=, GreaterOrEqual)
/// Whether the values differ, or either is NaN.
template <class A, class B> requires detail::Mixed<A, B> && (!detail::Comparable<A> || !detail::Comparable<B>)
auto operator!=(const A& a, const B& b) { return !(a == b); }

/// The magnitude. Its slope at 0 is 0.
SPOOL_UNARY(abs, Abs)
/// The same as abs().
SPOOL_UNARY(fabs, Abs)
/// Rounds down.
SPOOL_UNARY(floor, Floor)
/// Rounds up.
SPOOL_UNARY(ceil, Ceil)
/// Rounds to the nearest whole number, and a half to the even one.
SPOOL_UNARY(nearbyint, Round)
/// The same as nearbyint().
SPOOL_UNARY(rint, Round)
/// The remainder, with the quotient truncated.
SPOOL_BINARY(fmod, Fmod)
/// The remainder, with the quotient rounded to the nearest.
SPOOL_BINARY(remainder, Remainder)
/// The magnitude of `a` with the sign of `b`.
SPOOL_BINARY(copysign, CopySign)

/// The square root.
SPOOL_UNARY(sqrt, Sqrt)
/// The cube root.
SPOOL_UNARY(cbrt, Cbrt)
/// `a` raised to `b`.
SPOOL_BINARY(pow, Pow)
/// √(a² + b²), without overflow.
SPOOL_BINARY(hypot, Hypot)
/// eˣ.
SPOOL_UNARY(exp, Exp)
/// 2ˣ.
SPOOL_UNARY(exp2, Exp2)
/// eˣ - 1.
SPOOL_UNARY(expm1, Expm1)
/// The natural logarithm.
SPOOL_UNARY(log, Log)
/// The logarithm to base 2.
SPOOL_UNARY(log2, Log2)
/// The logarithm to base 10.
SPOOL_UNARY(log10, Log10)
/// log(1 + x).
SPOOL_UNARY(log1p, Log1p)

/// The sine.
SPOOL_UNARY(sin, Sin)
/// The cosine.
SPOOL_UNARY(cos, Cos)
/// The tangent.
SPOOL_UNARY(tan, Tan)
/// The inverse sine.
SPOOL_UNARY(asin, Asin)
/// The inverse cosine.
SPOOL_UNARY(acos, Acos)
/// The inverse tangent.
SPOOL_UNARY(atan, Atan)
/// The angle of the point (b, a).
SPOOL_BINARY(atan2, Atan2)
/// The hyperbolic sine.
SPOOL_UNARY(sinh, Sinh)
/// The hyperbolic cosine.
SPOOL_UNARY(cosh, Cosh)
/// The hyperbolic tangent.
SPOOL_UNARY(tanh, Tanh)
/// The inverse hyperbolic sine.
SPOOL_UNARY(asinh, Asinh)
/// The inverse hyperbolic cosine.
SPOOL_UNARY(acosh, Acosh)
/// The inverse hyperbolic tangent.
SPOOL_UNARY(atanh, Atanh)

/// The error function.
SPOOL_UNARY(erf, Erf)
/// 1 - erf(x).
SPOOL_UNARY(erfc, Erfc)
/// The logarithm of the gamma function's magnitude.
SPOOL_UNARY(lgamma, Lgamma)
/// The gamma function.
SPOOL_UNARY(tgamma, Gamma)

/// sign(), square(), cube(), relu(), sigmoid(), softplus() and gelu() are not in `<cmath>`, and are as for tensors.
SPOOL_BEYOND_CMATH(SPOOL_UNARY)
/// `a * b`, but zero where `a` is zero, even against an infinite or NaN `b`.
SPOOL_BINARY(chain_mul, ChainMul)

#undef SPOOL_UNARY
#undef SPOOL_BINARY
#undef SPOOL_COMPARISON
// clang-format on

/// `a` if the condition holds, and otherwise `b`. Unlike `if` and `?:`, this can be traced.
template <std::convertible_to<bool> C, class A, class B>
requires detail::Mixed<A, B> SPOOL_ALWAYS_INLINE inline auto where(const C& condition, const A& a, const B& b) {
  using S = detail::Common<A, B>;
  if constexpr (std::is_same_v<C, Condition>)
    return detail::Applier<S>::select(condition, a, b);
  else
    return condition ? S(a) : S(b);
}
/// The same on plain numbers. A template that should also work on doubles says `using spool::scalars::where`.
template <detail::PlainNumber A, detail::PlainNumber B>
auto where(bool condition, A a, B b) {
  return condition ? std::common_type_t<A, B>(a) : std::common_type_t<A, B>(b);
}

// clang-format off
#define SPOOL_TEST(name, comparison) \
  template <detail::Differentiable S> \
  auto name(const S& x, detail::SourceLine place = detail::SourceLine::current()) { \
    using detail::located; \
    return located(comparison, place); \
  }
/// Whether `x` is NaN. This and the next four give what a comparison does.
SPOOL_TEST(isnan, x != x)
/// Whether it is infinite.
SPOOL_TEST(isinf, abs(x) == std::numeric_limits<S>::infinity())
/// Whether it is neither infinite nor NaN.
SPOOL_TEST(isfinite, abs(x) <= std::numeric_limits<S>::max())
/// Whether it is finite, and neither zero nor subnormal.
SPOOL_TEST(isnormal, where(isfinite(x), abs(x), 0) >= std::numeric_limits<S>::min())
/// Whether its sign is negative, as that of -0 is.
SPOOL_TEST(signbit, copysign(1, x) < 0)
#undef SPOOL_TEST

/// The larger, which alone gets the gradient. As in the standard library, it is `a` on a tie or if either is NaN.
template <class A, class B> requires detail::Mixed<A, B> SPOOL_ALWAYS_INLINE inline auto max(const A& a, const B& b) { return where(a < b, b, a); }
/// The smaller, with the same rules as max().
template <class A, class B> requires detail::Mixed<A, B> SPOOL_ALWAYS_INLINE inline auto min(const A& a, const B& b) { return where(b < a, b, a); }
/// The larger, or the one that is not NaN.
template <class A, class B> requires detail::Mixed<A, B> auto fmax(const A& a, const B& b) { return where(a != a, b, max(a, b)); }
/// The smaller, or the one that is not NaN.
template <class A, class B> requires detail::Mixed<A, B> auto fmin(const A& a, const B& b) { return where(a != a, b, min(a, b)); }
/// For two of one type. It wins over std::max, whose branch cannot be traced.
template <detail::Differentiable S> SPOOL_ALWAYS_INLINE inline S max(const S& a, const S& b) { return max<S, S>(a, b); }
/// For two of one type. It wins over std::min.
template <detail::Differentiable S> SPOOL_ALWAYS_INLINE inline S min(const S& a, const S& b) { return min<S, S>(a, b); }

/// `a - b` if that is positive, and otherwise 0.
template <class A, class B> requires detail::Mixed<A, B> auto fdim(const A& a, const B& b) { return where(a <= b, 0, a - b); }
/// Rounds toward zero.
template <detail::Differentiable S> S trunc(const S& x) { return where(x < 0, ceil(x), floor(x)); }
// clang-format on

/// Halves go away from zero, as in the standard library, and unlike round() on tensors.
template <detail::Differentiable S>
S round(const S& x) {
  const S whole = trunc(x);
  return where(abs(x - whole) >= 0.5, whole + sign(x), whole);
}

/// `a * b + c`. It rounds after each step.
template <class A, class B, class C>
requires detail::Mixed<A, B> || detail::Differentiable<C>
auto fma(const A& a, const B& b, const C& c) { return a * b + c; }
/// √(a² + b² + c²), without overflow.
template <class A, class B, class C>
requires detail::Mixed<A, B> || detail::Differentiable<C>
auto hypot(const A& a, const B& b, const C& c) {
  using std::hypot;
  return hypot(hypot(a, b), c);
}

/// `x` times 2 to the power of `exponent`.
template <detail::Differentiable S>
S ldexp(const S& x, int exponent) {
  // In three parts, because the whole power of two may be out of range when the result is not.
  const int limited = exponent < -2200 ? -2200 : exponent > 2200 ? 2200 : exponent;
  const double third = std::ldexp(1.0, limited / 3);
  return x * third * third * std::ldexp(third, limited % 3);
}
/// The same as ldexp().
template <detail::Differentiable S>
S scalbn(const S& x, int exponent) {
  return ldexp(x, exponent);
}
/// The fractional part. The whole part goes to `whole`.
template <detail::Differentiable S>
S modf(const S& x, S* whole) {
  S fraction = where(isinf(x), 0 * sign(x), fmod(x, 1));
  *whole = trunc(x);
  return fraction;
}

/// The significand, from ½ up to 1. Its power of two goes to `exponent`. This reads the value, so it throws while
/// tracing.
template <detail::Differentiable S>
S frexp(const S& x, int* exponent, detail::SourceLine place = detail::SourceLine::current()) {
  static_cast<void>(std::frexp(detail::read_number(x, place), exponent));
  return ldexp(x, -*exponent);
}
/// The nearest integer. This reads the value, so it throws while tracing.
template <detail::Differentiable S>
long lround(const S& x, detail::SourceLine place = detail::SourceLine::current()) {
  return std::lround(detail::read_number(x, place));
}
/// The same as a long long.
template <detail::Differentiable S>
long long llround(const S& x, detail::SourceLine place = detail::SourceLine::current()) {
  return std::llround(detail::read_number(x, place));
}

}  // namespace scalars
}  // namespace spool
SPOOL_API_END
