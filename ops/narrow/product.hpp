#pragma once

#include "op/op_def.hpp"

namespace spool::detail {

/// The kernel of a NarrowMatMul in float32. Its matrix may have any strides.
Kernel bind_narrow_product(const Call& call, const Types& outputs);

}  // namespace spool::detail
