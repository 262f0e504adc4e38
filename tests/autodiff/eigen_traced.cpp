// Eigen under a trace. One graph must agree with the eager code, which branches, on inputs that take every branch.
#include <spool/control.hpp>
#include <spool/plan.hpp>
#include <spool/transforms.hpp>

#include "autodiff/eigen_checks.hpp"
#include "engine/expect.hpp"

namespace eigen_tests {
namespace {

using spool::Var;
using spool::testing::near;
using A = const Dense<Real>&;
using Routine = std::function<Dense<Real>(A)>;
using Vector3 = Eigen::Matrix<Real, 3, 1>;
using Matrix3 = Eigen::Matrix<Real, 3, 3>;
using Quaternion = Eigen::Quaternion<Real>;

Var flat(const MatrixXd& a) { return spool::wrap(a.data(), {a.size()}).clone(); }

spool::Function on_vars(const Routine& f, Index rows) {
  return [=](const Var& x) {
    const std::vector<Real> entries = spool::unpack(x);
    Dense<Real> a(rows, std::ssize(entries) / rows);
    std::copy(entries.begin(), entries.end(), a.data());
    const Dense<Real> y = f(a);
    return spool::pack(std::span(y.data(), y.size()));
  };
}

spool::Graph traced(const Routine& f, const MatrixXd& like) {
  return spool::trace(on_vars(f, like.rows()), {{"x", spool::float64, {like.size()}}});
}

spool::Function weighed_sum(const spool::Function& f) {
  return [=](const Var& x) {
    const std::vector<Real> y = spool::unpack(f(x));
    Real total = 0;
    for (std::size_t i = 0; i < y.size(); ++i) total += std::cos(2.0 * i) * y[i];
    return spool::pack(total);
  };
}

/// The second derivatives times a fixed direction, in reverse mode twice and then forward over reverse.
spool::Vars curvatures(const spool::Function& f, const Var& x) {
  const Var direction = spool::testing::noise(1, x.shape());
  const spool::Function slopes = spool::grad(weighed_sum(f));
  return {spool::grad([&](const Var& at) { return spool::sum(slopes(at) * direction); })(x),
          spool::hvp(weighed_sum(f), {x}, {direction})[0]};
}

/// Compares values, and derivatives up to `order`, from one trace with the eager ones.
void check_traced(const Routine& f, const std::vector<MatrixXd>& inputs, int order = 2) {
  const spool::Function eager = on_vars(f, inputs[0].rows()), graph = traced(f, inputs[0]);
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    CAPTURE(input);
    const Var x = flat(inputs[input]);
    CHECK(near(graph(x), eager(x), 1e-11));
    if (order >= 1) CHECK(near(spool::grad(weighed_sum(graph))(x), spool::grad(weighed_sum(eager))(x), 1e-10));
    if (order >= 2) CHECK(spool::testing::all_near(curvatures(graph, x), curvatures(eager, x), 1e-9));
  }
}

bool none_finite(const Var& values) {
  return std::ranges::none_of(values.to_vector(), [](double x) { return std::isfinite(x); });
}

Dense<Real> single(const Real& x) { return Dense<Real>::Constant(1, 1, x); }

/// Symmetric, with the given diagonal, and then a right-hand side.
MatrixXd system_with(const std::vector<double>& d) {
  return tabulate(3, 4, [&](Index i, Index j) { return i == j ? d[i] : 0.3 * std::cos(1.0 + i * j + i + j); });
}

std::vector<MatrixXd> every_order(std::vector<double> d) {
  std::vector<MatrixXd> inputs;
  do {
    inputs.push_back(system_with(d));
  } while (std::next_permutation(d.begin(), d.end()));
  return inputs;
}

Dense<Real> square_of(A a) { return a.leftCols(a.rows()); }
Dense<Real> last_of(A a) { return a.rightCols(1); }
Quaternion quaternion_of(A a, Index j = 0) { return {a(0, j), a(1, j), a(2, j), a(3, j)}; }

}  // namespace

