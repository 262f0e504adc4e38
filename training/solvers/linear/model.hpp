// The linear least-squares problem J·p ≈ -r that stands in for a fit near one point.
#pragma once

#include <spool/solvers.hpp>

#include "solvers/jacobian.hpp"

namespace spool::detail {

/// A point, with the residuals and their Jacobian there.
struct Linearisation {
  Vector x;
  /// As the function gave them.
  Vector raw_residuals;
  double loss = 0;
  /// The rest are weighted for any robust loss.
  Vector residuals;
  Jacobian jacobian;
  Vector column_norms;
  /// Jᵀ·r, which is half the gradient of the loss.
  Vector gradient;
};

/// The scales that give each column of the Jacobian unit length. A zero column gets 1.
inline Vector column_scales(const Linearisation& point) {
  Vector scales = point.column_norms;
  for (double& scale : scales) scale = std::isnormal(scale) ? scale : 1;
  return scales;
}

struct TrialStep {
  Vector change;
  /// |D·change|.
  double size = 0;
  /// The fall in the sum of squares that the model promises.
  double gain = 0;
  bool damped = false;
};

class LinearModel {
 public:
  LinearModel() = default;
  LinearModel(const LinearModel&) = delete;
  LinearModel& operator=(const LinearModel&) = delete;
  virtual ~LinearModel() = default;

  /// Models `point`, which must not change while this is in use. `scales` is the diagonal of D. Only the `free`
  /// unknowns move.
  virtual void reset(const Linearisation& point, const Vector& scales, const std::vector<bool>& free) = 0;

  /// The norm of the part of the residuals that a step could remove. If that is over `enough`, so is the result, but it
  /// may be smaller than the truth.
  virtual double removable(double enough) = 0;
  /// The best step with |D·p| up to about `radius`, which may be infinite.
  virtual TrialStep step_within(double radius) = 0;

  /// The number of directions in which the residuals change.
  virtual std::int64_t rank() = 0;
  /// gᵀ·(JᵀJ)⁺·g, for the gradient g of some quantity. It is infinite if the quantity changes in a direction in which
  /// the residuals do not. Otherwise `covariances`, unless it is null, gets (JᵀJ)⁺·g.
  virtual double variance(const Vector& gradient, Vector* covariances) = 0;
};

/// The singular value, relative to the largest, that counts as zero in a Jacobian computed with this rounding unit.
inline double rank_cutoff(double epsilon) { return std::pow(epsilon, 0.75); }

/// By orthogonal factorisations of J, which lose no digits to its condition number squared.
std::unique_ptr<LinearModel> make_svd_model(double epsilon);

class NormalModel : public LinearModel {
 public:
  /// Whether JᵀJ is far enough from singular to give good steps with no refinement.
  virtual bool is_well_conditioned() = 0;
};

/// By a sparse Cholesky factorisation of JᵀJ: the user's, if there is a `cholesky`.
std::unique_ptr<NormalModel> make_normal_model(double epsilon, CholeskyFactory cholesky);
/// For a large dense J. Steps come from JᵀJ while that is well conditioned, and all else from the SVD.
std::unique_ptr<LinearModel> make_switching_model(double epsilon);

}  // namespace spool::detail
