// Robust losses, by iteratively reweighted least squares.
//
// A block of residuals r costs ρ(|r|²). Scaling it and its rows of J by √ρ' gives a sum of squares with the same
// gradient. Each ρ here is concave, so that sum, plus a constant, lies above the loss, and a step that lowers it gains.
#pragma once

#include <spool/solvers.hpp>

#include "solvers/vectors.hpp"

namespace spool::detail {

class RobustLosses {
 public:
  /// Throws unless the losses are well formed, and cover separate ranges of `count` residuals.
  RobustLosses(std::vector<RobustLoss> losses, std::size_t count);

  bool empty() const { return losses_.empty(); }
  /// The loss, with squares for the residuals that none of these covers.
  double total(const Vector& residuals) const;
  /// ρ' for each residual.
  Vector weights(const Vector& residuals) const;
  /// What stands in for the sum of squares when the scatter estimates the noise.
  double scatter(const Vector& residuals) const;

 private:
  /// ρ and its first two derivatives.
  struct Shape {
    double value;
    double slope;
    double curvature;
  };

  /// Calls `visit(first, count, square, shape)` for each block. A residual with no robust loss is a block of one.
  template <class Visit>
  void for_each_block(const Vector& residuals, const Visit& visit) const;
  static Shape shape_at(const RobustLoss& loss, double square);

  /// In ascending order, each with its end set.
  std::vector<RobustLoss> losses_;
};

}  // namespace spool::detail
