// One number with the interface of Lanes: for integers and booleans, and for floats outside of vector loops.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <spool/detail/pointwise/slope.hpp>
#include <spool/detail/wrapping.hpp>

SPOOL_API_BEGIN
namespace spool::detail {

template <class T>
struct Scalar {
  using Element = T;
  using Condition = bool;
  T v;

  template <class Number>
  requires std::is_arithmetic_v<Number> SPOOL_GPU Scalar(Number number) : v(static_cast<T>(number)) {}

  SPOOL_GPU friend Scalar operator+(Scalar a, Scalar b) { return wrapping_add(a.v, b.v); }
  SPOOL_GPU friend Scalar operator*(Scalar a, Scalar b) { return wrapping_multiply(a.v, b.v); }
  SPOOL_GPU friend Scalar operator-(Scalar a) {
    if constexpr (std::is_floating_point_v<T>)
      return -a.v;
    else
      return a * -1;
  }
  SPOOL_GPU friend Scalar operator-(Scalar a, Scalar b) {
    if constexpr (std::is_floating_point_v<T>)
      return a.v - b.v;
    else
      return a + -b;
  }
  /// The loop has already refused an integer zero. Dividing the lowest integer by -1 would trap.
  SPOOL_GPU friend Scalar operator/(Scalar a, Scalar b) {
    return std::is_integral_v<T> && b.v == -1 ? -a : Scalar(a.v / b.v);
  }

  SPOOL_GPU friend bool operator==(Scalar a, Scalar b) { return a.v == b.v; }
  SPOOL_GPU friend bool operator<(Scalar a, Scalar b) { return a.v < b.v; }
  SPOOL_GPU friend bool operator<=(Scalar a, Scalar b) { return a.v <= b.v; }
  SPOOL_GPU friend bool operator>(Scalar a, Scalar b) { return a.v > b.v; }
  SPOOL_GPU friend bool operator>=(Scalar a, Scalar b) { return a.v >= b.v; }

  SPOOL_GPU friend Scalar where(bool condition, Scalar a, Scalar b) { return condition ? a : b; }
  SPOOL_GPU friend Scalar abs(Scalar x) {
    if constexpr (std::is_floating_point_v<T>)
      return std::abs(x.v);
    else
      return x.v < 0 ? -x : x;
  }
  /// As in slope.hpp, but by one comparison of the exponent, since every division of Reals and Duals asks.
  friend bool is_in_range(Scalar x) {
    using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    constexpr Bits kMinExponent = Bits{1} << std::numeric_limits<T>::digits;
    return static_cast<Bits>(2 * std::bit_cast<Bits>(x.v) - kMinExponent) < static_cast<Bits>(-2 * kMinExponent);
  }
  SPOOL_GPU friend Scalar floor(Scalar x) { return std::floor(x.v); }
  /// With ties to even. std::nearbyint would follow the rounding mode.
  SPOOL_GPU friend Scalar round(Scalar x) {
    const T away = std::round(x.v);
    return std::abs(away - x.v) == T(0.5) ? 2 * std::round(x.v / 2) : away;
  }
  SPOOL_GPU friend Scalar sqrt(Scalar x) { return std::sqrt(x.v); }
  SPOOL_GPU friend Scalar exp(Scalar x) { return std::exp(x.v); }
  SPOOL_GPU friend Scalar expm1(Scalar x) { return std::expm1(x.v); }
  SPOOL_GPU friend Scalar log(Scalar x) { return std::log(x.v); }
  SPOOL_GPU friend Scalar log1p(Scalar x) { return std::log1p(x.v); }
  SPOOL_GPU friend Scalar sin(Scalar x) { return std::sin(x.v); }
  SPOOL_GPU friend Scalar cos(Scalar x) { return std::cos(x.v); }
  SPOOL_GPU friend Scalar tanh(Scalar x) { return std::tanh(x.v); }
  SPOOL_GPU friend Scalar erf(Scalar x) { return std::erf(x.v); }
  SPOOL_GPU friend Scalar erfc(Scalar x) { return std::erfc(x.v); }
};

/// It has a name because nvcc 13.0 finds the same expression false inside a member template.
template <class D, class... Inputs>
concept TakesScalars = requires(Inputs... x) {
  D::value(x...);
};

template <class T>
struct Applier<Scalar<T>> {
  template <class D, class... Inputs>
  SPOOL_ALWAYS_INLINE SPOOL_GPU static Scalar<T> apply(Inputs... x) {
    if constexpr (TakesScalars<D, Inputs...>)
      return D::value(x...);
    else
      return D::value(x.v...);
  }
};

}  // namespace spool::detail
SPOOL_API_END
