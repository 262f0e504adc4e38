// Which columns one forward sweep can find together, and which rows one reverse sweep can.
#pragma once

#include <spool/sparse.hpp>

namespace spool::detail {

/// A colour for each column, or for each row. Each colour takes one sweep.
struct Colours {
  static constexpr std::int32_t kNone = -1;

  std::int32_t count = 0;
  /// Empty if `count` is 0.
  std::vector<std::int32_t> of;
};

struct Colouring {
  /// An element of the result of one sweep.
  struct Source {
    /// The forward sweeps come first, and then the reverse ones.
    std::int64_t sweep;
    std::int64_t element;
  };

  /// Which sweep holds an entry whose row and column both have colours.
  enum class Priority { columns, rows, lower_colour };

  Colours columns, rows;
  Priority priority = Priority::columns;

  std::int64_t sweeps() const { return columns.count + rows.count; }

  Source source_of(std::int64_t row, std::int64_t column) const {
    if (priority == Priority::lower_colour) {
      // As an unsigned number, kNone comes last. The index breaks ties, so that mirrored entries have one source.
      const auto rank = [&](std::int64_t i) { return std::pair(static_cast<std::uint32_t>(columns.of[i]), i); };
      return rank(column) < rank(row) ? Source{columns.of[column], row} : Source{columns.of[row], column};
    }
    const bool forward = priority == Priority::columns ? columns.count > 0 && columns.of[column] != Colours::kNone
                                                       : rows.count == 0 || rows.of[row] == Colours::kNone;
    return forward ? Source{columns.of[column], row} : Source{columns.count + rows.of[row], column};
  }
};

/// For forward sweeps alone.
Colours colour_columns(const Csr& pattern);

/// Colours the columns or the rows, or else the dense ones of one kind and what is left of the other.
Colouring colour_jacobian(const Csr& pattern);

/// A star colouring of a symmetric pattern, for forward sweeps. Each entry is read either where it lies or mirrored.
Colouring colour_hessian(const Csr& pattern);

}  // namespace spool::detail
