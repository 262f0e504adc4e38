#include "vm/machine.hpp"

#include <cstring>

#include "kernel/evaluate.hpp"

namespace spool::detail::vm {
namespace {

using ir::Opcode;
using Counter = std::int64_t;

template <class T>
SPOOL_ALWAYS_INLINE inline T read(const std::byte* registers, Register offset) {
  T value;
  std::memcpy(&value, registers + offset, sizeof value);
  return value;
}

template <class T>
SPOOL_ALWAYS_INLINE inline T write(std::byte* registers, Register offset, T value) {
  std::memcpy(registers + offset, &value, sizeof value);
  return value;
}

template <std::size_t Bytes>
SPOOL_ALWAYS_INLINE inline void move(std::byte* to, const std::byte* from) {
  std::memmove(to, from, Bytes);
}

SPOOL_ALWAYS_INLINE inline std::byte* memory(const Instruction& access, void* const* const* tables,
                                             const std::byte* registers) {
  return static_cast<std::byte*>(tables[static_cast<int>(access.table)][access.a]) +
         (read<Counter>(registers, access.b) * access.stride + access.offset);
}

SPOOL_ALWAYS_INLINE inline const std::byte* selected(const Instruction& select, const std::byte* registers) {
  return registers + (read<bool>(registers, select.c) ? select.a : select.b);
}

// Gives the next accumulator. A comparison leaves it as it is.
template <FloatOperation Operation, Accumulated Operand, class T>
SPOOL_ALWAYS_INLINE inline T compute(const Instruction& instruction, std::byte* registers, T accumulator) {
  using enum Opcode;
  constexpr Opcode kOpcodes[] = {add,      subtract,       multiply, divide,    chain_multiply, negate,    abs,
                                 multiply, chain_multiply, equal,    not_equal, less,           less_equal};
  constexpr Opcode kOpcode = kOpcodes[static_cast<int>(Operation)];
  const T a = Operand == Accumulated::a ? accumulator : read<T>(registers, instruction.a);
  const T b = Operand == Accumulated::b ? accumulator : read<T>(registers, instruction.b);
  if constexpr (ir::is_comparison(kOpcode)) {
    write(registers, instruction.result, ir::compare(kOpcode, a, b));
    return accumulator;
  } else if constexpr (Operation == FloatOperation::multiply_add || Operation == FloatOperation::chain_multiply_add) {
    const T c = Operand == Accumulated::c ? accumulator : read<T>(registers, instruction.c);
    return write(registers, instruction.result, ir::evaluate(kOpcode, a, b) + c);
  } else {
    return write(registers, instruction.result, ir::evaluate(kOpcode, a, b));
  }
}

template <class T, Opcode Operation>
void handle(const Instruction& instruction, std::byte* registers) {
  const T a = read<T>(registers, instruction.a), b = read<T>(registers, instruction.b);
  if constexpr (ir::is_comparison(Operation))
    write(registers, instruction.result, ir::compare(Operation, a, b));
  else
    write(registers, instruction.result, ir::evaluate(Operation, a, b));
}

template <class From, class To>
void handle_cast(const Instruction& instruction, std::byte* registers) {
  write(registers, instruction.result, convert<To>(read<From>(registers, instruction.a)));
}

void handle_select_bool(const Instruction& instruction, std::byte* registers) {
  registers[instruction.result] = registers[read<bool>(registers, instruction.c) ? instruction.a : instruction.b];
}

template <class T, Opcode... Operations>
Handler find_handler(Opcode opcode) {
  Handler handler = nullptr;
  ((handler = opcode == Operations ? handle<T, Operations> : handler), ...);
  return handler;
}

template <class T>
SPOOL_NOINLINE void run_batch(const Batch& batch, std::byte* registers) {
  const std::size_t count = batch.arguments.size();
  for (std::size_t i = 0; i < count; ++i)
    write(registers, batch.lanes + i * sizeof(T), read<T>(registers, batch.arguments[i]));
  const void* lanes = registers + batch.lanes;
  batch.loop(&lanes, registers + batch.lanes, static_cast<std::int64_t>(count), 0);
  for (const auto& [from, to] : batch.results) write(registers, to, read<T>(registers, from));
}

}  // namespace

Handler handler_for(Opcode opcode, DType from, DType to) {
  using enum Opcode;
  if (opcode == select) return handle_select_bool;
  return visit(from, [&]<class T>(T) -> Handler {
    if (opcode == cast) return visit(to, []<class To>(To) -> Handler { return handle_cast<T, To>; });
    if constexpr (std::is_floating_point_v<T>)
      return find_handler<T, chain_divide, absorbing_multiply>(opcode);
    else if constexpr (std::is_same_v<T, bool>)
      return find_handler<T, equal, not_equal, less, less_equal, logical_and, logical_or, logical_not>(opcode);
    else
      return find_handler<T, equal, not_equal, less, less_equal, add, subtract, multiply, divide, remainder, bit_and,
                          bit_xor, shift_right>(opcode);
  });
}

// Each instruction jumps straight to the code of the next, through GCC's and Clang's addresses of labels. An indirect
// jump costs more than the arithmetic, so a run of one operation, as an unrolled tensor makes, loops without one.
// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SPOOL_NEXT goto* kLabels[static_cast<int>((++now)->code)]
#define SPOOL_JUMP goto* kLabels[static_cast<int>((now = first + now->c)->code)]
#define SPOOL_EACH_OPERAND(EACH, name) EACH(name, none) EACH(name, a) EACH(name, b) EACH(name, c)
#define SPOOL_LABEL(name) &&name,
#define SPOOL_FLOAT_LABEL(name, operand) &&name##_##operand##64, &&name##_##operand##32,
#define SPOOL_FLOAT_LABELS(name) SPOOL_EACH_OPERAND(SPOOL_FLOAT_LABEL, name)
#define SPOOL_RUN(label, statement) \
  label: do { statement; ++now; } while (now->code == now[-1].code); goto* kLabels[static_cast<int>(now->code)];
#define SPOOL_FLOAT_CASE(name, operand)                                                                           \
  SPOOL_RUN(name##_##operand##64, wide = (compute<FloatOperation::name, Accumulated::operand>(*now, registers, wide))) \
  SPOOL_RUN(name##_##operand##32, narrow = (compute<FloatOperation::name, Accumulated::operand>(*now, registers, narrow)))
#define SPOOL_FLOAT_CASES(name) SPOOL_EACH_OPERAND(SPOOL_FLOAT_CASE, name)
// NOLINTEND(bugprone-macro-parentheses)

Fault Program::operator()(const Buffers& buffers) const {
  static const void* const kLabels[] = {SPOOL_OTHER_CODES(SPOOL_LABEL) SPOOL_FLOAT_OPERATIONS(SPOOL_FLOAT_LABELS)};
  std::byte* const registers = buffers.scratch;
  numbers.size() == kMinNumbers ? std::memcpy(registers, numbers.data(), kMinNumbers * kRegisterBytes)
                                : std::memcpy(registers, numbers.data(), numbers.size() * kRegisterBytes);
  void* const own = registers;
  void* const* const tables[] = {buffers.inputs, buffers.outputs, constants.data(), &own};
  const Instruction* const first = instructions.data();
  const Instruction* now = first;
  double wide = 0;
  float narrow = 0;
  goto* kLabels[static_cast<int>(now->code)];

  SPOOL_FLOAT_OPERATIONS(SPOOL_FLOAT_CASES)
  SPOOL_RUN(move8, move<8>(registers + now->result, registers + now->a))
  SPOOL_RUN(move4, move<4>(registers + now->result, registers + now->a))
  SPOOL_RUN(load8, move<8>(registers + now->result, memory(*now, tables, registers)))
  SPOOL_RUN(load4, move<4>(registers + now->result, memory(*now, tables, registers)))
  SPOOL_RUN(load1, move<1>(registers + now->result, memory(*now, tables, registers)))
  SPOOL_RUN(store8, move<8>(memory(*now, tables, registers), registers + now->result))
  SPOOL_RUN(store4, move<4>(memory(*now, tables, registers), registers + now->result))
  SPOOL_RUN(store1, move<1>(memory(*now, tables, registers), registers + now->result))
  SPOOL_RUN(select8, move<8>(registers + now->result, selected(*now, registers)))
  SPOOL_RUN(select4, move<4>(registers + now->result, selected(*now, registers)))

  jump: SPOOL_JUMP;
  jump_unless:
    if (!read<bool>(registers, now->a)) SPOOL_JUMP;
    SPOOL_NEXT;
  enter:
    if (write(registers, now->result, read<Counter>(registers, now->a)) >= read<Counter>(registers, now->b)) SPOOL_JUMP;
    SPOOL_NEXT;
  repeat:
    if (write(registers, now->result, read<Counter>(registers, now->result) + 1) < read<Counter>(registers, now->b))
      SPOOL_JUMP;
    SPOOL_NEXT;
  check:
    if (!read<bool>(registers, now->result)) SPOOL_NEXT;
    return {failures[now->failure].pattern, read<Counter>(registers, now->a), read<Counter>(registers, now->b),
            failures[now->failure].origin.get()};

  // A call may change any register of the processor. Clearing the accumulators after one means that they need no saving.
  math64:
    wide = write(registers, now->result, now->on_doubles(read<double>(registers, now->a), read<double>(registers, now->b)));
    narrow = 0;
    SPOOL_NEXT;
  math32:
    narrow = write(registers, now->result, now->on_floats(read<float>(registers, now->a), read<float>(registers, now->b)));
    wide = 0;
    SPOOL_NEXT;
  batch:
    (batches[now->c].single ? run_batch<float> : run_batch<double>)(batches[now->c], registers);
    wide = narrow = 0;
    SPOOL_NEXT;
  other:
    now->handler(*now, registers);
    wide = narrow = 0;
    SPOOL_NEXT;
  stop: return {};
}
// clang-format on

}  // namespace spool::detail::vm
