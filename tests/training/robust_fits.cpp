// Robust losses and rotations in fits.
#include <numbers>
#include <spool/rotations.hpp>
#include <spool/solvers.hpp>

#include "engine/expect.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

Var robust_total(RobustLoss::Kind kind, double scale, const Var& squares) {
  const Var s = squares / (scale * scale);
  const Var each = kind == RobustLoss::huber     ? where(s <= 1, s, 2 * sqrt(s) - 1)
                   : kind == RobustLoss::soft_l1 ? 2 * (sqrt(1 + s) - 1)
                                                 : log1p(s);
  return scale * scale * sum(each);
}

}  // namespace

TEST_CASE("a robust fit ends where the gradient of its stated loss vanishes") {
  const Var a = noise(1, {40, 3}), b = matmul(a, numbers({1, 2, 3})) + 0.01 * tan(3.1 * noise(2, {40}));
  for (const RobustLoss::Kind kind : {RobustLoss::huber, RobustLoss::soft_l1, RobustLoss::cauchy}) {
    for (const std::int64_t block : {1, 3}) {
      const auto loss = [&](const Var& q) {
        const Var squares = square(matmul(a, q) - b);
        return robust_total(RobustLoss::huber, 0.05, squares[Range(0, 4)]) + sum(squares[Range(4, 10)]) +
               robust_total(kind, 0.02, sum(reshape(squares[Range(10)], {-1, block}), 1));
      };
      const Var p = parameter(zeros({3}, float64));
      const Fit fit = least_squares([&] { return matmul(a, p) - b; }, {p},
                                    {.robust = {{kind, 0.02, block, 10}, {.scale = 0.05, .end = 4}}});
      CHECK(fit.converged());
      CHECK(near(loss(p), fit.loss));
      CHECK(near(grad(loss)(p), zeros({3}, float64), 1e-9));
      CHECK(near(fit.residuals, matmul(a, p) - b));
      CHECK(near(matmul(fit.weights * Var(fit.residuals), a), zeros({3}, float64), 1e-9));
    }
  }
}

TEST_CASE("the standard error of a robust mean is Huber's") {
  // At the estimate 3, the residuals pull with 2, 1, 0 and -3, and three of the four are inliers.
  const Var y = numbers({1, 2, 3, 100}), p = parameter(scalar(0.0));
  const Fit fit = least_squares([&] { return p - y; }, {p}, {.robust = {{RobustLoss::huber, 3}}});
  CHECK(near(p, 3, 1e-8));
  CHECK(near(fit.weights, numbers({1, 1, 1, 3.0 / 97}), 1e-8));
  CHECK(near(number(fit.standard_errors[0]), std::sqrt(14.0 / 3 / (0.75 * 0.75) / 4), 1e-8));
}

TEST_CASE("malformed robust losses are refused") {
  const Var p = parameter(zeros({6}, float64));
  const auto fit_with = [&](std::vector<RobustLoss> losses) {
    return least_squares([&] { return p - 1; }, {p}, {.robust = std::move(losses)});
  };
  CHECK_REFUSES(fit_with({{.scale = 0}}), "scale 0");
  CHECK_REFUSES(fit_with({{.scale = NAN}}), "scale");
  CHECK_REFUSES(fit_with({{.block = 4}}), "blocks of 4", "6 residuals");
  CHECK_REFUSES(fit_with({{.block = 0}}), "blocks of 0");
  CHECK_REFUSES(fit_with({{.end = 7}}), "up to 7");
  CHECK_REFUSES(fit_with({{.end = 4}, {.begin = 3}}), "residual 3");
}

