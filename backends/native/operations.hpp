// Machine code for the instructions that only compute a value.
#pragma once

#include "native/addresses.hpp"
#include "passes/batches.hpp"

namespace spool::detail::native {

class Operations {
 public:
  Operations(const ir::Function& function, const Lifetimes& lifetimes, Allocator& allocator, Addresses& addresses,
             Emitter& emitter)
      : function_(function), lifetimes_(lifetimes), allocator_(allocator), addresses_(addresses), emitter_(emitter) {}

  /// For any such instruction but a constant or a load.
  void generate(ir::Id id);
  /// For the calls from `first` on. It begins and ends each of them.
  void generate_batch(ir::Id first, const ir::Batch& batch);

  /// Puts an integer in a general register. A condition gives -1 or 0.
  void load_integer(Gpr to, ir::Id value);

 private:
  void on_floats(ir::Id id);
  void fused_sum(ir::Id id);
  void chain_rule(ir::Id id);
  void with_bits(ir::Id id, Bitwise operation, std::uint64_t bits);
  void on_conditions(ir::Id id);
  void on_integers(ir::Id id);
  void select(ir::Id id);
  void cast(ir::Id id);
  void math(ir::Id id);
  void copy_to(const Memory& to, ir::Id value);

  template <class Function>
  void call(Function* function, std::initializer_list<Argument> arguments);

  const ir::Function& function_;
  const Lifetimes& lifetimes_;
  Allocator& allocator_;
  Addresses& addresses_;
  Emitter& emitter_;
};

}  // namespace spool::detail::native
