// The tape of Reals: a flat list of statements with their partial derivatives, beside a Recorder's entries.
//
// A crossing is where values went from one list to the other. The reverse walk takes each list back to the latest
// crossing, carries the cotangents over, and goes on.
#pragma once

#include <memory>
#include <spool/detail/statements.hpp>

#include "dispatch/keys.hpp"
#include "runtime/allocation.hpp"

namespace spool::detail {

class ScalarTape {
 public:
  /// A length of the tape. Unpacked scalars have slots, but no statements.
  struct Position {
    std::size_t slots;
    std::size_t words;
  };

  struct Crossing {
    /// Whether scalars became a Var. Otherwise a Var became the scalars in the next slots.
    bool packs;
    /// The number of the recorder's entries just before.
    std::size_t entries;
    /// The Var's slot in the recorder, and its type.
    std::int32_t slot;
    DType dtype;
    Shape shape = {};
    Position before = {};
    /// Where the slots of packed scalars start in `packed`.
    std::size_t first = 0;
  };

  /// Takes over the memory that the thread's last scalar tape left.
  ScalarTape();
  ScalarTape(const ScalarTape&) = delete;
  ScalarTape& operator=(const ScalarTape&) = delete;
  ~ScalarTape();

  /// Points the thread's cursor here, with room for a statement, and for `slots` more slots.
  void open(std::size_t slots = 1);
  /// Clears the cursor, so that the next operation has to find out where it belongs.
  static void close();

  /// The slot that a key names, or 0.
  std::uint32_t slot_of(std::uint64_t key) const {
    const std::uint64_t slot = (key & ~kMarked) - keys_.first();
    return slot < end().slots ? static_cast<std::uint32_t>(slot) : 0;
  }

  /// Every scalar that is recorded from now on has this mark too, whatever it is computed from.
  void add_mark(const ThreadMark& mark);
  const ThreadMark& mark() const { return keys_.mark(); }

  /// Records that a Var of the crossing's shape became new scalars. Gives the first of their consecutive keys.
  std::uint64_t add_unpacking(Crossing crossing);
  /// Records that the scalars in `slots` became a Var.
  void add_packing(Crossing crossing, std::span<const std::uint32_t> slots);
  const std::vector<Crossing>& crossings() const { return memory_.crossings; }

  /// Starts a reverse walk, with every cotangent zero.
  void begin_walk();
  /// Takes the walk through the statements that follow a crossing.
  void pull_back_to(const Crossing& crossing);
  /// For a crossing that packed scalars: passes the cotangent of its Var on to them.
  void add_cotangent(const Crossing& crossing, const Var& cotangent);
  /// For a crossing that unpacked a Var: that Var's cotangent, which is not defined() if it is zero.
  Var cotangent_of(const Crossing& crossing) const;
  double cotangent_at(std::uint32_t slot) const { return memory_.cotangents[slot]; }

 private:
  struct Memory {
    std::unique_ptr<Word[], FreeArray> words;
    std::size_t capacity = 0;
    AllocatedVector<double> cotangents;
    std::vector<Crossing> crossings;
    AllocatedVector<std::uint32_t> packed;
  };

  bool is_open() const { return (cursor.first_key & ~kMarked) == keys_.first(); }
  Position end() const {
    return is_open() ? Position{cursor.slots, static_cast<std::size_t>(cursor.next - memory_.words.get())} : end_;
  }

  KeyRange keys_;
  Memory memory_;
  /// The tape's length. It is out of date while the tape is open, when the cursor holds the length.
  Position end_ = {1, 0};
  /// How far back the walk has come.
  Position walked_ = {};
};

}  // namespace spool::detail
