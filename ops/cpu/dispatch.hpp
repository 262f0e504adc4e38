#pragma once

#include <spool/dtype.hpp>

#include "cpu/kernel_table.hpp"

namespace spool::detail {

/// The loops for a float type on the instruction set in use. Throws for any other type.
const FloatKernels& kernels(DType dtype);

}  // namespace spool::detail
