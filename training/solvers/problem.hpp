// What least_squares() minimises: residuals under their losses, within bounds.
#pragma once

#include "solvers/box.hpp"
#include "solvers/flat_function.hpp"
#include "solvers/linear/model.hpp"
#include "solvers/robust.hpp"

namespace spool::detail {

class FitProblem {
 public:
  /// Checks the options, and sets `start` from the parameters. Throws unless it is finite and within the bounds.
  FitProblem(const UserFunction& residuals, const Unknowns& unknowns, const FitOptions& options, Linearisation& start);

  const Unknowns& unknowns() const { return function_.unknowns(); }
  double epsilon() const { return function_.epsilon(); }
  const Box& box() const { return box_; }
  const RobustLosses& losses() const { return losses_; }

  /// Sets the raw residuals and the loss at `point.x`, and then the rest. Each gives false, with the message of any
  /// error in `cause`, if the point is of no use.
  bool add_residuals(Linearisation& point, std::string& cause) const;
  bool add_jacobian(Linearisation& point, std::string& cause) const;

  /// The nearest point within the bounds that the parameters can hold.
  Vector allowed(Vector x) const { return box_.clamped(unknowns().rounded(std::move(x))); }
  /// The same rotations, each by at most π. Far beyond that the exponential map is singular.
  Vector with_short_rotations(Vector x) const;

  /// Whichever kind of model suits the Jacobian at `point`.
  std::unique_ptr<LinearModel> make_model(const Linearisation& point) const;

 private:
  void find_rotations(const FitOptions& options);
  void weigh(Linearisation& point) const;
  void check_derivatives(const Linearisation& start) const;

  Box box_;
  FlatFunction function_;
  RobustLosses losses_{{}, 0};
  std::size_t residual_count_ = 0;
  /// The first element of each rotation vector.
  std::vector<std::size_t> rotations_;
  CholeskyFactory cholesky_;
};

}  // namespace spool::detail
