// A group of pointwise nodes and reductions as a formula for one position, which C and CUDA each put in their own
// loops.
#pragma once

#include "kernel/grid.hpp"
#include "schedule/step.hpp"

namespace spool::detail {

struct LoweredLoop {
  /// Its formula refers to the schedule and the group.
  ir::FusedLoop loop;
  /// Complete but for its kernel.
  Step step;
};

/// The group is a loop, or scalar code whose nodes are all pointwise and of one element.
LoweredLoop lower_loop(const Schedule& schedule, const Group& group);

}  // namespace spool::detail
