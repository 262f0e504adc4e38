#pragma once

#include "op/op_def.hpp"

namespace spool::detail {

/// The operator Identity. The engine defines it because it has to apply it: to take a parameter's current value, and to
/// give each output of a graph a value of its own. ops/ lists it with the other built-ins.
const OpDef& identity_operator();

}  // namespace spool::detail
