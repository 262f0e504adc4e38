#include "solvers/dense.hpp"

#include <Eigen/Householder>
#include <Eigen/SVD>

namespace spool::detail {
namespace {

// Reflects the first `count` columns into an upper triangle. A last column r becomes Qᵀ·r on the way.
void triangulate(Eigen::MatrixXd& matrix, Eigen::Index count) {
  Eigen::VectorXd workspace(matrix.cols());
  for (Eigen::Index k = 0; k < count; ++k) {
    const Eigen::Index height = matrix.rows() - k;
    Eigen::VectorXd reflector(height - 1);
    double tau = 0, diagonal = 0;
    matrix.col(k).tail(height).makeHouseholder(reflector, tau, diagonal);
    matrix.bottomRightCorner(height, matrix.cols() - k - 1).applyHouseholderOnTheLeft(reflector, tau, workspace.data());
    matrix.col(k).tail(height).setZero();
    matrix(k, k) = diagonal;
  }
}

}  // namespace

// QR and then the SVD of the small triangle. Forming JᵀJ would square the condition number.
Decomposition decompose(const Columns& jacobian, const Vector& residuals, const Vector& scales,
                        const std::vector<std::size_t>& free, double cutoff) {
  const Eigen::Index rows = std::ssize(residuals), count = std::ssize(free);
  if (count == 0) return {};
  Eigen::MatrixXd system = Eigen::MatrixXd::Zero(std::max(rows, count), count + 1);
  for (Eigen::Index j = 0; j < count; ++j) {
    for (Eigen::Index i = 0; i < rows; ++i) system(i, j) = jacobian[free[j]][i] / scales[free[j]];
  }
  std::copy(residuals.begin(), residuals.end(), system.col(count).data());
  triangulate(system, count);
  const Eigen::JacobiSVD<Eigen::MatrixXd, Eigen::NoQRPreconditioner> svd(system.topLeftCorner(count, count),
                                                                         Eigen::ComputeFullU | Eigen::ComputeFullV);
  Decomposition result;
  for (Eigen::Index k = 0; k < count; ++k) {
    Vector direction(jacobian.size());
    for (Eigen::Index j = 0; j < count; ++j) direction[free[j]] = svd.matrixV()(j, k) / scales[free[j]];
    if (svd.singularValues()[k] <= cutoff * svd.singularValues()[0]) {
      result.null_directions.push_back(std::move(direction));
      continue;
    }
    result.singular_values.push_back(svd.singularValues()[k]);
    result.directions.push_back(std::move(direction));
    result.projections.push_back(svd.matrixU().col(k).dot(system.col(count).head(count)));
  }
  return result;
}

Vector column_scales(const Columns& jacobian) {
  Vector scales;
  for (const Vector& column : jacobian) {
    const double norm = length(column);
    scales.push_back(std::isnormal(norm) ? norm : 1);
  }
  return scales;
}

}  // namespace spool::detail
