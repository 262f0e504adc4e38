#include "kernel/simplify.hpp"

#include "kernel/builder.hpp"
#include "kernel/evaluate.hpp"

namespace spool::detail::ir {
namespace {

// The instruction's operands are all constants. It is not a `select`.
std::int64_t folded_bits(const Builder& code, const Instruction& instruction) {
  const Instruction& first = code[instruction.operands[0]];
  return visit(first.type.dtype, [&]<class T>(T) -> std::int64_t {
    const T a = from_bits<T>(first.immediate);
    const T b = instruction.operands[1] == kNone ? T() : from_bits<T>(code[instruction.operands[1]].immediate);
    if (is_comparison(instruction.opcode)) return compare(instruction.opcode, a, b);
    if (instruction.opcode == Opcode::cast)
      return visit(instruction.type.dtype, [&]<class To>(To) { return to_bits(convert<To>(a)); });
    if constexpr (std::is_floating_point_v<T>) {
      if (instruction.opcode == Opcode::math) return to_bits((*instruction.function)(a, b));
    }
    return to_bits(evaluate(instruction.opcode, a, b));
  });
}

class Identities {
 public:
  Identities(Builder& code, const Instruction& instruction)
      : code_(code),
        instruction_(instruction),
        a_(code, instruction.operands[0]),
        b_(code, instruction.operands[1]),
        floats_(is_float(a_.type().dtype)) {}

  std::optional<Value> find() const {
    switch (instruction_.opcode) {
      case Opcode::add: return sum();
      case Opcode::subtract:
        if (is(b_, 0)) return a_;
        return gives(b_, Opcode::negate) ? std::optional(a_ + operand_of(b_)) : std::nullopt;
      case Opcode::multiply: return gives(a_, Opcode::constant) ? product(b_, a_) : product(a_, b_);
      case Opcode::divide: return is(b_, 1) ? std::optional(a_) : std::nullopt;
      case Opcode::remainder: return is(b_, 1) ? std::optional(constant(0)) : std::nullopt;
      case Opcode::chain_multiply:
        if (!gives(a_, Opcode::constant)) return std::nullopt;
        return is(a_, 0) || is(a_, -0.0) ? constant(0) : a_ * b_;
      case Opcode::negate:
      case Opcode::logical_not: return gives(a_, instruction_.opcode) ? std::optional(operand_of(a_)) : std::nullopt;
      case Opcode::logical_and: return connective(false);
      case Opcode::logical_or: return connective(true);
      case Opcode::equal:
      case Opcode::less_equal: return comparison(true);
      case Opcode::not_equal:
      case Opcode::less: return comparison(false);
      case Opcode::select: return selection();
      case Opcode::cast: return round_trip();
      default: return std::nullopt;
    }
  }

 private:
  bool gives(const Value& x, Opcode opcode) const { return code_[x.id()].opcode == opcode; }
  Value operand_of(const Value& x) const { return {code_, code_[x.id()].operands[0]}; }
  Value constant(double number) const { return code_.typed(instruction_.type, number); }

  // For floats this tells 0 from -0.
  bool is(const Value& x, double number) const {
    return gives(x, Opcode::constant) &&
           code_[x.id()].immediate == (floats_ ? to_bits(number) : static_cast<std::int64_t>(number));
  }

  std::optional<Value> sum() const {
    if (is(b_, -0.0)) return a_;
    if (is(a_, -0.0)) return b_;
    if (gives(b_, Opcode::negate)) return a_ - operand_of(b_);
    if (gives(a_, Opcode::negate)) return b_ - operand_of(a_);
    return std::nullopt;
  }

  std::optional<Value> product(const Value& x, const Value& factor) const {
    if (is(factor, 1)) return x;
    if (floats_ && is(factor, -1)) return -x;
    if (!floats_ && is(factor, 0)) return factor;
    return std::nullopt;
  }

  // `decisive` is the operand that settles the result: false for `and`, and true for `or`.
  std::optional<Value> connective(bool decisive) const {
    if (gives(a_, Opcode::constant)) return is(a_, decisive) ? a_ : b_;
    if (gives(b_, Opcode::constant)) return is(b_, decisive) ? b_ : a_;
    return a_.id() == b_.id() ? std::optional(a_) : std::nullopt;
  }

  std::optional<Value> comparison(bool holds_for_equals) const {
    return !floats_ && a_.id() == b_.id() ? std::optional(constant(holds_for_equals)) : std::nullopt;
  }

  std::optional<Value> selection() const {
    const Value otherwise(code_, instruction_.operands[2]);
    if (gives(a_, Opcode::constant)) return is(a_, 1) ? b_ : otherwise;
    return b_.id() == otherwise.id() ? std::optional(b_) : std::nullopt;
  }

  // A cast that only undoes a widening.
  std::optional<Value> round_trip() const {
    if (!gives(a_, Opcode::cast) || operand_of(a_).type() != instruction_.type) return std::nullopt;
    const DType narrow = instruction_.type.dtype, wide = a_.type().dtype;
    const bool lossless = is_float(narrow) == is_float(wide) && size_of(wide) >= size_of(narrow) && !a_.type().is_index;
    return lossless ? std::optional(operand_of(a_)) : std::nullopt;
  }

  Builder& code_;
  const Instruction& instruction_;
  Value a_, b_;
  bool floats_;
};

}  // namespace

std::optional<Value> simplify(Builder& code, const Instruction& instruction) {
  const auto is_known = [&](Id id) { return id == kNone || code[id].opcode == Opcode::constant; };
  if (instruction.opcode != Opcode::select && is_known(instruction.operands[0]) && is_known(instruction.operands[1]))
    return code.constant(instruction.type, folded_bits(code, instruction));
  return Identities(code, instruction).find();
}

}  // namespace spool::detail::ir
