// Between Reals and Vars.
//
// A Real's key is zero for a constant. It names a slot of the scalar tape if the value is a number that only tapes and
// jvps track. Any other value is boxed: the key names a Var of rank 0, which the outermost interpreter keeps.
#include <istream>
#include <ostream>
#include <spool/dual.hpp>

#include "core/builtins.hpp"
#include "statements/differentiator.hpp"
#include "statements/real_access.hpp"

namespace spool {
namespace detail {
namespace {

// The thread mark of a Real that none of this thread's interpreters tracks.
ThreadMark mark_of_untracked(const Real& x) {
  const std::uint64_t key = RealAccess::key(x), bare = key & ~(kBoxed | kMarked);
  ThreadMark mark = (key & kMarked) != 0 ? KeyRange::mark_of(bare) : ThreadMark{this_thread()};
  if (key != 0 && others_are_recording() && KeyRange::is_live_elsewhere(bare)) mark.tracked = latest_interpreter();
  return mark;
}

// Resolves the keys of Reals to slots of the scalar tape or to boxed Vars, under this thread's current interpreters.
// There may be no such tape, and no interpreter at all.
class KeyResolver {
 public:
  ScalarTape* tape() const { return scope_.tape; }

  std::uint32_t slot_of(const Real& x) const {
    return scope_.tape && !x.is_constant() ? scope_.tape->slot_of(RealAccess::key(x)) : 0;
  }

  const Var* box_of(const Real& x) const {
    const std::uint64_t key = RealAccess::key(x);
    if ((key & kBoxed) == 0) return nullptr;
    const Var* var = scope_.outermost ? scope_.outermost->boxes().find(key & ~(kBoxed | kAbstract | kMarked)) : nullptr;
    if (!var && (key & kAbstract) != 0) fail("cannot use a Real that {}", kEscapedValue);
    return var;
  }

  /// The thread mark that an unboxed value passes on to its results. It is empty if no interpreter needs it.
  ThreadMark mark_of(const Real& x) const {
    if (x.is_constant() || !may_have_marks({&x, 1})) return {};
    if (slot_of(x) != 0) return (RealAccess::key(x) & kMarked) != 0 ? scope_.tape->mark() : ThreadMark();
    const ThreadMark mark = mark_of_untracked(x);
    if (is_missed_by_this_thread(mark)) return mark;
    if (!others_are_recording()) return {};
    return scope_.has_no_grad ? mark.without_derivative() : mark;
  }

  /// Whether the interpreters have to see one of the values as a Var of its own.
  bool need_own_vars(std::span<const Real> values) const {
    const auto is_rejected = [&](const Real& x) { return is_missed_by_this_thread(mark_of(x)); };
    return std::any_of(values.begin(), values.end(), [&](const Real& x) { return box_of(x); }) ||
           (may_have_marks(values) && std::any_of(values.begin(), values.end(), is_rejected));
  }

  /// Packs values into one Var. Either none of them needs a Var of its own, or there is a single value that is not
  /// boxed.
  Var packed(std::span<const Real> values, const Shape& shape) const {
    Tensor numbers = allocate(float64, shape);
    std::transform(values.begin(), values.end(), elements<double>(numbers), RealAccess::number);
    SmallVector<std::uint32_t, 16> slots;
    for (const Real& x : values) slots.push_back(slot_of(x));
    if (may_have_marks(values)) numbers = with_marks_of(std::move(numbers), values);
    const bool tracked = std::any_of(slots.begin(), slots.end(), std::identity());
    if (!tracked) return numbers;
    scope_.tape->count_crossing();
    return tagged(scope_.innermost, std::move(numbers), slots);
  }

  Var var_of(const Real& x) const {
    const Var* boxed = box_of(x);
    return boxed ? *boxed : packed({&x, 1}, {});
  }

