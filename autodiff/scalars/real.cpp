// Between Reals and Vars.
//
// A Real's key is zero for a constant. It names a slot if the value is tracked only by an outermost tape, which keeps
// statements. Any other value is boxed: the key names a Var of rank 0, which the outermost interpreter keeps.
#include <istream>
#include <ostream>
#include <spool/dual.hpp>

#include "core/builtins.hpp"
#include "reverse/real_access.hpp"
#include "reverse/recorder.hpp"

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
  KeyResolver() {
    bool hidden = false;
    for (Interpreter* active = context.top; active; active = active->below()) {
      if (active->stops_gradients()) {
        stopped_ = true;
      } else {
        outermost_ = active;
        hidden = stopped_;
      }
    }
    auto* recorder = hidden ? nullptr : dynamic_cast<Recorder*>(outermost_);
    if (recorder && recorder->keeps_statements()) recorder_ = recorder;
  }

  Recorder* recorder() const { return recorder_; }

  std::uint32_t slot_of(const Real& x) const {
    return recorder_ && !x.is_constant() ? recorder_->scalars().slot_of(RealAccess::key(x)) : 0;
  }

  const Var* box_of(const Real& x) const {
    const std::uint64_t key = RealAccess::key(x);
    if ((key & kBoxed) == 0) return nullptr;
    const Var* var = outermost_ ? outermost_->boxes().find(key & ~(kBoxed | kAbstract | kMarked)) : nullptr;
    if (!var && (key & kAbstract) != 0) fail("cannot use a Real that {}", kEscapedValue);
    return var;
  }

  /// The thread mark that an unboxed value passes on to its results. It is empty if no interpreter needs it.
  ThreadMark mark_of(const Real& x) const {
    if (x.is_constant() || !may_have_marks({&x, 1})) return {};
    if (slot_of(x) != 0) return (RealAccess::key(x) & kMarked) != 0 ? recorder_->scalars().mark() : ThreadMark();
    const ThreadMark mark = mark_of_untracked(x);
    if (is_missed_by_this_thread(mark)) return mark;
    if (!others_are_recording()) return {};
    return stopped_ ? mark.without_derivative() : mark;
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
    return tracked ? recorder_->pack(std::move(numbers), slots) : Var(std::move(numbers));
  }

  Var var_of(const Real& x) const {
    const Var* boxed = box_of(x);
    return boxed ? *boxed : packed({&x, 1}, {});
  }

  /// Whether `var` can become plain scalars, because no interpreter other than the recorder tracks it.
  bool can_unpack(const Var& var) const {
    if (is_abstract(tensor_of(var))) return false;
    if (recorder_ && recorder_->owns(var)) return true;
    if (cell_of(var)) return context.top == recorder_;
    return is_plain(var) && (!has_provenance(tensor_of(var)) || context.top == recorder_ || !outermost_);
  }

  /// The key of the first element of such a Var, and the step from each key to the next.
  std::pair<std::uint64_t, std::uint64_t> keys_for(const Var& var) const {
    const ThreadMark mark = mark_for(var);
    if (!recorder_ || !recorder_->follows(var)) return {marked_key(stopped_ ? mark.without_derivative() : mark), 0};
    recorder_->scalars().add_mark(mark);
    return {recorder_->unpack(var), 1};
  }

  /// Turns an operator's result into a Real, boxing it if necessary.
  Real real_of(Var var) const {
    if (can_unpack(var)) return RealAccess::make(tensor_of(var).item(), keys_for(var).first);
    if (is_abstract(tensor_of(var))) {
      const std::uint64_t key = outermost_->boxes().add(std::move(var));
      return RealAccess::make(std::numeric_limits<double>::quiet_NaN(), key | kBoxed | kAbstract);
    }
    const double number = tensor_of(var).item();
    const ThreadMark mark = mark_for(var);
    if (mark.latest() != 0) outermost_->boxes().keys().add_mark(mark);
    return RealAccess::make(number,
                            outermost_->boxes().add(std::move(var)) | kBoxed | (mark.latest() != 0 ? kMarked : 0));
  }

 private:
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

  InterpreterStackGuard scope_;
  Interpreter* outermost_ = nullptr;
  Recorder* recorder_ = nullptr;
  bool stopped_ = false;
};

Var as_float(const Var& packed, DType dtype) {
  if (!is_float(dtype)) fail("pack: the type is {}, but only floats carry gradients. Use cast() on the result", dtype);
  return cast(packed, dtype);
}

}  // namespace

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
  if (resolver.recorder()) resolver.recorder()->scalars().open();
  for (Real& input : inputs) {
    const std::uint32_t slot = resolver.slot_of(input);
    input = RealAccess::make(RealAccess::number(input), slot == 0 ? 0 : cursor.first_key + slot);
  }
  return true;
}

Real apply_boxed(const char* op, std::span<const Real> inputs) {
  const KeyResolver resolver;
  SmallVector<Var, 3> arguments;
  for (const Real& input : inputs) arguments.push_back(resolver.var_of(input));
  return resolver.real_of(find_builtin(op)(arguments));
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
