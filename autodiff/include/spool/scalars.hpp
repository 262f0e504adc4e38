// Arithmetic, comparisons and <cmath> for Real and Dual. Argument-dependent lookup finds them, so call them
// unqualified. Values are those of the standard library, and derivatives those of the tensor operators.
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

SPOOL_BINARY(operator+, Add)
SPOOL_BINARY(operator-, Sub)
SPOOL_BINARY(operator*, Mul)
SPOOL_BINARY(operator/, Div)
SPOOL_UNARY(operator-, Neg)
template <detail::Differentiable S> S operator+(const S& x) { return x; }

template <class S, class B> requires detail::Absorbs<S, B> SPOOL_ALWAYS_INLINE inline S& operator+=(S& a, const B& b) { return a = a + b; }
template <class S, class B> requires detail::Absorbs<S, B> SPOOL_ALWAYS_INLINE inline S& operator-=(S& a, const B& b) { return a = a - b; }
template <class S, class B> requires detail::Absorbs<S, B> SPOOL_ALWAYS_INLINE inline S& operator*=(S& a, const B& b) { return a = a * b; }
template <class S, class B> requires detail::Absorbs<S, B> SPOOL_ALWAYS_INLINE inline S& operator/=(S& a, const B& b) { return a = a / b; }
template <detail::Differentiable S> S& operator++(S& x) { return x += 1; }
template <detail::Differentiable S> S& operator--(S& x) { return x -= 1; }
template <detail::Differentiable S> S operator++(S& x, int) { S old = x; ++x; return old; }
template <detail::Differentiable S> S operator--(S& x, int) { S old = x; --x; return old; }

/// Comparisons give a bool. Where a Real is involved they give a Condition, and real.hpp has them.
SPOOL_COMPARISON(operator==, Equal)
SPOOL_COMPARISON(operator<, Less)
SPOOL_COMPARISON(operator<=, LessOrEqual)
SPOOL_COMPARISON(operator>, Greater)
SPOOL_COMPARISON(operator>=, GreaterOrEqual)
template <class A, class B> requires detail::Mixed<A, B> && (!detail::Comparable<A> || !detail::Comparable<B>)
auto operator!=(const A& a, const B& b) { return !(a == b); }

SPOOL_UNARY(abs, Abs)
SPOOL_UNARY(fabs, Abs)
SPOOL_UNARY(floor, Floor)
SPOOL_UNARY(ceil, Ceil)
SPOOL_UNARY(nearbyint, Round)
SPOOL_UNARY(rint, Round)
SPOOL_BINARY(fmod, Fmod)
SPOOL_BINARY(remainder, Remainder)
SPOOL_BINARY(copysign, CopySign)

SPOOL_UNARY(sqrt, Sqrt)
SPOOL_UNARY(cbrt, Cbrt)
SPOOL_BINARY(pow, Pow)
SPOOL_BINARY(hypot, Hypot)
SPOOL_UNARY(exp, Exp)
SPOOL_UNARY(exp2, Exp2)
SPOOL_UNARY(expm1, Expm1)
SPOOL_UNARY(log, Log)
SPOOL_UNARY(log2, Log2)
SPOOL_UNARY(log10, Log10)
SPOOL_UNARY(log1p, Log1p)

SPOOL_UNARY(sin, Sin)
SPOOL_UNARY(cos, Cos)
SPOOL_UNARY(tan, Tan)
SPOOL_UNARY(asin, Asin)
SPOOL_UNARY(acos, Acos)
SPOOL_UNARY(atan, Atan)
SPOOL_BINARY(atan2, Atan2)
SPOOL_UNARY(sinh, Sinh)
SPOOL_UNARY(cosh, Cosh)
SPOOL_UNARY(tanh, Tanh)
SPOOL_UNARY(asinh, Asinh)
SPOOL_UNARY(acosh, Acosh)
SPOOL_UNARY(atanh, Atanh)

SPOOL_UNARY(erf, Erf)
SPOOL_UNARY(erfc, Erfc)
SPOOL_UNARY(lgamma, Lgamma)
SPOOL_UNARY(tgamma, Gamma)

