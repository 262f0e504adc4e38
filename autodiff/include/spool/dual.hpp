// Forward mode on scalars.
#pragma once

#include <array>
#include <cstring>
#include <spool/detail/short_vectors.hpp>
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
  constexpr Dual() : tangents_() {}
  /// A constant.
  template <class Constant>
  requires(detail::PlainNumber<Constant> || detail::Absorbs<T, Constant>) constexpr Dual(const Constant& value)
      : tangents_(), value_(static_cast<T>(value)) {}
  /// A value with any tangents.
  constexpr Dual(const T& value, const std::array<T, Lanes>& tangents) : tangents_(tangents), value_(value) {}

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

  // For a result whose tangents are about to be written.
  struct Unset {};
  Dual(const T& value, Unset) : value_(value) {}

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

  // The tangents come first, so that a copy moves them in the same pieces in which arithmetic stored them.
  std::array<T, Lanes> tangents_;
  T value_ = 0;
};

namespace detail {

/// An input, and the slope of a function in it.
template <class Input, class Slope>
struct ChainTerm {
  const Input& input;
  Slope slope;
};
template <class Input, class Slope>
ChainTerm(Input, Slope) -> ChainTerm<Input, Slope>;

template <class T, std::size_t Lanes>
struct Applier<Dual<T, Lanes>> {
  using Self = Dual<T, Lanes>;

  template <class D>
  SPOOL_ALWAYS_INLINE static Self apply(const Self& x) {
    if constexpr (std::is_same_v<D, pointwise::Abs> && !std::is_floating_point_v<T>) {
      return magnitude(x);
    } else if constexpr (SlopeOf<D, 0, Number>::kExists) {
      const Number at = x.value_, y = of<D>(at);
      return chain(y, ChainTerm{x, SlopeOf<D, 0, Number>::at(y, at)});
    } else {
      return plain(of<D>(Number(x.value_)));
    }
  }

