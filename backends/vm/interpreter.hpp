// The portable back end: a kernel as register code for a small virtual machine.
#pragma once

#include "kernel/ir.hpp"

namespace spool::detail::vm {

/// The function has no calls.
Kernel interpret(ir::Function function);

}  // namespace spool::detail::vm
