// Forward mode on scalars.
#pragma once

#include <array>
#include <spool/real.hpp>

SPOOL_API_BEGIN
namespace spool {

namespace detail {
[[noreturn]] void throw_bad_lane(std::size_t lane, std::size_t lanes);
}  // namespace detail

/// A value and its derivatives along `Lanes` directions, carried through the same functions as Real's. It needs no
/// tape and no memory of its own.
///
/// `T` is double or float or, for higher orders, a Real or another Dual. In an expression with a Dual<T>, a T is a
/// constant.
template <class T = double, std::size_t Lanes = 1>
class Dual : public scalars::Base<Dual<T, Lanes>> {
  static_assert(std::is_floating_point_v<T> || detail::Differentiable<T>, "a Dual holds floats, Reals or Duals");

 public:
  /// Zero.
  constexpr Dual() = default;
  /// A constant.
  template <class Constant>
  requires(detail::PlainNumber<Constant> || detail::Absorbs<T, Constant>) constexpr Dual(const Constant& value)
      : value_(static_cast<T>(value)) {}
  /// A value with any tangents.
  constexpr Dual(const T& value, const std::array<T, Lanes>& tangents) : value_(value), tangents_(tangents) {}

  /// An input whose derivative is 1 in one lane, and 0 in the others.
  static Dual variable(const T& value, std::size_t lane = 0) {
    Dual input(value);
    input.tangents_[checked(lane)] = 1;
    return input;
  }

  /// The value, without the tangents.
  constexpr const T& value() const { return value_; }
  /// The derivative in one lane.
  const T& tangent(std::size_t lane = 0) const { return tangents_[checked(lane)]; }
  /// The derivatives in all lanes.
  constexpr const std::array<T, Lanes>& tangents() const { return tangents_; }

  /// The number, for `static_cast<int>(x)` and the like. No derivative passes.
  template <class Number>
  requires std::is_arithmetic_v<Number>
  explicit operator Number() const { return static_cast<Number>(value_); }

  /// True only if no derivative can pass through this value.
  bool is_constant() const {
    for (const T& tangent : tangents_) {
      if (!holds_constant(tangent) || tangent != 0) return false;
    }
    return holds_constant(value_);
  }

  /// Writes the value alone.
  friend std::ostream& operator<<(std::ostream& stream, const std::same_as<Dual> auto& x) { return stream << x.value_; }

 private:
  friend struct detail::Applier<Dual>;

  static std::size_t checked(std::size_t lane) {
    if (lane >= Lanes) detail::throw_bad_lane(lane, Lanes);
    return lane;
  }
  static bool holds_constant(const T& x) {
    if constexpr (std::is_floating_point_v<T>)
      return true;
    else
      return x.is_constant();
  }

  T value_ = 0;
  std::array<T, Lanes> tangents_ = {};
};

namespace detail {

template <class T, std::size_t Lanes>
struct Applier<Dual<T, Lanes>> {
  using Self = Dual<T, Lanes>;

  template <class D>
  SPOOL_ALWAYS_INLINE static Self apply(const Self& x) {
    const Number at = x.value_, y = of<D>(at);
    Self result(plain(y));
    if constexpr (SlopeOf<D, 0, Number>::kExists) push<false>(result, x, SlopeOf<D, 0, Number>::at(y, at));
    return result;
  }

  template <class D, class A, class B>
  SPOOL_ALWAYS_INLINE static Self apply(const A& a, const B& b) {
    constexpr bool kFirst = std::is_same_v<A, Self> && SlopeOf<D, 0, Number>::kExists;
    constexpr bool kSecond = std::is_same_v<B, Self> && SlopeOf<D, 1, Number>::kExists;
    const Number first = value_of(a), second = value_of(b), y = of<D>(first, second);
    Self result(plain(y));
    if constexpr (kFirst) push<false>(result, a, SlopeOf<D, 0, Number>::at(y, first, second));
    if constexpr (kSecond) push<kFirst>(result, b, SlopeOf<D, 1, Number>::at(y, first, second));
    if constexpr (std::is_same_v<D, pointwise::Hypot> && !std::is_floating_point_v<T>)
      hypot_tangents_at_origin(result, a, b);
    return result;
  }

  template <class D, class A, class B>
  SPOOL_ALWAYS_INLINE static auto compare(const A& a, const B& b) {
    return D::value(value_of(a), value_of(b));
  }

  static Self select(const Condition& condition, const Self& a, const Self& b) {
    if constexpr (std::is_floating_point_v<T>) {
      return condition ? a : b;
    } else {
      Self result(where(condition, a.value_, b.value_));
      for (std::size_t i = 0; i < Lanes; ++i) result.tangents_[i] = where(condition, a.tangents_[i], b.tangents_[i]);
      return result;
    }
  }

 private:
  using Number = std::conditional_t<std::is_floating_point_v<T>, Scalar<T>, T>;

  static T plain(const Number& x) {
    if constexpr (std::is_floating_point_v<T>)
      return x.v;
    else
      return x;
  }

  template <class Input>
  static T value_of(const Input& input) {
    if constexpr (std::is_same_v<Input, Self>)
      return input.value_;
    else
      return static_cast<T>(input);
  }

  // At the origin, hypot has only directional derivatives. A second derivative needs the one along the tangent, or the
  // squared length would appear to have no curvature. With several lanes there is no single direction, so each lane
  // with a nonzero tangent gets NaN.
  static void hypot_tangents_at_origin(Self& length, const Self& a, const Self& b) {
    const auto at_origin = length.value_ == 0;
    for (std::size_t i = 0; i < Lanes; ++i) {
      const T speed = of<pointwise::Hypot>(a.tangents_[i], b.tangents_[i]);
      if constexpr (Lanes == 1) {
        const T along = chain_div(a.tangents_[i], speed) * a.value_ + chain_div(b.tangents_[i], speed) * b.value_;
        length.value_ = where(at_origin, along, length.value_);
      }
      const T tangent = Lanes == 1 ? speed : chain_mul(speed, std::numeric_limits<T>::quiet_NaN());
      length.tangents_[i] = where(at_origin, tangent, length.tangents_[i]);
    }
  }

  // Sets the result's tangents to the input's times a slope, or adds that.
  template <bool Adds, class Slope>
  SPOOL_ALWAYS_INLINE static void push(Self& result, const Self& input, const Slope& given) {
    if constexpr ((Lanes > 1 || InParts<Slope>)&&std::is_same_v<decltype(formed(given)), Scalar<T>>) {
      // A finite slope keeps zero tangents at zero by itself. That saves a test in each lane, which would not
      // vectorise.
      const Number slope = formed(given);
      if (InParts<Slope> ? is_in_range(slope) : std::isfinite(slope.v)) [[likely]] {
        for (std::size_t i = 0; i < Lanes; ++i) put<Adds>(result.tangents_[i], input.tangents_[i] * slope.v);
        return;
      }
    }
    const auto slope = prepared(given);
    for (std::size_t i = 0; i < Lanes; ++i)
      put<Adds>(result.tangents_[i], plain(times(Number(input.tangents_[i]), slope)));
  }

  template <bool Adds>
  SPOOL_ALWAYS_INLINE static void put(T& target, const T& term) {
    if constexpr (Adds)
      target += term;
    else
      target = term;
  }
};

}  // namespace detail
}  // namespace spool

template <class T, std::size_t Lanes>
struct std::numeric_limits<spool::Dual<T, Lanes>> : spool::detail::LimitsOf<spool::Dual<T, Lanes>, T> {};
SPOOL_API_END
