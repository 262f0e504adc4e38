// A drop-in for double that tapes and transforms can differentiate. scalars.hpp has its arithmetic and functions.
#pragma once

#include <iosfwd>
#include <span>
#include <spool/detail/statements.hpp>
#include <spool/scalars.hpp>
#include <spool/var.hpp>

SPOOL_API_BEGIN
namespace spool {

namespace detail {
struct RealAccess;
/// The keys of the Reals that this thread has read, compared or rounded, or-ed together. A result can jump only by
/// those operations, so odeint() learns from this whether to look for jumps.
SPOOL_DECLARE_THREAD_LOCAL(std::uint64_t, branched_keys);
}  // namespace detail

/// A double, and a key to what the active tapes and transforms know about it. It copies like a plain number.
///
/// Tracked Reals come from Tape::watch() or unpack(). Once their tape has ended, and on other threads, they are
/// constants. Their tape refuses to differentiate what another thread computes from them, unless that thread has a
/// NoGrad. Their functions are in scalars.hpp.
class Real : public scalars::Base<Real> {
 public:
  /// Zero.
  constexpr Real() = default;
  /// A constant.
  constexpr Real(double value) : value_(value) {}
  /// One if the condition holds, and otherwise zero.
  Real(const Condition& condition);

  /// The number. Throws while tracing, where a value that was read would be frozen into the graph.
  double value(detail::SourceLine place = detail::SourceLine::current()) const {
    if (is_traced()) detail::throw_traced_read(place.file, place.function, place.line);
    detail::branched_keys() |= key_;
    return value_;
  }
  /// The same, for `static_cast<int>(x)` and the like. No gradient passes.
  template <class Number>
  requires std::is_arithmetic_v<Number>
  explicit operator Number() const { return static_cast<Number>(value({})); }

  /// True only if no derivative can pass through this value.
  constexpr bool is_constant() const { return key_ == 0; }
  /// Whether this stands for many values, under trace, compile, vmap or scan, and so cannot be read.
  constexpr bool is_traced() const { return (key_ & detail::kAbstract) != 0; }

 private:
  friend struct detail::RealAccess;
  friend struct detail::Applier<Real>;
  constexpr Real(double value, std::uint64_t key) : value_(value), key_(key) {}

  double value_ = 0;
  std::uint64_t key_ = 0;
};

/// What comparing Reals gives. It acts as a bool, except while tracing: there only where() and the operators below
/// take it, and a branch on it throws.
class Condition : public scalars::Base<void> {
 public:
  /// A condition that is known.
  constexpr explicit Condition(bool holds) : truth_(holds ? 1 : 0) {}

  /// Whether it holds. Throws if it is_traced(), and names the line of the comparison.
  SPOOL_ALWAYS_INLINE operator bool() const {
    if (is_traced()) detail::throw_traced_branch(place_.file, place_.function, place_.line);
    return truth_.value() != 0;
  }
  /// Whether a branch on this would throw.
  constexpr bool is_traced() const { return truth_.is_traced(); }

  /// The opposite condition.
  SPOOL_ALWAYS_INLINE inline Condition operator!() const;
  /// Like &&, except that both sides are always evaluated, so it can be traced.
  friend Condition operator&(const Condition& a, const std::same_as<Condition> auto& b) { return a.joined(b, true); }
  /// Like ||, except that both sides are always evaluated, so it can be traced.
  friend Condition operator|(const Condition& a, const std::same_as<Condition> auto& b) { return a.joined(b, false); }

 private:
  friend struct detail::Applier<Real>;
  explicit Condition(Real truth) : truth_(truth) {}
  SPOOL_ALWAYS_INLINE friend Condition located(Condition condition, detail::SourceLine place) {
    condition.place_ = place;
    return condition;
  }
  Condition joined(const Condition& other, bool both) const;

