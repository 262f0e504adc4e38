#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>

namespace spool::detail {

/// A set of input positions. The last bit stands for every later position too.
class InputSet {
 public:
  constexpr InputSet() = default;
  constexpr InputSet(std::initializer_list<unsigned> positions) {
    for (const unsigned position : positions) bits_ |= 1U << position;
  }
  static constexpr InputSet from(unsigned first) { return InputSet(~0U << first, Bits()); }
  static constexpr InputSet all() { return from(0); }

  constexpr bool has(std::size_t i) const { return (bits_ >> std::min<std::size_t>(i, 31) & 1U) != 0; }
  constexpr bool empty() const { return bits_ == 0; }

 private:
  struct Bits {};
  constexpr InputSet(unsigned bits, Bits) : bits_(bits) {}
  unsigned bits_ = 0;
};

}  // namespace spool::detail
