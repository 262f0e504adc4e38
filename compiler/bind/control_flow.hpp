#pragma once

#include <spool/device.hpp>

#include "schedule/step.hpp"

namespace spool::detail {

/// Gives the step of a control-flow node its kernel, with the subgraphs compiled once. Throws NotCompilable if the
/// operator does not declare its ControlFlow.
void bind_control_flow(const Schedule& schedule, const Node& node, Device device, Step& step);

}  // namespace spool::detail
