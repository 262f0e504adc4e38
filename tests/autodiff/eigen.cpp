// Eigen's dense and geometry modules, included before <spool/eigen.hpp>.
#include <Eigen/Dense>
#include <spool/plan.hpp>
#include <spool/transforms.hpp>

#include "autodiff/eigen_checks.hpp"

namespace eigen_tests {
namespace {

/// Of rank 2 with a zero column first or in the middle, of rank 1 exactly and up to rounding, and zero.
std::vector<MatrixXd> singular() {
  return {by_rows(3, {0, 1, 2, 0, 5, 1, 0, 3, 7}), by_rows(3, {1, 2, 3, 2, 4, 1, 4, 8, 5}),
          by_rows(3, {1, 2, 4, 2, 4, 8, 4, 8, 16}),
          tabulate(3, 3, [](Index i, Index j) { return std::sin(1.0 + i) * std::cos(2.0 + j); }), diagonal({0, 0, 0})};
}

/// Checks a least-squares solve with a matrix of rank 2, which is the product of two factors that vary.
template <class T>
void check_at_constant_rank(const std::function<Column<T>(const Dense<T>&, const Column<T>&)>& solve) {
  check_derivatives<T>(
      [&](const Dense<T>& x) {
        return weighed<T>(solve(times<T>(x.leftCols(2), x.middleCols(2, 2).transpose()), x.col(4)));
      },
      {by_rows(3, {2, 1, 1, 3, 1, 0, 3, 2, 1, 2, 1, 1, 0, 1, 3}),
       by_rows(3, {1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 0, 0, 0, 0, 1})});
}

}  // namespace

TEST_CASE_TEMPLATE("Eigen's triangular solves keep the derivatives of zeros", T, Real, Twice) {
  using A = const Dense<T>&;
  using B = const Column<T>&;
  check_solver<T>([](A a, B b) -> Column<T> { return a.template triangularView<Eigen::UnitLower>().solve(b); });
  check_solver<T>([](A a, B b) -> Column<T> { return a.transpose().template triangularView<Eigen::Lower>().solve(b); });
}

TEST_CASE_TEMPLATE("Eigen's triangular products, with a factor of 1", T, Real) {
  const auto check = [](const auto& view_of) {
    check_derivatives<T>(
        [&](const Dense<T>& x) {
          const Dense<T> a = x.leftCols(2), b = x.topRows(2), full = view_of(x(0) * a);
          const Dense<T> left = view_of(x(0) * a) * b, right = b * view_of(x(0) * a);
          CHECK(left.isApprox(times(full, b)));
          CHECK(right.isApprox(times(b, full)));
          return weighed(left) + weighed(right);
        },
        {by_rows(3, {1, 2, 3, 4, 5, 6, 7, 8, 9}), diagonal({1, 1, 1})});
  };
  check([](const auto& a) { return a.template triangularView<Eigen::UnitLower>(); });
  check([](const auto& a) { return a.template triangularView<Eigen::Upper>(); });
  check([](const auto& a) { return a.template triangularView<Eigen::StrictlyLower>(); });
}

TEST_CASE_TEMPLATE("Eigen's LU and inverse", T, Real) {
  using A = const Dense<T>&;
  using B = const Column<T>&;
  check_solver<T>([](A a, B b) -> Column<T> { return a.lu().solve(b); });
  check_solver<T>([](A a, B b) -> Column<T> { return a.fullPivLu().solve(b); });
  check_derivatives<T>([](A a) { return weighed<T>(a.inverse()); }, regular(3, 3));

  // The multiplier under a zero pivot has no derivative, but the row above it has.
  CHECK(std::isnan(slope([](A a) { return a.lu().matrixLU()(2, 0); }, singular()[0], 2)));
  CHECK(slope([](A a) { return a.lu().matrixLU()(0, 1); }, singular()[0], 3) == 1);
}

TEST_CASE_TEMPLATE("Eigen's determinant", T, Real, Twice) {
  const Objective<T> f = [](const Dense<T>& a) { return a.determinant(); };
  check_derivatives(f, regular(4, 4));
  check_derivatives(f, singular());
  CHECK(static_cast<double>(f(general(4, 4))) == doctest::Approx(Eigen::Matrix4d(general(4, 4)).determinant()));
  if constexpr (std::is_same_v<T, Real>) {
    check_derivatives<T>([](const Dense<T>& a) { return a.lu().determinant(); }, singular());
    check_derivatives<T>([](const Dense<T>& a) { return a.fullPivLu().determinant(); }, singular());
  }
}

TEST_CASE_TEMPLATE("Eigen's Cholesky factors and their rank updates", T, Real) {
  using A = const Dense<T>&;
  using B = const Column<T>&;
  check_solver<T>([](A a, B b) -> Column<T> { return a.llt().solve(b); });
  check_solver<T>([](A a, B b) -> Column<T> { return a.ldlt().solve(b); });
  check_derivatives<T>([](A a) { return a.ldlt().vectorD().prod(); }, {general(3, 3), diagonal({2, 1, 0})});
  for (const double sign : {1.0, -0.1}) {
    check_solver<T>(
        [&](A a, B b) -> Column<T> { return Eigen::LLT<Dense<T>>(a).rankUpdate(b, sign).solve(Column<T>(a.col(0))); });
    check_solver<T>(
        [&](A a, B b) -> Column<T> { return Eigen::LDLT<Dense<T>>(a).rankUpdate(b, sign).solve(Column<T>(a.col(0))); });
  }
  CHECK(std::isnan(slope([](A a) { return a.ldlt().matrixLDLT()(2, 1); }, diagonal({1, 0, 0}), 5)));
}

TEST_CASE_TEMPLATE("Eigen's QR factorisations", T, Real) {
  using A = const Dense<T>&;
  using B = const Column<T>&;
  check_derivatives<T>(
      [](A a) {
        const Dense<T> r = a.householderQr().matrixQR().template triangularView<Eigen::Upper>();
        CHECK(times<T>(r.transpose(), r).isApprox(times<T>(a.transpose(), a)));
        return weighed_directions<T>(r.transpose());
      },
      regular(4, 3));
  check_solver<T>([](A a, B b) -> Column<T> { return a.colPivHouseholderQr().solve(b); }, 4, 3);
  check_solver<T>([](A a, B b) -> Column<T> { return a.fullPivHouseholderQr().solve(b); }, 4, 3);

  // Large enough for Eigen to work in blocks.
  const Objective<T> blocked = [](A a) { return square(a.householderQr().matrixQR()(49, 49)); };
  const MatrixXd large = general(52, 50, 0), corner = unit(large, 49);
  CHECK(slope(blocked, large, 49) == doctest::Approx(difference(blocked, large, corner)));

  const auto least_norm = [](A a, B b) -> Column<T> {
    return Eigen::CompleteOrthogonalDecomposition<Dense<T>>().setThreshold(1e-9).compute(a).solve(b);
  };
  check_solver<T>(least_norm, 2, 3);
  check_at_constant_rank<T>(least_norm);
  CHECK(std::isnan(slope([](A a) { return a.householderQr().matrixQR()(0, 1); }, singular()[0], 1)));
}

TEST_CASE_TEMPLATE("Eigen's Givens and Jacobi rotations", T, Real, Twice) {
  const auto turned = [](Dense<T> a, bool givens) {
    Eigen::JacobiRotation<T> turn;
    givens ? turn.makeGivens(a(0, 0), a(1, 0)) : static_cast<void>(turn.makeJacobi(a, 0, 1));
    a.applyOnTheLeft(0, 1, turn.adjoint());
    return a;
  };
  for (const bool givens : {true, false}) {
    const Objective<T> f = [&](const Dense<T>& a) { return weighed(turned(a, givens)); };
    check_derivatives(f, distinct(2, 2));
    check_derivatives(f, {by_rows(2, {0, 1, 2, -3})});
    CHECK(std::isnan(slope(f, givens ? diagonal({0, 1}) : diagonal({1, 1}), givens ? 1 : 2)));

    MatrixXd a = general(2, 2);
    Eigen::JacobiRotation<double> turn;
    givens ? turn.makeGivens(a(0, 0), a(1, 0)) : static_cast<void>(turn.makeJacobi(a, 0, 1));
    a.applyOnTheLeft(0, 1, turn.adjoint());
    check_close(turned(general(2, 2), givens), a);
  }
}

TEST_CASE_TEMPLATE("Eigen's self-adjoint solver", T, Real, Twice) {
  using A = const Dense<T>&;
  using Solver = Eigen::SelfAdjointEigenSolver<Dense<T>>;
  check_derivatives<T>([](A a) { return weighed<T>(Solver(a, Eigen::EigenvaluesOnly).eigenvalues()); }, distinct(3, 3));
  check_derivatives<T>([](A a) { return weighed_directions<T>(Solver(a).eigenvectors()); }, distinct(3, 3));
  check_derivatives<T>([](A a) { return weighed<T>(Solver(a).operatorSqrt()); }, regular(3, 3));
  check_derivatives<T>([](A a) { return weighed<T>(Solver(a).operatorInverseSqrt()); }, regular(3, 3));

  const MatrixXd a = distinct(3, 3)[1];
  const Solver solver{Dense<T>(a)};
  check_close(times(solver.operatorSqrt(), solver.operatorSqrt()), a);
  check_close(times(solver.operatorSqrt(), solver.operatorInverseSqrt()), diagonal({1, 1, 1}));

  // The eigenvalues are 1, 1 and 3, or 1, 1 and 4, or 0, 0 and 3.
  const std::vector<MatrixXd> repeated = {diagonal({1, 1, 3}), by_rows(3, {2, 1, 1, 1, 2, 1, 1, 1, 2}),
                                          by_rows(3, {1, 1, 1, 1, 1, 1, 1, 1, 1})};
  check_derivatives<T>([](A x) { return Solver(x).eigenvalues()[2]; }, repeated);
  check_derivatives<T>([](A x) { return weighed_directions<T>(Solver(x).eigenvectors().col(2)); }, repeated);
  for (const MatrixXd& at : repeated) {
    CHECK(std::isnan(slope([](A x) { return Solver(x).eigenvalues()[0]; }, at, 1)));
    CHECK(std::isnan(slope([](A x) { return Solver(x).eigenvectors()(0, 0); }, at, 1)));
  }
  CHECK(slope([](A x) { return Solver(x).eigenvalues()[0]; }, diagonal({1, 2, 1e20}), 0) == 1);

  if constexpr (std::is_same_v<T, Real>) {
    check_derivatives<T>([](A x) { return Solver(x).eigenvalues().sum(); }, repeated);
  } else {
    // A shift does not split them.
    const Objective<T> shifted = [&](A t) {
      Dense<T> x = repeated[1];
      for (Index i = 0; i < 3; ++i) x(i, i) += t(0);
      return Solver(x).eigenvalues()[0];
    };
    check_derivatives(shifted, {diagonal({0})});
  }
}

TEST_CASE_TEMPLATE("Eigen's SVD", T, Real, Twice) {
  using A = const Dense<T>&;
  using B = const Column<T>&;
  using Svd = Eigen::JacobiSVD<Dense<T>>;
  constexpr int kThin = Eigen::ComputeThinU | Eigen::ComputeThinV, kFull = Eigen::ComputeFullU | Eigen::ComputeFullV;
  const auto solve = [](A a, B b) -> Column<T> { return Svd(a, kThin).setThreshold(1e-9).solve(b); };
  for (const int excess : {0, 1, -1}) {
    CAPTURE(excess);
    const Index rows = excess < 0 ? 2 : 3, columns = rows - excess;
    check_derivatives<T>([](A a) { return weighed<T>(Svd(a).singularValues()); }, distinct(rows, columns));
    check_derivatives<T>(
        [](A a) {
          const Svd svd(a, kFull);
          return weighed_directions<T>(svd.matrixU()) + 2 * weighed_directions<T>(svd.matrixV());
        },
        distinct(rows, columns));
    check_solver<T>(solve, rows, columns);
  }
  for (int seed = 1; seed <= 20; ++seed) {
    const MatrixXd indefinite =
        tabulate(3, 3, [&](Index i, Index j) { return std::sin(seed * (1.7 + i * j) + i + j); });
    const Objective<T> values = [](A a) { return weighed<T>(Svd(a).singularValues()); };
    CHECK(slope(values, indefinite, seed % 9) ==
          doctest::Approx(difference(values, indefinite, unit(indefinite, seed % 9))));
  }
  check_at_constant_rank<T>(solve);
  check_close<T>(solve(by_rows(3, {1, 0, 1, 1, 1, 2}), by_rows(3, {6, 0, 0})), by_rows(2, {5, -3}));

  const Objective<T> largest = [](A a) {
    const Svd svd(a, kThin);
    return svd.singularValues()[0] + weighed<T>(times<T>(svd.matrixU().col(0), svd.matrixV().col(0).transpose()));
  };
  check_derivatives(largest, {diagonal({1, 3, 1}), singular()[0], singular()[2], singular()[3]});
  const Objective<T> null_vector = [](A a) { return weighed_directions<T>(Svd(a, kThin).matrixV().rightCols(1)); };
  check_derivatives(null_vector, {singular()[1], by_rows(3, {1, 2, 2, 4, 3, 6})});

  CHECK(std::isnan(slope([](A a) { return Svd(a).singularValues()[0]; }, diagonal({1, 1}), 0)));
  CHECK(std::isnan(slope([](A a) { return Svd(a).singularValues()[1]; }, diagonal({1, 0}), 3)));
  CHECK(std::isnan(slope([](A a) { return Svd(a, kThin).matrixU()(0, 1); }, diagonal({1, 1}), 1)));
  CHECK(std::isnan(slope([](A a) { return Svd(a).singularValues()[0]; }, diagonal({1, NAN}), 0)));
}

TEST_CASE_TEMPLATE("Eigen's general eigensolver", T, Real) {
  using A = const Dense<T>&;
  using Solver = Eigen::EigenSolver<Dense<T>>;
  // Of the pair whose eigenvalue is furthest along a line, whatever the vector's phase.
  const Objective<T> leading = [](A a) {
    const Solver solver(a);
    const auto score = [&](Index k) { return solver.eigenvalues()[k].real() + 2 * solver.eigenvalues()[k].imag(); };
    Index best = 0;
    for (Index k = 1; k < a.rows(); ++k) best = score(k) > score(best) ? k : best;
    const auto vectors = solver.eigenvectors();
    const auto mixed = vectors(0, best) + vectors(2, best);
    return score(best) + mixed.real() * mixed.real() + mixed.imag() * mixed.imag();
  };
  const MatrixXd spiral = by_rows(3, {1, -2, 0.5, 3, 1, 0, 0.2, 1, -1}),
                 defective = by_rows(3, {1, 1, 0, 0, 1, 2, 0, 0, 3});
  check_derivatives(leading, distinct(3, 3));
  check_derivatives(leading, {spiral, defective, diagonal({1, 1, 3}), singular()[2]});
  CHECK(std::isnan(slope([](A a) { return Solver(a).eigenvalues()[0].real(); }, defective, 1)));

  const Solver solver{Dense<T>(spiral)};
  CHECK(times<T>(spiral, solver.pseudoEigenvectors())
            .isApprox(times(solver.pseudoEigenvectors(), solver.pseudoEigenvalueMatrix())));
}

TEST_CASE_TEMPLATE("Eigen's stableNorm() at zeros", T, Real) {
  const Objective<T> f = [](const Dense<T>& a) { return a.stableNorm(); };
  check_derivatives(f, {general(3, 3), singular()[0]});
  CHECK(static_cast<double>(f(diagonal({3e200, 4e200}))) == doctest::Approx(5e200));
}

TEST_CASE_TEMPLATE("Eigen's rotations", T, Real) {
  using A = const Dense<T>&;
  using Vector = Eigen::Matrix<T, 3, 1>;
  const auto quaternion = [](A x, Index j) { return Eigen::Quaternion<T>(1, x(0, j), x(1, j), x(2, j)).normalized(); };
  const Objective<T> logarithm = [&](A x) {
    const Eigen::AngleAxis<T> turn(quaternion(x, 0));
    return weighed<T>(turn.angle() * turn.axis()) + weighed<T>(turn.toRotationMatrix());
  };
  const MatrixXd none = by_rows(3, {0, 0, 0}), some = by_rows(3, {0.3, -0.2, 0.5});
  check_derivatives(logarithm, {some, by_rows(3, {0, 0, 2})});
  for (Index i = 0; i < 3; ++i)
    CHECK(slope(logarithm, none, i) == doctest::Approx(difference(logarithm, none, unit(none, i))));
  CHECK(std::isnan(curvature(logarithm, none, some, some)));

  const Objective<T> exponential = [](A x) {
    const Vector w = x;
    return weighed<T>(Eigen::Quaternion<T>(Eigen::AngleAxis<T>(w.norm(), w.normalized())).coeffs());
  };
  check_derivatives(exponential, {some});
  CHECK(std::isnan(slope(exponential, none, 0)));

  const std::vector<MatrixXd> pairs = {by_rows(3, {0.3, 1, -0.2, 0, 0.5, 0.4}), by_rows(3, {0.3, 0.3, 0, 0, 0.5, 0.5}),
                                       by_rows(3, {0.3, 0.35, 0, 0.1, 0.5, 0.5}), by_rows(3, {3, -3, 0, 0, 0, 1})};
  const auto between = [&](A x) -> Dense<T> { return quaternion(x, 0).slerp(x(0), quaternion(x, 1)).coeffs(); };
  check_derivatives<T>([&](A x) { return weighed(between(x)); }, pairs);
  for (const MatrixXd& x : pairs) {
    const auto plain = [&](Index j) { return Eigen::Quaterniond(1, x(0, j), x(1, j), x(2, j)).normalized(); };
    check_close(between(x), plain(0).slerp(x(0), plain(1)).coeffs());
    check_close<T>(Eigen::AngleAxis<T>(quaternion(x, 1)).toRotationMatrix(), plain(1).toRotationMatrix());
  }

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"  // Eigen 5 prefers canonicalEulerAngles().
  check_derivatives<T>([&](A x) { return weighed<T>(quaternion(x, 0).toRotationMatrix().eulerAngles(2, 1, 0)); },
                       {some, by_rows(3, {0, 0, 0.4})});
#pragma GCC diagnostic pop
}

TEST_CASE("Eigen's rotations can be traced") {
  // The entry is sin(x[0]) x[1].
  const spool::Function f = [](const spool::Var& packed) {
    const std::vector<Real> x = spool::unpack(packed);
    return spool::pack(Eigen::AngleAxis<Real>(x[0], Eigen::Matrix<Real, 3, 1>(0, 0, x[1])).toRotationMatrix()(1, 0));
  };
  const std::vector<Real> slopes = spool::unpack(spool::compile(spool::grad(f))(spool::tensor<double>({0.5, 1})));
  CHECK(slopes[0].value() == doctest::Approx(std::cos(0.5)));
  CHECK(slopes[1].value() == doctest::Approx(std::sin(0.5)));
}

TEST_CASE("Eigen's products mix Reals with doubles") {
  // Large enough for the kernels that Eigen keeps for large matrices.
  const MatrixXd plain = general(9, 9);
  const Eigen::VectorXd vector = plain.col(1);
  check_derivatives<Real>(
      [&](const Dense<Real>& x) {
        Dense<Real> a = x(0) * plain;
        a.col(2) += x.col(0);
        const Column<Real> scaled = (x(1) * a) * vector;
        return weighed<Real>(a * plain - plain * a) + weighed<Real>(plain * scaled / 2) + vector.dot(scaled);
      },
      {general(9, 1)});
}

TEST_CASE("Eigen's arrays, small matrices and quaternions on Duals") {
  using T = Twice;
  check_derivatives<T>(
      [](const Dense<T>& x) {
        const auto a = x.array();
        const Eigen::Matrix<T, 3, 3> small = x;
        const Eigen::Quaternion<T> turn = Eigen::Quaternion<T>(x(0), x(1), x(2), x(3)).normalized();
        const Eigen::Matrix<T, 3, 1> turned = turn * small.col(2);
        return (a.sin() * a.exp() + a.abs().log1p().pow(1.5) - 2 * a.tanh().max(0.1)).sum() + x.norm() +
               (small.inverse() * Eigen::Vector3d(1, 2, 3)).dot(turned);
      },
      {general(3, 3)});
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