  /// Whether `var` can become plain scalars, because only differentiators that take statements track it.
  bool can_unpack(const Var& var) const {
    const Tensor& tensor = tensor_of(var);
    if (is_abstract(tensor) || owner_of(var) > (scope_.innermost ? scope_.innermost->id() : 0)) return false;
    // An interpreter further in may track a parameter, or what was computed from one, though it has no tag on it.
    if (context.top == scope_.innermost || !scope_.outermost) return true;
    return !(wrapper_of(var) && header(tensor).is_parameter) && !has_provenance(tensor);
  }

  /// The key of the first element of such a Var, and the step from each key to the next.
  std::pair<std::uint64_t, std::uint64_t> keys_for(const Var& var) const {
    const ThreadMark mark = mark_for(var);
    SmallVector<std::pair<Differentiator*, Var>, 2> followers;
    Var seen = var;
    for (Differentiator* each = scope_.innermost; each; each = next_outer(*each)) {
      seen = seen_by(each->id(), seen);
      if (each->follows(seen)) followers.push_back({each, seen});
    }
    if (followers.empty()) return {marked_key(scope_.has_no_grad ? mark.without_derivative() : mark), 0};

    ScalarTape& tape = scope_.innermost->join_tape();
    tape.add_mark(mark);
    tape.count_crossing();
    const ScalarTape::Position before = tape.end();
    const auto count = static_cast<std::size_t>(product(dims(var)));
    tape.add_copies(0, count);
    // A jvp may record statements when it is told, so all must know the new inputs by then, and hear of them from the
    // outermost inwards.
    for (const auto& follower : followers) follower.first->track_inputs(before.slots, count);
    for (; !followers.empty(); followers.pop_back())
      followers.back().first->note_unpacking(followers.back().second, before);
    return {tape.first_key() + before.slots, 1};
  }

  /// Turns an operator's result into a Real, boxing it if necessary.
  Real real_of(Var var) const {
    if (can_unpack(var)) return RealAccess::make(tensor_of(var).item(), keys_for(var).first);
    if (is_abstract(tensor_of(var))) {
      const std::uint64_t key = scope_.outermost->boxes().add(std::move(var));
      return RealAccess::make(std::numeric_limits<double>::quiet_NaN(), key | kBoxed | kAbstract);
    }
    const double number = tensor_of(var).item();
    const ThreadMark mark = mark_for(var);
    if (mark.latest() != 0) scope_.outermost->boxes().keys().add_mark(mark);
    return RealAccess::make(
        number, scope_.outermost->boxes().add(std::move(var)) | kBoxed | (mark.latest() != 0 ? kMarked : 0));
  }

 private:
  // Lets each differentiator that tracks one of the slots tag their value, from the outermost inwards.
  static Var tagged(Differentiator* innermost, Var value, std::span<const std::uint32_t> slots) {
    if (Differentiator* outer = next_outer(*innermost)) value = tagged(outer, std::move(value), slots);
    if (!innermost->scalars()) return value;
    innermost->track_up_to(*std::max_element(slots.begin(), slots.end()) + std::size_t{1});
    const bool tracks =
        std::any_of(slots.begin(), slots.end(), [&](std::uint32_t slot) { return innermost->tracks(slot); });
    return tracks ? innermost->note_packing(std::move(value), slots) : std::move(value);
  }

  static bool may_have_marks(std::span<const Real> values) {
    std::uint64_t bits = 0;
    for (const Real& x : values) bits |= RealAccess::key(x);
    return (bits & kMarked) != 0 || others_are_recording();
  }

  Tensor with_marks_of(Tensor numbers, std::span<const Real> values) const {
    ThreadMark mark;
    for (const Real& x : values) mark.merge(mark_of(x));
    // Packing a single value computes nothing, so it keeps the mark of the thread that made it.
    if (values.size() == 1) mark = mark_of(values[0]);
    return mark.latest() == 0 ? std::move(numbers) : with_mark(std::move(numbers), mark);
  }

  static ThreadMark mark_for(const Var& var) { return others_are_recording() ? mark_from(var) : ThreadMark(); }