  /// A constant, or else the key of a traced bool.
  Real truth_;
  /// The comparison that made it, which the error for a branch names.
  detail::SourceLine place_;
};

/// The values as a vector, through which their gradients flow. `dtype` is a float type.
Var pack(std::span<const Real> values, DType dtype = float64);
/// The same for values in braces.
inline Var pack(std::initializer_list<Real> values, DType dtype = float64) { return pack(std::span(values), dtype); }
/// One value as a Var of rank 0.
Var pack(const Real& value, DType dtype = float64);

/// The elements in row-major order, through which the gradient of `values` flows. Their number must be fixed.
std::vector<Real> unpack(const Var& values);

/// Writes the number alone.
std::ostream& operator<<(std::ostream& stream, const Real& x);
/// Reads a constant.
std::istream& operator>>(std::istream& stream, Real& x);

namespace detail {

/// The key for a result of `inputs` if this thread has no tape, and another thread's may depend on them. Otherwise 0.
std::uint64_t unrecorded_key(std::span<const Real> inputs);
/// The slow path of recording: makes room on the tape, and turns inputs with stale keys into constants. Returns false
/// if the operation cannot be a statement: an input is boxed as a Var or comes from another thread, or a FiniteCheck
/// has to see it.
bool prepare_statement(std::span<Real> inputs);
/// Keeps what the next statement needs to be differentiated twice. `definition` is a place in ScalarDefinitions.
void note_nonlinear(int definition, std::uint64_t first, std::uint64_t second, double a, double b, double result);
/// Applies an operator to the Vars that the inputs stand for.
Real apply_boxed(const char* op, std::span<const Real> inputs);

template <class... First, class... Second>
List<First..., Second...> joined_lists(List<First...>, List<Second...>);
using ScalarDefinitions = decltype(joined_lists(pointwise::VectorOperators(), pointwise::LibraryFunctions()));

template <class D, class... Definitions>
constexpr int place_in(List<Definitions...>) {
  int place = 0;
  static_cast<void>(((std::is_same_v<D, Definitions> || (++place, false)) || ...));
  return place;
}

/// Whether a statement's partial derivatives are constants or its inputs, and so determine its higher derivatives.
template <class D>
inline constexpr bool kIsPolynomial = std::is_same_v<D, pointwise::Add> || std::is_same_v<D, pointwise::Sub> ||
                                      std::is_same_v<D, pointwise::Neg> || std::is_same_v<D, pointwise::Mul>;

/// Whether an operator's value jumps, though it has a slope.
template <class D>
inline constexpr bool kWraps = std::is_base_of_v<pointwise::Fmod, D> || std::is_same_v<D, pointwise::CopySign> ||
                               std::is_same_v<D, pointwise::Atan2>;

// An operation on values that tapes and jvps track is recorded as a statement. One on a value that is traced or mapped
// is applied as an operator to Vars of rank 0.
template <>
struct Applier<Real> {
  template <class D>
  SPOOL_ALWAYS_INLINE static Real apply(Real x) {
    return record<D>(of<D>(Number(x.value_)), x, Real());
  }
  template <class D>
  SPOOL_ALWAYS_INLINE static Real apply(Real a, Real b) {
    return record<D>(of<D>(Number(a.value_), b.value_), a, b);
  }

  template <class D>
  SPOOL_ALWAYS_INLINE static Condition compare(Real a, Real b) {
    if (((a.key_ | b.key_) & kAbstract) != 0) [[unlikely]]
      return Condition(boxed(D::info.name, a, b));
    branched_keys() |= a.key_ | b.key_;
    return Condition(D::value(a.value_, b.value_));
  }

  SPOOL_ALWAYS_INLINE static Real select(const Condition& condition, Real a, Real b) {
    if (!condition.truth_.is_constant()) [[unlikely]]
      return boxed("Where", condition.truth_, a, b);
    return condition.truth_.value_ != 0 ? a : b;
  }

  template <class... Conditions>
  static Condition logic(const char* op, const Conditions&... inputs) {
    return Condition(boxed(op, inputs.truth_...));
  }

