// Compares first and second derivatives of functions of a matrix with central differences.
//
// Eigen is slow to compile, so the tests keep to dynamic matrices and two scalars. Real gives second derivatives under
// nested tapes, with no further instantiation.
#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <spool/eigen.hpp>
#include <spool/tape.hpp>

namespace eigen_tests {

using Eigen::Index;
using Eigen::MatrixXd;
using spool::Real;
using Once = spool::Dual<double>;
using Twice = spool::Dual<Once>;

template <class T>
using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
template <class T>
using Column = Eigen::Matrix<T, Eigen::Dynamic, 1>;
template <class T>
using Objective = std::function<T(const Dense<T>&)>;

inline MatrixXd tabulate(Index rows, Index columns, const std::function<double(Index, Index)>& entry) {
  MatrixXd a(rows, columns);
  for (Index i = 0; i < a.size(); ++i) a(i) = entry(i % rows, i / rows);
  return a;
}

/// Well conditioned, with no zeros and no symmetry, and only the diagonals from `lowest` to `highest`.
inline MatrixXd general(Index rows, Index columns, Index lowest = -99, Index highest = 99) {
  return tabulate(rows, columns, [&](Index i, Index j) {
    return j - i < lowest || j - i > highest ? 0 : 0.4 * std::sin(1.0 + 3 * i + 7 * j * j) + (i == j ? 2 + i : 0);
  });
}

inline MatrixXd diagonal(const std::vector<double>& values) {
  return tabulate(std::ssize(values), std::ssize(values), [&](Index i, Index j) { return i == j ? values[i] : 0; });
}

inline MatrixXd by_rows(Index rows, const std::vector<double>& values) {
  const Index columns = std::ssize(values) / rows;
  return tabulate(rows, columns, [&](Index i, Index j) { return values[i * columns + j]; });
}

/// Dense, symmetric, diagonal, and upper and lower triangular. All have distinct singular values and eigenvalues.
inline std::vector<MatrixXd> distinct(Index rows, Index columns) {
  const MatrixXd a = general(4, 5);
  return {general(rows, columns),
          tabulate(rows, columns, [&](Index i, Index j) { return a(std::min(i, j), std::max(i, j)); }),
          general(rows, columns, 0, 0), general(rows, columns, 0), general(rows, columns, -99, 0)};
}

/// Those, and the identity.
inline std::vector<MatrixXd> regular(Index rows, Index columns) {
  std::vector<MatrixXd> inputs = distinct(rows, columns);
  inputs.push_back(tabulate(rows, columns, std::equal_to()));
  return inputs;
}

/// A sum in which each entry has its own weight.
template <class T>
T weighed(const Dense<T>& a) {
  T total = 0;
  for (Index i = 0; i < a.size(); ++i) total += std::cos(2.0 * i) * a(i);
  return total;
}

/// The same for a basis, whatever the signs of its columns.
template <class T>
T weighed_directions(const Dense<T>& a) {
  T total = 0;
  for (Index j = 0; j < a.cols(); ++j) {
    T projection = 0;
    for (Index i = 0; i < a.rows(); ++i) projection += std::cos(1.0 + 2 * i + j) * a(i, j);
    total += projection * projection;
  }
  return total;
}

template <class T>
Dense<T> times(const Dense<T>& a, const Dense<T>& b) {
  return a.lazyProduct(b);
}

/// `at`, moved by `s` along `u` and by `t` along `v`. Entries that do not move stay constant.
template <class T>
Dense<T> moved(const MatrixXd& at, const T& s, const MatrixXd& u, const T& t, const MatrixXd& v) {
  Dense<T> x(at.rows(), at.cols());
  for (Index i = 0; i < x.size(); ++i) x(i) = at(i) + (u(i) == 0 ? T(0) : s * u(i)) + (v(i) == 0 ? T(0) : t * v(i));
  return x;
}

template <class T>
double value_at(const Objective<T>& f, const MatrixXd& at, double s, const MatrixXd& u, double t, const MatrixXd& v) {
  return static_cast<double>(f(moved<T>(at, s, u, t, v)));
}

template <class T>
double difference(const Objective<T>& f, const MatrixXd& at, const MatrixXd& u) {
  return (value_at(f, at, 1e-5, u, 0, u) - value_at(f, at, -1e-5, u, 0, u)) / 2e-5;
}

inline MatrixXd unit(const MatrixXd& like, Index entry) {
  return tabulate(like.rows(), like.cols(), [&](Index i, Index j) { return i + j * like.rows() == entry; });
}

/// The derivative in one entry. A tape tracks the other entries too.
inline double slope(const Objective<Real>& f, const MatrixXd& at, Index entry) {
  spool::Tape tape;
  Dense<Real> x(at.rows(), at.cols());
  for (Index i = 0; i < x.size(); ++i) x(i) = tape.watch(Real(at(i)));
  return tape.gradient(f(x), x(entry)).value();
}

inline double slope(const Objective<Twice>& f, const MatrixXd& at, Index entry) {
  return f(moved<Twice>(at, Twice::variable(0), unit(at, entry), 0, unit(at, entry))).tangent().value();
}

inline double curvature(const Objective<Real>& f, const MatrixXd& at, const MatrixXd& u, const MatrixXd& v) {
  spool::Tape outer;
  const Real s = outer.watch(Real(0));
  spool::Tape inner;
  const Real t = inner.watch(Real(0));
  return outer.gradient(inner.gradient(f(moved(at, s, u, t, v)), t), s).value();
}

inline double curvature(const Objective<Twice>& f, const MatrixXd& at, const MatrixXd& u, const MatrixXd& v) {
  return f(moved<Twice>(at, Once::variable(0), u, Twice::variable(0), v)).tangent().tangent();
}

/// Checks the derivative in every entry, and a mixed second derivative along two dense directions.
template <class T>
void check_derivatives(const Objective<T>& f, const std::vector<MatrixXd>& inputs) {
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    CAPTURE(input);
    const MatrixXd& at = inputs[input];
    for (Index entry = 0; entry < at.size(); ++entry) {
      CAPTURE(entry);
      CHECK(slope(f, at, entry) == doctest::Approx(difference(f, at, unit(at, entry))).epsilon(1e-7));
    }
    const MatrixXd u = tabulate(at.rows(), at.cols(), [](Index i, Index j) { return std::sin(2.0 + i * i + 3 * j); });
    const MatrixXd v = tabulate(at.rows(), at.cols(), [](Index i, Index j) { return std::cos(5.0 * i + j * j); });
    const auto across = [&](double s) { return value_at(f, at, s, u, 1e-4, v) - value_at(f, at, s, u, -1e-4, v); };
    CHECK(curvature(f, at, u, v) == doctest::Approx((across(1e-4) - across(-1e-4)) / 4e-8).epsilon(1e-5));
  }
}

/// The last column is the right-hand side, which is zero for the diagonal matrix.
template <class T>
void check_solver(const std::function<Column<T>(const Dense<T>&, const Column<T>&)>& solve, Index rows = 3,
                  Index columns = 3) {
  std::vector<MatrixXd> inputs = regular(rows, columns);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const MatrixXd a = inputs[i];
    inputs[i] = tabulate(rows, columns + 1, [&](Index row, Index j) -> double {
      return j < columns ? a(row, j) : i == 0 ? 1.0 + row : i != 2 && row == 1;
    });
  }
  check_derivatives<T>([&](const Dense<T>& x) { return weighed<T>(solve(x.leftCols(columns), x.col(columns))); },
                       inputs);
}

template <class T>
void check_close(const Dense<T>& got, const MatrixXd& expected) {
  REQUIRE(got.size() == expected.size());
  for (Index i = 0; i < got.size(); ++i)
    CHECK(static_cast<double>(got(i)) == doctest::Approx(expected(i)).epsilon(1e-12));
}

}  // namespace eigen_tests
