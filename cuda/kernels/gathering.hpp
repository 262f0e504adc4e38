#pragma once

#include "kernels/sorting.hpp"

namespace spool::detail::cuda {

/// The indices, and the axis of the data that they choose along.
struct IndexArguments : KernelArguments {
  const void* indices;
  /// Whether they are int32.
  bool narrow;
  std::int64_t lowest, length, step;
  unsigned out_of_range;
};

struct GatherArguments : IndexArguments {
  const void* data;
  void* out;
  /// Over the result: the indices, and the data.
  Walk<2> walk;
};

/// A line is a set of updates whose positions differ only along the axis. Only updates in one line can hit the same
/// element.
struct ScatterArguments : IndexArguments {
  const void* updates;
  void* out;
  bool adds;
  std::int64_t line_length, index_step, update_step;
  /// Null if each thread takes a whole line, and otherwise each line's indices in order.
  const SortEntry* sorted;
  /// Over the lines, or over the updates if they are sorted. It gives where a line starts in the indices (or in
  /// `sorted`), in the updates and in the result, and then the position in the line.
  Walk<4> walk;
};

struct ScatterKeysArguments : IndexArguments {
  SortEntry* entries;
  std::int64_t line_length;
  /// Over the entries: the indices.
  Walk<1> walk;
};

}  // namespace spool::detail::cuda
