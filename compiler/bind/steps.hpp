// Gives each group of a schedule its kernel.
#pragma once

#include <spool/device.hpp>

#include "schedule/step.hpp"

namespace spool::detail {

struct BoundSchedule {
  Schedule schedule;
  /// One for each group.
  std::vector<Step> steps;
};

/// On the CPU a loop is a tile program, and scalar code runs in the interpreter. On a device, an operator that it lacks
/// runs on the host, with a notice.
BoundSchedule bind_steps(GraphData specialized, Device device);

}  // namespace spool::detail
