#include "jacobian/patterns.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/text.hpp"

namespace spool::detail {

void check_convertible(const Csr& matrix, std::int64_t max_index) {
  const std::vector<std::int64_t>& starts = matrix.row_starts;
  const std::int64_t count = std::ssize(matrix.column_indices);
  if (matrix.rows < 0 || matrix.columns < 0 || std::ssize(starts) - 1 != matrix.rows || starts[0] != 0 ||
      starts.back() != count || !std::ranges::is_sorted(starts))
    fail("to_eigen: row_starts must rise from 0 to the {} entries, in {} steps", count, matrix.rows);
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    std::int64_t previous = -1;
    for (const std::int64_t column : row_of(matrix, row)) {
      if (column <= std::exchange(previous, column) || column >= matrix.columns)
        fail("to_eigen: the columns of row {} must ascend, and lie in [0, {})", row, matrix.columns);
    }
  }
  if (!matrix.values.defined() || matrix.values.shape() != Shape{count})
    fail("to_eigen: the values must be a vector of {} elements", count);
  if (std::max({matrix.rows, matrix.columns, count}) > max_index)
    fail("to_eigen: the matrix is too large for indices of at most {}", max_index);
}

Csr transposed_pattern(const Csr& pattern) {
  Csr result{pattern.columns, pattern.rows, std::vector<std::int64_t>(pattern.columns + 1),
             std::vector<std::int64_t>(pattern.column_indices.size())};
  for (const std::int64_t column : pattern.column_indices) ++result.row_starts[column + 1];
  std::partial_sum(result.row_starts.begin(), result.row_starts.end(), result.row_starts.begin());
  std::vector<std::int64_t> next = result.row_starts;
  for (std::int64_t row = 0; row < pattern.rows; ++row) {
    for (const std::int64_t column : row_of(pattern, row)) result.column_indices[next[column]++] = row;
  }
  return result;
}

Csr symmetrized_pattern(const Csr& pattern) {
  const Csr transpose = transposed_pattern(pattern);
  Csr result{pattern.rows, pattern.columns, {0}};
  result.column_indices.reserve(pattern.column_indices.size());
  for (std::int64_t row = 0; row < pattern.rows; ++row) {
    std::ranges::set_union(row_of(pattern, row), row_of(transpose, row), std::back_inserter(result.column_indices));
    result.row_starts.push_back(std::ssize(result.column_indices));
  }
  return result;
}

Csr triangle_of_pattern(Csr pattern, Triangle triangle) {
  if (triangle == Triangle::both) return pattern;
  Csr result{pattern.rows, pattern.columns, {0}};
  for (std::int64_t row = 0; row < pattern.rows; ++row) {
    for (const std::int64_t column : row_of(pattern, row)) {
      if (triangle == Triangle::lower ? column <= row : column >= row) result.column_indices.push_back(column);
    }
    result.row_starts.push_back(std::ssize(result.column_indices));
  }
  return result;
}

}  // namespace spool::detail
