// What turns scheduled nodes into steps. A plan's backend binds kernels, and another may write source code.
#pragma once

#include "schedule/fusion.hpp"

namespace spool::detail {

/// Each function is called just before its step joins the schedule.
struct Backend {
  std::function<Step(const Schedule&, const Group&)> fuse;
  /// Completes the step of a node that fuses with nothing. It is not called if every output is empty.
  std::function<void(const Schedule&, const Call&, const Types& outputs, Step&)> bind;
  /// Whether a group takes reductions as well as pointwise nodes.
  bool fuses_reductions = true;
  std::size_t max_scalar_nodes = std::numeric_limits<std::size_t>::max();
};

Schedule make_schedule(GraphData specialized, const Backend& backend);

}  // namespace spool::detail
