// What every back end's reductions have in common.
#pragma once

#include <cstdint>
#include <limits>

namespace spool::detail {

enum class Fold { sum, product, max, min };

/// The total of no terms. An infinity saturates in an integer type.
constexpr double identity_of(Fold fold) {
  constexpr double kInfinite = std::numeric_limits<double>::infinity();
  return fold == Fold::sum ? 0 : fold == Fold::product ? 1 : fold == Fold::max ? -kInfinite : kInfinite;
}

/// Up to this many terms, a plain float32 sum is off by at most about two parts in a million.
inline constexpr std::int64_t kMaxPlainTerms = 64;

}  // namespace spool::detail
