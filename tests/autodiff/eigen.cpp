// Each solver is instantiated once, on dynamic matrices where it can be, because they are slow to compile.
#include <doctest/doctest.h>

#include <Eigen/Dense>
#include <functional>
#include <spool/eigen.hpp>
#include <spool/tape.hpp>

namespace eigen_tests {
namespace {

using Eigen::Index;
using Eigen::MatrixXd;
using spool::Real;
using Forward = spool::Dual<double, 2>;

template <class T>
using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
template <class T>
using Column = Eigen::Matrix<T, Eigen::Dynamic, 1>;
template <class T>
using Objective = std::function<T(const Dense<T>&)>;

/// Well conditioned, with no zeros and no symmetry.
MatrixXd general(Index rows, Index columns) {
  MatrixXd a(rows, columns);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) a(i, j) = 0.4 * std::sin(1.0 + 3 * i + 7 * j * j) + (i == j ? 2 + i : 0);
  }
  return a;
}

/// The same with only the diagonals from `lowest` to `highest`.
MatrixXd banded(Index rows, Index columns, Index lowest, Index highest) {
  MatrixXd a = general(rows, columns);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) a(i, j) *= j - i >= lowest && j - i <= highest;
  }
  return a;
}

/// A sum in which each entry has its own weight.
template <class T>
T weighed(const Dense<T>& a) {
  T total = 0;
  for (Index i = 0; i < a.size(); ++i) total += std::cos(2.0 * i) * a(i);
  return total;
}

double derivative(const Objective<Real>& f, const MatrixXd& at, Index entry) {
  spool::Tape tape;
  Dense<Real> x = at;
  for (Index i = 0; i < x.size(); ++i) x(i) = tape.watch(x(i));
  return tape.gradient(f(x), x(entry)).value();
}

double derivative(const Objective<Forward>& f, const MatrixXd& at, Index entry) {
  Dense<Forward> x = at;
  x(entry) = Forward::variable(at(entry), 1);
  return f(x).tangent(1);
}

/// Compares the derivative in every entry with central differences.
template <class T>
void check_slopes(const Objective<T>& f, const MatrixXd& at) {
  constexpr double kStep = 1e-5;
  for (Index entry = 0; entry < at.size(); ++entry) {
    const auto moved = [&](double step) {
      Dense<T> x = at;
      x(entry) += step;
      return f(x).value();
    };
    CAPTURE(entry);
    CHECK(derivative(f, at, entry) == doctest::Approx((moved(kStep) - moved(-kStep)) / (2 * kStep)).epsilon(1e-7));
  }
}

/// The last column is the right-hand side. Banding leaves zeros in it, and below the diagonal.
template <class T>
void check_solver(const std::function<Column<T>(const Dense<T>&, const Column<T>&)>& solve) {
  const Objective<T> f = [&](const Dense<T>& x) { return weighed<T>(solve(x.leftCols(4), x.col(4))); };
  check_slopes(f, general(4, 5));
  check_slopes(f, banded(4, 5, 0, 2));
}

}  // namespace

TEST_CASE_TEMPLATE("Eigen's triangular solves keep the derivatives of zeros", T, Real, Forward) {
  using A = const Dense<T>&;
  using B = const Column<T>&;
  check_solver<T>([](A a, B b) -> Column<T> { return a.template triangularView<Eigen::UnitLower>().solve(b); });
  check_solver<T>([](A a, B b) -> Column<T> { return a.transpose().template triangularView<Eigen::Lower>().solve(b); });
}

TEST_CASE("Eigen's LU and Cholesky on Reals") {
  using A = const Dense<Real>&;
  using B = const Column<Real>&;
  check_solver<Real>([](A a, B b) -> Column<Real> { return a.lu().solve(b); });
  check_solver<Real>([](A a, B b) -> Column<Real> { return a.llt().solve(b); });
  check_solver<Real>([](A a, B b) -> Column<Real> { return a.ldlt().solve(b); });
  check_slopes<Real>([](A a) { return a.determinant(); }, banded(4, 4, 0, 1));
}

