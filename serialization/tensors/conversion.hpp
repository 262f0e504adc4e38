// Converts an array from a data file to the element type that a graph expects.
#pragma once

#include <spool/tensor.hpp>

namespace spool::detail {

/// An array's type is usually NumPy's default and not the user's choice. So floats may be rounded, and whole numbers
/// convert to any numeric type that holds them exactly. To or from bool, the array is returned unchanged, for the
/// caller to refuse.
Tensor adapted(const Tensor& array, DType dtype);

}  // namespace spool::detail
