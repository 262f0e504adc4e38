// How a product of strided, broadcast matrices becomes calls of a BLAS. This is arithmetic on sizes alone.
#pragma once

#include <optional>

#include "tensor/layout.hpp"

namespace spool::detail::cuda {

/// One operand, as every call reads it.
struct Factor {
  /// Set if the BLAS cannot read the operand in place, so that it is first copied to a contiguous array of this shape.
  /// That is the operand's own shape, except that broadcast batch axes have size 1.
  std::optional<Shape> packed;
  /// Whether the elements of a column lie side by side, rather than those of a row.
  bool transposed = false;
  /// The step from one such column or row to the next, which is at least its length.
  std::int64_t leading = 0;
};

/// Each call gives `batch` products [m, k] · [k, n] with contiguous rows. The arrays are for a, b and the result.
struct ProductLayout {
  /// Both operands have rank 2 or more, and neither is empty.
  ProductLayout(const Shape& a, Shape a_strides, const Shape& b, Shape b_strides);

  std::int64_t m, n, k;
  Factor factors[2];
  std::int64_t batch;
  std::int64_t batch_steps[3];
  /// Batch axes that no single step can follow, such as those of [3, 1, m, k] · [1, 4, k, n]. Each position is a call.
  Shape calls;
  Shape call_steps[3];
};

}  // namespace spool::detail::cuda