/// Beyond <cmath>, as for tensors: sign(), square(), cube(), the activations and chain_mul().
SPOOL_BEYOND_CMATH(SPOOL_UNARY)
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
/// Tests give what a comparison does.
SPOOL_TEST(isnan, x != x)
SPOOL_TEST(isinf, abs(x) == std::numeric_limits<S>::infinity())
SPOOL_TEST(isfinite, abs(x) <= std::numeric_limits<S>::max())
SPOOL_TEST(isnormal, where(isfinite(x), abs(x), 0) >= std::numeric_limits<S>::min())
SPOOL_TEST(signbit, copysign(1, x) < 0)
#undef SPOOL_TEST

/// The result is one of the arguments, which alone gets the gradient. As in the standard library, max() and min() give
/// `a` on a tie or if either is NaN, while fmax() and fmin() give the one that is not NaN.
template <class A, class B> requires detail::Mixed<A, B> SPOOL_ALWAYS_INLINE inline auto max(const A& a, const B& b) { return where(a < b, b, a); }
template <class A, class B> requires detail::Mixed<A, B> SPOOL_ALWAYS_INLINE inline auto min(const A& a, const B& b) { return where(b < a, b, a); }
template <class A, class B> requires detail::Mixed<A, B> auto fmax(const A& a, const B& b) { return where(a != a, b, max(a, b)); }
template <class A, class B> requires detail::Mixed<A, B> auto fmin(const A& a, const B& b) { return where(a != a, b, min(a, b)); }
// These win over std::max and std::min, whose branches cannot be traced.
template <detail::Differentiable S> SPOOL_ALWAYS_INLINE inline S max(const S& a, const S& b) { return max<S, S>(a, b); }
template <detail::Differentiable S> SPOOL_ALWAYS_INLINE inline S min(const S& a, const S& b) { return min<S, S>(a, b); }

template <class A, class B> requires detail::Mixed<A, B> auto fdim(const A& a, const B& b) { return where(a <= b, 0, a - b); }
template <detail::Differentiable S> S trunc(const S& x) { return where(x < 0, ceil(x), floor(x)); }
// clang-format on

/// Halves go away from zero, as in the standard library, and unlike round() on tensors.
template <detail::Differentiable S>
S round(const S& x) {
  const S whole = trunc(x);
  return where(abs(x - whole) >= 0.5, whole + sign(x), whole);
}

/// These two round after each step.
template <class A, class B, class C>
requires detail::Mixed<A, B> || detail::Differentiable<C>
auto fma(const A& a, const B& b, const C& c) { return a * b + c; }
template <class A, class B, class C>
requires detail::Mixed<A, B> || detail::Differentiable<C>
auto hypot(const A& a, const B& b, const C& c) {
  using std::hypot;
  return hypot(hypot(a, b), c);
}

template <detail::Differentiable S>
S ldexp(const S& x, int exponent) {
  // In three parts, because the whole power of two may be out of range when the result is not.
  const int limited = exponent < -2200 ? -2200 : exponent > 2200 ? 2200 : exponent;
  const double third = std::ldexp(1.0, limited / 3);
  return x * third * third * std::ldexp(third, limited % 3);
}
template <detail::Differentiable S>
S scalbn(const S& x, int exponent) {
  return ldexp(x, exponent);
}
template <detail::Differentiable S>
S modf(const S& x, S* whole) {
  S fraction = where(isinf(x), 0 * sign(x), fmod(x, 1));
  *whole = trunc(x);
  return fraction;
}

/// These read the value, so they cannot be traced.
template <detail::Differentiable S>
S frexp(const S& x, int* exponent, detail::SourceLine place = detail::SourceLine::current()) {
  static_cast<void>(std::frexp(detail::read_number(x, place), exponent));
  return ldexp(x, -*exponent);
}
template <detail::Differentiable S>
long lround(const S& x, detail::SourceLine place = detail::SourceLine::current()) {
  return std::lround(detail::read_number(x, place));
}
template <detail::Differentiable S>
long long llround(const S& x, detail::SourceLine place = detail::SourceLine::current()) {
  return std::llround(detail::read_number(x, place));
}

}  // namespace scalars
}  // namespace spool
SPOOL_API_END
