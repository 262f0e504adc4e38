// The optimality conditions of a solution, with its active bounds and constraints held as equalities.
//
// An interior point only comes near its bounds, and both the slack and the multiplier of a bound can be small there. So
// the active set is first guessed. Newton's method then solves the conditions to rounding, which confirms the guess,
// corrects it, or shows that neither choice is right.
#pragma once

#include "problem.hpp"

namespace spool::detail::nlp {

/// Says why a solution has no derivative.
class Degenerate : public Error {
 public:
  using Error::Error;
};

/// Its vectors run over the unknowns, and then the constraints. The conditions are those on the Lagrangian's gradient,
/// and then on the constraints, and they determine the unknowns, and then the multipliers.
class ActiveSet {
 public:
  /// Throws Degenerate.
  ActiveSet(Problem& problem, const Limits& limits, Point point);

  /// The solution, to rounding.
  const Point& point() const { return point_; }
  bool is_active(std::int64_t i) const { return sides_[i] != 0; }
  /// What Newton's method at the solution subtracts for these residuals. It leaves the unknowns that are at a bound,
  /// and the multipliers of inactive constraints, as they are.
  Var correction(const Var& residuals) const;

 private:
  void evaluate();
  void guess_sides();
  void assemble();
  void converge();
  /// Moves each bound or constraint that is on the wrong side. Gives whether any was.
  bool correct_sides();

  double bound(std::int64_t i, int side) const { return side < 0 ? limits_.lower[i] : limits_.upper[i]; }
  double value(std::int64_t i) const { return i < unknowns_ ? point_.x[i] : constraints_[i - unknowns_]; }
  double multiplier(std::int64_t i) const {
    return i < unknowns_ ? point_.bound_multipliers[i] : point_.multipliers[i - unknowns_];
  }

  Problem& problem_;
  const Limits& limits_;
  std::int64_t unknowns_, size_;
  Point point_;
  /// -1 at a lower bound or an equality, 1 at an upper bound, and otherwise 0.
  std::vector<int> sides_;

  /// These are at the point.
  Numbers constraints_, cost_gradient_, gradient_, jacobian_, hessian_;
  /// The largest magnitude in the gradient of each unknown, which is 1, and of each constraint.
  Numbers steepness_;

  /// The conditions that hold, their symmetric Jacobian, and the factors that have scaled its rows and columns.
  std::vector<std::int64_t> kept_;
  Csr matrix_;
  Numbers scales_;
};

}  // namespace spool::detail::nlp
