#include "kernel/builder.hpp"

#include <utility>

#include "kernel/dead_code.hpp"
#include "kernel/evaluate.hpp"
#include "kernel/simplify.hpp"
#include "runtime/text.hpp"

namespace spool::detail::ir {
namespace {

// The fields that decide an instruction's value, with the operands of a commutative one in order.
auto expression_of(const Instruction& instruction) {
  const auto [a, b, c] = instruction.operands;
  const Opcode opcode = instruction.opcode;
  const bool swaps = b < a && (opcode == Opcode::add || opcode == Opcode::multiply || opcode == Opcode::equal);
  return std::tuple(opcode, instruction.type.dtype, instruction.type.is_index, swaps ? b : a, swaps ? a : b, c,
                    instruction.immediate, reinterpret_cast<std::uintptr_t>(instruction.function));
}

std::size_t hash_of(const Instruction& instruction) {
  std::uint64_t hash = 0;
  const auto mix = [&](auto field) {
    hash = (hash ^ hash >> 32 ^ static_cast<std::uint64_t>(field)) * 0x9E3779B97F4A7C15;
  };
  std::apply([&](auto... fields) { (mix(fields), ...); }, expression_of(instruction));
  return hash ^ hash >> 32;
}

auto element_of(const Address& address) { return std::tuple(address.index, address.stride, address.offset); }

}  // namespace

Array Builder::add_buffer(Buffer buffer) {
  memory_.push_back({.frozen = buffer.kind == Buffer::Kind::input || buffer.kind == Buffer::Kind::constant});
  function_.buffers.push_back(std::move(buffer));
  return {static_cast<BufferId>(memory_.size() - 1), index(0)};
}

Array Builder::input(std::size_t position, DType dtype) { return add_buffer({Buffer::Kind::input, dtype, position}); }

Array Builder::output(std::size_t position, DType dtype) { return add_buffer({Buffer::Kind::output, dtype, position}); }

Array Builder::local(const char* name, Type type, std::int64_t size) {
  return add_buffer({.kind = Buffer::Kind::local, .type = type, .size = size, .name = name});
}

Array Builder::constants(DType dtype, std::int64_t size, std::shared_ptr<const void> data) {
  return add_buffer({.kind = Buffer::Kind::constant, .type = dtype, .size = size, .data = std::move(data)});
}

Reference Builder::variable(const char* name, Type type, const Value& initial) {
  Reference element = *local(name, type, 1);
  element = initial;
  return element;
}

bool Builder::gives_structural_zero(const Instruction& instruction) const {
  if (!is_float(instruction.type.dtype)) return false;
  const auto is_zero = [&](int i) -> bool { return structural_zeros_[instruction.operands[i]]; };
  switch (instruction.opcode) {
    case Opcode::constant: return from_bits<double>(instruction.immediate) == 0;
    case Opcode::add:
    case Opcode::subtract: return is_zero(0) && is_zero(1);
    case Opcode::multiply: return is_zero(0) || is_zero(1);
    case Opcode::negate:
    case Opcode::cast: return is_zero(0);
    default: return false;
  }
}

Id Builder::append(const Instruction& instruction) {
  structural_zeros_.push_back(gives_structural_zero(instruction));
  function_.instructions.push_back(instruction);
  regions_.push_back(instruction.opcode == Opcode::constant ? 0 : region_);
  return function_.size() - 1;
}

Value Builder::merged(const Instruction& instruction) {
  const std::size_t hash = hash_of(instruction);
  const auto is_equal = [&](std::size_t i) {
    return expression_of(function_[latest_[i]]) == expression_of(instruction);
  };
  if (const auto found = expressions_.find(hash, is_equal)) {
    if (!is_open_[regions_[latest_[*found]]]) latest_[*found] = append(instruction);
    return {*this, latest_[*found]};
  }
  expressions_.add(hash, latest_.size());
  return {*this, latest_.emplace_back(append(instruction))};
}

Value Builder::constant(Type type, std::int64_t bits) {
  return merged({.opcode = Opcode::constant, .type = type, .immediate = bits});
}

Value Builder::add(const Instruction& instruction) {
  const std::optional<Value> simpler = simplify(*this, instruction);
  return simpler ? *simpler : merged(instruction);
}

Value Builder::typed(Type type, const Value& value) {
  if (value.is_literal())
    return constant(type, visit(type.dtype, [&]<class T>(T) { return to_bits(convert<T>(value.literal())); }));
  if (value.type() != type) fail("kernel IR: expected {}, but got {}", to_string(type), to_string(value.type()));
  return value;
}

std::optional<std::int64_t> Builder::known_integer(const Value& value) const {
  const Instruction& instruction = function_[value.id()];
  return instruction.opcode == Opcode::constant ? std::optional(instruction.immediate) : std::nullopt;
}

Value Builder::load(const Address& address) {
  const Buffer& from = buffer(address.buffer);
  if (from.kind == Buffer::Kind::constant && address.index == kNone) {
    return constant(from.type, visit(from.type.dtype, [&]<class T>(T) {
                      return to_bits(static_cast<const T*>(from.data.get())[address.offset]);
                    }));
  }
  Memory& memory = memory_[address.buffer];
  if (const auto found = memory.known.find(element_of(address)); found != memory.known.end()) {
    // What was true before a loop began may have been changed by an earlier iteration.
    const Contents& contents = found->second;
    if (is_open_[contents.region] && (memory.frozen || contents.region >= innermost_loop_))
      return {*this, contents.value};
  }
  memory.last_read = append({.opcode = Opcode::load, .type = from.type, .address = address});
  memory.known[element_of(address)] = {memory.last_read, region_, kNone};
  return {*this, memory.last_read};
}

void Builder::store(const Address& address, const Value& value) {
  Memory& memory = memory_[address.buffer];
  if (memory.frozen) fail("kernel IR: a store to buffer {}, which is read-only", address.buffer);
  if (const auto found = memory.known.find(element_of(address)); found != memory.known.end()) {
    const Contents& before = found->second;
    if (before.store != kNone && before.region == region_ && before.store > std::max(memory.last_read, last_break_))
      overwritten_.push_back(before.store);
  }
  // An address with an index could be any element.
  memory.known.erase(memory.known.begin(),
                     address.index == kNone
                         ? memory.known.lower_bound({kNone, 0, std::numeric_limits<std::int64_t>::min()})
                         : memory.known.end());
  const Type type = buffer(address.buffer).type;
  const Id stored = typed(type, value).id();
  const Id id = append({.opcode = Opcode::store, .type = type, .operands = {stored, kNone, kNone}, .address = address});
  memory.known[element_of(address)] = {stored, region_, id};
}

void Builder::within_region(bool repeats, Body body) {
  const RegionId outer = std::exchange(region_, static_cast<RegionId>(is_open_.size()));
  const RegionId outer_loop = std::exchange(innermost_loop_, repeats ? region_ : innermost_loop_);
  is_open_.push_back(true);
  body();
  is_open_[region_] = false;
  region_ = outer;
  innermost_loop_ = outer_loop;
}

void Builder::counted_loop(const char* name, const Value& begin, const Value& end, LoopKind kind, bool may_unroll,
                           LoopBody body) {
  const Value from = typed(kIndex, begin), to = typed(kIndex, end);
  const std::optional<std::int64_t> first = known_integer(from), past = known_integer(to);
  if (first && past && (*past - *first <= 1 || (may_unroll && *past - *first <= unroll_budget_))) {
    if (*past - *first > 1) unroll_budget_ -= *past - *first;
    for (std::int64_t i = *first; i < *past; ++i) body(index(i));
    return;
  }
  within_region(true, [&] {
    body({*this, append({.opcode = Opcode::for_,
                         .type = kIndex,
                         .operands = {from.id(), to.id(), kNone},
                         .immediate = static_cast<std::int64_t>(kind),
                         .name = name})});
  });
  append({Opcode::end});
}

void Builder::loop(const char* name, const Value& begin, const Value& end, LoopBody body) {
  counted_loop(name, begin, end, LoopKind::sequential, true, body);
}

void Builder::parallel_loop(const char* name, std::int64_t count, LoopBody body) {
  counted_loop(name, 0, index(count), LoopKind::parallel, true, body);
}

void Builder::parallel_loop(const char* name, const Value& begin, const Value& end, LoopBody body) {
  counted_loop(name, begin, end, LoopKind::parallel, false, body);
}

void Builder::rolled_loop(const char* name, std::int64_t count, LoopBody body) {
  counted_loop(name, 0, index(count), LoopKind::sequential, false, body);
}

void Builder::while_loop(FunctionRef<Value()> condition, Body body) {
  append({Opcode::while_});
  within_region(true, [&] {
    const Id holds = typed(boolean, condition()).id();
    last_break_ = append({.opcode = Opcode::break_unless, .operands = {holds, kNone, kNone}});
    body();
  });
  append({Opcode::end});
}

void Builder::branch(const Value& condition, bool rare, Body body, Body otherwise) {
  const Value holds = typed(boolean, condition);
  if (const std::optional<std::int64_t> known = known_integer(holds)) {
    if (const Body taken = *known != 0 ? body : otherwise) taken();
    return;
  }
  append({.opcode = Opcode::if_, .operands = {holds.id(), kNone, kNone}, .immediate = rare ? 1 : 0});
  within_region(false, body);
  if (otherwise) {
    append({Opcode::else_});
    within_region(false, otherwise);
  }
  append({Opcode::end});
}

void Builder::when(const Value& condition, Body body, Body otherwise) { branch(condition, false, body, otherwise); }

void Builder::rarely(const Value& condition, Body body) {
  const std::int64_t budget = std::exchange(unroll_budget_, 0);
  branch(condition, true, body, {});
  unroll_budget_ = budget;
}

bool Builder::fail_if(const Value& condition, Status status, const char* pattern, const Value& first,
                      const Value& second) {
  const Value holds = typed(boolean, condition);
  if (known_integer(holds) == 0) return true;
  const auto number = [&](const Value& x) { return (x.is_literal() ? typed(int64, x) : cast(x, int64)).id(); };
  append({.opcode = Opcode::check,
          .operands = {holds.id(), number(first), number(second)},
          .immediate = std::ssize(function_.failures)});
  function_.failures.push_back({status, pattern, origin_});
  return !known_integer(holds);
}

void Builder::fail_with_message(const Value& condition, Status status, std::string_view message) {
  const std::size_t before = function_.failures.size();
  const auto pattern = std::make_shared<const std::string>(as_pattern(message));
  fail_if(condition, status, pattern->c_str());
  if (function_.failures.size() > before) function_.failures.back().owner = pattern;
}

void Builder::call(std::shared_ptr<const Function> callee, std::span<const Array> inputs,
                   std::span<const Array> outputs) {
  std::vector<Address> arguments;
  for (const Buffer& parameter : callee->buffers) {
    if (!parameter.is_argument()) continue;
    const bool written = parameter.kind == Buffer::Kind::output;
    Memory& memory = memory_[arguments.emplace_back((written ? outputs : inputs)[parameter.position].address()).buffer];
    memory.last_read = function_.size();
    if (written) memory.known.clear();
  }
  append({.opcode = Opcode::call, .immediate = std::ssize(function_.calls)});
  function_.calls.push_back({std::move(callee), std::move(arguments)});
}

void Builder::note(std::string words) {
  append({.opcode = Opcode::note, .immediate = std::ssize(function_.notes)});
  function_.notes.push_back(std::move(words));
}

void Builder::annotate(const Value& value, const char* name, const char* source) {
  Instruction& instruction = function_.instructions[value.id()];
  if (!instruction.name) instruction.name = name;
  if (!instruction.source) instruction.source = source;
}

void Builder::name(const Array& array, const char* name) {
  if (!buffer(array.buffer()).name) buffer(array.buffer()).name = name;
}

Function Builder::finish(std::string name, std::string summary) && {
  function_.name = std::move(name);
  function_.summary = std::move(summary);
  remove_dead_code(function_, overwritten_);
  verify(function_);
  return std::move(function_);
}

}  // namespace spool::detail::ir
