// Sums and extremes along a row.
#pragma once

#include <spool/detail/pointwise/definitions.hpp>

#include "cpu/simd/math.hpp"

namespace spool::detail::SPOOL_ISA {

template <class Definition>
struct Folding {
  template <class T>
  SPOOL_INLINE Lanes<T> operator()(Lanes<T> a, Lanes<T> b) const {
    return Definition::value(a, b);
  }
};

struct Summing : Folding<pointwise::Add> {
  static constexpr double kIdentity = 0;
  static SPOOL_INLINE double scalar(double a, double b) { return a + b; }
};
struct Maximising : Folding<pointwise::Max> {
  static constexpr double kIdentity = -kInfinity;
  static SPOOL_INLINE double scalar(double a, double b) { return a > b || a != a ? a : b; }
};
struct Minimising : Folding<pointwise::Min> {
  static constexpr double kIdentity = kInfinity;
  static SPOOL_INLINE double scalar(double a, double b) { return a < b || a != a ? a : b; }
};

/// A maximum for which the sign of a zero does not matter.
struct Peaking : Maximising {
#ifdef SPOOL_NEON
  template <class T>
  SPOOL_INLINE Lanes<T> operator()(Lanes<T> a, Lanes<T> b) const {
    return neon::max(a.v, b.v);
  }
#endif
};

/// Folds the registers that `term(first, count)` gives over [0, length).
/// Each short run ends in a double, which keeps long float32 sums accurate.
template <class T, class How, class Term>
SPOOL_INLINE double fold_row(std::int64_t length, Term term) {
  constexpr std::int64_t kCount = Lanes<T>::kCount;
  constexpr std::int64_t kRun = 1024;
  const How combine;
  const Lanes<T> identity = How::kIdentity;
  double total = How::kIdentity;
  for (std::int64_t i = 0; i < length;) {
    const std::int64_t end = smaller(i + kRun, length);
    Lanes<T> parts[4] = {identity, identity, identity, identity};
    if (i + 4 * kCount <= end) {
      for (; i + 4 * kCount <= end; i += 4 * kCount) {
#pragma GCC unroll 4
        for (int j = 0; j < 4; ++j) parts[j] = combine(parts[j], term(i + j * kCount, kCount));
      }
      parts[0] = combine(combine(parts[0], parts[1]), combine(parts[2], parts[3]));
    }
    for (; i + kCount <= end; i += kCount) parts[0] = combine(parts[0], term(i, kCount));
    if (i < end) parts[0] = combine(parts[0], where(Mask<T>::first(end - i), term(i, end - i), identity));
    i = end;
    total = How::scalar(total, fold_lanes(parts[0], combine));
  }
  return total;
}

template <class How, class T>
SPOOL_INLINE double fold_row(const T* row, std::int64_t length) {
  return fold_row<T, How>(length, [&](std::int64_t i, std::int64_t count) { return Lanes<T>::load(row + i, count); });
}

}  // namespace spool::detail::SPOOL_ISA
