// Decides where each value is, while the code is being generated.
//
// Registers are a cache over the frame. When none is free, the value whose next use is furthest away gives up its
// register, which for straight-line code is the best choice. Control flow needs no more than that every live value has
// a copy in memory before a region opens, and that the cache is emptied wherever paths join.
#pragma once

#include <map>
#include <optional>

#include "native/emitter.hpp"
#include "native/lifetimes.hpp"

namespace spool::detail::native {

class Allocator {
 public:
  /// `lanes` has one lane for scalar code.
  Allocator(const ir::Function& function, const Lifetimes& lifetimes, Emitter& emitter, Format lanes);

  /// How a register holds the value. In scalar code, a condition or an integer is moved as a double is.
  Format format(ir::Id value) const;

  /// Each instruction's code lies between these two. Its operands are fetched first, and its result is defined last.
  void begin(ir::Id instruction) { now_ = instruction; }
  void end();

  /// Where the value is now: a register if it has one.
  Operand operand(ir::Id value);
  Register in_register(ir::Id value);
  Memory in_memory(ir::Id value);
  /// Loads those of an instruction's operands that are worth a register, before operand() is asked for them.
  void prefetch(std::initializer_list<ir::Id> values);

  /// A register for the current result. It is that of `preferred`, or else of another operand, if that is not needed
  /// again.
  Register define(ir::Id value, ir::Id preferred = ir::kNone);
  /// For a result that is in this register already, when the cache is empty.
  void define_in(ir::Id value, Register reg) { assign(value, reg); }
  Memory define_in_memory(ir::Id value);
  /// For a result that stays in this memory for as long as it is needed.
  void define_at(ir::Id value, const Memory& memory) { values_[value].home = memory; }

  /// Gives a copy in memory to each value that is needed after the current instruction.
  void spill_all();
  void forget_registers();
  /// Takes the last `count` registers out of use, while the cache is empty. Gives the first of them.
  Register reserve(int count);

  /// A number in every lane, by its bits.
  Memory constant(Format format, std::uint64_t bits);
  /// The start of the frame.
  static constexpr std::size_t kFaultBytes = 2 * sizeof(std::int64_t);
  /// Another part of the frame, for good.
  Memory claim(std::size_t bytes);

  std::size_t frame_bytes() const;
  std::vector<std::byte> take_pool() &&;

 private:
  struct Place {
    Register reg = kNoRegister;
    std::optional<Memory> home;
    /// Whether the home is a slot, which is free again when the value dies.
    bool has_slot = false;
    /// How many of its uses are past.
    ir::Id uses_past = 0;
  };

  /// The first use that is not before `from`, or kNone.
  ir::Id next_use(ir::Id value, ir::Id from);
  Memory home_of(ir::Id value);
  bool deserves_near_slot(ir::Id value) const;
  void assign(ir::Id value, Register reg);
  void release(Register reg);
  Register vacate(ir::Id from);

  const ir::Function& function_;
  const Lifetimes& lifetimes_;
  Emitter& emitter_;
  Traits traits_;
  Format lanes_;
  std::size_t slot_bytes_;
  ir::Id now_ = 0;
  std::vector<Place> values_;
  /// By register in use: the value that it holds, or kNone.
  std::vector<ir::Id> holders_;
  /// Those that are within Traits::near_bytes, and the others.
  std::vector<Memory> near_slots_, far_slots_;
  std::size_t frame_bytes_ = 0;
  std::vector<std::byte> pool_;
  /// By the width of a lane, and its bits.
  std::map<std::pair<int, std::uint64_t>, Memory> constants_;
};

}  // namespace spool::detail::native
