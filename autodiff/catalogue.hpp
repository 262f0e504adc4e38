#pragma once

#include "core/families.hpp"
#include "op/registry.hpp"

namespace spool::detail {

/// Every operator: those of ops/, this layer's control flow, and the user's. A program that calls this links them all.
Registry& catalogue();

/// This layer's operators. Apply the one copy that defined_once() keeps.
OpDef scan_operator();
OpDef while_operator();
OpDef check_operator();
OpDef odeint_operator();
OpDef odeint_gradient_operator();
OpDef odeint_batch_operator();
OpDef if_operator();
OpDef checkpoint_operator();
OpDef custom_gradient_operator();
OpDef if_training_operator();
OpDef linear_solve_operator();

}  // namespace spool::detail
