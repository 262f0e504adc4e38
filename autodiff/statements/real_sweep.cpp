#include <array>
#include <optional>
#include <spool/ops/movement.hpp>

#include "statements/real_access.hpp"
#include "statements/sweep.hpp"

namespace spool::detail {
namespace {

SPOOL_ALWAYS_INLINE inline bool is_constant_zero(Real x) { return x.is_constant() && RealAccess::number(x) == 0; }

SPOOL_ALWAYS_INLINE inline void add_to(Real& total, Real term) {
  total = is_constant_zero(total) ? term : total + term;
}

SPOOL_NOINLINE Real chained(Real direction, Real slope) { return chain_mul(direction, slope); }

// The same as chain_mul(), which is a plain product unless the direction is zero. Only a product is recorded inline.
SPOOL_ALWAYS_INLINE inline Real scaled(Real direction, Real slope) {
  const bool is_nonzero = std::abs(RealAccess::number(direction)) > 0;
  const bool is_harmless = slope.is_constant() && std::isfinite(RealAccess::number(slope));
  return is_nonzero || is_harmless ? direction * slope : chained(direction, slope);
}

// The same as times(), with fewer statements where the numbers show that its precautions are not needed.
template <class Slope>
SPOOL_ALWAYS_INLINE inline Real times_slope(Real direction, const Slope& slope) {
  if constexpr (std::is_same_v<Slope, Real>) {
    return scaled(direction, slope);
  } else if constexpr (std::is_same_v<Slope, Quotient<Real>>) {
    if (is_in_range(Scalar<double>(RealAccess::number(slope.numerator) / RealAccess::number(slope.divisor)))) {
      const Real whole = slope.numerator / slope.divisor;
      return direction.is_constant() && RealAccess::number(direction) == 1 ? whole : scaled(direction, whole);
    }
  }
  return times(direction, slope);
}

// Multiplies a direction by an operator's slope in one input, at its result y and its inputs a and b.
using Rule = Real (*)(Real direction, Real y, Real a, Real b);

template <class D, int I>
constexpr Rule rule_for() {
  if constexpr (!SlopeOf<D, I, Scalar<double>>::kExists || kIsPolynomial<D>) {
    return nullptr;
  } else if constexpr (D::info.arity == 1) {
    return [](Real direction, Real y, Real a, Real) { return times_slope(direction, SlopeOf<D, I, Real>::at(y, a)); };
  } else {
    return
        [](Real direction, Real y, Real a, Real b) { return times_slope(direction, SlopeOf<D, I, Real>::at(y, a, b)); };
  }
}

template <class... Definitions>
constexpr auto rules_for(List<Definitions...>) {
  return std::array{std::array<Rule, 2>{rule_for<Definitions, 0>(), rule_for<Definitions, 1>()}...};
}

constexpr auto kRules = rules_for(ScalarDefinitions());

// The scope in which a sweep records.
class Recording {
 public:
  explicit Recording(const ScalarTape& tape) : was_open_(tape.is_open() && context.checking == Checking::off) {
    if (ScalarScope().tape != &tape) return;
    hiding_.emplace(tape);
    first_key_ = tape.first_key();
  }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  // The cursor must not stay open for a FiniteCheck, or for a NoGrad that is suspended now.
  ~Recording() {
    if (!was_open_) ScalarTape::close();
  }

  /// The value in a slot. It is a constant unless the current interpreters differentiate the tape.
  Real real_at(std::uint32_t slot, double number) const {
    return RealAccess::make(number, slot == 0 || first_key_ == 0 ? 0 : first_key_ + slot);
  }

  /// A direction times the slope of a nonlinear statement in one input.
  SPOOL_ALWAYS_INLINE Real times_slope(Real direction, const Nonlinear& nonlinear, std::size_t input) const {
    const Rule rule = kRules[nonlinear.definition][input];
    if (!rule) return 0;
    return rule(direction, real_at(nonlinear.slot, nonlinear.result),
                real_at(nonlinear.inputs[0], nonlinear.arguments[0]),
                real_at(nonlinear.inputs[1], nonlinear.arguments[1]));
  }

