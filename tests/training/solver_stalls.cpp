// A solver that can go no further says that it has converged only where the gradient agrees.
#include <spool/solvers.hpp>

#include "engine/expect.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

using Reals = std::vector<Real>;
using Residuals = std::function<Reals(const Reals&)>;

// `x`, with its derivative multiplied by `factor`.
Real with_slope(const Real& x, double factor) { return x.value() + factor * (x - x.value()); }

// Both solvers' outcomes from one start, with the points that they reach.
std::vector<std::pair<Minimum, Numbers>> solve_both(const Residuals& residuals, const Numbers& start) {
  const auto loss = [&](const Reals& at) {
    Real total = 0;
    for (const Real& residual : residuals(at)) total += square(residual);
    return total;
  };
  Numbers x = start, y = start;
  const Minimum fit = least_squares(residuals, x), minimum = lbfgs(loss, y);
  return {{fit, x}, {minimum, y}};
}

}  // namespace

TEST_CASE("a stall on wrong derivatives is a failure") {
  const Residuals reversed = [](const Reals& x) { return Reals{with_slope(x[0], -1) - 3, x[1] - 1}; };
  const Residuals in_valley = [](const Reals& x) {
    return Reals{300 * (x[0] - x[1]), with_slope(x[0] + x[1], -1) - 9};
  };
  for (const Residuals& residuals : {reversed, in_valley}) {
    for (const Numbers& start : {Numbers{0, 0.5}, Numbers{1e6, 1e6 + 1}}) {
      for (const auto& [result, x] : solve_both(residuals, start)) CHECK(result.stop == StopReason::no_progress);
    }
  }
}

TEST_CASE("a stall at a jump or a kink is a failure") {
  const Residuals jump = [](const Reals& x) { return Reals{x[0] < 1 ? x[0] - 2 : x[0] + 50}; };
  for (const auto& [result, x] : solve_both(jump, {0})) CHECK(result.stop == StopReason::no_progress);

  for (const double penalty : {10.0, 1e4}) {
    Numbers x = {0, 0.3};
    const auto loss = [&](const Reals& p) { return square(p[0] - 3) + square(p[1]) + penalty * relu(p[0] - p[1]); };
    const bool converged = lbfgs(loss, x).converged();
    CHECK((!converged || near(tensor(x), numbers({1.5, 1.5}), 1e-3)));
  }
}

TEST_CASE("fits converge from tiny starts") {
  for (const double tiny : {0.0, 1e-12, 1e-30, 1e-100, 1e-300}) {
    for (const auto& [result, x] : solve_both(
             [](const Reals& p) {
               return Reals{p[0] - 7, p[0] * p[1] - 1};
             },
             {tiny, 1e-9})) {
      CHECK(result.converged());
      CHECK(near(tensor(x), numbers({7, 1.0 / 7}), 1e-6));
    }
  }
}

TEST_CASE("a minimum where the Jacobian is singular has converged") {
  for (const auto& [result, x] : solve_both(
           [](const Reals& p) {
             return Reals{square(p[0] - 2) + 1, p[1] - 5};
           },
           {0.3, 1})) {
    CHECK(result.converged());
    CHECK(near(tensor(x), numbers({2, 5}), 1e-6));
  }
}

TEST_CASE("fits converge through a solver's error in the residuals and derivatives") {
  for (const double scatter : {0.0, 1e-4, 0.1}) {
    for (const int count : {2, 12}) {
      const auto decay = [&](double error) -> Residuals {
        return [=](const Reals& p) {
          Reals residuals;
          for (int i = 0; i < count; ++i) {
            const double wobble = error * std::sin(1e9 * (p[0].value() + 3 * p[1].value()) + i);
            const Real model = with_slope(p[0] * exp(-p[1] * i / 4), 1 + wobble) * (1 + wobble);
            residuals.push_back(model - 3 * std::exp(-0.7 * i / 4) - scatter * std::sin(9 * i));
          }
          return residuals;
        };
      };
      Numbers exact = {1, 0.1};
      least_squares(decay(0), exact);
      for (const auto& [result, x] : solve_both(decay(1e-6), {1, 0.1})) {
        CHECK(result.converged());
        CHECK(near(tensor(x), tensor(exact), 1e-3));
      }
    }
  }
}

TEST_CASE("a solver that errors have stopped gives their cause") {
  const Residuals walled = [](const Reals& x) {
    if (x[0] > 1) throw Error("the solution blows up");
    return Reals{x[0] - 2};
  };
  for (const auto& [result, x] : solve_both(walled, {0})) {
    CHECK(result.stop == StopReason::non_finite);
    CHECK(result.cause == "the solution blows up");
    CHECK(near(number(x[0]), 1, 1e-6));
  }
  Numbers outside = {1.5};
  CHECK_REFUSES(least_squares(walled, outside), "the solution blows up");
  CHECK_REFUSES(lbfgs([&](const Reals& x) { return walled(x)[0]; }, outside), "the solution blows up");

  const Residuals passable = [&](const Reals& x) { return Reals{exp(4 * walled(x)[0]) - std::exp(-4.1)}; };
  for (const auto& [result, x] : solve_both(passable, {0})) {
    CHECK(result.converged());
    CHECK(result.cause.empty());
  }
}
