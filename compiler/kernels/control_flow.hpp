#pragma once

#include "op/op_def.hpp"

namespace spool::detail {

/// The kernel of a Scan, If or Checkpoint node, with its subgraphs compiled once.
Kernel bind_control_flow(const Call& call, const Types& outputs);

}  // namespace spool::detail
