// From the IR to the machine's instructions: registers, jumps, and the choice of the cheapest code for each operation.
#include <cstring>

#include "kernel/evaluate.hpp"
#include "kernel/scopes.hpp"
#include "passes/batches.hpp"
#include "runtime/text.hpp"
#include "vm/interpreter.hpp"
#include "vm/machine.hpp"

namespace spool::detail::vm {
namespace {

using ir::Id;
using ir::kNone;
using ir::Opcode;

std::optional<FloatOperation> as_float_operation(const ir::Function& function, const ir::Instruction& instruction) {
  if (instruction.operands[0] == kNone || !is_float(function[instruction.operands[0]].type.dtype)) return std::nullopt;
  switch (instruction.opcode) {
    case Opcode::add: return FloatOperation::add;
    case Opcode::subtract: return FloatOperation::subtract;
    case Opcode::multiply: return FloatOperation::multiply;
    case Opcode::divide: return FloatOperation::divide;
    case Opcode::chain_multiply: return FloatOperation::chain_multiply;
    case Opcode::negate: return FloatOperation::negate;
    case Opcode::abs: return FloatOperation::abs;
    case Opcode::equal: return FloatOperation::equal;
    case Opcode::not_equal: return FloatOperation::not_equal;
    case Opcode::less: return FloatOperation::less;
    case Opcode::less_equal: return FloatOperation::less_equal;
    default: return std::nullopt;
  }
}

static_assert(holds_for_all_types([](DType dtype) {
                return is_float(dtype) ? dtype == float32 || dtype == float64 : is_narrow(dtype) || size_of(dtype) != 2;
              }),
              "the machine needs codes for this type");

// Of three codes that are listed for elements of 8 bytes, 4 and 1.
Code for_width(Code widest, DType dtype) {
  return static_cast<Code>(static_cast<int>(widest) + (size_of(dtype) == 8 ? 0 : size_of(dtype) == 4 ? 1 : 2));
}

class Assembler {
 public:
  explicit Assembler(ir::Function function)
      : function_(std::move(function)),
        scopes_(function_),
        values_(function_.size()),
        buffers_(function_.buffers.size()) {
    find_lifetimes();
    place_constants();
    place_buffers();
  }

  Kernel assemble() && {
    for (Id id = 0; id < function_.size();) {
      const std::optional<ir::Batch> batch = ir::batch_at(function_, id, 1);
      const Id count = batch ? static_cast<Id>(batch->results.size()) : 1;
      batch ? add_batch(id, *batch) : add(id);
      for (const Id end = id + count; id < end; ++id) release_after(id);
    }
    emit({Code::stop});
    program_.failures = std::move(function_.failures);
    return {std::move(program_), bytes_};
  }

 private:
  struct ValueState {
    Register location = 0;
    Id last_use = 0;
    int uses = 0;
    /// Whether it is a product that the addition which uses it computes.
    bool fused = false;
    /// The values whose registers are free after this instruction form a list through these two.
    Id first_released = kNone, next_released = kNone;
    /// For an instruction that opens a region: where its body starts, and the jump that leaves or skips it.
    Register body = 0;
    std::optional<std::size_t> exit = {};
  };

  void find_lifetimes() {
    for (const ir::Instruction& instruction : function_.instructions)
      for_each_operand(function_, instruction, [&](Id operand) { ++values_[operand].uses; });
    for (Id id = function_.size(); id-- > 0;) {
      const ir::Instruction& instruction = function_[id];
      if (instruction.opcode == Opcode::for_) values_[id].last_use = scopes_.end(id);
      if (as_float_operation(function_, instruction) == FloatOperation::add) fuse_product(id);
      const Id user = values_[id].fused ? values_[id].last_use : id;
      for_each_operand(function_, instruction, [&](Id operand) {
        values_[operand].last_use = std::max(values_[operand].last_use, scopes_.needed_until(operand, user));
      });
    }
  }

  // One instruction for a product and a sum halves the cost of dispatch. It rounds twice, as the two would.
  void fuse_product(Id sum) {
    const auto [first, second] = std::minmax(function_[sum].operands[0], function_[sum].operands[1]);
    for (const Id term : {second, first}) {
      const Opcode opcode = function_[term].opcode;
      values_[term].fused = (opcode == Opcode::multiply || opcode == Opcode::chain_multiply) &&
                            values_[term].uses == 1 && scopes_.parent(term) == scopes_.parent(sum);
      if (values_[term].fused) return;
    }
  }

