// The pattern is found by bisection. A coarse pattern says which ranges of columns each row uses. Ranges that share no
// row are probed in one product, with random weights so that their entries do not cancel. That shows which half of each
// range a row uses, until the ranges are single columns.
#include "solvers/probed_jacobian.hpp"

#include <bit>
#include <spool/ops.hpp>

#include "dispatch/interpreter.hpp"
#include "jacobian/colouring.hpp"
#include "jacobian/patterns.hpp"
#include "solvers/evaluator.hpp"

namespace spool::detail {
namespace {

Vector random_weights(std::int64_t count) {
  const EagerScope eagerly;
  return (1 + random_uniform(1, {count}, float64)).to_vector();
}

// Each column of `pattern` stands for `width` of the Jacobian's. Gives each entry's weighted sum over those.
Vector probe_entries(const ProbedJacobian::Product& times, const Csr& pattern, std::int64_t width,
                     const Vector& weights) {
  const Colours colours = colour_columns(pattern);
  const auto entries_of = distribute<std::pair<std::int64_t, std::int64_t>>(colours.count, [&](const auto& add) {
    for (std::int64_t row = 0, entry = 0; row < pattern.rows; ++row) {
      for (const std::int64_t column : row_of(pattern, row)) add(colours.of[column], std::pair(row, entry++));
    }
  });
  Vector entries(pattern.column_indices.size()), direction(weights.size());
  for (std::int64_t colour = 0; colour < colours.count; ++colour) {
    for (std::size_t j = 0; j < weights.size(); ++j) direction[j] = colours.of[j / width] == colour ? weights[j] : 0;
    const Vector image = times(direction);
    for (const auto& [row, entry] : entries_of[colour]) entries[entry] = image[row];
  }
  return entries;
}

// The pattern in which `columns_for(row, list)` appends each row's columns.
template <class Append>
Csr pattern_by_rows(std::int64_t rows, std::int64_t columns, const Append& columns_for) {
  Csr pattern{rows, columns, {0}};
  for (std::int64_t row = 0; row < rows; ++row) {
    columns_for(row, pattern.column_indices);
    pattern.row_starts.push_back(std::ssize(pattern.column_indices));
  }
  return pattern;
}

Csr full_pattern(std::int64_t rows, std::int64_t columns) {
  return pattern_by_rows(rows, columns, [&](std::int64_t, std::vector<std::int64_t>& list) {
    for (std::int64_t column = 0; column < columns; ++column) list.push_back(column);
  });
}

}  // namespace

void ProbedJacobian::evaluate(const Product& times, std::int64_t rows, std::int64_t columns, Csr& pattern,
                              Vector& entries) {
  const bool is_small = std::cmp_less_equal(columns, kMaxDenseUnknowns);
  if (known_.rows != rows || known_.columns != columns)
    known_ = is_small ? full_pattern(rows, columns) : Csr{rows, columns, std::vector<std::int64_t>(rows + 1)};
  const Vector ones(columns, 1);
  entries = probe_entries(times, known_, 1, ones);
  if (!is_small && !agrees(times, entries)) {
    find_pattern(times);
    entries = probe_entries(times, known_, 1, ones);
  }
  pattern = known_;
}

// An entry outside the pattern is either lost or added to another. Both change the product with a random vector.
bool ProbedJacobian::agrees(const Product& times, const Vector& entries) const {
  const Vector direction = random_weights(known_.columns), image = times(direction);
  for (std::int64_t row = 0, entry = 0; row < known_.rows; ++row) {
    double error = image[row], scale = 0;
    for (const std::int64_t column : row_of(known_, row)) {
      error -= entries[entry] * direction[column];
      scale += std::abs(entries[entry++]);
    }
    if (!(std::abs(error) <= tolerance_ * scale)) return false;
  }
  return true;
}

void ProbedJacobian::find_pattern(const Product& times) {
  const Vector weights = random_weights(known_.columns);
  Csr coarse = full_pattern(known_.rows, 1);
  Vector sums(known_.rows, 1);
  const auto nonzeros_in = [&](std::int64_t row) {
    std::vector<std::int64_t> columns;
    for (std::int64_t entry = coarse.row_starts[row]; entry < coarse.row_starts[row + 1]; ++entry) {
      if (sums[entry] != 0) columns.push_back(coarse.column_indices[entry]);
    }
    return columns;
  };
  for (auto width = static_cast<std::int64_t>(std::bit_ceil(weights.size()) / 2); width > 0; width /= 2) {
    const std::int64_t ranges = (known_.columns + width - 1) / width;
    coarse = pattern_by_rows(known_.rows, ranges, [&](std::int64_t row, std::vector<std::int64_t>& list) {
      for (const std::int64_t range : nonzeros_in(row)) {
        list.push_back(2 * range);
        if (2 * range + 1 < ranges) list.push_back(2 * range + 1);
      }
    });
    sums = probe_entries(times, coarse, width, weights);
  }
  known_ = pattern_by_rows(known_.rows, known_.columns, [&](std::int64_t row, std::vector<std::int64_t>& list) {
    std::ranges::set_union(row_of(known_, row), nonzeros_in(row), std::back_inserter(list));
  });
}

}  // namespace spool::detail
