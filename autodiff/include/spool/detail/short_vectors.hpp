// The vector extensions of GCC and Clang, for a Dual's lanes. At -O2, compilers leave a plain loop over an odd number
// of lanes scalar.
#pragma once

#include <spool/detail/compiler.h>

#include <cstddef>

#define SPOOL_UNROLL _Pragma("GCC unroll 16")

SPOOL_API_BEGIN
namespace spool::detail {

#ifdef __AVX__
constexpr std::size_t kVectorBytes = 32;
#else
constexpr std::size_t kVectorBytes = 16;
#endif

/// `Width` numbers with elementwise arithmetic. It is a power of two.
template <class T, std::size_t Width>
struct ShortVector {
  using Type [[gnu::vector_size(Width * sizeof(T))]] = T;
};
template <class T>
struct ShortVector<T, 1> {
  using Type = T;
};

}  // namespace spool::detail
SPOOL_API_END
