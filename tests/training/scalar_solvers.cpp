// L-BFGS and least squares on functions of scalars.
#include <spool/ode.hpp>
#include <spool/solvers.hpp>

#include "engine/expect.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

template <class T>
T banana(const std::vector<T>& x) {
  return (1 - x[0]) * (1 - x[0]) + 100 * (x[1] - x[0] * x[0]) * (x[1] - x[0] * x[0]);
}

// By the textbook formulas: Sxx = 10, the intercept is 1.4, the slope 0.8, and the squared residuals sum to 3.6.
template <class T>
std::vector<T> line_misfit(const std::vector<T>& x) {
  std::vector<T> residuals;
  for (const double y : {1, 3, 2, 5, 4}) residuals.push_back(x[0] + x[1] * residuals.size() - y);
  return residuals;
}

}  // namespace

TEST_CASE("lbfgs compiles a function of scalars, and keeps the vector up to date") {
  Numbers x = {-1.2, 1};
  int calls = 0;
  const auto counted = [&](const auto& at) {
    ++calls;
    return banana(at);
  };
  const auto on_progress = [&](std::int64_t /*iteration*/, double loss) {
    CHECK(near(number(banana(x)), loss));
    return true;
  };
  const Minimum minimum = lbfgs(counted, x, {.on_progress = on_progress});
  CHECK(minimum.converged());
  CHECK(near(tensor(x), numbers({1, 1}), 1e-8));
  CHECK(calls == 1);

  x = {-1.2, 1};
  const Minimum early = lbfgs(banana<Real>, x, {.on_progress = [](std::int64_t i, double) { return i < 3; }});
  CHECK(early.stop == StopReason::cancelled);
  CHECK(near(number(banana(x)), early.loss));
}

TEST_CASE("the solvers follow a branch that changes on the way") {
  const auto misfit = [](const auto& x) { return std::vector{x[0] < 1 ? x[0] - 4 : x[0] * x[0] / 2 - 3.5}; };
  Numbers x = {-3};
  CHECK(least_squares(misfit, x).converged());
  CHECK(near(number(x[0]), std::sqrt(7.0), 1e-9));
  x = {-3};
  CHECK(lbfgs([&](const auto& at) { return square(misfit(at)[0]); }, x).converged());
  CHECK(near(number(std::abs(x[0])), std::sqrt(7.0), 1e-9));
}

TEST_CASE("least_squares on scalars gives errors and bands") {
  Numbers x = {0, 0};
  const Fit fit = least_squares(line_misfit<Real>, x);
  CHECK(near(tensor(x), numbers({1.4, 0.8})));
  CHECK(fit.values == x);
  CHECK(fit.names == std::vector<std::string>{"x[0]", "x[1]"});
  CHECK(near(tensor(fit.standard_errors), numbers({std::sqrt(0.72), std::sqrt(0.12)})));

  constexpr double kStudent = 3.182446305284263;  // At 95%, for 3 degrees of freedom.
  const Band middle = fit.band([](const auto& at) { return at[0] + 2 * at[1]; });
  CHECK(near(middle.upper, 3 + kStudent * std::sqrt(0.24), 1e-9));
  const Band both = fit.band([](const auto& at) { return at[1] > 0 ? at : std::vector<Real>(2); });
  CHECK(near(both.lower, tensor(x) - kStudent * Var(tensor(fit.standard_errors)), 1e-9));
}

TEST_CASE("least_squares limits single elements") {
  Numbers x = {0, 0};
  const Fit fit = least_squares(line_misfit<Real>, x, {.upper = {INFINITY, 0.5}});
  CHECK(near(tensor(x), numbers({2, 0.5}), 1e-9));
  CHECK(fit.at_bound == std::vector<std::string>{"x[1]"});

  const Var a = parameter(numbers({3, 3})), b = parameter(scalar(3.0F));
  least_squares([&] { return Vars{a, b}; }, {a, b}, {.bounds = {{a, 1}}, .lower = {0, 2, 0.5}});
  CHECK(near(a, numbers({1, 2})));
  CHECK(near(b, 0.5));

  CHECK_REFUSES(least_squares(line_misfit<Real>, x, {.lower = {0}}), "lower has 1 limits", "2 unknowns");
  CHECK_REFUSES(least_squares(line_misfit<Real>, x, {.lower = {0, 1}}), "x[1] starts at 0.5, outside");
  CHECK_REFUSES(least_squares(line_misfit<Real>, x, {.lower = {NAN, 0}}), "leave no value for x[0]");
  x.clear();
  CHECK_REFUSES(least_squares(line_misfit<Real>, x), "no parameters");
}

TEST_CASE("least_squares calibrates an equation in scalars") {
  const Numbers times = {0, 0.5, 1, 2};
  for (const OdeOptions& options : {OdeOptions{}, {.method = OdeMethod::dormand_prince}}) {
    const auto misfit = [&](const auto& x) {
      const auto rows = odeint([&](double /*t*/, const auto& y) { return std::vector{-x[1] * y[0]}; },
                               std::vector{x[0]}, times, options);
      std::vector<Real> residuals;
      for (std::size_t i = 0; i < times.size(); ++i) residuals.push_back(rows[i][0] - 3 * std::exp(-0.7 * times[i]));
      return residuals;
    };
    Numbers x = {1, 0.1};
    CHECK(least_squares(misfit, x).converged());
    CHECK(near(tensor(x), numbers({3, 0.7}), 1e-5));
  }
}
