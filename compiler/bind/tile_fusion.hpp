#pragma once

#include "schedule/step.hpp"

namespace spool::detail {

/// A group of pointwise nodes and reductions as a tile program, which calls the CPU's vector loops.
Step fuse_tiles(const Schedule& schedule, const Group& group);

}  // namespace spool::detail