TEST_CASE("Eigen's LLT can be traced") {
  const Routine solve = [](A a) -> Dense<Real> { return square_of(a).llt().solve(last_of(a)); };
  const Routine factor = [](A a) -> Dense<Real> { return square_of(a).llt().matrixL(); };
  const std::vector<MatrixXd> inputs = {system_with({1, 3, 2}), general(3, 4, 0, 0), general(3, 4)};
  check_traced(solve, inputs);
  check_traced(factor, inputs);
  check_traced([](A a) -> Dense<Real> { return Eigen::LLT<Matrix3, Eigen::Upper>(square_of(a)).matrixU(); }, inputs, 1);

  const Routine guarded = [](A a) {
    const Eigen::LLT<Dense<Real>> llt(square_of(a));
    return single(where(llt.info() == Eigen::Success, Dense<Real>(llt.solve(last_of(a)))(0), a(0) * a(1)));
  };
  for (const MatrixXd& indefinite : {system_with({1, 2, -1}), system_with({0, 1, 1})}) {
    const spool::Function graph = traced(solve, indefinite);
    CHECK(none_finite(graph(flat(indefinite))));
    CHECK(none_finite(spool::grad(weighed_sum(graph))(flat(indefinite))[0]));
    check_traced(guarded, {inputs[0], indefinite});
  }
}

TEST_CASE("Eigen's LDLT can be traced") {
  const Routine solve = [](A a) -> Dense<Real> { return square_of(a).ldlt().solve(last_of(a)); };
  const Routine factors = [](A a) -> Dense<Real> { return square_of(a).ldlt().matrixLDLT(); };
  const Routine tests = [](A a) {
    const Eigen::LDLT<Dense<Real>> ldlt(square_of(a));
    return single(Real(ldlt.info() != Eigen::Success) + 2 * Real(ldlt.isPositive()) + 4 * Real(ldlt.isNegative()));
  };
  std::vector<MatrixXd> inputs = every_order({-2, 0, 3});
  inputs.insert(inputs.end(), {system_with({2, 2, 2}), system_with({-1, -2, -2}), general(3, 4)});
  check_traced(solve, inputs);
  check_traced(factors, inputs, 1);

  const MatrixXd semidefinite = by_rows(3, {0, 0, 0, 0, 0, 2, 0, 1, 0, 0, 0, 0});
  inputs = {semidefinite, by_rows(3, {1, 1, 0, 1, 1, 1, 0, 2, 0, 0, 0.5, 3}), MatrixXd::Zero(3, 4), inputs[0],
            inputs[7]};
  for (const Routine& f : {solve, factors, tests}) check_traced(f, inputs, 0);
  const spool::Function last_pivot = traced([&](A a) { return single(factors(a)(2, 2)); }, semidefinite);
  CHECK(none_finite(spool::grad(weighed_sum(last_pivot))(flat(semidefinite))[2]));

  // A row that is always zero leaves the derivatives of the rest.
  check_traced(
      [&](Dense<Real> a) {
        a.row(0).setZero();
        a.col(0).setZero();
        return solve(a);
      },
      {system_with({1, 2, 3}), system_with({1, 3, 2})});

  const MatrixXd no_pivot = by_rows(2, {0, 1, 1, 1, 0, 1});
  CHECK(none_finite(traced(solve, no_pivot)(flat(no_pivot))));
  CHECK(traced(tests, no_pivot)(flat(no_pivot)).item() == 1);
}

