// Vectors for a Dual's lanes. At -O2, compilers leave a plain loop over an odd number of lanes scalar.
#pragma once

#include <spool/detail/compiler.h>

#include <cstddef>

SPOOL_API_BEGIN
namespace spool::detail {

/// `Width` numbers with elementwise arithmetic. It is a power of two.
template <class T, std::size_t Width>
struct ShortVector {
  using Type SPOOL_VECTOR_OF(Width * sizeof(T)) = T;
};
template <class T>
struct ShortVector<T, 1> {
  using Type = T;
};

}  // namespace spool::detail
SPOOL_API_END
