#include "linalg/orthogonal_factors.hpp"

#include <Eigen/Householder>
#include <Eigen/SVD>

#include "linalg/decompositions.hpp"

namespace spool::detail {
namespace {

using MatrixMap = Eigen::Map<Eigen::MatrixXd>;
using VectorMap = Eigen::Map<Eigen::VectorXd>;

// From this order on, Jacobi's method is the faster for a good start.
constexpr std::int64_t kMinOrderWithStart = 8;

// Divides by a power of two that keeps the squares in range, and gives it.
double normalize(VectorMap x) {
  const double largest = x.cwiseAbs().maxCoeff();
  const double scale = largest > 0 ? std::ldexp(1.0, std::ilogb(largest)) : 1;
  x /= scale;
  return scale;
}

// By columns, since Eigen's product of two matrices would allocate.
void multiply(const MatrixMap& a, const MatrixMap& b, MatrixMap& product) {
  for (Eigen::Index j = 0; j < b.cols(); ++j) product.col(j).noalias() = a * b.col(j);
}

// The eigenvectors of AᵀA are the right singular vectors, but for the digits that squaring loses.
void estimate_right_vectors(const MatrixMap& a, MatrixMap& v, double* work) {
  for (Eigen::Index j = 0; j < a.cols(); ++j) {
    for (Eigen::Index i = 0; i <= j; ++i) v(i, j) = v(j, i) = a.col(i).dot(a.col(j));
  }
  if (!eigenvectors_in_place(v.data(), a.cols(), work)) {
    v.setIdentity();
    return;
  }
  // They come row-major, with the largest last.
  v.transposeInPlace();
  v.rowwise().reverseInPlace();
}

// Overwrites `square` with its left vectors.
template <int Largest>
void rotate_to_diagonal(MatrixMap& square, double* values, MatrixMap& right) {
  using Square = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor, Largest, Largest>;
  const Eigen::JacobiSVD<Square, Eigen::NoQRPreconditioner> svd(square, Eigen::ComputeFullU | Eigen::ComputeFullV);
  square = svd.matrixU();
  right = svd.matrixV();
  VectorMap(values, square.cols()) = svd.singularValues();
}

}  // namespace

void qr_in_place(const TallMatrix& matrix, double* r_elements, double* work) {
  const Eigen::Index m = matrix.rows, n = matrix.columns;
  MatrixMap a(matrix.elements, m, n), r(r_elements, n, n);
  double *scales = work + n, *taus = work + 2 * n;
  const auto reflect_later_columns = [&](Eigen::Index k) {
    const auto essential = a.col(k).tail(m - k - 1);
    for (Eigen::Index j = k + 1; j < n; ++j) {
      const double along = taus[k] * (a(k, j) + essential.dot(a.col(j).tail(m - k - 1)));
      a(k, j) -= along;
      a.col(j).tail(m - k - 1) -= along * essential;
    }
  };
  for (Eigen::Index k = 0; k < n; ++k) scales[k] = normalize({a.col(k).data(), m});
  r.setZero();
  for (Eigen::Index k = 0; k < n; ++k) {
    a.col(k).tail(m - k).makeHouseholderInPlace(taus[k], r(k, k));
    r.col(k).head(k) = a.col(k).head(k);
    r.col(k) *= scales[k];
    reflect_later_columns(k);
  }
  for (Eigen::Index k = n; k-- > 0;) {
    reflect_later_columns(k);
    a.col(k).head(k).setZero();
    a(k, k) = 1 - taus[k];
    a.col(k).tail(m - k - 1) *= -taus[k];
    if (r(k, k) >= 0) continue;
    a.col(k) *= -1;
    r.row(k).tail(n - k) *= -1;
  }
}

// With A·S = Q·R for an orthogonal start S, Jacobi's method has only to finish on R. Eigen's divide and conquer would
// be a larger program, and in version 3.4 it can read outside its arrays.
void svd_in_place(const TallMatrix& matrix, double* values, double* v_elements, double* work) {
  const Eigen::Index m = matrix.rows, n = matrix.columns;
  MatrixMap a(matrix.elements, m, n), v(v_elements, n, n);
  MatrixMap q(work, m, n), r(work + m * n, n, n), start(work + (m + n) * n, n, n);
  double* rest = work + (m + 2 * n) * n;
  const double scale = normalize({a.data(), m * n});
  start.setIdentity();
  if (n >= kMinOrderWithStart) estimate_right_vectors(a, start, rest);
  multiply(a, start, q);
  qr_in_place({q.data(), m, n}, r.data(), rest);
  (n <= kMaxSizeOnStack ? rotate_to_diagonal<kMaxSizeOnStack> : rotate_to_diagonal<Eigen::Dynamic>)(r, values, v);
  multiply(q, r, a);
  r = v;
  multiply(start, r, v);
  for (Eigen::Index j = 0; j < n; ++j) {
    values[j] *= scale;
    Eigen::Index peak = 0;
    v.col(j).cwiseAbs().maxCoeff(&peak);
    if (v(peak, j) > 0) continue;
    v.col(j) *= -1;
    a.col(j) *= -1;
  }
}

}  // namespace spool::detail
