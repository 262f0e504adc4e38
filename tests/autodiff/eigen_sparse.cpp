// Eigen's sparse solvers and matrix functions, included after <spool/eigen.hpp>.
#include "autodiff/eigen_checks.hpp"
// clang-format off
#include <Eigen/Sparse>
#include <spool/transforms.hpp>
#include <unsupported/Eigen/MatrixFunctions>
// clang-format on

namespace eigen_tests {
namespace {

template <class Solver, class T>
Column<T> solve_sparse(const Dense<T>& a, const Column<T>& b) {
  const Eigen::SparseMatrix<T> sparse = a.sparseView();
  const Solver solver(sparse);
  return solver.solve(b);
}

template <class Solver, class T = typename Solver::Scalar>
void check_sparse_solver(Index rows = 3) {
  check_solver<T>(solve_sparse<Solver, T>, rows);
  check_close<T>(solve_sparse<Solver, T>(by_rows(2, {2, 1, 1, 2}), by_rows(2, {0, 3})), by_rows(2, {-1, 2}));
}

}  // namespace

TEST_CASE_TEMPLATE("Eigen's sparse direct solvers", T, Real) {
  using Sparse = Eigen::SparseMatrix<T>;
  check_sparse_solver<Eigen::SimplicialLDLT<Sparse>>();
  check_sparse_solver<Eigen::SparseLU<Sparse>>();
  check_sparse_solver<Eigen::SparseQR<Sparse, Eigen::COLAMDOrdering<int>>>(4);
  check_solver<T>([](const Dense<T>& a, const Column<T>& b) -> Column<T> {
    const Sparse sparse = a.sparseView();
    return sparse.template triangularView<Eigen::Upper>().solve(b);
  });
}

TEST_CASE_TEMPLATE("Eigen's conjugate gradients", T, Real, Twice) {
  check_sparse_solver<Eigen::ConjugateGradient<Eigen::SparseMatrix<T>>>();
}

TEST_CASE_TEMPLATE("Eigen's iterative solvers for other matrices", T, Real) {
  check_sparse_solver<Eigen::BiCGSTAB<Eigen::SparseMatrix<T>>>();
  check_sparse_solver<Eigen::LeastSquaresConjugateGradient<Eigen::SparseMatrix<T>>>(4);
}

TEST_CASE("an iterative solver may be used again, and end, before its gradient is taken") {
  using Solver = Eigen::BiCGSTAB<Eigen::SparseMatrix<Real>>;
  const auto twice = [](const Dense<Real>& a, const Column<Real>& b, Index iterations) -> Column<Real> {
    Solver solver;
    solver.setMaxIterations(iterations);
    const Column<Real> first = solver.compute(Eigen::SparseMatrix<Real>(a.sparseView())).solve(b);
    return solver.compute(Eigen::SparseMatrix<Real>(times(a, a).sparseView())).solve(first);
  };
  check_solver<Real>([&](const Dense<Real>& a, const Column<Real>& b) { return twice(a, b, 20); });

  const Objective<Real> cut_short = [&](const Dense<Real>& a) { return twice(a, a.col(0), 1)[0]; };
  CHECK_THROWS_WITH_AS(slope(cut_short, general(4, 4), 0), doctest::Contains("did not converge"), spool::Error);
}

TEST_CASE("an iterative solve under hessian()") {
  // x[1] of [[2, t], [0, t]] x = (0, 1) is 1 / t.
  const spool::Function f = [](const spool::Var& x) {
    Dense<Real> a = diagonal({2, 0});
    a(0, 1) = a(1, 1) = spool::unpack(x)[0];
    return spool::pack(solve_sparse<Eigen::BiCGSTAB<Eigen::SparseMatrix<Real>>, Real>(a, by_rows(2, {0, 1}))[1]);
  };
  const spool::Var second = spool::hessian(f)(spool::tensor<double>({0.5, 1}));
  CHECK(spool::unpack(second)[0].value() == doctest::Approx(16));
}

TEST_CASE("a sparse view drops constant zeros only") {
  spool::Tape tape;
  Dense<Real> a = diagonal({1, 0});
  a(0, 1) = tape.watch(Real(0));
  CHECK(Eigen::SparseMatrix<Real>(a.sparseView()).nonZeros() == 2);
}

TEST_CASE("a Csr converts to Eigen's sparse matrices") {
  using ByColumns = Eigen::SparseMatrix<double>;
  spool::Tape tape;
  const spool::Var values = tape.watch(spool::Var(spool::tensor<double>({1, 0, 3})));
  spool::Csr matrix{3, 4, {0, 2, 2, 3}, {0, 3, 1}, values};
  const auto plain = spool::to_eigen<ByColumns>(matrix);
  CHECK((plain.rows() == 3 && plain.cols() == 4 && plain.nonZeros() == 3));
  CHECK((plain.coeff(0, 0) == 1 && plain.coeff(2, 1) == 3));
  const auto active = spool::to_eigen<Eigen::SparseMatrix<Real, Eigen::RowMajor>>(matrix);
  CHECK(tape.gradient(spool::pack(active.coeff(0, 3) * active.coeff(2, 1)), values).to_vector() ==
        std::vector<double>{0, 3, 0});

  matrix.column_indices[1] = 4;
  CHECK_THROWS_WITH_AS(spool::to_eigen<ByColumns>(matrix), doctest::Contains("row 0"), spool::Error);
  matrix.row_starts.pop_back();
  CHECK_THROWS_WITH_AS(spool::to_eigen<ByColumns>(matrix), doctest::Contains("row_starts"), spool::Error);
}

TEST_CASE_TEMPLATE("Eigen's matrix functions", T, Real) {
  using A = const Dense<T>&;
  const Objective<T> exponential = [](A a) { return weighed<T>(a.exp()); };
  check_derivatives(exponential, regular(2, 2));
  check_derivatives(exponential, {diagonal({0, 0}), by_rows(2, {0, 1, 0, 0}), by_rows(2, {-20, 20, 0, 0})});
  check_derivatives<T>([](A a) { return weighed<T>(a.sqrt()); }, regular(2, 2));
  check_derivatives<T>([](A a) { return weighed<T>(a.log()); }, {general(2, 2), diagonal({1, 1})});
  check_derivatives<T>([](A a) { return weighed<T>(a.pow(a(0))); }, {general(2, 2), diagonal({1, 1})});
  check_derivatives<T>([](A a) { return weighed<T>(a.pow(3)); }, {general(2, 2), diagonal({-1, 0})});

  const auto rotation = [](double t) { return by_rows(2, {std::cos(t), -std::sin(t), std::sin(t), std::cos(t)}); };
  const Dense<T> turn = rotation(2), generator = by_rows(2, {0, -30, 30, 0});
  check_close<T>(generator.exp(), rotation(30));
  check_close<T>(turn.sqrt(), rotation(1));
  check_close<T>(turn.log(), by_rows(2, {0, -2, 2, 0}));
  check_close<T>(turn.pow(0.3), rotation(0.6));
  check_close<T>(turn.pow(-5), rotation(-10));
  const Dense<T> indefinite = diagonal({2, -1});
  CHECK_THROWS_WITH_AS(Dense<T>(indefinite.sqrt()), doctest::Contains("zero or negative"), spool::Error);
}

}  // namespace eigen_tests