  template <class D, class A, class B>
  SPOOL_ALWAYS_INLINE static Self apply(const A& a, const B& b) {
    if constexpr (std::is_same_v<D, pointwise::Hypot> && !std::is_floating_point_v<T>) {
      Self length = apply_by_slopes<D>(a, b);
      hypot_tangents_at_origin(length, a, b);
      return length;
    } else {
      return apply_by_slopes<D>(a, b);
    }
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

  template <class D, class A, class B>
  SPOOL_ALWAYS_INLINE static Self apply_by_slopes(const A& a, const B& b) {
    using First = SlopeOf<D, 0, Number>;
    using Second = SlopeOf<D, 1, Number>;
    constexpr bool kFirst = std::is_same_v<A, Self> && First::kExists;
    constexpr bool kSecond = std::is_same_v<B, Self> && Second::kExists;
    const Number p = value_of(a), q = value_of(b), y = of<D>(p, q);
    if constexpr (kFirst && kSecond)
      return chain(y, ChainTerm{a, First::at(y, p, q)}, ChainTerm{b, Second::at(y, p, q)});
    else if constexpr (kFirst)
      return chain(y, ChainTerm{a, First::at(y, p, q)});
    else if constexpr (kSecond)
      return chain(y, ChainTerm{b, Second::at(y, p, q)});
    else
      return plain(y);
  }

  // At zero a second derivative needs one side of the kink, or the square of a magnitude would appear to have no
  // curvature. It takes the side to which the first nonzero tangent leads.
  static Self magnitude(const Self& x) {
    T side = of<pointwise::Sign>(x.value_);
    for (const T& tangent : x.tangents_) side = where(side == 0, of<pointwise::Sign>(tangent), side);
    const T size = where(side == 0, of<pointwise::Abs>(x.value_), side * x.value_ + 0);
    return chain(size, ChainTerm{x, Absorbing{side}});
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

  template <class Slope>
  static constexpr bool kIsSign = std::is_same_v<Slope, One> || std::is_same_v<Slope, MinusOne>;
  template <class Slope>
  static constexpr bool kIsNumber = std::is_same_v<decltype(formed(std::declval<Slope>())), Scalar<T>>;

  // The chain rule: `y`, with the sum of the terms as its tangents.
  template <class... Slopes>
  SPOOL_ALWAYS_INLINE static Self chain(const Number& y, const ChainTerm<Self, Slopes>&... terms) {
    Self result(plain(y), typename Self::Unset());
    if constexpr (std::is_floating_point_v<T> && ((kIsSign<Slopes> || kIsNumber<Slopes>)&&...)) {
      // A finite slope keeps zero tangents at zero by itself. That saves a test in each lane.
      if ((is_plain_factor(terms.slope) && ...)) [[likely]]
        add_products(result, ChainTerm{terms.input, formed(terms.slope)}...);
      else
        add_rarely(result, terms...);
    } else {
      add_carefully(result, ChainTerm{terms.input, prepared(terms.slope)}...);
    }
    return result;
  }

  template <class Slope>
  SPOOL_ALWAYS_INLINE static bool is_plain_factor(const Slope& slope) {
    if constexpr (kIsSign<Slope>)
      return true;
    else if constexpr (InParts<Slope>)
      return is_in_range(formed(slope));
    else
      return std::isfinite(slope.v);
  }

  template <class... Slopes>
  SPOOL_ALWAYS_INLINE static void add_carefully(Self& result, const ChainTerm<Self, Slopes>&... terms) {
    for (std::size_t i = 0; i < Lanes; ++i)
      result.tangents_[i] = (... + plain(times(Number(terms.input.tangents_[i]), terms.slope)));
  }

  template <class... Slopes>
  SPOOL_COLD static void add_out_of_line(Self& result, ChainTerm<Self, Slopes>... terms) {
    add_carefully(result, ChainTerm{terms.input, prepared(terms.slope)}...);
  }

  // A call would force a small Dual out of its registers.
  template <class... Slopes>
  SPOOL_ALWAYS_INLINE static void add_rarely(Self& result, const ChainTerm<Self, Slopes>&... terms) {
    if constexpr (Lanes > 4)
      add_out_of_line(result, terms...);
    else
      add_carefully(result, ChainTerm{terms.input, prepared(terms.slope)}...);
  }

  // A few lanes are better left as scalars, in which the compiler folds the zeros and ones of a seed.
  static constexpr std::size_t kWidest = Lanes < 4 || 2 * sizeof(T) > SPOOL_VECTOR_BYTES
                                             ? 1
                                             : SPOOL_VECTOR_BYTES / sizeof(T);

  // Writes the lanes from `First` on in one pass, in the widest vectors that fit.
  template <std::size_t First = 0, std::size_t Width = kWidest, class... Slopes>
  SPOOL_ALWAYS_INLINE static void add_products(Self& result, const ChainTerm<Self, Slopes>&... terms) {
    constexpr std::size_t kEnd = Lanes - (Lanes - First) % Width;
    SPOOL_UNROLL
    for (std::size_t i = First; i < kEnd; i += Width) {
      const auto sum = (... + product<Width>(terms, i));
      std::memcpy(&result.tangents_[i], &sum, sizeof sum);
    }
    if constexpr (kEnd < Lanes) add_products<kEnd, Width / 2>(result, terms...);
  }

  template <std::size_t Width, class Slope>
  SPOOL_ALWAYS_INLINE static auto product(const ChainTerm<Self, Slope>& term, std::size_t lane) {
    typename ShortVector<T, Width>::Type tangents;
    std::memcpy(&tangents, &term.input.tangents_[lane], sizeof tangents);
    if constexpr (std::is_same_v<Slope, One>)
      return tangents;
    else if constexpr (std::is_same_v<Slope, MinusOne>)
      return -tangents;
    else
      return tangents * term.slope.v;
  }
};

}  // namespace detail
}  // namespace spool

template <class T, std::size_t Lanes>
struct std::numeric_limits<spool::Dual<T, Lanes>> : spool::detail::LimitsOf<spool::Dual<T, Lanes>, T> {};
SPOOL_API_END
