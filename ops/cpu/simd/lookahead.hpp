// Fetching a block of a matrix a few cache lines at a time, so that memory and arithmetic overlap.
#pragma once

#include "cpu/simd/tile.hpp"

namespace spool::detail::SPOOL_ISA {

class Lookahead {
 public:
  static constexpr Index kLine = 64;

  /// Has nothing to fetch.
  SPOOL_INLINE Lookahead() = default;
  /// The block is `runs` stretches of `run_bytes`, which start `run_step` bytes apart. It is spread over `turns`.
  SPOOL_INLINE Lookahead(const void* start, Index runs, Index run_bytes, Index run_step, Index turns)
      : run_(static_cast<const char*>(start)),
        runs_(runs),
        run_bytes_(run_bytes),
        run_step_(run_step),
        lines_(round_up(runs * round_up(run_bytes, kLine) / kLine, turns) / turns) {}

  SPOOL_INLINE void take_turn() {
    for (Index left = lines_; left > 0 && runs_ > 0;) {
      const Index end = smaller(done_ + left * kLine, run_bytes_);
      Index at = done_;
      for (; at < end; at += kLine, --left) __builtin_prefetch(run_ + at, 0, 2);
      done_ = at < run_bytes_ ? at : 0;
      if (done_ == 0 && --runs_ > 0) run_ += run_step_;
    }
  }

 private:
  const char* run_ = nullptr;
  Index runs_ = 0, run_bytes_ = 0, run_step_ = 0;
  /// How many to fetch in a turn.
  Index lines_ = 0;
  /// The bytes of the current run that have been asked for.
  Index done_ = 0;
};

}  // namespace spool::detail::SPOOL_ISA
