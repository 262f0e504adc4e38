#pragma once

#include "schedule/step.hpp"

namespace spool::detail {

/// Compiles the body of a While node that is not scalar code, and gives `step` a kernel that repeats it.
void bind_while(const Call& call, const Types& outputs, Step& step);

}  // namespace spool::detail
