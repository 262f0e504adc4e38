// Numbers and arrays whose operators add instructions to a Builder, so that an `emit` reads like the code that it
// builds.
#pragma once

#include <string_view>
#include <type_traits>

#include "kernel/ir.hpp"

namespace spool::detail::ir {

class Builder;

class Value {
 public:
  /// With this, a pointwise definition applied to Values builds its own formula.
  using Condition = Value;

  /// A literal, which takes the type of the value that it meets.
  template <class Number>
  requires std::is_arithmetic_v<Number> Value(Number number) : literal_(static_cast<double>(number)) {}
  Value(Builder& code, Id id) : code_(&code), id_(id) {}

  bool is_literal() const { return !code_; }
  double literal() const { return literal_; }

  /// These three are not for literals.
  Builder& code() const { return *code_; }
  Id id() const { return id_; }
  Type type() const;

 private:
  Builder* code_ = nullptr;
  Id id_ = kNone;
  double literal_ = 0;
};

/// An element of a buffer. Reading it is a load and assigning to it is a store, so keep what it holds now in a Value.
class Reference {
 public:
  Reference(Builder& code, const Address& address) : code_(&code), address_(address) {}
  Reference(const Reference&) = default;

  operator Value() const;
  void operator=(const Value& value) const;
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
  void operator=(const Reference& other) const { *this = Value(other); }
  void operator+=(const Value& value) const;
  void operator-=(const Value& value) const;
  void operator*=(const Value& value) const;
  void operator/=(const Value& value) const;

 private:
  Builder* code_;
  Address address_;
};

/// A pointer into a buffer.
class Array {
 public:
  Array(BufferId buffer, const Value& offset) : buffer_(buffer), offset_(offset) {}

  Array operator+(const Value& elements) const;
  /// The elements between two pointers into one buffer.
  Value operator-(const Array& other) const;
  Reference operator[](const Value& index) const;
  Reference operator*() const;

  Builder& code() const { return offset_.code(); }
  BufferId buffer() const { return buffer_; }
  DType dtype() const;
  Address address() const;

 private:
  BufferId buffer_;
  Value offset_;
};

// At least one operand of each of these is not a literal. Both sides of && and ||, and of where(), are always computed.
Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator/(const Value& a, const Value& b);
Value operator%(const Value& a, const Value& b);
Value operator&(const Value& a, const Value& b);
Value operator^(const Value& a, const Value& b);
Value operator>>(const Value& a, const Value& places);
Value operator-(const Value& x);

Value operator==(const Value& a, const Value& b);
Value operator!=(const Value& a, const Value& b);
Value operator<(const Value& a, const Value& b);
Value operator<=(const Value& a, const Value& b);
Value operator>(const Value& a, const Value& b);
Value operator>=(const Value& a, const Value& b);
Value operator&&(const Value& a, const Value& b);
Value operator||(const Value& a, const Value& b);
Value operator!(const Value& x);

Value where(const Value& condition, const Value& a, const Value& b);
Value cast(const Value& x, Type type);
Value chain_mul(const Value& a, const Value& b);
Value chain_div(const Value& a, const Value& b);
Value absorbing_mul(const Value& a, const Value& b);
Value abs(const Value& x);
/// With ties to even.
Value round(const Value& x);
Value isnan(const Value& x);
Value isinf(const Value& x);
Value isfinite(const Value& x);

/// A function of the C library, by its name for doubles.
Value math(std::string_view name, const Value& x);
Value math(std::string_view name, const Value& a, const Value& b);
/// Any other function, for a kernel that runs in this process.
Value math(const MathFunction& function, const Value& a, const Value& b);

inline Value floor(const Value& x) { return math("floor", x); }
inline Value sqrt(const Value& x) { return math("sqrt", x); }
inline Value exp(const Value& x) { return math("exp", x); }
inline Value expm1(const Value& x) { return math("expm1", x); }
inline Value log(const Value& x) { return math("log", x); }
inline Value log1p(const Value& x) { return math("log1p", x); }
inline Value sin(const Value& x) { return math("sin", x); }
inline Value cos(const Value& x) { return math("cos", x); }
inline Value tan(const Value& x) { return math("tan", x); }
inline Value tanh(const Value& x) { return math("tanh", x); }
inline Value erf(const Value& x) { return math("erf", x); }
inline Value erfc(const Value& x) { return math("erfc", x); }
inline Value tgamma(const Value& x) { return math("tgamma", x); }
inline Value log_gamma(const Value& x) { return math("lgamma", x); }
inline Value pow(const Value& a, const Value& b) { return math("pow", a, b); }
inline Value fmod(const Value& a, const Value& b) { return math("fmod", a, b); }

/// The same value, which printed code then keeps in a variable of this name.
Value named(const char* name, const Value& x);

}  // namespace spool::detail::ir
