// The kernel IR: scalar code in SSA form, with loads, stores and structured control flow.
//
// A function is a flat list of instructions, and a value is the position of the instruction that gives it. `for`, `if`
// and `while` open a region that runs up to the matching `end`. A value can be used only within its region, but for
// constants, which can be used anywhere later. There are no phi nodes: whatever outlives a region or an iteration is
// stored in a local buffer.
//
// Arguments do not overlap, except that an output may be an input if each element is loaded before it is stored.
#pragma once

#include <limits>
#include <memory>
#include <spool/dtype.hpp>
#include <string>
#include <vector>

#include "kernel/kernel.hpp"
#include "kernel/math.hpp"

namespace spool::detail::ir {

using Id = std::uint32_t;
using BufferId = std::uint32_t;
inline constexpr Id kNone = std::numeric_limits<Id>::max();

/// An element type, or an index. Integers wrap, but an index never overflows, so a back end chooses its width.
struct Type {
  constexpr Type(DType element = int64, bool index = false) : dtype(element), is_index(index) {}
  friend constexpr bool operator==(Type, Type) = default;

  DType dtype;
  bool is_index;
};
inline constexpr Type kIndex(int64, true);

enum class Opcode : std::uint8_t {
  /// `immediate` holds the number, as to_bits() gives it.
  constant,
  load,

  // The operands have the type of the result.
  add,
  subtract,
  multiply,
  /// Integers truncate. A `check` rules out a divisor of zero first.
  divide,
  /// Of indices.
  remainder,
  /// The chain rule's operations: a · b and a / b, but zero where a is zero, and a · b, but zero where either is. They
  /// occur only in derivatives, so the sign of a zero that they give is not specified.
  chain_multiply,
  chain_divide,
  absorbing_multiply,
  bit_and,
  bit_xor,
  /// Of an int64 by 1 to 63 places, filling with zeros.
  shift_right,
  logical_and,
  logical_or,
  logical_not,
  /// These two take floats.
  negate,
  abs,
  /// Calls `function`.
  math,

  equal,
  not_equal,
  less,
  less_equal,
  /// The second operand if the first holds, and otherwise the third.
  select,
  /// As convert() in tensor/elements.hpp.
  cast,

  // The rest have effects.
  store,
  /// Ends the kernel with failure number `immediate` if the first operand holds. The others are the fault's numbers.
  check,
  /// Call number `immediate`.
  call,
  /// A comment, which is note number `immediate`.
  note,
  /// Its value counts from the first operand to just below the second. `immediate` is a LoopKind.
  for_,
  /// `immediate` is 1 if the condition rarely holds.
  if_,
  else_,
  /// Repeats its region until the `break_unless` in it leaves.
  while_,
  break_unless,
  end,
};

/// The iterations of a parallel loop may run in any order, each with its own copy of the local buffers.
enum class LoopKind : std::uint8_t { sequential, parallel };

/// Element `index · stride + offset` of a buffer.
struct Address {
  BufferId buffer = 0;
  Id index = kNone;
  std::int64_t stride = 0;
  std::int64_t offset = 0;
};

struct Instruction {
  Opcode opcode;
  Type type = {};
  Id operands[3] = {kNone, kNone, kNone};
  std::int64_t immediate = 0;
  const MathFunction* function = nullptr;
  /// Of a load or a store.
  Address address = {};
  /// For printing: what to call the value, and the operator whose result it is. Either may be null.
  const char* name = nullptr;
  const char* source = nullptr;
};

struct Buffer {
  enum class Kind : std::uint8_t { input, output, local, constant };

  Kind kind;
  Type type;
  /// Of an input or an output, among those.
  std::size_t position = 0;
  /// The elements in a local or a constant. A local starts undefined.
  std::int64_t size = 0;
  std::shared_ptr<const void> data = nullptr;
  const char* name = nullptr;

  bool is_argument() const { return kind == Kind::input || kind == Kind::output; }
  bool is_variable() const { return kind == Kind::local && size == 1; }
};

/// What exported C returns for a fault, since it has no room for messages.
enum class Status : std::uint8_t {
  index_out_of_range,
  division_by_zero,
  singular_matrix,
  not_positive_definite,
  no_convergence,
  check_failed,
  /// Not a fault: the function's results are void, and Function::exact must run in its place.
  inexact,
};

struct Failure {
  Status status;
  /// As in a Fault, whose numbers come from the `check`.
  const char* pattern;
  std::shared_ptr<const Origin> origin;
  /// Holds `pattern`, if that is not a literal.
  std::shared_ptr<const std::string> owner = nullptr;
};

struct Function;

struct CallSite {
  std::shared_ptr<const Function> callee;
  /// One for each of the callee's buffers that is an argument, in their order.
  std::vector<Address> arguments;
};

struct Function {
  /// For printing: a word, and a line that says what it does.
  std::string name, summary;
  /// Each is used by some instruction.
  std::vector<Buffer> buffers;
  std::vector<Instruction> instructions;
  std::vector<Failure> failures;
  std::vector<CallSite> calls;
  std::vector<std::string> notes;
  /// For a function that takes a shortcut, the one to run if it gives Status::inexact. It has the same buffers.
  std::shared_ptr<const Function> exact;

  const Instruction& operator[](Id id) const { return instructions[id]; }
  Id size() const { return static_cast<Id>(instructions.size()); }
  /// Whether it can end with a fault.
  bool may_fail() const;
};

constexpr bool has_effect(Opcode opcode) { return opcode >= Opcode::store; }
constexpr bool is_comparison(Opcode opcode) { return opcode >= Opcode::equal && opcode <= Opcode::less_equal; }
constexpr bool is_chain_rule(Opcode opcode) {
  return opcode >= Opcode::chain_multiply && opcode <= Opcode::absorbing_multiply;
}
/// Whether an instruction starts, leaves or ends a region.
constexpr bool is_control(Opcode opcode) { return opcode >= Opcode::for_; }
constexpr bool is_loop(Opcode opcode) { return opcode == Opcode::for_ || opcode == Opcode::while_; }

/// Calls `visit` on each address of an instruction. `function` and `instruction` may be const.
template <class AnyFunction, class AnyInstruction, class Visit>
void for_each_address(AnyFunction& function, AnyInstruction& instruction, const Visit& visit) {
  if (instruction.opcode == Opcode::load || instruction.opcode == Opcode::store) visit(instruction.address);
  if (instruction.opcode != Opcode::call) return;
  for (auto& argument : function.calls[instruction.immediate].arguments) visit(argument);
}

/// The same for each value that it uses, those in addresses included.
template <class AnyFunction, class AnyInstruction, class Visit>
void for_each_operand(AnyFunction& function, AnyInstruction& instruction, const Visit& visit) {
  for (auto& operand : instruction.operands) {
    if (operand != kNone) visit(operand);
  }
  for_each_address(function, instruction, [&](auto& address) {
    if (address.index != kNone) visit(address.index);
  });
}

/// Keeps only the instructions in `order`, in that order, and what they refer to.
void reorder(Function& function, const std::vector<Id>& order);

/// Throws an Error for the first instruction that breaks a rule of this file.
void verify(const Function& function);

/// A listing for people.
std::string to_string(const Function& function);
std::string to_string(Type type);
std::string_view to_string(Opcode opcode);

}  // namespace spool::detail::ir
