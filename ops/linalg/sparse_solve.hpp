#pragma once

#include <spool/var.hpp>

namespace spool::detail {

/// Applies SparseSolve. A tape that records the call keeps the factors for its gradient.
Var solve_coordinates(const Var& values, const Var& rows, const Var& columns, const Var& b);

}  // namespace spool::detail
