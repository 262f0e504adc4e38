#pragma once

#include <spool/var.hpp>

namespace spool::detail {

/// Whether the Module that made this parameter has frozen it. A function from compile(f) that asks compiles again
/// once the answer changes.
bool is_frozen(const Var& parameter);

}  // namespace spool::detail
