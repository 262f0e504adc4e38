// The record of arithmetic on Reals: a flat list of statements with their partial derivatives.
//
// All the tapes and jvps that are nested in each other share one list, and each sweeps it for itself: see
// differentiator.hpp. While there are several, a derivative may be differentiated again. The partial derivatives of a
// sum or a product say all that is needed for that, since they are constants or the factors themselves. Any other
// operation then gets a Nonlinear as well.
#pragma once

#include <memory>
#include <spool/detail/statements.hpp>

#include "dispatch/keys.hpp"
#include "runtime/allocation.hpp"

namespace spool::detail {

class Differentiator;

/// What is needed to compute a statement's partial derivatives again, as Reals.
struct Nonlinear {
  std::uint32_t slot;
  /// The operator's place in ScalarDefinitions.
  std::uint32_t definition;
  /// The slots of the inputs. The statement itself omits one whose partial derivative blocks every cotangent.
  std::uint32_t inputs[2];
  double arguments[2];
  double result;
};

class ScalarTape {
 public:
  /// A length of the tape.
  struct Position {
    std::size_t slots = 1;
    std::size_t partials = 0;
    std::size_t nonlinears = 0;
  };

  /// Takes over the memory that the thread's last scalar tape left.
  ScalarTape();
  ScalarTape(const ScalarTape&) = delete;
  ScalarTape& operator=(const ScalarTape&) = delete;
  ~ScalarTape();

  /// Points the thread's cursor here, with room for `slots` more statements.
  void open(std::size_t slots = 1) {
    if (!is_open() || cursor().slots + slots > cursor().limit) reopen(slots);
  }
  bool is_open() const { return (cursor().first_key & ~kMarked) == keys_.first(); }
  /// Clears the cursor, so that the next operation has to find out where it belongs.
  static void close();

  /// The interpreters that are recording here, outermost first. When the last has left, the keys name nothing.
  std::span<Differentiator* const> members() const { return members_; }
  void add_member(Differentiator* member);
  void remove_member(const Differentiator* member) noexcept;
  /// Whether another thread may be writing to the tape.
  bool is_recording_elsewhere() const { return thread_ != context.thread && is_recording_; }

  /// The key of slot 0.
  std::uint64_t first_key() const { return keys_.first() | (mark().latest() != 0 ? kMarked : 0); }
  /// The slot that a key names, or 0.
  std::uint32_t slot_of(std::uint64_t key) const {
    const std::uint64_t slot = (key & ~kMarked) - keys_.first();
    return slot < (is_open() ? cursor().slots : end_.slots) ? static_cast<std::uint32_t>(slot) : 0;
  }

  /// Every scalar that is recorded from now on has this mark too, whatever it is computed from.
  void add_mark(const ThreadMark& mark);
  const ThreadMark& mark() const { return keys_.mark(); }

  /// Adds statements that copy slot `source`, and gives the first one's slot. Copies of slot 0 are new inputs.
  std::uint32_t add_copies(std::uint32_t source, std::size_t count) {
    open(count);
    const std::uint64_t first = cursor().slots;
    std::fill_n(cursor().statements + first, count, Statement(Form::sum, source, 0));
    cursor().slots = first + count;
    return static_cast<std::uint32_t>(first);
  }
  /// How many times values have passed between its slots and Vars.
  std::size_t crossings() const { return crossings_; }
  void count_crossing() { ++crossings_; }
  /// The caller fills it in.
  Nonlinear& add_nonlinear();

  Position end() const {
    if (!is_open()) return end_;
    return {cursor().slots, static_cast<std::size_t>(cursor().next_partial - partials()), end_.nonlinears};
  }
  /// These three move when the tape grows.
  const Statement* statements() const { return memory_.statements.data.get(); }
  const double* partials() const { return memory_.partials.data.get(); }
  std::span<const Nonlinear> nonlinears() const { return {memory_.nonlinears.data.get(), end_.nonlinears}; }

 private:
  template <class T>
  struct Array {
    std::unique_ptr<T[], FreeArray> data;
    std::size_t capacity = 0;

    void reserve(std::size_t used, std::size_t needed) {
      if (needed > capacity) grow(used, needed);
    }
    SPOOL_NOINLINE void grow(std::size_t used, std::size_t needed);
    void swap(Array& other) noexcept {
      data.swap(other.data);
      std::swap(capacity, other.capacity);
    }
  };

  struct Memory {
    Array<Statement> statements;
    Array<double> partials;
    Array<Nonlinear> nonlinears;

    void swap(Memory& other) noexcept {
      statements.swap(other.statements);
      partials.swap(other.partials);
      nonlinears.swap(other.nonlinears);
    }
  };

  void reopen(std::size_t slots);
  void set_nonlinear_limit() const { cursor().nonlinear_limit = members_.size() > 1 ? 0 : cursor().limit; }

  KeyRange keys_;
  Memory memory_;
  /// The tape's length. While the tape is open, the cursor counts the slots and the partials instead.
  Position end_;
  std::size_t crossings_ = 0;
  SmallVector<Differentiator*, 4> members_;
  std::uint32_t thread_ = context.thread;
  std::atomic<bool> is_recording_{true};
};

}  // namespace spool::detail
