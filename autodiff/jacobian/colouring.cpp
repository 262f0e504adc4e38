#include "jacobian/colouring.hpp"

#include <algorithm>
#include <numeric>

namespace spool::detail {
namespace {

std::span<const std::int64_t> row_of(const Csr& pattern, std::int64_t row) {
  const std::int64_t* entries = pattern.column_indices.data();
  return {entries + pattern.row_starts[row], entries + pattern.row_starts[row + 1]};
}

Csr transposed(const Csr& pattern) {
  Csr result{pattern.columns, pattern.rows, std::vector<std::int64_t>(pattern.columns + 1), pattern.column_indices};
  for (const std::int64_t column : pattern.column_indices) ++result.row_starts[column + 1];
  std::partial_sum(result.row_starts.begin(), result.row_starts.end(), result.row_starts.begin());
  std::vector<std::int64_t> next = result.row_starts;
  for (std::int64_t row = 0; row < pattern.rows; ++row) {
    for (const std::int64_t column : row_of(pattern, row)) result.column_indices[next[column]++] = row;
  }
  return result;
}

// The longest row is a lower bound on the number of colours that the columns need.
std::int64_t longest_row(const Csr& pattern) {
  std::int64_t longest = 0;
  for (std::int64_t row = 0; row < pattern.rows; ++row) longest = std::max(longest, std::ssize(row_of(pattern, row)));
  return longest;
}

Colouring colour_columns(const Csr& pattern, const Csr& transpose) {
  Colouring result{.colours = std::vector<std::int64_t>(pattern.columns, -1)};
  // For each colour, the last column that could not take it.
  std::vector<std::int64_t> forbidden(pattern.columns, -1);
  for (std::int64_t column = 0; column < pattern.columns; ++column) {
    if (row_of(transpose, column).empty()) continue;
    std::int64_t free = 0;
    for (const std::int64_t row : row_of(transpose, column)) {
      for (const std::int64_t other : row_of(pattern, row)) {
        if (other >= column) break;
        forbidden[result.colours[other]] = column;
      }
      while (forbidden[free] == column) ++free;
      // Once the column needs a new colour, further rows cannot change that. Stopping keeps a dense pattern at
      // quadratic cost.
      if (free == result.count) break;
    }
    result.colours[column] = free;
    result.count = std::max(result.count, free + 1);
  }
  return result;
}

}  // namespace

Colouring colour(const Csr& pattern) {
  const Csr transpose = transposed(pattern);
  const auto attempt = [&](bool of_columns) {
    Colouring result = of_columns ? colour_columns(pattern, transpose) : colour_columns(transpose, pattern);
    result.of_columns = of_columns;
    return result;
  };
  // The side with the larger lower bound is slower to colour, so it is tried only if it could still need fewer colours.
  const std::int64_t min_for_columns = longest_row(pattern);
  const std::int64_t min_for_rows = longest_row(transpose);
  Colouring first = attempt(min_for_columns <= min_for_rows);
  if (first.count <= std::max(min_for_columns, min_for_rows)) return first;
  Colouring second = attempt(!first.of_columns);
  return second.count < first.count ? second : first;
}

}  // namespace spool::detail