 private:
  using Number = Scalar<double>;

  template <class... Inputs>
  SPOOL_NOINLINE static Real boxed(const char* op, Inputs... inputs) {
    const Real list[] = {inputs...};
    return apply_boxed(op, list);
  }

  SPOOL_ALWAYS_INLINE static std::uint64_t slot_of(std::uint64_t key) {
    return key == 0 ? 0 : key - cursor().first_key;
  }

  SPOOL_ALWAYS_INLINE static bool is_ready(std::uint64_t first, std::uint64_t second, std::uint64_t limit) {
    return first < cursor().slots && second < cursor().slots && cursor().slots < limit;
  }

  template <class D>
  static constexpr bool kHasSlopes = SlopeOf<D, 0, Number>::kExists || SlopeOf<D, 1, Number>::kExists;

  // `b` is a constant for an operator with one input.
  template <class D>
  SPOOL_ALWAYS_INLINE static Real record(Number y, Real a, Real b) {
    if constexpr (!kHasSlopes<D> || kWraps<D>) branched_keys() |= a.key_ | b.key_;
    if constexpr (kHasSlopes<D>) {
      if (a.key_ != 0 && b.key_ != 0) return record_tracked<D, true, true>(y, a, b);
      if (a.key_ != 0) return record_tracked<D, true, false>(y, a, b.value_);
      if (b.key_ != 0) return record_tracked<D, false, true>(y, a.value_, b);
    } else if (((a.key_ | b.key_) & kAbstract) != 0) {
      return record_slowly<D>(y, a, b);
    }
    return y.v;
  }

  // Each combination of inputs that have keys gets its own straight line of code.
  template <class D, bool First, bool Second>
  SPOOL_ALWAYS_INLINE static Real record_tracked(Number y, Real a, Real b) {
    const std::uint64_t first = First ? a.key_ - cursor().first_key : 0,
                        second = Second ? b.key_ - cursor().first_key : 0;
    if (!is_ready(first, second, kIsPolynomial<D> ? cursor().limit : cursor().nonlinear_limit) || !both_fit<D>(y, a, b))
        [[unlikely]]
      return record_slowly<D>(y, a, b);
    return write<D>(first, second, y, a, b);
  }

  // `first` and `second` are the slots of `a` and `b`.
  template <class D>
  SPOOL_ALWAYS_INLINE static Real write(std::uint64_t first, std::uint64_t second, Number y, Real a, Real b) {
    const std::uint64_t slot = cursor().slots, key = cursor().first_key + slot;
    Statement& statement = cursor().statements[slot];
    if constexpr (std::is_same_v<D, pointwise::Add>) {
      statement = Statement(Form::sum, first, second);
    } else if constexpr (std::is_same_v<D, pointwise::Sub>) {
      statement = Statement(Form::difference, first, second);
    } else if (b.key_ == 0) {
      const double slope = partial<D, 0>(first, y, a.value_, b.value_);
      *cursor().next_partial++ = slope;
      statement = Statement(Form::one_partial, first, 0);
    } else if (a.key_ == 0) {
      const double slope = partial<D, 1>(second, y, a.value_, b.value_);
      *cursor().next_partial++ = slope;
      statement = Statement(Form::one_partial, second, 0);
    } else {
      double* partials = cursor().next_partial;
      partials[0] = partial<D, 0>(first, y, a.value_, b.value_);
      partials[1] = partial<D, 1>(second, y, a.value_, b.value_);
      cursor().next_partial = partials + 2;
      statement = Statement(Form::two_partials, first, second);
    }
    cursor().slots = slot + 1;
    return {y.v, key};
  }

