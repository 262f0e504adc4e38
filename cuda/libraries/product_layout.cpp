#include "libraries/product_layout.hpp"

#include <algorithm>
#include <limits>

namespace spool::detail::cuda {
namespace {

Shape batch_axes(const Shape& values) { return part(values, 0, values.size() - 2); }

// A BLAS checks the leading dimension even if there is only one row or column, so a valid one is invented for that
// case.
std::optional<Factor> as_factor(Dim rows, Dim columns, std::int64_t row_step, std::int64_t column_step) {
  if ((columns == 1 || column_step == 1) && (rows == 1 || row_step >= columns))
    return Factor{.transposed = false, .leading = rows == 1 ? columns : row_step};
  if ((rows == 1 || row_step == 1) && (columns == 1 || column_step >= rows))
    return Factor{.transposed = true, .leading = columns == 1 ? rows : column_step};
  return std::nullopt;
}

// Changes `strides` to those of the copy, if one is needed.
Factor place_factor(Shape shape, Shape& strides) {
  const std::size_t rows = shape.size() - 2, columns = rows + 1;
  for (std::size_t axis = 0; axis < rows; ++axis) {
    if (strides[axis] == 0) shape[axis] = 1;
  }
  Shape batch = batch_axes(shape), steps = batch_axes(strides);
  merge_axes(batch, {&steps, 1}, 1);
  const std::optional<Factor> in_place = as_factor(shape[rows], shape[columns], strides[rows], strides[columns]);
  if (in_place && batch.size() == 1 && steps[0] >= 0) return *in_place;
  strides = broadcast_strides(shape, contiguous_strides(shape), shape);
  strides[rows] = shape[columns];
  strides[columns] = 1;
  return {.packed = shape, .transposed = false, .leading = shape[columns]};
}

}  // namespace

ProductLayout::ProductLayout(const Shape& a, Shape a_strides, const Shape& b, Shape b_strides)
    : m(a[a.size() - 2]),
      n(b.back()),
      k(a.back()),
      factors{place_factor(a, a_strides), place_factor(b, b_strides)},
      calls(*broadcast(batch_axes(a), batch_axes(b))),
      call_steps{broadcast_strides(batch_axes(a), batch_axes(a_strides), calls),
                 broadcast_strides(batch_axes(b), batch_axes(b_strides), calls),
                 batch_axes(contiguous_strides(concatenated(calls, {m, n})))} {
  merge_axes(calls, call_steps, 1);

  // One right operand for evenly spaced rows is one product. Merging never makes a size that needs 64 bits.
  const Dim all_rows = m * calls.back();
  const std::int64_t row_step = m == 1 ? call_steps[0].back() : a_strides[a.size() - 2];
  const std::optional<Factor> tall = as_factor(all_rows, k, row_step, a_strides.back());
  if (tall && call_steps[1].back() == 0 && call_steps[0].back() == m * row_step &&
      all_rows <= std::numeric_limits<int>::max()) {
    factors[0].transposed = tall->transposed;
    factors[0].leading = tall->leading;
    m = all_rows;
    calls.back() = 1;
  }

  const auto longest = std::max_element(calls.begin(), calls.end());
  batch = std::exchange(*longest, 1);
  for (int i = 0; i < 3; ++i) batch_steps[i] = call_steps[i][longest - calls.begin()];
  if (batch > 1) return;
  // With one matrix in the batch these strides are unused, but a BLAS may still check that they avoid overlap.
  batch_steps[0] = factors[0].leading * (factors[0].transposed ? k : m);
  batch_steps[1] = factors[1].leading * (factors[1].transposed ? n : k);
  batch_steps[2] = m * n;
}

}  // namespace spool::detail::cuda
