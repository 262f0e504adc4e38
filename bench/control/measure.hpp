// The clock of the programs in this folder.
#pragma once

#include <chrono>
#include <cmath>

namespace spool::bench {

using Clock = std::chrono::steady_clock;

inline double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

/// A call may be too short to time alone, so this is the quickest of several runs of calls, each of at least 2 ms.
template <class Action>
double least_microseconds(const Action& action, int runs = 100) {
  double least = INFINITY;
  for (std::int64_t calls = 1; runs > 0;) {
    const Clock::time_point start = Clock::now();
    for (std::int64_t i = 0; i < calls; ++i) action();
    const double elapsed = microseconds_since(start);
    least = std::min(least, elapsed / static_cast<double>(calls));
    elapsed < 2000 ? calls *= 2 : --runs;
  }
  return least;
}

}  // namespace spool::bench
