#pragma once

#include <spool/device.hpp>

#include "schedule/step.hpp"

namespace spool::detail {

/// Gives the step of a Scan node its kernel, with the body compiled once. A device records the body once for each step,
/// so there a very long scan is NotCompilable.
void bind_scan(const Call& call, const Types& outputs, const Shape& from_zero, Device device, Step& step);

/// The states of a Scan node that start as +0. A sum into one of these may be taken a block at a time.
Shape zero_states(const Schedule& schedule, const Node& scan);

}  // namespace spool::detail