TEST_CASE("the maps of rotations are inverses, to second order, from the identity to a half turn") {
  const auto round_trip = [](const Var& v) { return so3::log(so3::exp(v)); };
  const auto by_matrix = [](const Var& v) { return so3::log(so3::from_matrix(so3::to_matrix(so3::exp(v)))); };
  const Var axis = numbers({2, -6, 3}) / 7;
  for (const double angle : {0.0, 1e-200, 1e-9, 0.48, 0.5, 0.999, 1.001, std::numbers::pi - 1e-7}) {
    CAPTURE(angle);
    const Var v = angle * axis;
    CHECK(near(so3::exp(v), concat({numbers({std::cos(angle / 2)}), std::sin(angle / 2) * axis}), 1e-15));
    CHECK(near(so3::log(-3 * so3::exp(v)), v, 1e-15));
    CHECK(near(by_matrix(v), v, 1e-15));
    CHECK(near(jacobian(round_trip)(v), eye(3, float64), 1e-14));
    CHECK(near(hessian([&](const Var& u) { return sum(round_trip(u)); })(v), zeros({3, 3}, float64), 1e-13));
  }
  const Var half_turns = (std::numbers::pi - 0.01) * eye(3, float64);
  CHECK(near(by_matrix(half_turns), half_turns));
}

TEST_CASE("rotations act as their matrices do, on tensors and on scalars") {
  const Var a = so3::exp(4 * noise(1, {5, 3})), b = so3::exp(numbers({0.3, -1, 2})), p = noise(2, {5, 3});
  CHECK(near(so3::to_matrix(so3::compose(a, b)), matmul(so3::to_matrix(a), so3::to_matrix(b))));
  CHECK(near(so3::rotate(b, p), matmul(p, so3::to_matrix(so3::inverse(b)))));
  const std::array turned = so3::rotate(so3::exp(std::array{0.0, 0.0, std::numbers::pi / 2}), {1, 0, 0});
  CHECK(near(numbers({turned[0], turned[1], turned[2]}), numbers({0, 1, 0})));
  CHECK_REFUSES(so3::exp(zeros({4}, float64)), "so3::exp", "3 along the last axis");
  CHECK_REFUSES(so3::from_matrix(p), "3 × 3");
}

TEST_CASE("a fitted rotation may pass through a half turn") {
  const Var points = noise(1, {6, 3}), truth = numbers({0.2, 0.1, -2.7}), seen = so3::rotate(so3::exp(truth), points);
  for (const double start : {0.0, 2.9}) {
    const Var v = parameter(numbers({0, 0, start}));
    CHECK(least_squares([&] { return so3::rotate(so3::exp(v), points) - seen; }, {v}, {.rotations = {v}}).converged());
    CHECK(near(v, truth, 1e-9));
  }

  Numbers x = {5, 0, 0, 2.9};
  const auto misfit = [](const std::vector<Real>& at) {
    const std::array<Real, 4> wanted = so3::exp(std::array<Real, 3>{0.2, 0.1, -2.7});
    const auto left = so3::log(so3::compose(so3::inverse(wanted), so3::exp(std::array{at[1], at[2], at[3]})));
    return std::vector{at[0] - 9, left[0], left[1], left[2]};
  };
  CHECK(least_squares(misfit, x, {.rotation_positions = {1}}).converged());
  CHECK(near(tensor(x), numbers({9, 0.2, 0.1, -2.7}), 1e-9));
  CHECK_REFUSES(least_squares(misfit, x, {.rotation_positions = {2}}), "position 2", "4 unknowns");
  CHECK_REFUSES(least_squares(misfit, x, {.rotation_positions = {0, 1}}), "x[1] is part of two");
  CHECK_REFUSES(least_squares(misfit, x, {.lower = Numbers(4, -9), .rotation_positions = {1}}), "cannot have bounds");
  const Var pair = parameter(numbers({1, 2}));
  CHECK_REFUSES(least_squares([&] { return pair - 1; }, {pair}, {.rotations = {pair}}), "last axis");
  CHECK_REFUSES(least_squares([&] { return pair - 1; }, {pair}, {.rotations = {truth}}), "not one of the parameters");
}