  template <class D>
  SPOOL_NOINLINE static Real record_slowly(Number y, Real a, Real b) {
    if (!is_ready(slot_of(a.key_), slot_of(b.key_), cursor().limit)) {
      Real inputs[] = {a, b};
      if (const std::uint64_t key = unrecorded_key(inputs)) return {y.v, key};
      if (!prepare_statement(inputs)) return apply_boxed(D::info.name, std::span(inputs).first(D::info.arity));
      a = inputs[0];
      b = inputs[1];
      if ((a.key_ | b.key_) == 0) return y.v;
    }
    if constexpr (!kIsPolynomial<D>) {
      constexpr bool kIsLength = std::is_same_v<D, pointwise::Hypot> || std::is_same_v<D, pointwise::Abs>;
      const bool in_steps = !both_fit<D>(y, a, b) && (stretch<D, 0>(y, a, b) != 1 || stretch<D, 1>(y, a, b) != 1);
      if (cursor().nonlinear_limit != 0) {
        if constexpr (kInParts<D, 0> || kInParts<D, 1>) {
          if (in_steps) return record_in_steps<D>(y, a, b);
        }
      } else if (in_steps || (kIsLength && y.v == 0)) {
        // Only the operators' own rules give higher derivatives here.
        const Real inputs[] = {a, b};
        return apply_boxed(D::info.name, std::span(inputs).first(D::info.arity));
      } else {
        constexpr int kPlace = place_in<D>(ScalarDefinitions());
        note_nonlinear(kPlace, slot_of(a.key_), slot_of(b.key_), a.value_, b.value_, y.v);
      }
    }
    return write<D>(slot_of(a.key_), slot_of(b.key_), y, a, b);
  }

  // Where the slope must block even an infinite cotangent, this redirects the contribution to slot 0, which is never
  // read.
  template <class D, int I>
  SPOOL_ALWAYS_INLINE static double partial(std::uint64_t& slot, Number y, Number a, Number b) {
    if constexpr (SlopeOf<D, I, Number>::kExists) {
      const auto slope = formed(slope_of<D, I>(y, a, b));
      const double number = times(Number(1), slope).v;
      constexpr bool kAbsorbs = requires { slope.slope; }
      || requires { slope.condition; };
      if (kAbsorbs && number == 0) slot = 0;
      return number;
    } else {
      slot = 0;
      return 0;
    }
  }

  template <class D, int I>
  SPOOL_ALWAYS_INLINE static auto slope_of(Number y, Number a, Number b) {
    if constexpr (D::info.arity == 1)
      return SlopeOf<D, I, Number>::at(y, a);
    else
      return SlopeOf<D, I, Number>::at(y, a, b);
  }

  template <class D, int I>
  static constexpr bool kInParts = [] {
    if constexpr (SlopeOf<D, I, Number>::kExists)
      return InParts<decltype(slope_of<D, I>(0, 0, 0))>;
    else
      return false;
  }();

  // Whether one double holds the partial derivative.
  template <class D, int I>
  SPOOL_ALWAYS_INLINE static bool fits(Number y, Real a, Real b) {
    if constexpr (kInParts<D, I>)
      return is_in_range(times(Number(1), formed(slope_of<D, I>(y, a.value_, b.value_))));
    else
      return true;
  }

  template <class D>
  SPOOL_ALWAYS_INLINE static bool both_fit(Number y, Real a, Real b) {
    return (a.key_ == 0 || fits<D, 0>(y, a, b)) && (b.key_ == 0 || fits<D, 1>(y, a, b));
  }

  // A partial derivative that is out of range is spread over two statements, as its product with a power of two and
  // the inverse of that power. Both move the cotangent the same way, so it stays in range if its result does.
  template <class D>
  SPOOL_NOINLINE static Real record_in_steps(Number y, Real a, Real b) {
    const double stretches[] = {stretch<D, 0>(y, a, b), stretch<D, 1>(y, a, b)};
    const auto share = [&]<int I>(At<I>, Real input) {
      if constexpr (SlopeOf<D, I, Number>::kExists) {
        const Number stretched = times(Number(stretches[I]), slope_of<D, I>(y, a.value_, b.value_));
        input = record<pointwise::Mul>(y, record<pointwise::Mul>(y, input, 1 / stretches[I]), stretched.v);
      }
      return input;
    };
    return record<pointwise::Add>(y, share(At<0>(), a), share(At<1>(), b));
  }

