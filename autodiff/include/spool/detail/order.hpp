// How many times a scalar can be differentiated, which is how many steps of refinement make a solution's derivatives
// exact.
#pragma once

#include <spool/dual.hpp>

SPOOL_API_BEGIN
namespace spool::detail {

/// A bound for Reals, from this thread's tapes and transforms. It is at least 1.
int max_order_of_reals();

template <class S>
int max_order() {
  if constexpr (std::is_floating_point_v<S>)
    return 0;
  else if constexpr (std::is_same_v<S, Real>)
    return max_order_of_reals();
  else
    return 1 + max_order<std::remove_cvref_t<decltype(S().value())>>();
}

}  // namespace spool::detail
SPOOL_API_END
