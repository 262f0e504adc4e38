#pragma once

#include <spool/detail/compiler.h>

#include <cstdint>
#include <type_traits>

SPOOL_API_BEGIN
namespace spool::detail {

/// a + b and a · b, wrapping for integers.
template <class T>
constexpr T wrapping_add(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return a + b;
  return static_cast<T>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}
template <class T>
constexpr T wrapping_multiply(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return a * b;
  return static_cast<T>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

}  // namespace spool::detail
SPOOL_API_END
