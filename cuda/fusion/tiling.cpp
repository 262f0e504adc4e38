#include "fusion/tiling.hpp"

#include "rules/grid.hpp"

namespace spool::detail::cuda {
namespace {

constexpr std::int64_t kVectorLanes = 4;
// Fewer elements are better spread over more threads, and more operands would not stay in registers.
constexpr std::int64_t kMinVectorElements = 4096;
constexpr std::size_t kMaxVectorOperands = 24;
// This many passes of a block should cost less than a second kernel.
constexpr std::int64_t kMaxPassesAlone = 4;
// An index may pass its axis's end by a whole stride of the grid.
constexpr std::int64_t kMaxNarrowIndex = 1'000'000'000;

// At most `most` blocks that share `passes` evenly.
std::int64_t blocks_for_passes(std::int64_t passes, std::int64_t most, bool folded) {
  if (folded && passes <= kMaxPassesAlone) return 1;
  return divide_up(passes, divide_up(passes, std::max<std::int64_t>(most, 1)));
}

}  // namespace

Tiling::Tiling(const Shape& group_shape, std::vector<Shape> operands, std::size_t reductions, int multiprocessors)
    : shape(group_shape), strides(std::move(operands)) {
  merge_axes(shape, strides, 1);
  columns = shape.back();
  choose_batches(reductions);
  batches = product(shape, 0, batch_axes);
  rows = product(shape, batch_axes, column_axis());
  choose_threads(reductions, multiprocessors);
  wide = product(shape) > kMaxNarrowIndex || std::any_of(strides.begin(), strides.end(), [&](const Shape& steps) {
           const OffsetRange range = offset_range(shape, steps);
           return range.end - range.begin > kMaxNarrowIndex;
         });
}

bool Tiling::folds_rows(const Shape& steps) const {
  return rows > 1 && std::all_of(steps.begin() + batch_axes, steps.end() - 1, std::logical_not());
}

bool Tiling::is_vector(const Shape& steps) const {
  return lanes > 1 && lane_step == 1 && steps.back() == 1 &&
         std::all_of(steps.begin(), steps.end() - 1, [&](Dim step) { return step % lanes == 0; });
}

// The first reduction that keeps the columns makes its reduced axes the rows, if a batch then still fills a block.
void Tiling::choose_batches(std::size_t reductions) {
  for (const Shape& steps : std::span(strides).last(reductions)) {
    if (folds_columns(steps)) continue;
    Axes kept, reduced;
    for (const std::int64_t axis : axis_range(0, std::ssize(shape) - 1))
      (steps[axis] == 0 ? reduced : kept).push_back(axis);
    if (reduced.empty() || product(permuted(shape, reduced)) * columns < kMaxFusedThreads) continue;
    batch_axes = kept.size();
    const Axes order = concatenated(concatenated(kept, reduced), {std::ssize(shape) - 1});
    shape = permuted(shape, order);
    for (Shape& each : strides) each = permuted(each, order);
    return;
  }
}

void Tiling::choose_threads(std::size_t reductions, int multiprocessors) {
  bool over_rows = false, over_columns = false, column_totals = false, row_totals = false;
  for (const Shape& steps : std::span(strides).last(reductions)) {
    over_rows |= folds_rows(steps);
    over_columns |= folds_columns(steps);
    column_totals |= folds_rows(steps) && !folds_columns(steps);
    row_totals |= folds_columns(steps) && !folds_rows(steps);
  }

  const bool rows_align = columns % kVectorLanes == 0 || shape.size() == 1;
  if (product(shape) >= kMinVectorElements && strides.size() <= kMaxVectorOperands &&
      (rows_align || columns >= kVectorLanes * kWarpThreads))
    lanes = kVectorLanes;

  across = power_of_two_for(divide_up(columns, lanes), 1, kMaxFusedThreads);
  // A narrow block leaves fewer partial totals for each column, and folds a row within one warp.
  if (column_totals || (row_totals && rows >= 4 * kMaxFusedThreads))
    across = std::min(across, kMaxFusedThreads / power_of_two_for(rows, 1, kMaxFusedThreads / kWarpThreads));
  // A few short columns fit whole in blocks that are narrower still, down to one 32-byte sector of float32.
  if (column_totals && !over_columns && rows <= 512 && product(shape) <= 512 * 512) {
    while (across * lanes > 8 && rows * across > kMaxPassesAlone * kMaxFusedThreads) across /= 2;
  }
  down = power_of_two_for(rows, divide_up(kWarpThreads, across), kMaxFusedThreads / across);
  // Where there can be no vectors, neighbouring threads take neighbouring elements.
  if (lanes > 1 && !rows_align) lane_step = across;

  // Each block adds a partial total to each of its columns, so there are then only as many as can run at once.
  const std::int64_t wanted = multiprocessors * (column_totals ? 4 : 32) / batches;
  const std::int64_t row_passes = divide_up(rows, down), column_passes = divide_up(columns, across * lanes);
  row_blocks = blocks_for_passes(row_passes, column_totals ? wanted / column_passes : wanted, over_rows);
  column_blocks = column_totals ? column_passes : blocks_for_passes(column_passes, wanted / row_blocks, over_columns);
}

}  // namespace spool::detail::cuda
