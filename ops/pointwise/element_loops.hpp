// Loops over a definition's function of single elements.
#pragma once

#include "pointwise/family.hpp"

namespace spool::detail {

// `Value` is a lambda's type: with no captures, it is all that a loop needs.
template <class Value, class T, class... Others>
bool loop_of(const void* const* inputs, void* output, std::int64_t count, unsigned repeated) {
  const auto body = [](T x, Others... others) { return static_cast<T>(Value()(x, others...)); };
  return element_loop<T, T, Others...>(body, inputs, output, count, repeated);
}

template <class Value, class T>
constexpr Loop loop_for() {
  if constexpr (std::is_invocable_v<Value, T>)
    return loop_of<Value, T>;
  else
    return loop_of<Value, T, T>;
}

template <class D>
struct ValueOf {
  template <class... Inputs>
  requires(sizeof...(Inputs) == D::info.arity) auto operator()(Inputs... x) const { return D::value(x...); }
};

}  // namespace spool::detail
