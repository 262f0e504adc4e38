// A number that prints what is done to it. A pointwise definition, applied to Terms, gives its formula in C.
#pragma once

#include <optional>

#include "kernels/procedure.hpp"

namespace spool::detail::c99 {

class Term {
 public:
  /// It keeps the type of what was compared.
  using Condition = Term;

  /// A number in a definition, which takes the type of whatever it meets.
  Term(double number) : number_(number) {}
  /// A variable, an element or a literal.
  Term(DType dtype, const std::string& operand)
      : Term(dtype, operand, operand[0] == '-' || operand[0] == '(' ? Binding::unary : Binding::primary, {}) {}

  const std::string& str() const { return text_; }
  DType dtype() const { return dtype_.value_or(float64); }
  /// The calls of libm within it, innermost first.
  const Strings& calls() const { return calls_; }

  friend Term operator+(const Term& a, const Term& b) { return arithmetic(a, "+", "add", b, Binding::sum); }
  friend Term operator-(const Term& a, const Term& b) { return arithmetic(a, "-", "subtract", b, Binding::sum); }
  friend Term operator*(const Term& a, const Term& b) { return arithmetic(a, "*", "multiply", b, Binding::product); }
  friend Term operator/(const Term& a, const Term& b) { return arithmetic(a, "/", "divide", b, Binding::product); }
  friend Term operator-(const Term& x) { return is_float(x.dtype()) ? x.prefixed("-") : helper("negate", {x}); }

  friend Term operator==(const Term& a, const Term& b) { return comparison(a, "==", b); }
  friend Term operator!=(const Term& a, const Term& b) { return comparison(a, "!=", b); }
  friend Term operator<(const Term& a, const Term& b) { return comparison(a, "<", b); }
  friend Term operator<=(const Term& a, const Term& b) { return comparison(a, "<=", b); }
  friend Term operator>(const Term& a, const Term& b) { return comparison(a, ">", b); }
  friend Term operator>=(const Term& a, const Term& b) { return comparison(a, ">=", b); }
  friend Term operator||(const Term& a, const Term& b) { return infix(a, "||", b, Binding::logic); }
  friend Term operator&&(const Term& a, const Term& b) { return infix(a, "&&", b, Binding::logic); }
  friend Term operator!(const Term& x) { return x.prefixed("!"); }

  friend Term where(const Term& condition, const Term& a, const Term& b) {
    const DType dtype = a.dtype_ || b.dtype_ ? common_type(a, b) : condition.dtype();
    return {dtype,
            text("{} ? {} : {}", condition.within(Binding::logic, dtype), a.within(Binding::logic, dtype),
                 b.within(Binding::choice, dtype)),
            Binding::choice,
            {condition, a, b}};
  }
  friend Term abs(const Term& x) { return is_float(x.dtype()) ? libm("fabs", {x}) : helper("abs", {x}); }
  friend Term floor(const Term& x) { return libm("floor", {x}); }
  /// With ties to even. nearbyint would follow the rounding mode.
  friend Term round(const Term& x) {
    const Term away = libm("round", {x});
    return where(abs(away - x) == 0.5, 2 * libm("round", {x / 2}), away);
  }
  friend Term sqrt(const Term& x) { return libm("sqrt", {x}); }
  friend Term exp(const Term& x) { return libm("exp", {x}); }
  friend Term expm1(const Term& x) { return libm("expm1", {x}); }
  friend Term log(const Term& x) { return libm("log", {x}); }
  friend Term log1p(const Term& x) { return libm("log1p", {x}); }
  friend Term sin(const Term& x) { return libm("sin", {x}); }
  friend Term cos(const Term& x) { return libm("cos", {x}); }
  friend Term tanh(const Term& x) { return libm("tanh", {x}); }
  friend Term erf(const Term& x) { return libm("erf", {x}); }
  friend Term erfc(const Term& x) { return libm("erfc", {x}); }

  static Term libm(std::string_view function, const std::vector<Term>& x) {
    const DType dtype = common_type(x.front(), x.back());
    Term call(dtype, libm_call(function, dtype, join(spelt(x, dtype))), Binding::primary, x);
    call.calls_.push_back(call.text_);
    return call;
  }
  static Term helper(std::string_view name, const std::vector<Term>& x) {
    const DType dtype = common_type(x.front(), x.back());
    return {dtype, helper_call(name, dtype, spelt(x, dtype)), Binding::primary, x};
  }
  Term prefixed(std::string_view symbol) const {
    return {dtype(), text("{}{}", symbol, within(Binding::primary, dtype())), Binding::unary, {*this}};
  }

 private:
  /// C's precedence, loosest first.
  enum class Binding { choice, logic, comparison, sum, product, unary, primary };

  Term(DType dtype, std::string spelling, Binding binding, const std::vector<Term>& parts)
      : dtype_(dtype), text_(std::move(spelling)), binding_(binding) {
    for (const Term& part : parts) calls_.insert(calls_.end(), part.calls_.begin(), part.calls_.end());
  }

  static DType common_type(const Term& a, const Term& b) { return a.dtype_.value_or(b.dtype()); }

  /// As an operand that has to bind at least so tightly.
  std::string within(Binding least, DType dtype) const {
    if (!dtype_) return Term(dtype, literal(dtype, number_)).within(least, dtype);
    return binding_ < least ? text("({})", text_) : text_;
  }
  static Strings spelt(const std::vector<Term>& terms, DType dtype) {
    Strings spellings;
    for (const Term& term : terms) spellings.push_back(term.within(Binding::choice, dtype));
    return spellings;
  }

  static Term infix(const Term& a, std::string_view symbol, const Term& b, Binding binding) {
    const DType dtype = common_type(a, b);
    const auto tighter = static_cast<Binding>(static_cast<int>(binding) + 1);
    return {dtype, text("{} {} {}", a.within(binding, dtype), symbol, b.within(tighter, dtype)), binding, {a, b}};
  }
  static Term arithmetic(const Term& a, std::string_view symbol, std::string_view name, const Term& b,
                         Binding binding) {
    return is_float(common_type(a, b)) ? infix(a, symbol, b, binding) : helper(name, {a, b});
  }
  static Term comparison(const Term& a, std::string_view symbol, const Term& b) {
    const bool plainly_same = a.text_ == b.text_ && !is_float(a.dtype());
    return infix(a, symbol, plainly_same ? helper("itself", {b}) : b, Binding::comparison);
  }

  std::optional<DType> dtype_;
  double number_ = 0;
  std::string text_;
  Binding binding_ = Binding::primary;
  Strings calls_;
};

}  // namespace spool::detail::c99
