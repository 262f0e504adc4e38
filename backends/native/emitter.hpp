// What the code generator needs of an instruction set. Each method appends a few instructions.
//
// Floats and conditions live in vector registers. A condition is a mask of all ones or all zeros, which in scalar code
// fills at least the low 64 bits. Integers live in memory, and pass through two general registers.
#pragma once

#include <memory>
#include <span>
#include <variant>

#include "kernel/ir.hpp"

namespace spool::detail::native {

// Generated code keeps to the System V convention on Windows too, where its caller saves the further registers.
#if defined(_WIN32) && defined(__x86_64__)
#define SPOOL_ENTRY_CONVENTION __attribute__((sysv_abi))
#else
#define SPOOL_ENTRY_CONVENTION
#endif

/// The generated function. It gives 0, or one more than the number of the failure whose `check` held.
using Entry = std::int64_t(SPOOL_ENTRY_CONVENTION*)(void* const* inputs, void* const* outputs, std::byte* frame,
                                                    const std::byte* pool);

/// A general register, by its role. The first four stand for the entry's arguments throughout, and serve only as the
/// base of a Memory.
enum class Gpr : std::uint8_t { inputs, outputs, frame, pool, first, second, first_pointer };
/// The most registers from `first_pointer` on that may hold addresses. A call overwrites them.
inline constexpr int kMaxPointerRegisters = 7;

/// The offset fits in 32 bits.
struct Memory {
  Gpr base = Gpr::frame;
  std::int64_t offset = 0;
};

using Register = int;
inline constexpr Register kNoRegister = -1;

/// A vector register, or else memory.
struct Operand {
  Operand(Register number) : reg(number) {}
  Operand(const Memory& place) : memory(place) {}

  bool is_memory() const { return reg == kNoRegister; }

  Register reg = kNoRegister;
  Memory memory;
};

/// What a vector register holds: one float, or several side by side.
struct Format {
  DType dtype;
  int lanes = 1;

  bool is_single() const { return dtype == float32; }
  int width() const { return static_cast<int>(size_of(dtype)); }
  int bytes() const { return lanes * width(); }
};

enum class Arithmetic : std::uint8_t { add, subtract, multiply, divide };
enum class Unary : std::uint8_t { sqrt, floor };
enum class Bitwise : std::uint8_t { and_, or_, xor_ };
/// a · b + c, a · b - c and c - a · b.
enum class Fused : std::uint8_t { add, subtract, subtract_from };

using Label = std::uint32_t;
/// For a call: an integer, or the address of a place in the frame.
using Argument = std::variant<std::int64_t, Memory>;

struct Traits {
  /// Registers 0 to just below this hold values. Register `registers` is a scratch register, which the caller may use
  /// between methods whose first operand is in a register and which neither gather nor scatter.
  int registers;
  int vector_bytes;
  /// Whether arithmetic can read one operand from memory at no cost.
  bool has_memory_operands;
  int pointer_registers = kMaxPointerRegisters;
  /// The instructions that reach this first part of the frame are shorter.
  int near_bytes = 0;
};

/// A result's register may be that of any operand.
class Emitter {
 public:
  virtual ~Emitter() = default;

  /// Starts a function, and gives its offset in code(). A long function of scalars has many values in its frame.
  virtual std::size_t enter(bool is_long_and_scalar) = 0;
  /// For the current function. The number of registers and their width are always the same.
  virtual Traits traits() const = 0;
  /// Returns the integer in Gpr::first.
  virtual void leave() = 0;
  /// The machine code so far. Every label must be bound.
  virtual std::span<const std::byte> code() = 0;

  virtual void load(Format format, Register to, const Memory& from) = 0;
  virtual void store(Format format, const Memory& to, Register from) = 0;
  virtual void move(Format format, Register to, Register from) = 0;
  /// For several lanes, whose elements are `step` bytes apart. The step may be 0 for gather().
  virtual void gather(Format format, Register to, const Memory& from, std::int64_t step) = 0;
  virtual void scatter(Format format, const Memory& to, std::int64_t step, Register from) = 0;

  virtual void arithmetic(Arithmetic operation, Format format, Register to, const Operand& a, const Operand& b) = 0;
  virtual void multiply_add(Fused form, Format format, Register to, Operand a, Operand b, Operand c) = 0;
  virtual void unary(Unary operation, Format format, Register to, Register x) = 0;
  /// `comparison` is one of the IR's.
  virtual void compare(ir::Opcode comparison, Format format, Register to, Register a, const Operand& b) = 0;
  /// If `b` is in memory, it is in the pool.
  virtual void bitwise(Bitwise operation, Format format, Register to, Register a, const Operand& b) = 0;
  virtual void select(Format format, Register to, Register mask, Register a, Register b) = 0;
  /// These two are for one lane. The first converts from the other float type.
  virtual void convert_float(DType to_type, Register to, Register from) = 0;
  virtual void convert_integer(DType to_type, Register to, Gpr from) = 0;

  /// Gives an integer that is 0 unless some lane holds.
  virtual void mask_to_integer(Format format, Gpr to, Register from) = 0;

  /// A bool is extended with zeros, and an int32 with its sign.
  virtual void load_integer(DType dtype, Gpr to, const Memory& from) = 0;
  virtual void store_integer(DType dtype, const Memory& to, Gpr from) = 0;
  virtual void load_address(Gpr to, const Memory& memory) = 0;
  virtual void set_integer(Gpr to, std::int64_t number) = 0;
  /// On 64 bits, for `add`, `subtract`, `multiply`, `bit_and`, `bit_xor` and the comparisons, which give -1 or 0.
  virtual void combine_integers(ir::Opcode opcode, Gpr to, Gpr other) = 0;

  virtual Label new_label() = 0;
  virtual void bind(Label label) = 0;
  virtual void jump(Label label) = 0;
  virtual void jump_unless(Gpr nonzero, Label label) = 0;
  virtual void jump_if_less(Gpr a, Gpr b, Label label) = 0;

  /// Takes up to four arguments, or with none, passes vector registers 0 and 1 as floats. A float result is in register
  /// 0. Every other register is lost, but for the entry's arguments.
  virtual void call(std::uintptr_t function, std::initializer_list<Argument> arguments) = 0;
};

std::unique_ptr<Emitter> make_x86_emitter(bool avx512);
std::unique_ptr<Emitter> make_aarch64_emitter();

}  // namespace spool::detail::native
