// Exported C has 32-bit indices, which suit small processors. These refuse a graph that would overflow them.
#pragma once

#include "kernel/ir.hpp"

namespace spool::detail::c99 {

/// Gives the count back.
std::int64_t check_countable(std::int64_t count);

/// Checks the indices that follow from loops' bounds. Those that come from data are within some array.
void check_index_range(const ir::Function& function);

}  // namespace spool::detail::c99
