// The quadrotor's trajectory as a constrained problem.
#pragma once

#include <cmath>
#include <spool/ipopt.hpp>

#include "quadrotor.hpp"

namespace quadrotor {

/// Hovering at the origin, as a first guess.
inline Var hovering(int stages) { return tensor(uniform_plan(stages, 0, kHoverThrust)); }

/// Its one parameter is the state to start from.
inline IpoptSolver make_planner(int stages, const IpoptOptions& options = {}) {
  const auto constraints = [](const Var& z, const Var& start) {
    return Vars{z[Range(0, kStates)] - start, defects(z), squared_distances(z)};
  };
  const std::vector<double> equalities((stages + 1) * kStates, 0);
  IpoptBounds bounds{uniform_plan(stages, -INFINITY, 0), uniform_plan(stages, INFINITY, kMaxThrust), equalities,
                     equalities};
  bounds.constraint_lower.insert(bounds.constraint_lower.end(), stages, kClearance * kClearance);
  bounds.constraint_upper.insert(bounds.constraint_upper.end(), stages, INFINITY);
  return IpoptSolver([](const Var& z, const Var&) { return cost(z); }, constraints,
                     {hovering(stages), zeros({kStates}, float64)}, bounds, options);
}

}  // namespace quadrotor
