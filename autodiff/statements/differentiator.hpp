// How tapes and jvps see arithmetic on Reals.
//
// They do not see each operation. Nested ones share a ScalarTape, and each is told only where a Var is unpacked into
// slots and where slots are packed into a Var. It differentiates the statements in between by a Sweep of its own. The
// outermost sweeps with plain numbers. One further in sweeps with Reals, which adds statements that those outside it
// then differentiate. So derivatives nest to any order, in either mode.
//
// Each knows which slots depend on its own inputs, and treats the others as constants. That keeps nested derivatives
// apart.
#pragma once

#include <limits>

#include "dispatch/interpreter.hpp"
#include "statements/scalar_tape.hpp"

namespace spool::detail {

/// The slots of a Var's elements: those in `list`, or consecutive ones if that is null.
struct Slots {
  std::size_t count;
  const std::uint32_t* list = nullptr;
  std::size_t first = 0;

  std::size_t operator[](std::size_t i) const { return list ? list[i] : first + i; }
};

/// Which slots a differentiator tracks. It is valid until that learns of more.
struct TrackedSlots {
  /// For the slots from `first_listed` on.
  const bool* flags;
  std::size_t first_listed;
  bool tracks_earlier;

  bool operator()(std::size_t slot) const {
    return slot < first_listed ? tracks_earlier && slot != 0 : flags[slot - first_listed];
  }
};

class Differentiator : public Interpreter {
 public:
  using Position = ScalarTape::Position;

  ~Differentiator() override { leave_tape(); }

  /// Apart from NoGrad, no other kind of interpreter says so. That spares a dynamic_cast for each operation on Reals.
  bool only_differentiates() const final { return true; }

  /// Leaves the thread's stack, and records no more statements. Those so far can still be swept.
  void finish();

  /// Whether a value depends on one that this tracks. The value has no tags of interpreters further in.
  virtual bool follows(const Var& var) = 0;
  /// Notes that the elements of a value that this follows() were copied to the slots from `before.slots` on.
  virtual void note_unpacking(const Var& var, const Position& before) = 0;
  /// Tags a value, as the interpreters further out see it, that was packed from slots of which this tracks some.
  virtual Var note_packing(Var value, std::span<const std::uint32_t> slots) = 0;

  /// Null until this has joined one.
  ScalarTape* scalars() const { return scalars_.get(); }
  /// Joins the scalar tape of the differentiators further out, which join it first. The outermost makes it.
  ScalarTape& join_tape() { return scalars_ ? *scalars_ : join_new(); }
  /// Whether this made its tape, so that no interpreter differentiates its sweeps through that tape.
  bool is_outermost() const { return is_outermost_; }
  /// The part of the tape that this may track.
  const Position& scalars_begin() const { return begin_; }
  Position scalars_end() const {
    if (!is_member_) return visible_end_;
    const Position end = scalars_->end();
    return end.slots == hidden_end_.slots ? visible_end_ : end;
  }

  /// Works out which of the first `slots` slots this tracks.
  void track_up_to(std::size_t slots) {
    if (slots > first_listed_ && slots - first_listed_ > tracked_.size()) extend_tracked(slots);
  }
  /// Makes the newest slots inputs, which this tracks whatever they were copied from.
  void track_inputs(std::size_t first, std::size_t count) {
    if (first < first_listed_) return;
    track_up_to(first);
    tracked_.resize(first + count - first_listed_, true);
  }
  /// For slots that one of those two has reached.
  TrackedSlots tracked_slots() const { return {tracked_.data(), first_listed_, is_outermost_}; }
  bool tracks(std::size_t slot) const { return tracked_slots()(slot); }

  /// While this lives, the suspended members of a tape take its new statements for constants.
  class Hiding {
   public:
    explicit Hiding(const ScalarTape& tape);
    Hiding(const Hiding&) = delete;
    Hiding& operator=(const Hiding&) = delete;
    ~Hiding();

   private:
    const ScalarTape& tape_;
  };

 private:
  ScalarTape& join_new();
  void leave_tape() noexcept;
  void extend_tracked(std::size_t slots);

  std::shared_ptr<ScalarTape> scalars_;
  bool is_member_ = false;
  bool is_outermost_ = false;
  Position begin_;
  /// Where the last hidden statements end, and where the last visible one before them does.
  Position hidden_end_ = {0, 0, 0};
  Position visible_end_;
  /// The scope that hides statements from this now, if any.
  const Hiding* hidden_by_ = nullptr;
  /// Whether each slot from `first_listed_` on is tracked. The outermost tracks all slots until it shares its tape, so
  /// it lists none before then.
  SmallVector<bool, 128> tracked_;
  std::size_t first_listed_ = std::numeric_limits<std::size_t>::max();
  /// The first Nonlinear that `tracked_` has not passed.
  std::size_t next_nonlinear_ = 0;
};

/// What this thread's interpreters mean for a Real.
struct ScalarScope {
  ScalarScope();

  /// The innermost of the differentiators that can take statements, or null. Further out than it there are only other
  /// such differentiators and vmaps, and further in there is no NoGrad. The rest see Reals as Vars.
  Differentiator* innermost = nullptr;
  /// Their tape, if they have one yet.
  ScalarTape* tape = nullptr;
  /// The outermost interpreter that is not a NoGrad.
  Interpreter* outermost = nullptr;
  bool has_no_grad = false;
};

/// The next differentiator further out than one that can take statements, or null.
inline Differentiator* next_outer(const Differentiator& inner) {
  for (Interpreter* outer = inner.below(); outer; outer = outer->below()) {
    if (outer->only_differentiates() && !outer->stops_gradients()) return static_cast<Differentiator*>(outer);
  }
  return nullptr;
}

}  // namespace spool::detail
