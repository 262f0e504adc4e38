#pragma once

#include "op/op_def.hpp"

namespace spool::detail {

/// The kernel of a Scan node, with its body compiled once.
Kernel bind_scan(const Call& call, const Types& outputs);

}  // namespace spool::detail
