#pragma once

#include <spool/dtype.hpp>

#include "cpu/kernel_table.hpp"

namespace spool::detail {

/// The loops for float32 or float64 on the instruction set in use.
const FloatKernels& kernels(DType dtype);

}  // namespace spool::detail
