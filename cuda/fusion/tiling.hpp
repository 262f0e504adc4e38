// How a group's positions are dealt out to blocks and threads.
//
// The axes form batches of rows of columns. A block works within one batch, and its threads lie `across` the columns
// and `down` the rows. Blocks stride through the rows, and through the columns unless there is a total for each.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "tensor/dims.hpp"

namespace spool::detail::cuda {

inline constexpr std::int64_t kWarpThreads = 32;
inline constexpr std::int64_t kMaxFusedThreads = 256;

/// The first power of two that reaches `count`, within bounds.
inline std::int64_t power_of_two_for(std::int64_t count, std::int64_t least, std::int64_t most) {
  return std::clamp(static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count))), least, most);
}

struct Tiling {
  /// Each operand has strides over `shape`. The last `reductions` are those of reductions' outputs, and so are 0 along
  /// the reduced axes.
  Tiling(const Shape& group_shape, std::vector<Shape> operands, std::size_t reductions, int multiprocessors);

  std::size_t column_axis() const { return shape.size() - 1; }
  std::int64_t threads() const { return across * down; }
  std::int64_t blocks() const { return batches * row_blocks * column_blocks; }

  /// For a reduction: whether a thread carries one total from row to row, and from column to column.
  bool folds_rows(const Shape& steps) const;
  bool folds_columns(const Shape& steps) const { return steps.back() == 0; }

  /// Whether a thread's elements of an operand are one vector, given an aligned address.
  bool is_vector(const Shape& steps) const;

  /// Merged, and in the order batches, rows, columns. The columns are one axis.
  Shape shape;
  std::vector<Shape> strides;
  std::size_t batch_axes = 0;
  std::int64_t batches = 1, rows = 1, columns = 1;

  /// A thread takes `lanes` columns at a time, which are `lane_step` apart.
  std::int64_t lanes = 1, lane_step = 1;
  /// Powers of two, which make whole warps.
  std::int64_t across = 1, down = 1;
  std::int64_t row_blocks = 1, column_blocks = 1;
  /// Whether an index needs more than 32 bits.
  bool wide = false;

 private:
  void choose_batches(std::size_t reductions);
  void choose_threads(std::size_t reductions, int multiprocessors);
};

}  // namespace spool::detail::cuda
