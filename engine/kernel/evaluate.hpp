// What each arithmetic instruction computes. Constant folding and the interpreter both use this, so they agree.
#pragma once

#include <bit>
#include <cmath>

#include "kernel/ir.hpp"
#include "tensor/elements.hpp"

namespace spool::detail::ir {

/// A constant's `immediate`: an integer itself, or the bits of a double, which holds any float exactly.
template <class T>
std::int64_t to_bits(T number) {
  if constexpr (std::is_floating_point_v<T>)
    return std::bit_cast<std::int64_t>(static_cast<double>(number));
  else
    return number;
}

template <class T>
T from_bits(std::int64_t bits) {
  if constexpr (std::is_floating_point_v<T>)
    return static_cast<T>(std::bit_cast<double>(bits));
  else
    return static_cast<T>(bits);
}

/// For the opcodes from `add` to `abs`. One that has a single operand ignores `b`.
template <class T>
SPOOL_ALWAYS_INLINE inline T evaluate(Opcode opcode, T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    switch (opcode) {
      case Opcode::add: return a + b;
      case Opcode::subtract: return a - b;
      case Opcode::multiply: return a * b;
      case Opcode::divide: return a / b;
      case Opcode::chain_multiply: return a == 0 ? 0 : a * b;
      case Opcode::chain_divide: return a == 0 ? 0 : a / b;
      case Opcode::absorbing_multiply: return a == 0 || b == 0 ? 0 : a * b;
      case Opcode::negate: return -a;
      default: return std::abs(a);
    }
  } else if constexpr (std::is_same_v<T, bool>) {
    return opcode == Opcode::logical_and ? a && b : opcode == Opcode::logical_or ? a || b : !a;
  } else {
    switch (opcode) {
      case Opcode::add: return wrapping_add(a, b);
      case Opcode::subtract: return wrapping_add(a, wrapping_multiply(b, T(-1)));
      case Opcode::multiply: return wrapping_multiply(a, b);
      // The processor traps on a divisor of 0, which folding may meet, and on the lowest integer over -1.
      case Opcode::divide: return b == 0 || b == -1 ? wrapping_multiply(a, b) : a / b;
      case Opcode::remainder: return b == 0 || b == -1 ? 0 : a % b;
      case Opcode::bit_and: return a & b;
      case Opcode::bit_xor: return a ^ b;
      default: return static_cast<T>(static_cast<std::uint64_t>(a) >> b);
    }
  }
}

template <class T>
SPOOL_ALWAYS_INLINE inline bool compare(Opcode opcode, T a, T b) {
  switch (opcode) {
    case Opcode::equal: return a == b;
    case Opcode::not_equal: return a != b;
    case Opcode::less: return a < b;
    default: return a <= b;
  }
}

}  // namespace spool::detail::ir
