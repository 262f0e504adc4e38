// The adaptive integrator is written once, as templates over a Code. With Running it computes at once, in doubles. With
// Emitting it adds the same computation to the kernel IR, which is how it is exported as C.
//
// So its loops and branches are calls of the Code, and a value that changes is a Variable. Reading a Variable or an
// element gives a value only when that is stored as a Number, an Index or a Flag: `auto` would keep the place instead.
// In the IR both sides of && and || are computed.
#pragma once

#include <cmath>

#include "kernel/loops.hpp"

namespace spool::detail::ode {

using std::abs;
using std::isfinite;
using std::sqrt;

template <class A, class B>
requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
constexpr auto where(bool condition, A a, B b) { return condition ? a : b; }

/// These give `b` if either is NaN.
template <class A, class B>
auto larger(const A& a, const B& b) {
  return where(a > b, a, b);
}
template <class A, class B>
auto smaller(const A& a, const B& b) {
  return where(a < b, a, b);
}

inline constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Running {
 public:
  using Number = double;
  using Index = std::int64_t;
  using Flag = bool;
  using Array = double*;
  using Input = const double*;
  template <class T>
  using Variable = T;

  /// Arrays are taken from `memory`. Without any they are null, which serves to find out how much is needed.
  explicit Running(double* memory = nullptr) : memory_(memory) {}

  Array array(std::int64_t size) {
    const std::int64_t first = std::exchange(used_, used_ + size);
    return memory_ ? memory_ + first : nullptr;
  }
  /// Arrays that were taken after used() gave a number can be released by it.
  std::int64_t used() const { return used_; }
  void release(std::int64_t used) { used_ = used; }
  std::size_t bytes() const { return static_cast<std::size_t>(used_) * sizeof(double); }

  template <class T>
  static T variable(const char* /*name*/, std::type_identity_t<T> initial) {
    return initial;
  }
  static Number number(double x) { return x; }
  static Number number(Index x) { return static_cast<double>(x); }
  static Number number(Flag x) { return x ? 1 : 0; }
  static Index index(Number x) { return static_cast<Index>(x); }
  /// The inverse of number().
  template <class T>
  static void restore(T& variable, Number x) {
    variable = static_cast<T>(x);
  }

  template <class Body>
  static void loop(Index begin, Index end, const Body& body) {
    for (Index i = begin; i < end; ++i) body(i);
  }
  template <class Body>
  static void loop(Index count, const Body& body) {
    loop(0, count, body);
  }
  template <class Body>
  static void when(Flag condition, const Body& body) {
    if (condition) body();
  }
  template <class Body, class Otherwise>
  static void when(Flag condition, const Body& body, const Otherwise& otherwise) {
    condition ? body() : otherwise();
  }
  template <class Condition, class Body>
  void while_loop(const Condition& condition, const Body& body) const {
    while (!fault_ && condition()) body();
  }

  /// After a failure the code runs on to its end, but takes no further turn of any while_loop().
  void fail_if(Flag condition, const char* pattern, Index first, Number second = 0) {
    if (condition) note({pattern, first, static_cast<std::int64_t>(second)});
  }
  void note(const Fault& fault) {
    if (fault && !fault_) fault_ = fault;
  }
  const Fault& fault() const { return fault_; }

 private:
  double* memory_;
  std::int64_t used_ = 0;
  Fault fault_;
};

class Emitting {
 public:
  using Number = ir::Value;
  using Index = ir::Value;
  using Flag = ir::Value;
  using Array = ir::Array;
  using Input = ir::Array;
  template <class T>
  using Variable = ir::Reference;

  explicit Emitting(ir::Builder& code) : code_(code) {}

  Array array(std::int64_t size) { return code_.local("work", float64, std::max<std::int64_t>(size, 1)); }

  /// A loop's body is built once, so its arrays are never taken twice.
  static std::int64_t used() { return 0; }
  static void release(std::int64_t /*used*/) {}

  template <class T>
  ir::Reference variable(const char* name, const ir::Value& initial) {
    return code_.variable(name, std::is_same_v<T, std::int64_t> ? ir::kIndex : ir::Type(dtype_of<T>), initial);
  }
  Number number(const ir::Value& x) const { return x.is_literal() ? code_.typed(float64, x) : cast(x, float64); }
  static Index index(const Number& x) { return cast(cast(x, int64), ir::kIndex); }
  static void restore(const ir::Reference& variable, const Number& x) {
    const ir::Type type = ir::Value(variable).type();
    variable = type.is_index ? index(x) : cast(x, type);
  }

  void loop(const Index& begin, const Index& end, ir::Builder::LoopBody body) { code_.loop("i", begin, end, body); }
  void loop(const Index& count, ir::Builder::LoopBody body) { code_.loop("i", count, body); }
  void when(const Flag& condition, ir::Builder::Body body, ir::Builder::Body otherwise = {}) {
    code_.when(condition, body, otherwise);
  }
  void while_loop(FunctionRef<Flag()> condition, ir::Builder::Body body) { code_.while_loop(condition, body); }
  /// Exported C gives only a status, so the numbers are left for dead code to remove.
  void fail_if(const Flag& condition, const char* pattern, const Index& /*first*/, const Number& /*second*/ = 0) {
    code_.fail_if(condition, ir::Status::no_convergence, pattern);
  }

 private:
  ir::Builder& code_;
};

/// Variables of each kind.
template <class Code>
using NumberVariable = typename Code::template Variable<double>;
template <class Code>
using IndexVariable = typename Code::template Variable<std::int64_t>;
template <class Code>
using FlagVariable = typename Code::template Variable<bool>;

template <class Code>
NumberVariable<Code> new_number(Code& code, const char* name, const typename Code::Number& initial = 0) {
  return code.template variable<double>(name, initial);
}
template <class Code>
IndexVariable<Code> new_index(Code& code, const char* name, const typename Code::Index& initial = 0) {
  return code.template variable<std::int64_t>(name, initial);
}
template <class Code>
FlagVariable<Code> new_flag(Code& code, const char* name, const typename Code::Flag& initial = false) {
  return code.template variable<bool>(name, initial);
}

template <class Code>
void copy_numbers(Code& code, typename Code::Input from, typename Code::Array to, std::int64_t count) {
  code.loop(count, [&](typename Code::Index i) { to[i] = from[i]; });
}

template <class Code>
void fill_numbers(Code& code, typename Code::Array to, std::int64_t count, double value) {
  code.loop(count, [&](typename Code::Index i) { to[i] = value; });
}

/// Changes each element by a few times `factor` of itself. The multiples differ, so that they seldom cancel.
template <class Code>
void nudge_numbers(Code& code, typename Code::Array x, std::int64_t count, typename Code::Number factor) {
  code.loop(count, [&](typename Code::Index i) { x[i] *= 1 + factor * code.number(1 + i % 3); });
}

/// The largest magnitude of `element(i)` for i below `count`. NaN if one of them is not finite.
template <class Code, class Element>
typename Code::Number largest(Code& code, std::int64_t count, const Element& element) {
  NumberVariable<Code> most = new_number(code, "most"), total = new_number(code, "total");
  code.loop(count, [&](typename Code::Index i) {
    const typename Code::Number size = abs(element(i));
    most = larger(size, most);
    total += size;
  });
  return most + (total - total);
}

}  // namespace spool::detail::ode
