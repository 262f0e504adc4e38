#pragma once

#include "cpu/kernel_table.hpp"
#include "op/op_def.hpp"

namespace spool::detail {

/// Runs a kernel over the last axis of the last input. If there are two inputs, the first is its cotangent.
Kernel bind_rows(const Call& call, RowLoop RowKernels::*loop, double epsilon = 0);

/// An `infer` for such operators.
Types infer_rows(const Call& call);

}  // namespace spool::detail
