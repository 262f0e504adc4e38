#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/context.hpp"

namespace spool::detail {

/// Marks a value that was computed while some other thread had an interpreter, so that the interpreter can reject it:
/// see dispatch/provenance.hpp. The times are interpreter ids, which only increase, so a time affects the interpreters
/// whose ids are no greater. Zero means never.
struct ThreadMark {
  /// The thread that computed it.
  std::uint32_t thread = 0;
  /// The latest time at which it depended differentiably on a value that another thread's interpreter tracks.
  std::uint64_t tracked = 0;
  /// The latest times at which it depended on a parameter: differentiably, and in any way.
  std::uint64_t parameter_derivative = 0;
  std::uint64_t parameter_value = 0;

  bool has_derivative() const { return tracked != 0 || parameter_derivative != 0; }
  std::uint64_t latest() const { return std::max(tracked, parameter_value); }
  bool is_from_another_thread() const { return thread != 0 && thread != context.thread; }

  /// Keeps the later of each pair of times, and sets `thread` to the calling thread.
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