TEST_CASE("Eigen's Householder QR on Reals") {
  // Squares, because the signs of rows are arbitrary.
  const Objective<Real> f = [](const Dense<Real>& a) {
    const Dense<Real> r = a.householderQr().matrixQR().triangularView<Eigen::Upper>();
    CHECK(r.transpose().lazyProduct(r).isApprox(a.transpose().lazyProduct(a)));
    return weighed<Real>(r.cwiseAbs2());
  };
  for (const Index lowest : {0, -1, -3}) check_slopes(f, banded(4, 3, lowest, 2));
}

TEST_CASE("Eigen's self-adjoint solver on Reals") {
  using Solver = Eigen::SelfAdjointEigenSolver<Dense<Real>>;
  const Objective<Real> values = [](const Dense<Real>& a) { return weighed<Real>(Solver(a).eigenvalues()); };
  for (const Index width : {0, 1, 3}) check_slopes(values, banded(4, 4, -width, width));
  check_slopes<Real>([](const Dense<Real>& a) { return weighed<Real>(Solver(a).eigenvectors().cwiseAbs2()); },
                     general(4, 4));

  const Dense<Real> a = MatrixXd(general(4, 4) + general(4, 4).transpose());
  const Solver solver(a);
  CHECK((solver.eigenvectors() * solver.eigenvalues().asDiagonal()).isApprox(a.lazyProduct(solver.eigenvectors())));
}

TEST_CASE("Eigen's SVD on Reals") {
  using Svd = Eigen::JacobiSVD<Eigen::Matrix<Real, 3, 3>, Eigen::NoQRPreconditioner>;
  const Objective<Real> values = [](const Dense<Real>& a) { return weighed<Real>(Svd(a).singularValues()); };
  for (const Index width : {0, 1, 2}) check_slopes(values, banded(3, 3, -width, width));
  check_slopes<Real>(
      [](const Dense<Real>& a) { return weighed<Real>(Svd(a, Eigen::ComputeFullU).matrixU().cwiseAbs2()); },
      general(3, 3));
}

TEST_CASE("Eigen's products mix Reals with doubles") {
  // Large enough for the kernels that Eigen keeps for large matrices.
  const MatrixXd plain = general(9, 9);
  const Eigen::VectorXd vector = plain.col(1);
  check_slopes<Real>(
      [&](const Dense<Real>& x) {
        Dense<Real> a = x(0) * plain;
        a.col(2) += x.col(0);
        const Column<Real> scaled = (x(1) * a) * vector;
        return weighed<Real>(a * plain - plain * a) + weighed<Real>(plain * scaled / 2) + vector.dot(scaled);
      },
      general(9, 1));
}

TEST_CASE("Eigen's arrays, small matrices and quaternions on Duals") {
  using T = Forward;
  check_slopes<T>(
      [](const Dense<T>& x) {
        const auto a = x.array();
        const Eigen::Matrix<T, 3, 3> small = x;
        const Eigen::Quaternion<T> turn = Eigen::Quaternion<T>(x(0), x(1), x(2), x(3)).normalized();
        const Eigen::Matrix<T, 3, 1> turned = turn * small.col(2);
        return (a.sin() * a.exp() + a.abs().log1p().pow(1.5) - 2 * a.tanh().max(0.1)).sum() + x.norm() +
               (small.inverse() * Eigen::Vector3d(1, 2, 3)).dot(turned);
      },
      general(3, 3));
}

TEST_CASE("Eigen's matrices hold nested scalars") {
  spool::Tape tape;
  const Real x = tape.watch(Real(3));
  const auto t = spool::Dual<Real>::variable(x);
  Eigen::Matrix<spool::Dual<Real>, 2, 2> a;
  a << t * t, 1, 2, t;
  const Real slope = a.determinant().tangent();
  CHECK(slope.value() == 27);
  CHECK(tape.gradient(slope, x).value() == 18);
}

}  // namespace eigen_tests
