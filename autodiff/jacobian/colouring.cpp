#include "jacobian/colouring.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "jacobian/patterns.hpp"

namespace spool::detail {
namespace {

// Rows of a pattern. Of a transpose, they are the columns.
using Lines = std::vector<std::int64_t>;

Lines all_lines(const Csr& pattern) {
  Lines lines(pattern.rows);
  std::iota(lines.begin(), lines.end(), 0);
  return lines;
}

// A stable counting sort that drops the lines of length 0. Equal blocks of a matrix so get equal colours.
template <class Length>
Lines longest_first(const Lines& lines, const Length& length) {
  std::int64_t longest = 0;
  for (const std::int64_t line : lines) longest = std::max<std::int64_t>(longest, length(line));
  std::vector<std::int64_t> starts(longest + 2);
  for (const std::int64_t line : lines) ++starts[longest - length(line) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Lines sorted(starts[longest]);
  for (const std::int64_t line : lines) {
    if (length(line) > 0) sorted[starts[longest - length(line)]++] = line;
  }
  return sorted;
}

// Gives each row in turn the first colour that no row with an entry in the same column has. Only the rows and columns
// that the two functions accept count. Each column keeps a word of the colours that it has met, so one pass over the
// entries hands out 64 colours.
template <class RowFilter, class ColumnFilter>
Colours colour_rows(const Csr& pattern, const RowFilter& takes_row, const ColumnFilter& takes_column) {
  constexpr std::uint64_t kAllTaken = ~std::uint64_t{0};
  Colours colours{.of = std::vector(pattern.rows, Colours::kNone)};
  Lines pending = all_lines(pattern);
  std::erase_if(pending, [&](std::int64_t row) {
    return !takes_row(row) || std::ranges::none_of(row_of(pattern, row), takes_column);
  });
  for (std::int32_t first = 0; !pending.empty(); first += 64) {
    std::vector<std::uint64_t> met(pattern.columns);
    std::erase_if(pending, [&](std::int64_t row) {
      std::uint64_t taken = 0;
      for (const std::int64_t column : row_of(pattern, row)) {
        taken |= met[column];
        if (taken == kAllTaken) return false;
      }
      const int free = std::countr_one(taken);
      for (const std::int64_t column : row_of(pattern, row)) {
        if (takes_column(column)) met[column] |= std::uint64_t{1} << free;
      }
      colours.of[row] = first + free;
      colours.count = std::max(colours.count, first + free + 1);
      return true;
    });
  }
  if (colours.count == 0) colours.of.clear();
  return colours;
}

// The rows that are longer than `max_length` are swept in reverse, and the others forward.
struct RowSplit {
  std::int64_t max_length;
  /// No colouring of this split costs less.
  std::int64_t min_cost;
};

// Using both modes runs the function twice, which counts as one more sweep.
std::int64_t cost_of_sweeps(std::int64_t forward, std::int64_t reverse) {
  return forward + reverse + (forward > 0 && reverse > 0 ? 1 : 0);
}

std::int64_t longest_row(const Csr& pattern) {
  std::int64_t longest = 0;
  for (std::int64_t row = 0; row < pattern.rows; ++row) longest = std::max(longest, std::ssize(row_of(pattern, row)));
  return longest;
}

// The most promising split that sweeps some rows in each mode. It moves rows to the reverse side, longest first.
RowSplit best_mixed_split(const Csr& pattern, std::int64_t cost_to_beat) {
  const auto length = [&](std::int64_t row) { return std::ssize(row_of(pattern, row)); };
  const Lines rows = longest_first(all_lines(pattern), length);
  std::vector<std::int32_t> column_lengths(pattern.columns);
  RowSplit best{0, cost_to_beat};
  std::int32_t longest_column = 0;
  for (std::size_t i = 0; i + 1 < rows.size() && longest_column < best.min_cost; ++i) {
    for (const std::int64_t column : row_of(pattern, rows[i]))
      longest_column = std::max(longest_column, ++column_lengths[column]);
    const std::int64_t next = length(rows[i + 1]), cost = cost_of_sweeps(next, longest_column);
    if (next < length(rows[i]) && cost < best.min_cost) best = {next, cost};
  }
  return best;
}

Colouring colour_split(const Csr& pattern, const Csr& transpose, std::int64_t max_length) {
  const auto any = [](std::int64_t) { return true; };
  const auto is_long = [&](std::int64_t row) { return std::ssize(row_of(pattern, row)) > max_length; };
  return {colour_rows(transpose, any, std::not_fn(is_long)), colour_rows(pattern, is_long, any),
          Colouring::Priority::rows};
}

Colours colour_all_rows(const Csr& pattern) {
  const auto any = [](std::int64_t) { return true; };
  return colour_rows(pattern, any, any);
}

// The direct method of Powell and Toint. Each colour takes as many columns as share no row, longest first. Those
// columns are then known, and by symmetry so are the same rows, which leave the pattern with them. A dense row
// therefore costs one sweep, and does not constrain the later ones.
Colours colour_symmetrically(const Csr& pattern) {
  Colours colours{.of = std::vector(pattern.rows, Colours::kNone)};
  std::vector<std::int64_t> lengths(pattern.rows);
  for (std::int64_t i = 0; i < pattern.rows; ++i) lengths[i] = std::ssize(row_of(pattern, i));
  const auto length = [&](std::int64_t i) { return lengths[i]; };
  // For each row that is still in the pattern, the last colour that has an entry in it.
  std::vector<std::int32_t> filled_by(pattern.rows, Colours::kNone);
  for (Lines left = all_lines(pattern);; ++colours.count) {
    std::erase_if(left, [&](std::int64_t i) { return lengths[i] <= 0; });
    if (left.empty()) return colours;
    const std::int32_t colour = colours.count;
    Lines chosen;
    for (const std::int64_t column : longest_first(left, length)) {
      const auto rows = row_of(pattern, column);
      if (std::ranges::any_of(rows, [&](std::int64_t row) { return filled_by[row] == colour; })) continue;
      for (const std::int64_t row : rows) {
        if (lengths[row] > 0) filled_by[row] = colour;
      }
      chosen.push_back(column);
    }
    for (const std::int64_t column : chosen) {
      colours.of[column] = colour;
      lengths[column] = 0;
      for (const std::int64_t row : row_of(pattern, column)) --lengths[row];
    }
  }
}

}  // namespace

Colours colour_columns(const Csr& pattern) { return colour_all_rows(transposed_pattern(pattern)); }

Colouring colour_jacobian(const Csr& pattern) {
  const Csr transpose = transposed_pattern(pattern);
  const std::int64_t min_forward = longest_row(pattern), min_reverse = longest_row(transpose);
  Colouring best;
  std::int64_t cost = std::numeric_limits<std::int64_t>::max();
  const auto consider = [&](Colouring other) {
    const std::int64_t own = cost_of_sweeps(other.columns.count, other.rows.count);
    if (own >= cost) return;
    best = std::move(other);
    cost = own;
  };
  const auto try_one_mode = [&](bool forward) {
    if ((forward ? min_forward : min_reverse) >= cost) return;
    consider(forward ? Colouring{colour_all_rows(transpose), {}} : Colouring{{}, colour_all_rows(pattern)});
  };

  // A colouring with many colours is slow to find, so each is tried only if its lower bound could still win.
  const std::int64_t min_one_mode = std::min(min_forward, min_reverse);
  if (const RowSplit split = best_mixed_split(pattern, min_one_mode); split.max_length > 0)
    consider(colour_split(pattern, transpose, split.max_length));
  if (const RowSplit split = best_mixed_split(transpose, std::min(cost, min_one_mode)); split.max_length > 0) {
    Colouring mirrored = colour_split(transpose, pattern, split.max_length);
    consider({std::move(mirrored.rows), std::move(mirrored.columns), Colouring::Priority::columns});
  }
  try_one_mode(min_forward <= min_reverse);
  try_one_mode(min_forward > min_reverse);
  return best;
}

Colouring colour_hessian(const Csr& pattern) {
  Colours best = colour_symmetrically(pattern);
  // On a band or a grid, ignoring the symmetry can do better.
  if (longest_row(pattern) < best.count) {
    if (Colours plain = colour_all_rows(pattern); plain.count < best.count) best = std::move(plain);
  }
  return {std::move(best), {}, Colouring::Priority::lower_colour};
}

}  // namespace spool::detail
