// The memory gauge of the benchmarks.
#pragma once

#include <fstream>
#include <spool/core.hpp>
#include <string>

namespace spool::bench {

/// The most that this process has had resident. getrusage() would also count the parent's memory from before the exec.
inline long long peak_bytes() {
  std::ifstream status("/proc/self/status");
  long long kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kibibytes) return kibibytes * 1024;
  }
  throw Error("this system does not report peak memory in /proc/self/status");
}

inline double peak_megabytes() { return static_cast<double>(peak_bytes()) / 1e6; }

}  // namespace spool::bench
