// The iteration behind least_squares().
#pragma once

#include "solvers/box.hpp"
#include "solvers/flat_function.hpp"

namespace spool::detail {

/// A point, with the residuals and their Jacobian there.
struct Linearisation {
  Vector x;
  Vector residuals;
  Columns jacobian;
};

/// Moves `point`, which is finite and inside `box`, to a minimum.
Minimum levenberg_marquardt(const FlatFunction& objective, const Box& box, const FitOptions& options,
                            Linearisation& point);

}  // namespace spool::detail
