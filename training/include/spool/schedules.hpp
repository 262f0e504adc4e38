// Learning-rate schedules, for Optimizer::set_schedule().
//
// A schedule is a Function from the number of steps already taken to a factor for the rate, both float64 scalars.
// It is made of operators, so it runs inside a compiled step.
#pragma once

#include <spool/function.hpp>

SPOOL_API_BEGIN
namespace spool {

/// Half a cosine from 1 down to `last` over `steps` steps, and then `last`.
Function cosine_decay(std::int64_t steps, double last = 0);

/// A straight line from 1 down to `last` over `steps` steps, and then `last`.
Function linear_decay(std::int64_t steps, double last = 0);

/// Multiplies by `factor` after every `steps` steps. With one step, that is exponential decay.
Function step_decay(std::int64_t steps, double factor);

/// Rises in a straight line from 1 / `steps` to 1 over `steps` steps, and then follows `after` from its start.
Function warm_up(std::int64_t steps, Function after);
/// The same, and then stays at 1.
Function warm_up(std::int64_t steps);

}  // namespace spool
SPOOL_API_END
