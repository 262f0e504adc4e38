// The inside of a Real.
#pragma once

#include <spool/real.hpp>

#include "dispatch/keys.hpp"

namespace spool::detail {

struct RealAccess {
  /// NaN for a value that is being traced.
  static double number(const Real& x) { return x.value_; }
  static std::uint64_t key(const Real& x) { return x.key_; }
  static Real make(double number, std::uint64_t key) { return {number, key}; }
};

/// The key for a Real that no tape of this thread tracks. It is 0, unless the Real must carry a mark so that another
/// thread's tape can reject it.
inline std::uint64_t marked_key(const ThreadMark& mark) {
  return mark.latest() == 0 ? 0 : KeyRange::with_mark(mark) | kMarked;
}

}  // namespace spool::detail
