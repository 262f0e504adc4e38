#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/context.hpp"

namespace spool::detail {

/// Says that a value was computed while some other thread had an interpreter. Times are interpreter ids, so each
/// concerns the interpreters that were there by then. Zero is never.
struct ThreadMark {
  /// The thread that computed it.
  std::uint32_t thread = 0;
  /// When it last took a derivative from a value that another thread's interpreter tracks.
  std::uint64_t tracked = 0;
  /// When it last took a derivative from a parameter, and when it last read one in any way.
  std::uint64_t parameter_derivative = 0;
  std::uint64_t parameter_value = 0;

  bool has_derivative() const { return tracked != 0 || parameter_derivative != 0; }
  std::uint64_t latest() const { return std::max(tracked, parameter_value); }
  bool is_from_another_thread() const { return thread != 0 && thread != context.thread; }

  /// Takes the later of each time, and becomes the calling thread's.
  void merge(const ThreadMark& other) {
    thread = this_thread();
    tracked = std::max(tracked, other.tracked);
    parameter_derivative = std::max(parameter_derivative, other.parameter_derivative);
    parameter_value = std::max(parameter_value, other.parameter_value);
  }
  ThreadMark without_derivative() const { return {thread, 0, 0, parameter_value}; }

  friend bool operator==(const ThreadMark&, const ThreadMark&) = default;
};

}  // namespace spool::detail
