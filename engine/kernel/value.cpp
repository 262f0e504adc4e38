#include "kernel/value.hpp"

#include "kernel/builder.hpp"
#include "runtime/text.hpp"

namespace spool::detail::ir {
namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();

const Value& typed_one(const Value& a, const Value& b) {
  if (a.is_literal() && b.is_literal()) fail("kernel IR: neither {} nor {} has a type", a.literal(), b.literal());
  return a.is_literal() ? b : a;
}

Value unary(Opcode opcode, const Value& x, const MathFunction* function = nullptr) {
  return typed_one(x, x).code().add({opcode, x.type(), {x.id(), kNone, kNone}, 0, function});
}

Value binary(Opcode opcode, const Value& a, const Value& b, const MathFunction* function = nullptr) {
  Builder& code = typed_one(a, b).code();
  const Type type = typed_one(a, b).type();
  return code.add({opcode,
                   is_comparison(opcode) ? Type(boolean) : type,
                   {code.typed(type, a).id(), code.typed(type, b).id(), kNone},
                   0,
                   function});
}

bool holds_floats(const Value& x) { return is_float(x.type().dtype); }

}  // namespace

Type Value::type() const { return (*code_)[id_].type; }

Reference::operator Value() const { return code_->load(address_); }
void Reference::operator=(const Value& value) const { code_->store(address_, value); }
void Reference::operator+=(const Value& value) const { *this = *this + value; }
void Reference::operator-=(const Value& value) const { *this = *this - value; }
void Reference::operator*=(const Value& value) const { *this = *this * value; }
void Reference::operator/=(const Value& value) const { *this = *this / value; }

Array Array::operator+(const Value& elements) const { return {buffer_, offset_ + elements}; }
Value Array::operator-(const Array& other) const { return offset_ - other.offset_; }
Reference Array::operator[](const Value& index) const { return *(*this + index); }
Reference Array::operator*() const { return {code(), address()}; }
DType Array::dtype() const { return code().buffer(buffer_).type.dtype; }

// Constant terms and factors move into the address, where they cost nothing, and where equal elements look equal.
Address Array::address() const {
  const Builder& builder = code();
  Address address{buffer_, offset_.id(), 1, 0};
  while (builder[address.index].opcode != Opcode::constant) {
    const Instruction& outer = builder[address.index];
    if (outer.opcode != Opcode::add && outer.opcode != Opcode::subtract && outer.opcode != Opcode::multiply)
      return address;
    const int side = builder[outer.operands[0]].opcode == Opcode::constant ? 0 : 1;
    if (builder[outer.operands[side]].opcode != Opcode::constant) return address;
    const std::int64_t number = builder[outer.operands[side]].immediate;
    const bool subtracts = outer.opcode == Opcode::subtract;
    if (outer.opcode == Opcode::multiply) {
      address.stride *= number;
    } else {
      address.offset += (subtracts && side == 1 ? -number : number) * address.stride;
      if (subtracts && side == 0) address.stride = -address.stride;
    }
    address.index = outer.operands[1 - side];
  }
  return {buffer_, kNone, 0, address.offset + builder[address.index].immediate * address.stride};
}

Value operator+(const Value& a, const Value& b) { return binary(Opcode::add, a, b); }
Value operator-(const Value& a, const Value& b) { return binary(Opcode::subtract, a, b); }
Value operator*(const Value& a, const Value& b) { return binary(Opcode::multiply, a, b); }
Value operator/(const Value& a, const Value& b) { return binary(Opcode::divide, a, b); }
Value operator%(const Value& a, const Value& b) { return binary(Opcode::remainder, a, b); }
Value operator&(const Value& a, const Value& b) { return binary(Opcode::bit_and, a, b); }
Value operator^(const Value& a, const Value& b) { return binary(Opcode::bit_xor, a, b); }
Value operator>>(const Value& a, const Value& places) { return binary(Opcode::shift_right, a, places); }
Value operator-(const Value& x) { return holds_floats(x) ? unary(Opcode::negate, x) : 0 - x; }

Value operator==(const Value& a, const Value& b) { return binary(Opcode::equal, a, b); }
Value operator!=(const Value& a, const Value& b) { return binary(Opcode::not_equal, a, b); }
Value operator<(const Value& a, const Value& b) { return binary(Opcode::less, a, b); }
Value operator<=(const Value& a, const Value& b) { return binary(Opcode::less_equal, a, b); }
Value operator>(const Value& a, const Value& b) { return b < a; }
Value operator>=(const Value& a, const Value& b) { return b <= a; }
Value operator&&(const Value& a, const Value& b) { return binary(Opcode::logical_and, a, b); }
Value operator||(const Value& a, const Value& b) { return binary(Opcode::logical_or, a, b); }
Value operator!(const Value& x) { return unary(Opcode::logical_not, x); }

Value where(const Value& condition, const Value& a, const Value& b) {
  Builder& code = typed_one(a, b).code();
  const Type type = typed_one(a, b).type();
  return code.add({Opcode::select,
                   type,
                   {code.typed(boolean, condition).id(), code.typed(type, a).id(), code.typed(type, b).id()}});
}

Value cast(const Value& x, Type type) {
  if (x.type() == type) return x;
  return type == boolean ? x != 0 : x.code().add({Opcode::cast, type, {x.id(), kNone, kNone}});
}

Value chain_mul(const Value& a, const Value& b) {
  return holds_floats(typed_one(a, b)) ? binary(Opcode::chain_multiply, a, b) : a * b;
}

Value chain_div(const Value& a, const Value& b) { return binary(Opcode::chain_divide, a, b); }
Value absorbing_mul(const Value& a, const Value& b) { return binary(Opcode::absorbing_multiply, a, b); }

Value abs(const Value& x) { return holds_floats(x) ? unary(Opcode::abs, x) : where(x < 0, -x, x); }

// nearbyint would follow the rounding mode.
Value round(const Value& x) {
  const Value away = math("round", x);
  return where(abs(away - x) == 0.5, 2 * math("round", x / 2), away);
}

Value isnan(const Value& x) { return x != x; }
Value isinf(const Value& x) { return abs(x) == kInfinite; }
Value isfinite(const Value& x) { return abs(x) < kInfinite; }

Value math(std::string_view name, const Value& x) { return unary(Opcode::math, x, &math_function(name)); }
Value math(std::string_view name, const Value& a, const Value& b) { return math(math_function(name), a, b); }
Value math(const MathFunction& function, const Value& a, const Value& b) {
  return binary(Opcode::math, a, b, &function);
}

Value named(const char* name, const Value& x) {
  x.code().annotate(x, name, nullptr);
  return x;
}

}  // namespace spool::detail::ir
