// The virtual machine.
//
// Its registers are a run's scratch: first the constants, then the local buffers, then eight bytes for each live value.
// Scalar code is mostly chains of dependent operations, so an arithmetic instruction also leaves its result in an
// accumulator, which is a register of the real processor, where the next one can read it without waiting for memory.
#pragma once

#include "cpu/kernel_table.hpp"
#include "kernel/ir.hpp"

namespace spool::detail::vm {

/// An offset in bytes.
using Register = std::uint32_t;
inline constexpr Register kRegisterBytes = 8;

/// The common operations on floats, which the machine's loop holds inline. Two of them add `c` to a product.
// clang-format off
#define SPOOL_FLOAT_OPERATIONS(OPERATION)                                                                 \
  OPERATION(add) OPERATION(subtract) OPERATION(multiply) OPERATION(divide) OPERATION(chain_multiply)      \
  OPERATION(negate) OPERATION(abs) OPERATION(multiply_add) OPERATION(chain_multiply_add) OPERATION(equal) \
  OPERATION(not_equal) OPERATION(less) OPERATION(less_equal)

#define SPOOL_OTHER_CODES(CODE)                                                                              \
  CODE(stop)                                                                                                 \
  CODE(move8) CODE(move4)                /* result ← a, of 8 bytes or 4. */                                  \
  CODE(load8) CODE(load4) CODE(load1)    /* result ← the memory at buffer a + b · stride + offset. */        \
  CODE(store8) CODE(store4) CODE(store1) /* The other way. */                                                \
  CODE(select8) CODE(select4)            /* result ← a if c holds, and otherwise b. */                       \
  CODE(math64) CODE(math32)              /* result ← function(a, b), which also goes to the accumulator. */  \
  CODE(jump)                             /* Goes to instruction c, as the next three may. */                 \
  CODE(jump_unless)                      /* Unless a holds. */                                               \
  CODE(enter)                            /* result ← a, and jumps unless that is below b. */                 \
  CODE(repeat)                           /* result ← result + 1, and jumps if that is below b. */            \
  CODE(check)                            /* If result holds, returns `failure` with the numbers a and b. */  \
  CODE(batch)                            /* Runs batch number c. */                                          \
  CODE(other)                            /* Calls `handler`. */
// clang-format on

#define SPOOL_ENUMERATOR(name) name,
enum class FloatOperation : std::uint8_t { SPOOL_FLOAT_OPERATIONS(SPOOL_ENUMERATOR) };
/// The codes from `floats` on are those of float_code().
enum class Code : std::uint8_t { SPOOL_OTHER_CODES(SPOOL_ENUMERATOR) floats };
#undef SPOOL_ENUMERATOR

/// Which operand is in the accumulator.
enum class Accumulated : std::uint8_t { none, a, b, c };

constexpr Code float_code(FloatOperation operation, bool single, Accumulated operand) {
  return static_cast<Code>(static_cast<int>(Code::floats) + 8 * static_cast<int>(operation) +
                           2 * static_cast<int>(operand) + (single ? 1 : 0));
}

/// Where a buffer's address is found: among the run's inputs or outputs, or the program's constants, or it is that of
/// the registers.
enum class Table : std::uint8_t { inputs, outputs, constants, registers };

struct Instruction;
using Handler = void (*)(const Instruction&, std::byte* registers);

struct Instruction {
  Code code;
  Table table = Table::registers;
  Register result = 0, a = 0, b = 0;
  union {
    Register c;
    /// In bytes, as is the offset.
    std::int64_t stride = 0;
  };
  union {
    std::int64_t offset = 0;
    std::size_t failure;
    Handler handler;
    double (*on_doubles)(double, double);
    float (*on_floats)(float, float);
  };
};

/// For the operations that have no code of their own. `from` is the type of the operands.
Handler handler_for(ir::Opcode opcode, DType from, DType to);

/// Calls of one function that do not depend on each other, as one vector loop.
struct Batch {
  Loop loop;
  bool single;
  /// The arguments are gathered at `lanes`.
  Register lanes;
  std::vector<Register> arguments;
  /// Where the loop leaves each result, and the register that it goes to.
  std::vector<std::pair<Register, Register>> results;
};

struct Program {
  std::vector<Instruction> instructions;
  /// What the first registers start as. There are at least so many, which are then copied without a call.
  static constexpr std::size_t kMinNumbers = 8;
  std::vector<std::int64_t> numbers;
  std::vector<void*> constants;
  std::vector<std::shared_ptr<const void>> owners;
  std::vector<Batch> batches;
  std::vector<ir::Failure> failures;

  Fault operator()(const Buffers& buffers) const;
};

}  // namespace spool::detail::vm