  InterpreterStackGuard guard_;
  ScalarScope scope_;
};

Var as_float(const Var& packed, DType dtype) {
  if (!is_float(dtype)) fail("pack: the type is {}, but only floats carry gradients. Use cast() on the result", dtype);
  return cast(packed, dtype);
}

}  // namespace

SPOOL_DEFINE_THREAD_LOCAL(std::uint64_t, branched_keys);

std::uint64_t unrecorded_key(std::span<const Real> inputs) {
  if (context.top || !others_are_recording()) return 0;
  ThreadMark mark;
  for (const Real& input : inputs) {
    if ((RealAccess::key(input) & kAbstract) != 0) return 0;
    mark.merge(mark_of_untracked(input));
  }
  return marked_key(mark);
}

bool prepare_statement(std::span<Real> inputs) {
  const KeyResolver resolver;
  for (const Real& input : inputs) {
    if (resolver.box_of(input) || (resolver.slot_of(input) == 0 && resolver.mark_of(input).latest() != 0)) return false;
  }
  const bool tracked =
      std::any_of(inputs.begin(), inputs.end(), [&](const Real& x) { return resolver.slot_of(x) != 0; });
  if (tracked && context.checking != Checking::off) return false;
  if (tracked) resolver.tape()->open();
  for (Real& input : inputs) {
    const std::uint32_t slot = resolver.slot_of(input);
    input = RealAccess::make(RealAccess::number(input), slot == 0 ? 0 : cursor().first_key + slot);
  }
  return true;
}

Real apply_boxed(const char* op, std::span<const Real> inputs) {
  const KeyResolver resolver;
  SmallVector<Var, 3> arguments;
  for (const Real& input : inputs) arguments.push_back(resolver.var_of(input));
  context.in_expression = false;
  return resolver.real_of(find_pointwise(op)(arguments));
}

void throw_bad_lane(std::size_t lane, std::size_t lanes) {
  fail("lane {} is out of range for a Dual with {} lanes", lane, lanes);
}

}  // namespace detail

using namespace detail;

Var pack(const Real& value, DType dtype) { return as_float(KeyResolver().var_of(value), dtype); }

Var pack(std::span<const Real> values, DType dtype) {
  const KeyResolver resolver;
  if (!resolver.need_own_vars(values)) return as_float(resolver.packed(values, {std::ssize(values)}), dtype);
  Vars pieces;
  for (const Real& x : values) pieces.push_back(resolver.var_of(x));
  return as_float(stack(pieces), dtype);
}

std::vector<Real> unpack(const Var& values) {
  if (!values.defined()) fail("unpack: the Var holds nothing: it was default-constructed or moved from");
  const std::int64_t count = product(values.shape());
  const KeyResolver resolver;
  std::vector<Real> reals;
  if (count == 0) return reals;
  reals.reserve(count);
  const Var whole = without_stale_tags(values.to(Device()));
  if (!resolver.can_unpack(whole)) {
    const Var flat = cast(reshape(whole, count == 1 ? Shape() : Shape{count}), float64);
    if (count == 1) return {resolver.real_of(flat)};
    for (const Var& piece : split(flat, static_cast<int>(count)))
      reals.push_back(resolver.real_of(reshape(piece, Shape())));
    return reals;
  }
  const Tensor numbers = (whole.dtype() == float64 ? tensor_of(whole) : tensor_of(whole).cast(float64)).contiguous();
  auto [key, step] = resolver.keys_for(whole);
  for (const double number : numbers.data<double>())
    reals.push_back(RealAccess::make(number, std::exchange(key, key + step)));
  return reals;
}

std::ostream& operator<<(std::ostream& stream, const Real& x) {
  return (RealAccess::key(x) & kAbstract) != 0 ? stream << "(traced)" : stream << x.value();
}

std::istream& operator>>(std::istream& stream, Real& x) {
  double number = 0;
  stream >> number;
  x = number;
  return stream;
}

}  // namespace spool