  Register claim(std::size_t bytes) {
    const std::size_t start =
        std::exchange(bytes_, bytes_ + (bytes + kRegisterBytes - 1) / kRegisterBytes * kRegisterBytes);
    if (bytes_ > std::numeric_limits<Register>::max()) fail("a scalar kernel needs more than 4 GiB of registers");
    return static_cast<Register>(start);
  }

  // Register 0 holds zero, for the addresses that have no index.
  void place_constants() {
    program_.numbers.push_back(0);
    for (Id id = 0; id < function_.size(); ++id) {
      if (function_[id].opcode != Opcode::constant) continue;
      values_[id].location = static_cast<Register>(program_.numbers.size() * kRegisterBytes);
      visit(function_[id].type.dtype, [&]<class T>(T) {
        const T number = ir::from_bits<T>(function_[id].immediate);
        std::memcpy(&program_.numbers.emplace_back(), &number, sizeof number);
      });
    }
    program_.numbers.resize(std::max(program_.numbers.size(), Program::kMinNumbers));
    claim(program_.numbers.size() * kRegisterBytes);
  }

  void place_buffers() {
    for (std::size_t b = 0; b < buffers_.size(); ++b) {
      const ir::Buffer& buffer = function_.buffers[b];
      Instruction& access = buffers_[b];
      if (buffer.is_argument()) {
        access.table = buffer.kind == ir::Buffer::Kind::input ? Table::inputs : Table::outputs;
        access.a = static_cast<Register>(buffer.position);
      } else if (buffer.kind == ir::Buffer::Kind::constant) {
        access.table = Table::constants;
        access.a = static_cast<Register>(program_.constants.size());
        program_.constants.push_back(const_cast<void*>(program_.owners.emplace_back(buffer.data).get()));
      } else {
        access.offset = claim(buffer.size * size_of(buffer.type.dtype));
      }
    }
  }

  Register location(Id id) const { return id == kNone ? 0 : values_[id].location; }

  // A register is freed only after the instruction that last reads it, so no result overwrites an operand.
  Register allocate(Id id) {
    if (free_.empty()) free_.push_back(claim(kRegisterBytes));
    ValueState& value = values_[id];
    value.location = free_.back();
    free_.pop_back();
    value.next_released = std::exchange(values_[value.last_use].first_released, id);
    return value.location;
  }

  void release_after(Id id) {
    for (Id dead = values_[id].first_released; dead != kNone; dead = values_[dead].next_released)
      free_.push_back(values_[dead].location);
  }

  std::size_t emit(const Instruction& instruction) {
    program_.instructions.push_back(instruction);
    return program_.instructions.size() - 1;
  }

  // Code that jumps here has other accumulators.
  Register label() {
    accumulated_ = kNone;
    return static_cast<Register>(program_.instructions.size());
  }

  void add(Id id) {
    const ir::Instruction& instruction = function_[id];
    const auto [a, b, c] = instruction.operands;
    const DType dtype = instruction.type.dtype;
    if (instruction.opcode == Opcode::constant || values_[id].fused) return;
    if (instruction.opcode == Opcode::load || instruction.opcode == Opcode::store) return add_access(id);
    if (has_effect(instruction.opcode)) return add_control(id);
    if (const std::optional<FloatOperation> operation = as_float_operation(function_, instruction))
      return add_float_operation(id, *operation);

    Instruction made{.code = Code::other, .result = allocate(id), .a = location(a), .b = location(b)};
    if (instruction.opcode == Opcode::select) {
      made.a = location(b);
      made.b = location(c);
      made.c = location(a);
      if (dtype != boolean) made.code = for_width(Code::select8, dtype);
    }
    if (instruction.opcode == Opcode::math) {
      made.code = for_width(Code::math64, dtype);
      if (dtype == float32) made.on_floats = instruction.function->on_floats;
      if (dtype == float64) made.on_doubles = instruction.function->on_doubles;
      accumulated_ = id;
    }
    if (made.code == Code::other) {
      made.handler = handler_for(instruction.opcode, function_[a].type.dtype, dtype);
      accumulated_ = kNone;
    }
    emit(made);
  }

  void add_float_operation(Id id, FloatOperation operation) {
    Id a = function_[id].operands[0], b = function_[id].operands[1], c = kNone;
    if (operation == FloatOperation::add && (values_[a].fused || values_[b].fused)) {
      const ir::Instruction& product = function_[values_[a].fused ? a : b];
      operation =
          product.opcode == Opcode::multiply ? FloatOperation::multiply_add : FloatOperation::chain_multiply_add;
      c = values_[a].fused ? b : a;
      a = product.operands[0];
      b = product.operands[1];
    }
    const Accumulated operand = accumulated_ == kNone ? Accumulated::none
                                : accumulated_ == a   ? Accumulated::a
                                : accumulated_ == b   ? Accumulated::b
                                : accumulated_ == c   ? Accumulated::c
                                                      : Accumulated::none;
    emit({.code = float_code(operation, function_[a].type == float32, operand),
          .result = allocate(id),
          .a = location(a),
          .b = location(b),
          .c = location(c)});
    if (!is_comparison(function_[id].opcode)) accumulated_ = id;
  }

