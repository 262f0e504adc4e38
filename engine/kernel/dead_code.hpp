#pragma once

#include "kernel/ir.hpp"

namespace spool::detail::ir {

/// Keeps the stores to outputs, the checks and the calls, and what they need. The stores in `overwritten` go too.
void remove_dead_code(Function& function, const std::vector<Id>& overwritten);

}  // namespace spool::detail::ir
