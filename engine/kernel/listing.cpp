// The IR as text for people.
#include "kernel/evaluate.hpp"
#include "kernel/ir.hpp"
#include "runtime/text.hpp"

namespace spool::detail::ir {
namespace {

class Listing {
 public:
  explicit Listing(const Function& function) : function_(function), numbers_(function.size()) {}

  std::string str() && {
    for (BufferId b = 0; b < function_.buffers.size(); ++b) {
      const Buffer& buffer = function_.buffers[b];
      if (!buffer.is_argument()) line(text("{}: {}[{}]", buffer_name(b), to_string(buffer.type), buffer.size));
    }
    for (Id id = 0; id < function_.size(); ++id) add(id);
    return std::move(lines_);
  }

 private:
  void line(const std::string& words) { lines_.append(2 * depth_, ' ').append(words) += '\n'; }

  std::string buffer_name(BufferId id) const {
    const Buffer& buffer = function_.buffers[id];
    if (buffer.is_argument()) return text("{}{}", buffer.kind == Buffer::Kind::input ? "in" : "out", buffer.position);
    return text("{}{}", buffer.kind == Buffer::Kind::constant ? "constant" : buffer.name ? buffer.name : "local", id);
  }

  std::string value(Id id) const {
    const Instruction& instruction = function_[id];
    if (instruction.opcode != Opcode::constant) return text("%{}", numbers_[id]);
    return visit(instruction.type.dtype, [&]<class T>(T) { return to_text(from_bits<T>(instruction.immediate)); });
  }

  std::string element(const Address& address) const {
    std::vector<std::string> terms;
    if (address.index != kNone)
      terms.push_back(value(address.index) + (address.stride == 1 ? "" : text(" * {}", address.stride)));
    if (address.offset != 0 || terms.empty()) terms.push_back(to_text(address.offset));
    return text("{}[{}]", buffer_name(address.buffer), join(terms, " + "));
  }

  void add(Id id) {
    const Instruction& instruction = function_[id];
    const Opcode opcode = instruction.opcode;
    if (opcode == Opcode::constant) return;
    if (!has_effect(opcode) || opcode == Opcode::for_) numbers_[id] = values_++;
    std::vector<std::string> operands;
    for_each_address(function_, instruction, [&](const Address& address) { operands.push_back(element(address)); });
    for (const Id operand : instruction.operands) {
      if (operand != kNone) operands.push_back(value(operand));
    }
    if (opcode == Opcode::else_ || opcode == Opcode::end) --depth_;
    line(describe(id, operands));
    if (is_loop(opcode) || opcode == Opcode::if_ || opcode == Opcode::else_) ++depth_;
  }

  std::string describe(Id id, const std::vector<std::string>& operands) const {
    const Instruction& instruction = function_[id];
    const std::int64_t number = instruction.immediate;
    const std::string_view name =
        instruction.opcode == Opcode::math ? instruction.function->name : to_string(instruction.opcode);
    switch (instruction.opcode) {
      case Opcode::note: return "; " + function_.notes[number];
      case Opcode::check: return text("fail if {}: \"{}\"", operands[0], function_.failures[number].pattern);
      case Opcode::call: return text("call {}({})", function_.calls[number].callee->name, join(operands));
      case Opcode::for_:
        return text("{}for {} in {}..{}", static_cast<LoopKind>(number) == LoopKind::parallel ? "parallel " : "",
                    value(id), operands[0], operands[1]);
      default: break;
    }
    if (has_effect(instruction.opcode)) return text("{}{}{}", name, operands.empty() ? "" : " ", join(operands));
    return text("{}: {} = {} {}", value(id), to_string(instruction.type), name, join(operands));
  }

  const Function& function_;
  /// Constants are printed where they are used, so the other values are numbered afresh.
  std::vector<Id> numbers_;
  Id values_ = 0;
  std::size_t depth_ = 0;
  std::string lines_;
};

}  // namespace

std::string to_string(const Function& function) { return Listing(function).str(); }

std::string to_string(Type type) { return type.is_index ? "index" : to_text(type.dtype); }

std::string_view to_string(Opcode opcode) {
  // clang-format off
  constexpr std::string_view kNames[] = {
      "constant", "load", "add", "subtract", "multiply", "divide", "remainder", "chain_multiply", "chain_divide",
      "absorbing_multiply", "bit_and", "bit_xor", "shift_right", "and", "or", "not", "negate", "abs", "math", "equal",
      "not_equal", "less", "less_equal", "select", "cast",
      "store", "check", "call", "note", "for", "if", "else", "while", "break_unless", "end"};
  // clang-format on
  static_assert(std::size(kNames) == static_cast<std::size_t>(Opcode::end) + 1);
  return kNames[static_cast<std::size_t>(opcode)];
}

}  // namespace spool::detail::ir
