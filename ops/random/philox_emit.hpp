#pragma once

#include "op/op_def.hpp"

namespace spool::detail {

/// The `emit` of Random. It gives the bits and the uniform numbers of philox.hpp, and its normal numbers to rounding.
void emit_random(const Emission& call);

}  // namespace spool::detail
