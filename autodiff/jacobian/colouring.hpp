#pragma once

#include <spool/sparse.hpp>

namespace spool::detail {

/// Columns of one colour share no row, so one forward sweep finds them all; likewise rows and a reverse sweep.
struct Colouring {
  bool of_columns = true;
  std::int64_t count = 0;
  /// One for each column or row: -1 if it has no entries.
  std::vector<std::int64_t> colours;
};

/// A greedy colouring of the columns or of the rows, whichever needs fewer colours.
Colouring colour(const Csr& pattern);

}  // namespace spool::detail
