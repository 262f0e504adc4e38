// The one source of the training layer's hashes and shuffles.
#pragma once

#include <cstdint>

namespace spool::detail {

/// SplitMix64's mixing function. The standard library's shuffle and hash differ between implementations.
constexpr std::uint64_t mix_bits(std::uint64_t word) {
  word += 0x9e3779b97f4a7c15;
  word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
  word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
  return word ^ (word >> 31);
}

}  // namespace spool::detail
