// Operations on the entries of a Csr, without its values.
#pragma once

#include <span>
#include <spool/sparse.hpp>

namespace spool::detail {

inline std::span<const std::int64_t> row_of(const Csr& pattern, std::int64_t row) {
  const std::int64_t* entries = pattern.column_indices.data();
  return {entries + pattern.row_starts[row], entries + pattern.row_starts[row + 1]};
}

Csr transposed_pattern(const Csr& pattern);

/// The entries of a square pattern and those of its transpose.
Csr symmetrized_pattern(const Csr& pattern);

Csr triangle_of_pattern(Csr pattern, Triangle triangle);

}  // namespace spool::detail