  void add_access(Id id) {
    const ir::Instruction& instruction = function_[id];
    const ir::Address& address = instruction.address;
    const bool loads = instruction.opcode == Opcode::load;
    const auto width = static_cast<std::int64_t>(size_of(instruction.type.dtype));
    Instruction made = buffers_[address.buffer];
    made.offset += address.offset * width;
    const bool is_register = made.table == Table::registers && address.index == kNone;
    const auto element = static_cast<Register>(made.offset);
    // Until the element changes, whatever uses the value can read it where it is.
    if (is_register && loads && !scopes_.is_written_between(address.buffer, id, values_[id].last_use)) {
      values_[id].location = element;
      return;
    }
    const Register value = loads ? allocate(id) : location(instruction.operands[0]);
    if (is_register && width > 1) {
      emit({.code = for_width(Code::move8, instruction.type.dtype),
            .result = loads ? value : element,
            .a = loads ? element : value});
      return;
    }
    made.code = for_width(loads ? Code::load8 : Code::store8, instruction.type.dtype);
    made.result = value;
    made.b = location(address.index);
    made.stride = address.stride * width;
    emit(made);
  }

  void add_batch(Id first, const ir::Batch& calls) {
    const DType dtype = function_[first].type.dtype;
    Batch batch{calls.loop, dtype == float32, claim(calls.size * size_of(dtype))};
    for (const Id argument : calls.arguments) batch.arguments.push_back(location(argument));
    for (const std::int64_t position : calls.results)
      batch.results.emplace_back(batch.lanes + position * size_of(dtype), allocate(first++));
    emit({.code = Code::batch, .c = static_cast<Register>(program_.batches.size())});
    program_.batches.push_back(std::move(batch));
    accumulated_ = kNone;
  }

  void add_control(Id id) {
    const ir::Instruction& instruction = function_[id];
    const auto [a, b, c] = instruction.operands;
    switch (instruction.opcode) {
      case Opcode::check:
        emit({.code = Code::check,
              .result = location(a),
              .a = location(b),
              .b = location(c),
              .failure = static_cast<std::size_t>(instruction.immediate)});
        return;
      case Opcode::for_: return open_counted_loop(id);
      case Opcode::while_: values_[id].body = label(); return;
      case Opcode::if_: values_[id].exit = emit({.code = Code::jump_unless, .a = location(a)}); return;
      case Opcode::break_unless:
        values_[scopes_.parent(id)].exit = emit({.code = Code::jump_unless, .a = location(a)});
        return;
      case Opcode::else_: values_[id].exit = emit({Code::jump}); return close_region(scopes_.parent(id));
      case Opcode::end: return close_region(scopes_.parent(id));
      case Opcode::note: return;
      default: fail("kernel IR: the interpreter does not run {}", to_string(instruction.opcode));
    }
  }

  void open_counted_loop(Id id) {
    values_[id].exit = emit({.code = Code::enter,
                             .result = allocate(id),
                             .a = location(function_[id].operands[0]),
                             .b = location(function_[id].operands[1])});
    values_[id].body = label();
  }

  void close_region(Id opener) {
    const ValueState& region = values_[opener];
    const Opcode opcode = function_[opener].opcode;
    if (opcode == Opcode::while_) emit({.code = Code::jump, .c = region.body});
    if (opcode == Opcode::for_) {
      emit({.code = Code::repeat,
            .result = region.location,
            .b = location(function_[opener].operands[1]),
            .c = region.body});
    }
    const Register after = label();
    if (region.exit) program_.instructions[*region.exit].c = after;
  }

  ir::Function function_;
  ir::Scopes scopes_;
  std::vector<ValueState> values_;
  /// By buffer: the fields of an instruction that name its first element.
  std::vector<Instruction> buffers_;
  Program program_;
  std::size_t bytes_ = 0;
  std::vector<Register> free_;
  /// The value in the accumulator of its type.
  Id accumulated_ = kNone;
};

}  // namespace

Kernel interpret(ir::Function function) { return Assembler(std::move(function)).assemble(); }

}  // namespace spool::detail::vm
