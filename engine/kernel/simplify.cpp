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
    if (floats_ && (code_.zeros() != Zeros::exact || is_chain_rule(instruction_.opcode))) {
      if (const std::optional<Value> simpler = in_derivative()) return simpler;
    }
    switch (instruction_.opcode) {
      case Opcode::add: return sum();
      case Opcode::subtract:
        if (is(b_, 0)) return a_;
        return gives(b_, Opcode::negate) ? std::optional(a_ + operand_of(b_)) : std::nullopt;
      case Opcode::multiply: return gives(a_, Opcode::constant) ? product(b_, a_) : product(a_, b_);
      case Opcode::divide: return is(b_, 1) ? std::optional(a_) : std::nullopt;
      case Opcode::remainder: return is(b_, 1) ? std::optional(constant(0)) : std::nullopt;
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

  bool is_zero(const Value& x) const { return is(x, 0) || is(x, -0.0); }
  bool is_finite_constant(const Value& x) const {
    return gives(x, Opcode::constant) && std::isfinite(from_bits<double>(code_[x.id()].immediate));
  }

  // The identities that are not exact: they may change the sign of a zero, or give zero for 0 · ∞. A negation moves
  // outward, until an addition absorbs it.
  std::optional<Value> in_derivative() const {
    const bool is_negated = gives(a_, Opcode::negate);
    const bool has_zero_factor = code_.is_structural_zero(a_) || (b_.id() != kNone && code_.is_structural_zero(b_));
    switch (instruction_.opcode) {
      case Opcode::add: return is_zero(a_) ? std::optional(b_) : is_zero(b_) ? std::optional(a_) : std::nullopt;
      case Opcode::subtract:
        if (is_zero(b_)) return a_;
        if (is_zero(a_)) return -b_;
        return is_negated ? std::optional(-(operand_of(a_) + b_)) : std::nullopt;
      case Opcode::multiply:
        return has_zero_factor && code_.zeros() == Zeros::structural ? std::optional(constant(0)) : std::nullopt;
      case Opcode::chain_multiply:
      case Opcode::absorbing_multiply:
        if (has_zero_factor) return constant(0);
        if (is_finite_constant(a_) && instruction_.opcode == Opcode::absorbing_multiply) return a_ * b_;
        if (gives(a_, Opcode::constant) && instruction_.opcode == Opcode::chain_multiply) return a_ * b_;
        if (is_finite_constant(b_)) return is_negated ? operand_of(a_) * -b_ : a_ * b_;
        return is_negated ? std::optional(-with_first_operand(operand_of(a_))) : std::nullopt;
      case Opcode::chain_divide:
        if (code_.is_structural_zero(a_)) return constant(0);
        if (gives(a_, Opcode::constant) || (is_finite_constant(b_) && !is_zero(b_))) return a_ / b_;
        return is_negated ? std::optional(-with_first_operand(operand_of(a_))) : std::nullopt;
      default: return std::nullopt;
    }
  }

  Value with_first_operand(const Value& x) const {
    Instruction changed = instruction_;
    changed.operands[0] = x.id();
    return code_.add(changed);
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
    // Such an x is 0, -0 or NaN, of which a finite factor can change only the sign.
    if (floats_ && code_.is_structural_zero(x) && is_finite_constant(factor))
      return code_[factor.id()].immediate < 0 ? -x : x;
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
  if (instruction.opcode != Opcode::select && !is_chain_rule(instruction.opcode) && is_known(instruction.operands[0]) &&
      is_known(instruction.operands[1]))
    return code.constant(instruction.type, folded_bits(code, instruction));
  return Identities(code, instruction).find();
}

}  // namespace spool::detail::ir
