// The inside of a Real.
#pragma once

#include <spool/real.hpp>

namespace spool::detail {

struct RealAccess {
  /// NaN for a value that is being traced.
  static double number(const Real& x) { return x.value_; }
  static std::uint64_t key(const Real& x) { return x.key_; }
  static Real make(double number, std::uint64_t key) { return {number, key}; }
};

}  // namespace spool::detail
