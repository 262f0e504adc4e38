// Second derivatives through a Euclidean norm at zero. `length` is the norm of all the `parts` together, over the axes
// along which it broadcasts against them. The parts have one shape, and its rank.
#pragma once

#include "core/builtins.hpp"

namespace spool::detail {

/// The same length, for a tape whose gradient may be differentiated again.
Var with_curvature_at_zero(const Var& length, const Vars& parts);

/// Whether a tape or forward mode is following `x`.
bool is_differentiated(const Var& x);

/// For forward mode under another derivative. Where the length is zero, makes it that of a step along the tangents of
/// the parts, and `tangent` the speed of that step.
void step_from_zero(Var& length, Var& tangent, const Vars& parts, const Vars& tangents);

}  // namespace spool::detail