  // That power of two. It is 1 for a partial derivative that fits, or that is truly zero or not finite.
  template <class D, int I>
  static double stretch(Number y, Real a, Real b) {
    if constexpr (kInParts<D, I>) {
      if (fits<D, I>(y, a, b)) return 1;
      for (const double power : {0x1p1022, 0x1p-1022}) {
        if (is_in_range(times(Number(power), slope_of<D, I>(y, a.value_, b.value_)))) return power;
      }
    }
    return 1;
  }
};

}  // namespace detail

inline Real::Real(const Condition& condition) : Real(detail::Applier<Real>::select(condition, 1, 0)) {}

inline Condition Condition::operator!() const {
  if (truth_.is_constant()) return Condition(truth_.value() == 0);
  return located(detail::Applier<Real>::logic("Not", *this), place_);
}

inline Condition Condition::joined(const Condition& other, bool both) const {
  if (truth_.is_constant()) return static_cast<bool>(*this) == both ? other : *this;
  if (other.truth_.is_constant()) return static_cast<bool>(other) == both ? *this : other;
  return located(detail::Applier<Real>::logic(both ? "And" : "Or", *this, other), place_);
}

namespace detail {
/// One side of a comparison of Reals. An operator cannot have a default argument, but the conversion to this can, and
/// so it learns the caller's line.
struct Comparand {
  template <Comparable X>
  SPOOL_ALWAYS_INLINE Comparand(const X& x, SourceLine place = SourceLine::current())
      : value(static_cast<Real>(primal(x))), place(place) {}

  template <class D>
  SPOOL_ALWAYS_INLINE Condition compare(const Comparand& other) const {
    return located(Applier<Real>::compare<D>(value, other.value), place);
  }

  Real value;
  SourceLine place;
};
}  // namespace detail

namespace scalars {
// clang-format off
/// Whether the two are equal. Either side may be a Real, a Dual of Reals or a plain number.
SPOOL_ALWAYS_INLINE inline Condition operator==(const detail::Comparand& a, const detail::Comparand& b) { return a.compare<detail::pointwise::Equal>(b); }
/// Whether they differ, or either is NaN.
SPOOL_ALWAYS_INLINE inline Condition operator!=(const detail::Comparand& a, const detail::Comparand& b) { return !a.compare<detail::pointwise::Equal>(b); }
/// Whether `a` is less.
SPOOL_ALWAYS_INLINE inline Condition operator<(const detail::Comparand& a, const detail::Comparand& b) { return a.compare<detail::pointwise::Less>(b); }
/// Whether `a` is less or equal.
SPOOL_ALWAYS_INLINE inline Condition operator<=(const detail::Comparand& a, const detail::Comparand& b) { return a.compare<detail::pointwise::LessOrEqual>(b); }
/// Whether `a` is greater.
SPOOL_ALWAYS_INLINE inline Condition operator>(const detail::Comparand& a, const detail::Comparand& b) { return a.compare<detail::pointwise::Greater>(b); }
/// Whether `a` is greater or equal.
SPOOL_ALWAYS_INLINE inline Condition operator>=(const detail::Comparand& a, const detail::Comparand& b) { return a.compare<detail::pointwise::GreaterOrEqual>(b); }
// clang-format on

/// A choice between two plain numbers.
template <std::same_as<Condition> C, detail::PlainNumber A, detail::PlainNumber B>
Real where(const C& condition, A a, B b) {
  return where(condition, Real(a), Real(b));
}
}  // namespace scalars

}  // namespace spool

template <>
struct std::numeric_limits<spool::Real> : spool::detail::LimitsOf<spool::Real, double> {};
SPOOL_API_END
