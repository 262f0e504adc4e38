#pragma once

#include "op/op_def.hpp"

namespace spool::detail {

/// What run() does with an operator that is not lowered, if an input is on a device, or there is an ambient one.
void run_with_devices(const Call& call, Var* outputs);

}  // namespace spool::detail