TEST_CASE("Eigen's LU, inverse and determinant can be traced") {
  std::vector<MatrixXd> inputs = {by_rows(3, {1, 2, 0, 1, -1, 0, 3, 2, 1, 5, 1, 3})};
  std::vector<Index> order = {0, 1, 2};
  do {
    inputs.push_back(tabulate(3, 4, [&, a = general(3, 4, 0)](Index i, Index j) { return a(order[i], j); }));
  } while (std::next_permutation(order.begin(), order.end()));
  const Routine solve = [](A a) -> Dense<Real> { return square_of(a).lu().solve(last_of(a)); };
  check_traced(solve, inputs);
  check_traced([](A a) -> Dense<Real> { return square_of(a).lu().transpose().solve(last_of(a)); }, inputs, 1);
  check_traced([](A a) -> Dense<Real> { return square_of(a).lu().matrixLU(); }, inputs, 1);
  check_traced([](A a) -> Dense<Real> { return square_of(a).inverse(); }, inputs, 1);
  check_traced([](A a) -> Dense<Real> { return Matrix3(square_of(a)).inverse(); }, {inputs[0]}, 1);
  check_traced(solve, {general(6, 7).colwise().reverse()}, 1);

  const MatrixXd singular = by_rows(3, {1, 2, 4, 1, 2, 4, 8, 1, 4, 8, 16, 1});
  CHECK(none_finite(traced(solve, singular)(flat(singular))));
  check_traced([](A a) { return single(square_of(a).determinant()); }, {inputs[0], inputs[2], singular});
}

TEST_CASE("Eigen's normalized() can be traced") {
  const std::vector<MatrixXd> inputs = {general(4, 2), MatrixXd::Zero(4, 2)};
  check_traced([](A a) -> Dense<Real> { return (a.col(0) - 2 * a.col(1)).normalized(); }, inputs);
  check_traced(
      [](Dense<Real> a) {
        a.col(1).normalize();
        return a;
      },
      inputs);
  check_traced([](A a) -> Dense<Real> { return quaternion_of(a).normalized().coeffs(); }, inputs);
  check_close<Real>(Dense<Real>(by_rows(2, {3, 4})).normalized(), by_rows(2, {0.6, 0.8}));
}

TEST_CASE("Eigen's quaternions can be traced") {
  check_traced([](A a) -> Dense<Real> { return quaternion_of(a).inverse().coeffs(); },
               {general(4, 1), MatrixXd::Zero(4, 1)});
  check_close<Real>(quaternion_of(general(4, 1)).inverse().coeffs(),
                    Eigen::Quaterniond(quaternion_of(general(4, 1)).cast<double>()).inverse().coeffs());

  // Each coefficient is the largest once, and half turns make the other rows zero.
  std::vector<MatrixXd> rotations = {diagonal({1, 1, 1}), diagonal({1, -1, -1}), diagonal({-1, 1, -1}),
                                     diagonal({-1, -1, 1}), by_rows(3, {0, 0, 1, 1, 0, 0, 0, 1, 0})};
  for (Index largest = 0; largest < 4; ++largest) {
    Eigen::Quaterniond q(0.1, -0.2, 0.3, 0.25);
    q.coeffs()[largest] = -1;
    rotations.emplace_back(q.normalized().toRotationMatrix());
  }
  check_traced([](A a) -> Dense<Real> { return Quaternion(Matrix3(a)).coeffs(); }, rotations);

  const Routine between = [](A a) -> Dense<Real> {
    return Quaternion::FromTwoVectors(Vector3(a.col(0)), Vector3(a.col(1))).coeffs();
  };
  check_traced(between, {general(3, 2), by_rows(3, {1, 2, 0, 0, 0, 0})});
  for (const MatrixXd& opposite : {by_rows(3, {2, -4, 1, -2, 0, 0}), by_rows(3, {0, 0, 0, 0, 1, -1})}) {
    const spool::Function graph = traced(between, opposite);
    const Eigen::Quaterniond turn(graph(flat(opposite)).to_vector().data());
    CHECK((turn * Eigen::Vector3d(opposite.col(0))).isApprox(-opposite.col(0)));
    CHECK(none_finite(spool::grad(weighed_sum(graph))(flat(opposite))[1]));
  }

  // Far apart, opposed, close, equal, and too long to have an angle.
  const auto pair = [](double w, double x) { return by_rows(4, {1, w, 0, x, 0, 0, 0, 0}); };
  check_traced([](A a) -> Dense<Real> { return quaternion_of(a).slerp(0.3 + a(2), quaternion_of(a, 1)).coeffs(); },
               {pair(0.6, 0.8), pair(-0.6, 0.8), pair(std::cos(0.05), std::sin(0.05)), pair(1, 0), pair(2, 0)});
}

