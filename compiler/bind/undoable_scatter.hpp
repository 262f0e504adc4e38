// A scatter of a few elements into an argument of the plan, as when a KV cache gains a token.
//
// It may write over that argument, so that its time does not depend on the argument's size. A run that fails must
// leave the argument as it was, so the step first saves what it overwrites.
#pragma once

#include "schedule/step.hpp"

namespace spool::detail {

/// Sets the step's kernel and its `undo`, if the node is such a scatter. Returns whether it is.
bool bind_undoable_scatter(const Schedule& schedule, const Node& node, Step& step);

}  // namespace spool::detail
