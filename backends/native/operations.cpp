#include "native/operations.hpp"

#include "kernel/evaluate.hpp"
#include "native/loop_forms.hpp"

namespace spool::detail::native {
namespace {

using ir::Id;
using ir::Opcode;

constexpr std::uint64_t kAllBits = ~std::uint64_t{0};

std::uint64_t sign_bit(Format format) { return std::uint64_t{1} << (8 * format.width() - 1); }

template <class Pointer>
Argument as_argument(Pointer pointer) {
  return reinterpret_cast<std::intptr_t>(pointer);
}

// The generated code calls these, for what is too rare or too long to be worth instructions of its own.

void run_vector_loop(Loop loop, void* numbers, std::int64_t count) noexcept {
  const void* const input = numbers;
  loop(&input, numbers, count, 0);
}

template <class T>
void map_lanes(const ir::MathFunction* function, T* a, const T* b, std::int64_t count) noexcept {
  for (std::int64_t i = 0; i < count; ++i) a[i] = (*function)(a[i], b[i]);
}

template <class T>
void evaluate_integers(std::int64_t opcode, std::int64_t* result, const std::int64_t* a,
                       const std::int64_t* b) noexcept {
  *result = ir::evaluate(static_cast<Opcode>(opcode), static_cast<T>(*a), static_cast<T>(*b));
}

template <class From, class To>
void float_to_integer(std::int64_t* result, const From* x) noexcept {
  *result = convert<To>(*x);
}

}  // namespace

template <class Function>
void Operations::call(Function* function, std::initializer_list<Argument> arguments) {
  allocator_.spill_all();
  allocator_.forget_registers();
  addresses_.forget_pointers();
  emitter_.call(reinterpret_cast<std::uintptr_t>(function), arguments);
}

void Operations::load_integer(Gpr to, Id value) {
  const ir::Instruction& instruction = function_[value];
  if (instruction.opcode == Opcode::constant && instruction.type != boolean)
    return emitter_.set_integer(to, instruction.immediate);
  // A slot has 64 bits, so an int32 wraps when it is read back.
  emitter_.load_integer(instruction.type == int32 ? int32 : int64, to, allocator_.in_memory(value));
}

void Operations::generate(Id id) {
  const ir::Instruction& instruction = function_[id];
  switch (instruction.opcode) {
    case Opcode::select: return select(id);
    case Opcode::cast: return cast(id);
    case Opcode::math: return math(id);
    case Opcode::logical_and:
    case Opcode::logical_or:
    case Opcode::logical_not: return on_conditions(id);
    default: return is_float(function_[instruction.operands[0]].type.dtype) ? on_floats(id) : on_integers(id);
  }
}

void Operations::on_floats(Id id) {
  const Opcode opcode = function_[id].opcode;
  const auto [a, b, unused] = function_[id].operands;
  const Format format = allocator_.format(a);
  if (opcode == Opcode::negate) return with_bits(id, Bitwise::xor_, sign_bit(format));
  if (opcode == Opcode::abs) return with_bits(id, Bitwise::and_, sign_bit(format) - 1);
  if (is_chain_rule(opcode)) return chain_rule(id);
  if (lifetimes_.is_fused(a) || lifetimes_.is_fused(b)) return fused_sum(id);
  if (is_comparison(opcode)) {
    const Register left = allocator_.in_register(a);
    const Operand right = allocator_.operand(b);
    return emitter_.compare(opcode, format, allocator_.define(id), left, right);
  }
  allocator_.prefetch({a, b});
  const Operand left = allocator_.operand(a), right = allocator_.operand(b);
  const auto operation = static_cast<Arithmetic>(static_cast<int>(opcode) - static_cast<int>(Opcode::add));
  emitter_.arithmetic(operation, format, allocator_.define(id), left, right);
}

void Operations::fused_sum(Id id) {
  const ir::Instruction& sum = function_[id];
  const bool product_is_first = lifetimes_.is_fused(sum.operands[0]);
  const auto [a, b, unused] = function_[sum.operands[product_is_first ? 0 : 1]].operands;
  const Id c = sum.operands[product_is_first ? 1 : 0];
  const Fused form = sum.opcode == Opcode::add ? Fused::add : product_is_first ? Fused::subtract : Fused::subtract_from;
  allocator_.prefetch({a, b, c});
  const Operand left = allocator_.operand(a), right = allocator_.operand(b), term = allocator_.operand(c);
  emitter_.multiply_add(form, allocator_.format(id), allocator_.define(id, c), left, right, term);
}

// The plain result, masked by whether the first operand is other than zero.
void Operations::chain_rule(Id id) {
  const Opcode opcode = function_[id].opcode;
  const Format format = allocator_.format(id);
  const Register scratch = emitter_.traits().registers;
  const Memory zero = allocator_.constant(format, 0);
  const Register a = allocator_.in_register(function_[id].operands[0]);
  const Register b = allocator_.in_register(function_[id].operands[1]);
  const Register result = allocator_.define(id);
  emitter_.compare(Opcode::not_equal, format, scratch, a, zero);
  if (opcode == Opcode::absorbing_multiply) {
    // Once b is cleared where a is zero, it is zero where either was.
    emitter_.bitwise(Bitwise::and_, format, scratch, scratch, b);
    emitter_.arithmetic(Arithmetic::multiply, format, result, scratch, a);
    emitter_.compare(Opcode::not_equal, format, scratch, scratch, zero);
  } else {
    emitter_.arithmetic(opcode == Opcode::chain_divide ? Arithmetic::divide : Arithmetic::multiply, format, result, a,
                        b);
  }
  emitter_.bitwise(Bitwise::and_, format, result, result, scratch);
}

void Operations::with_bits(Id id, Bitwise operation, std::uint64_t bits) {
  const Format format = allocator_.format(id);
  const Register x = allocator_.in_register(function_[id].operands[0]);
  emitter_.bitwise(operation, format, allocator_.define(id), x, allocator_.constant(format, bits));
}

void Operations::on_conditions(Id id) {
  const ir::Instruction& instruction = function_[id];
  if (instruction.opcode == Opcode::logical_not) return with_bits(id, Bitwise::xor_, kAllBits);
  const Register a = allocator_.in_register(instruction.operands[0]);
  const Register b = allocator_.in_register(instruction.operands[1]);
  emitter_.bitwise(instruction.opcode == Opcode::logical_and ? Bitwise::and_ : Bitwise::or_, allocator_.format(id),
                   allocator_.define(id), a, b);
}

void Operations::on_integers(Id id) {
  const ir::Instruction& instruction = function_[id];
  const auto [a, b, unused] = instruction.operands;
  if (needs_call(function_, instruction)) {
    return call(instruction.type == int32 ? evaluate_integers<std::int32_t> : evaluate_integers<std::int64_t>,
                {static_cast<std::int64_t>(instruction.opcode), allocator_.define_in_memory(id),
                 allocator_.in_memory(a), allocator_.in_memory(b)});
  }
  // True is -1 here, so the order of two conditions is the other way round.
  const bool swaps = function_[a].type == boolean;
  load_integer(Gpr::first, swaps ? b : a);
  load_integer(Gpr::second, swaps ? a : b);
  emitter_.combine_integers(instruction.opcode, Gpr::first, Gpr::second);
  emitter_.store_integer(int64, allocator_.define_in_memory(id), Gpr::first);
}

void Operations::select(Id id) {
  const auto [condition, a, b] = function_[id].operands;
  const Register mask = allocator_.in_register(condition);
  const Register if_true = allocator_.in_register(a), if_false = allocator_.in_register(b);
  emitter_.select(allocator_.format(id), allocator_.define(id, condition), mask, if_true, if_false);
}

void Operations::cast(Id id) {
  const Id x = function_[id].operands[0];
  const DType from = function_[x].type.dtype, to = function_[id].type.dtype;
  if (from == boolean && is_float(to)) {
    return with_bits(
        id, Bitwise::and_,
        by_float_type<std::uint64_t>(to, std::bit_cast<std::uint32_t>(1.0F), std::bit_cast<std::uint64_t>(1.0)));
  }
  if (is_float(from) && is_float(to)) {
    const Register source = allocator_.in_register(x);
    return emitter_.convert_float(to, allocator_.define(id), source);
  }
  if (is_float(from)) {
    const std::initializer_list<Argument> arguments = {allocator_.define_in_memory(id), allocator_.in_memory(x)};
    if (from == float32)
      return call(to == int32 ? float_to_integer<float, std::int32_t> : float_to_integer<float, std::int64_t>,
                  arguments);
    return call(to == int32 ? float_to_integer<double, std::int32_t> : float_to_integer<double, std::int64_t>,
                arguments);
  }
  load_integer(Gpr::first, x);
  if (is_float(to)) return emitter_.convert_integer(to, allocator_.define(id), Gpr::first);
  if (from == boolean) {
    emitter_.set_integer(Gpr::second, 1);
    emitter_.combine_integers(Opcode::bit_and, Gpr::first, Gpr::second);
  }
  emitter_.store_integer(int64, allocator_.define_in_memory(id), Gpr::first);
}

void Operations::math(Id id) {
  const ir::MathFunction& function = *function_[id].function;
  const Id a = function_[id].operands[0], b = function.arity == 2 ? function_[id].operands[1] : a;
  const Format format = allocator_.format(id);
  if (!needs_call(function_, function_[id])) {
    const Register x = allocator_.in_register(a);
    return emitter_.unary(function.name == "sqrt" ? Unary::sqrt : Unary::floor, format, allocator_.define(id), x);
  }
  if (format.lanes > 1) {
    const Memory results = allocator_.define_in_memory(id);
    copy_to(results, a);
    const std::initializer_list<Argument> arguments = {as_argument(&function), results,
                                                       b == a ? results : allocator_.in_memory(b), format.lanes};
    return format.is_single() ? call(map_lanes<float>, arguments) : call(map_lanes<double>, arguments);
  }
  const Operand first = allocator_.operand(a);
  const Memory second = function.arity == 2 ? allocator_.in_memory(b) : Memory();
  allocator_.spill_all();
  allocator_.forget_registers();
  first.is_memory() ? emitter_.load(format, 0, first.memory) : emitter_.move(format, 0, first.reg);
  if (function.arity == 2) emitter_.load(format, 1, second);
  format.is_single() ? call(function.on_floats, {}) : call(function.on_doubles, {});
  allocator_.define_in(id, 0);
}

void Operations::copy_to(const Memory& to, Id value) {
  emitter_.store(allocator_.format(value), to, allocator_.in_register(value));
}

// The results stay where the loop leaves them.
void Operations::generate_batch(Id first, const ir::Batch& batch) {
  const Format format = allocator_.format(first);
  const Memory array = allocator_.claim(batch.size * format.bytes());
  const auto place = [&](std::int64_t i) { return Memory{array.base, array.offset + i * format.bytes()}; };
  allocator_.begin(first);
  for (std::int64_t i = 0; i < std::ssize(batch.arguments); ++i) copy_to(place(i), batch.arguments[i]);
  for (const std::int64_t position : batch.results) {
    allocator_.begin(first);
    allocator_.define_at(first++, place(position));
    allocator_.end();
  }
  call(run_vector_loop, {as_argument(batch.loop), array, std::ssize(batch.arguments) * format.lanes});
}

}  // namespace spool::detail::native