TEST_CASE("Eigen's AngleAxis and Transform can be traced") {
  const Routine logarithm = [](A a) -> Dense<Real> {
    const Eigen::AngleAxis<Real> turn(quaternion_of(a));
    return turn.angle() * turn.axis();
  };
  const MatrixXd identity = by_rows(4, {1, 0, 0, 0}), some = by_rows(4, {0.5, 0.5, -0.5, 0.5});
  check_traced(logarithm, {some, -some, by_rows(4, {0, 0, 0, 1})});
  check_traced(logarithm, {identity, -identity, by_rows(4, {1, 0, 1e-20, 0})}, 1);
  for (const Var& curvature : curvatures(traced(logarithm, identity), flat(identity))) CHECK(none_finite(curvature[2]));

  check_traced(
      [](A a) -> Dense<Real> {
        Eigen::Transform<Real, 3, Eigen::Affine> pose = Eigen::Transform<Real, 3, Eigen::Affine>::Identity();
        pose.translation() = a.topRows(3);
        for (const Vector3& axis : {Vector3(1, 0, 0), Vector3(0, -1, 0), Vector3(0, 0, 1), Vector3(a.topRows(3))})
          pose.rotate(Eigen::AngleAxis<Real>(a(3), axis.normalized()));
        return pose.inverse().matrix();
      },
      {some}, 1);
}

TEST_CASE("Eigen's traced routines work under compile, vmap and scan, and on Duals of Reals") {
  const spool::Function f = on_vars([](A a) -> Dense<Real> { return square_of(a).ldlt().solve(last_of(a)); }, 3);
  const Var first = flat(system_with({1, 2, 3})), second = flat(system_with({3, 1, 2}));
  const Var both = spool::stack({first, second}), expected = spool::stack({f(first), f(second)});
  CHECK(near(spool::vmap(f)(both), expected));
  const spool::Function slopes = spool::compile(spool::jacobian(f));
  for (const Var& x : {first, second}) CHECK(near(slopes(x), spool::jacobian(f)(x)));
  const auto add = [&](const Var& total, const Var& x) { return total + f(x); };
  CHECK(near(spool::scan(add, {spool::zeros({3}, spool::float64)}, {both}).state[0], spool::sum(expected, 0)));

  check_traced(
      [](A a) {
        using D = spool::Dual<Real>;
        Dense<D> m(3, 3);
        for (Index i = 0; i < m.size(); ++i) m(i) = D(a(i), {a(11 - i)});
        return single(Eigen::LLT<Dense<D>>(m).matrixLLT().col(1).normalized()(2).tangent());
      },
      {system_with({1, 2, 3})}, 1);
}

TEST_CASE("what cannot be traced in Eigen is refused with its line") {
  const auto refusal = [](const Routine& f) { return traced(f, general(2, 2)); };
  const auto at = [](int line) { return "eigen_traced.cpp:" + std::to_string(line) + ": "; };
  CHECK_REFUSES(refusal([](A a) { return a.llt().info() == Eigen::Success ? a : A(a); }), at(__LINE__), "where(");
  CHECK_REFUSES(refusal([](A a) { return single(a.lu().permutationP().indices()[0]); }), at(__LINE__), "solve()");
  CHECK_REFUSES(refusal([](A a) { return single(a.ldlt().transpositionsP().coeff(0)); }), at(__LINE__), "llt()");
  CHECK_REFUSES(refusal([](A a) { return single(a.stableNorm()); }), "norms.hpp:", "docs/eigen.md");
  const Routine unit = [](const Eigen::MatrixBase<Dense<Real>>& a) -> Dense<Real> { return a.normalized(); };
  CHECK_REFUSES(refusal(unit), "Eigen/src/Core/Dot.h:", "in normalized", "docs/eigen.md");
}

}  // namespace eigen_tests
