// This is separate from decompositions.cpp only because each of the two takes long to compile.
#include <Eigen/Eigenvalues>

#include "linalg/decompositions.hpp"

namespace spool::detail {
namespace {

template <int Largest>
bool decompose(double* a, std::int64_t n, double* values) {
  using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor, Largest, Largest>;
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(Eigen::Map<const Eigen::MatrixXd>(a, n, n));
  for (std::int64_t column = 0; column < n; ++column) {
    const auto vector = solver.eigenvectors().col(column);
    Eigen::Index peak = 0;
    vector.cwiseAbs().maxCoeff(&peak);
    for (std::int64_t row = 0; row < n; ++row) a[row * n + column] = vector[peak] < 0 ? -vector[row] : vector[row];
    values[column] = solver.eigenvalues()[column];
  }
  return solver.info() == Eigen::Success;
}

}  // namespace

bool eigenvectors_in_place(double* a, std::int64_t n, double* values) {
  return n <= kMaxSizeOnStack ? decompose<kMaxSizeOnStack>(a, n, values) : decompose<Eigen::Dynamic>(a, n, values);
}

}  // namespace spool::detail
