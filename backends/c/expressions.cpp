#include "c/expressions.hpp"

#include "c/spelling.hpp"
#include "tensor/elements.hpp"

namespace spool::detail::c99 {

using ir::Id;
using ir::kNone;
using ir::Opcode;

Expressions::Expressions(Unit& unit, const ir::Function& function, const ir::Scopes& scopes, const Frame& frame)
    : unit_(unit),
      function_(function),
      frame_(frame),
      inline_(function.size()),
      uses_(function.size()),
      values_(function.size()),
      buffers_(frame.arguments) {
  choose_inline_values(scopes);
}

// This goes backward, because where a value is read depends on whether its users are inline.
void Expressions::choose_inline_values(const ir::Scopes& scopes) {
  std::vector<Id> last_read(function_.size());
  for (Id id = function_.size(); id-- > 0;) {
    const ir::Instruction& instruction = function_[id];
    const Opcode opcode = instruction.opcode;
    if (!has_effect(opcode)) {
      if (!is_used(id)) continue;
      const bool is_free = opcode == Opcode::load || (instruction.type.is_index && opcode <= Opcode::multiply);
      const bool is_stale =
          opcode == Opcode::load && scopes.is_written_between(instruction.address.buffer, id, last_read[id]);
      const bool is_labelled = instruction.name || instruction.source;
      inline_[id] = opcode == Opcode::constant || (!is_stale && (is_free || uses_[id] == 1) && !is_labelled);
    }
    const auto read = [&](Id operand) {
      const Id until = scopes.needed_until(operand, inline_[id] ? last_read[id] : id);
      const bool repeats = until != (inline_[id] ? last_read[id] : id);
      uses_[operand] = std::min(2, uses_[operand] + (repeats ? 2 : inline_[id] ? uses_[id] : 1));
      last_read[operand] = std::max(last_read[operand], until);
    };
    // A status has no room for a fault's numbers.
    if (opcode == Opcode::check && !frame_.on_failure) {
      read(instruction.operands[0]);
      continue;
    }
    for_each_operand(function_, instruction, read);
    if (is_chain_rule(opcode)) read(instruction.operands[0]);
    if (opcode == Opcode::absorbing_multiply) read(instruction.operands[1]);
  }
}

bool Expressions::is_one_variable(ir::BufferId id) const {
  const ir::Buffer& buffer = function_.buffers[id];
  return buffer.is_variable() || (buffer.is_argument() && frame_.by_element);
}

std::string Expressions::position(const ir::Address& address) const {
  if (address.index == kNone) return to_text(address.offset);
  if (address.stride == 1 && address.offset == 0) return value(address.index);
  const std::int64_t step = std::abs(address.stride);
  const std::string term = address.stride == 1
                               ? value(address.index, Binding::sum)
                               : value(address.index, Binding::product) + (step == 1 ? "" : text(" * {}", step));
  if (address.stride < 0) return text("{} - {}", address.offset, term);
  return address.offset == 0 ? term : text("{} {} {}", term, address.offset < 0 ? "-" : "+", std::abs(address.offset));
}

std::string Expressions::element(const ir::Address& address) const {
  const std::string& name = buffers_[address.buffer];
  return is_one_variable(address.buffer) ? name : text("{}[{}]", name, position(address));
}

std::string Expressions::pointer(const ir::Address& address) const {
  const bool is_start = address.index == kNone && address.offset == 0 && !is_one_variable(address.buffer);
  return is_start ? buffers_[address.buffer] : "&" + element(address);
}

std::string Expressions::value(Id id, Binding context) const {
  if (!values_[id].empty()) return values_[id];
  const Expression whole = expression(id);
  return whole.binding < context ? text("({})", whole.text) : whole.text;
}

Expressions::Expression Expressions::infix(const ir::Instruction& instruction, std::string_view symbol,
                                           Binding binding) const {
  const auto [a, b, unused] = instruction.operands;
  const auto tighter = static_cast<Binding>(static_cast<int>(binding) + 1);
  // Compilers warn of && inside || without parentheses.
  const bool mixes = binding == Binding::logic && function_[a].opcode != instruction.opcode;
  const bool associates = instruction.type.is_index && instruction.opcode == Opcode::add;
  return {text("{} {} {}", value(a, mixes ? tighter : binding), symbol, value(b, associates ? binding : tighter)),
          binding};
}

Expressions::Expression Expressions::call(const std::string& function, const ir::Instruction& instruction) const {
  const auto [a, b, unused] = instruction.operands;
  return {text("{}({}{})", function, value(a), b == kNone ? "" : ", " + value(b)), Binding::primary};
}

Expressions::Expression Expressions::comparison(const ir::Instruction& instruction) const {
  constexpr const char* kSymbols[][2] = {{"==", "=="}, {"!=", "!="}, {"<", ">"}, {"<=", ">="}};
  const auto [a, b, unused] = instruction.operands;
  const bool flips = function_[a].opcode == Opcode::constant;
  const Binding context = function_[a].type == boolean ? Binding::primary : Binding::sum;
  return {text("{} {} {}", value(flips ? b : a, context),
               kSymbols[static_cast<int>(instruction.opcode) - static_cast<int>(Opcode::equal)][flips ? 1 : 0],
               value(flips ? a : b, context)),
          Binding::comparison};
}

Expressions::Expression Expressions::conversion(const ir::Instruction& instruction) const {
  const ir::Type from = function_[instruction.operands[0]].type, to = instruction.type;
  const bool may_not_fit = !is_float(to.dtype) && !to.is_index && !from.is_index &&
                           (is_float(from.dtype) || size_of(from.dtype) > size_of(to.dtype));
  if (may_not_fit) return call(unit_.integer_helper(Opcode::cast, from.dtype, to.dtype), instruction);
  return {text("({}){}", unit_.type_name(to), value(instruction.operands[0], Binding::primary)), Binding::unary};
}

Expressions::Expression Expressions::expression(Id id) const {
  const ir::Instruction& instruction = function_[id];
  const auto [a, b, c] = instruction.operands;
  const DType dtype = instruction.type.dtype;
  const std::string suffix = is_float(dtype) ? by_float_type<const char*>(dtype, "f", "") : "";
  const auto wrapping = [&] { return call(unit_.integer_helper(instruction.opcode, dtype, dtype), instruction); };
  const auto arithmetic = [&](std::string_view symbol, Binding binding) {
    return is_float(dtype) || instruction.type.is_index ? infix(instruction, symbol, binding) : wrapping();
  };
  switch (instruction.opcode) {
    case Opcode::constant: {
      std::string digits = literal(dtype, instruction.immediate);
      const bool is_prefixed = digits[0] == '-' || digits[0] == '(';
      return {std::move(digits), is_prefixed ? Binding::unary : Binding::primary};
    }
    case Opcode::load: return {element(instruction.address), Binding::primary};
    case Opcode::add: return arithmetic("+", Binding::sum);
    case Opcode::subtract: return arithmetic("-", Binding::sum);
    case Opcode::multiply: return arithmetic("*", Binding::product);
    case Opcode::divide: return arithmetic("/", Binding::product);
    case Opcode::remainder: return arithmetic("%", Binding::product);
    case Opcode::chain_multiply:
    case Opcode::chain_divide:
    case Opcode::absorbing_multiply: {
      const auto is_zero = [&](Id x) { return text("{} == 0.0{}", value(x, Binding::sum), suffix); };
      return {text("{} ? 0.0{} : {}",
                   is_zero(a) + (instruction.opcode == Opcode::absorbing_multiply ? " || " + is_zero(b) : ""), suffix,
                   infix(instruction, instruction.opcode == Opcode::chain_divide ? "/" : "*", Binding::product).text),
              Binding::choice};
    }
    case Opcode::bit_and: return {infix(instruction, "&", Binding::unary).text, Binding::choice};
    case Opcode::bit_xor: return {infix(instruction, "^", Binding::unary).text, Binding::choice};
    case Opcode::shift_right: return wrapping();
    case Opcode::logical_and: return infix(instruction, "&&", Binding::logic);
    case Opcode::logical_or: return infix(instruction, "||", Binding::logic);
    case Opcode::logical_not: return {"!" + value(a, Binding::primary), Binding::unary};
    case Opcode::negate: return {"-" + value(a, Binding::primary), Binding::unary};
    case Opcode::abs: return call("fabs" + suffix, instruction);
    case Opcode::math: return call(std::string(instruction.function->name) + suffix, instruction);
    case Opcode::select:
      return {text("{} ? {} : {}", value(a, Binding::logic), value(b, Binding::logic), value(c)), Binding::choice};
    case Opcode::cast: return conversion(instruction);
    default: return comparison(instruction);
  }
}

}  // namespace spool::detail::c99