 private:
  bool was_open_;
  // A slope's formula may pass through an infinity on its way to a finite result, so a FiniteCheck sees only results.
  Scoped<Checking> unchecked_{context.checking, Checking::off};
  std::optional<Differentiator::Hiding> hiding_;
  std::uint64_t first_key_ = 0;
};

// Gives `store` the tangent of each statement that `is_tracked`, from those that `at` gives for its inputs.
template <class IsTracked, class At, class Store>
void push_statements(const ScalarTape& tape, const ScalarTape::Position& begin, const ScalarTape::Position& end,
                     const IsTracked& is_tracked, const At& at, const Store& store) {
  const Recording recording(tape);
  std::size_t partials = begin.partials, next = begin.nonlinears;
  for (std::size_t slot = begin.slots; slot < end.slots; ++slot) {
    const Statement statement = tape.statements()[slot];
    double slopes[2] = {};
    std::copy_n(tape.partials() + partials, statement.partials(), slopes);
    partials += statement.partials();
    const bool is_nonlinear = next < end.nonlinears && tape.nonlinears()[next].slot == slot;
    const Nonlinear nonlinear = is_nonlinear ? tape.nonlinears()[next++] : Nonlinear{};
    if (!is_tracked(slot)) continue;
    const std::uint32_t inputs[] = {statement.first(), statement.second()};
    Real total;
    for (std::size_t i = 0; i < 2; ++i) {
      const Real tangent = at(is_nonlinear ? nonlinear.inputs[i] : inputs[i]);
      if (is_constant_zero(tangent)) continue;
      if (is_nonlinear) {
        add_to(total, recording.times_slope(tangent, nonlinear, i));
      } else if (statement.has_partials()) {
        add_to(total, scaled(tangent, recording.real_at(inputs[1 - i], slopes[i])));
      } else {
        add_to(total, i == 1 && statement.subtracts() ? -tangent : tangent);
      }
    }
    store(slot, total);
  }
}

}  // namespace

void RealSweep::add(const Slots& slots, const Var& direction) {
  const std::vector<Real> terms = unpack(direction);
  const Recording recording(tape_);
  for (std::size_t i = 0; i < slots.count; ++i) {
    if (owner_.tracks(slots[i])) add_to(directions_[slots[i] - first_], terms[i]);
  }
}

Var RealSweep::gather(const Slots& slots, const Shape& shape) const {
  SmallVector<Real, 16> directions;
  for (std::size_t i = 0; i < slots.count; ++i) directions.push_back(at(slots[i]));
  if (std::all_of(directions.begin(), directions.end(), is_constant_zero)) return {};
  const Var packed = shape.empty() ? pack(directions[0]) : pack(std::span<const Real>(directions));
  const Var shaped = shape.size() > 1 ? reshape(packed, shape) : packed;
  return is_plain(shaped) && !is_abstract(tensor_of(shaped)) ? marked(tensor_of(shaped)) : shaped;
}

// Recording may move the tape, so neither sweep keeps a pointer into it. The slope of a product is its
// other factor.
void RealSweep::pull_back(const Position& begin, const Position& end) {
  const Recording recording(tape_);
  const TrackedSlots is_tracked = owner_.tracked_slots();
  const auto cotangent_of = [all = directions_.data(), first = first_](std::size_t slot) -> Real& {
    return all[slot - first];
  };
  std::size_t slot = end.slots, partials = end.partials;
  for (std::size_t next = end.nonlinears;;) {
    const bool meets_nonlinear = next > begin.nonlinears;
    for (const std::size_t stop = meets_nonlinear ? tape_.nonlinears()[next - 1].slot + 1 : begin.slots; slot > stop;) {
      const Statement statement = tape_.statements()[--slot];
      partials -= statement.partials();
      const Real g = cotangent_of(slot);
      if (is_constant_zero(g)) continue;
      const std::uint32_t a = statement.first(), b = statement.second();
      if (!statement.has_partials()) {
        if (is_tracked(a)) add_to(cotangent_of(a), g);
        if (is_tracked(b)) add_to(cotangent_of(b), statement.subtracts() ? -g : g);
        continue;
      }
      const double p = tape_.partials()[partials],
                   q = statement.has_two_partials() ? tape_.partials()[partials + 1] : 0;
      if (a == b && statement.has_two_partials() && p == q) {
        if (!is_tracked(a)) continue;
        const Real half = scaled(g, recording.real_at(a, p));
        add_to(cotangent_of(a), half + half);
        continue;
      }
      if (is_tracked(a)) add_to(cotangent_of(a), scaled(g, recording.real_at(b, p)));
      if (is_tracked(b)) add_to(cotangent_of(b), scaled(g, recording.real_at(a, q)));
    }
    if (!meets_nonlinear) return;
    --next;
    partials -= tape_.statements()[--slot].partials();
    const Real g = cotangent_of(slot);
    for (std::size_t i = 0; i < 2 && !is_constant_zero(g); ++i) {
      const Nonlinear& nonlinear = tape_.nonlinears()[next];
      if (const std::uint32_t input = nonlinear.inputs[i]; is_tracked(input))
        add_to(cotangent_of(input), recording.times_slope(g, nonlinear, i));
    }
  }
}

void RealSweep::push_forward(const Position& begin, const Position& end) {
  push_statements(
      tape_, begin, end, [&](std::size_t slot) { return owner_.tracks(slot); },
      [&](std::size_t slot) { return at(slot); },
      [&](std::size_t slot, Real tangent) { directions_[slot - first_] = tangent; });
}

std::vector<Real> tangents_of_statements(const ScalarTape& tape, const ScalarTape::Position& begin,
                                         const ScalarTape::Position& end,
                                         const std::function<Real(std::uint32_t slot)>& earlier,
                                         std::span<const std::uint32_t> slots) {
  std::vector<Real> own(end.slots - begin.slots), tangents;
  const auto at = [&](std::uint32_t slot) {
    return slot >= begin.slots ? own[slot - begin.slots] : slot == 0 ? Real() : earlier(slot);
  };
  push_statements(
      tape, begin, end, [](std::size_t) { return true; }, at,
      [&](std::size_t slot, Real tangent) { own[slot - begin.slots] = tangent; });
  for (const std::uint32_t slot : slots) tangents.push_back(at(slot));
  return tangents;
}

}  // namespace spool::detail
