// L-BFGS, least squares and their statistics, against answers in closed form.
#include <numbers>
#include <spool/solvers.hpp>

#include "engine/expect.hpp"
#include "solvers/quantiles.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

using Names = std::vector<std::string>;

Var unknown(double start, const std::string& name = {}) { return parameter(scalar(start), name); }

// By the textbook formulas: Sxx = 10, the slope is 0.8, the intercept 1.4, and the squared residuals sum to 3.6.
struct Line {
  Var x = numbers({0, 1, 2, 3, 4});
  Var y = numbers({1, 3, 2, 5, 4});
  Var intercept = unknown(0, "intercept");
  Var slope = unknown(0, "slope");

  Var residuals() const { return intercept + slope * x - y; }
  Fit fit(const FitOptions& options = {}) const {
    return least_squares([&] { return residuals(); }, {intercept, slope}, options);
  }
};

Var rosenbrock(const Var& p) { return concat({10 * (p[Range(1, 6)] - square(p[Range(0, 5)])), 1 - p[Range(0, 5)]}); }

}  // namespace

TEST_CASE("quantiles match their closed forms and tables") {
  using detail::student_half_width;
  CHECK(near(number(student_half_width(0.95, 1)), std::tan(0.95 * std::numbers::pi / 2)));
  CHECK(near(number(student_half_width(0.9, 2)), 0.9 * std::sqrt(2 / (1 - 0.81))));
  CHECK(near(number(student_half_width(0.99, 5)), 4.032143, 1e-6));
  CHECK(near(number(student_half_width(0.95, 30)), 2.042272, 1e-6));
  CHECK(near(number(student_half_width(0.95, 100'001)), 1.959988, 1e-6));
  CHECK(near(number(detail::normal_half_width(0.95)), 1.959964, 1e-6));
  CHECK(std::isnan(student_half_width(0.95, 0)));
}

TEST_CASE("a straight line has the textbook covariance and band") {
  const Line line;
  const Fit fit = line.fit();
  CHECK(fit.stop == StopReason::tolerance);
  CHECK(fit.names == Names{"intercept", "slope"});
  CHECK(near(tensor(fit.values), numbers({1.4, 0.8})));
  CHECK(near(line.slope, 0.8));
  CHECK(near(number(fit.loss), 3.6));
  CHECK(near(fit.residuals, line.residuals()));
  CHECK(fit.degrees_of_freedom == 3);
  CHECK(near(fit.covariance, 1.2 * matrix<double>({{0.6, -0.2}, {-0.2, 0.1}})));
  CHECK(near(tensor(fit.standard_errors), sqrt(numbers({0.72, 0.12}))));

  const Var at = numbers({2, 10});
  const auto predict = [&] { return line.intercept + line.slope * at; };
  const Var spread = sqrt(0.2 + square(at - 2) / 10);
  const Band band = fit.band(predict);
  CHECK(near(band.value, numbers({3, 9.4})));
  CHECK(near(band.upper - band.value, 3.182446 * std::sqrt(1.2) * spread, 1e-6));
  CHECK(near(band.value - band.lower, band.upper - band.value));

  const Band known = line.fit({.absolute_sigma = true}).band(predict, 0.99);
  CHECK(near(known.upper - known.value, 2.575829 * spread, 1e-6));
  CHECK_REFUSES(fit.band(predict, 95), "level is 95");
}

TEST_CASE("a fit follows a curved valley, whatever the units") {
  std::vector<std::int64_t> iterations;
  for (const double unit : {1.0, 0x1p-60}) {
    const Var units = numbers({1, unit, 1, 1 / unit, 1, 1});
    const Var p = parameter(numbers({0.5, -1, 2, 0, -1, 1}) * units, "p");
    const Fit fit = least_squares([&] { return Vars{rosenbrock(p / units), p[0] - 1}; }, {p});
    CHECK(fit.converged());
    CHECK(near(p / units, ones({6}, float64)));
    CHECK(fit.names[5] == "p[5]");
    iterations.push_back(fit.iterations);
  }
  CHECK(iterations[0] == iterations[1]);
}

TEST_CASE("a fit keeps digits that the normal equations would lose") {
  const Var x = 1e4 + cast(arange(12), float64);
  const Var c = parameter(zeros({3}, float64));
  const Fit fit = least_squares([&] { return c[0] + c[1] * x + c[2] * square(x) - square(x - 1e4); }, {c});
  CHECK(fit.converged());
  CHECK(fit.unidentifiable.empty());
  CHECK(near(c, numbers({1e8, -2e4, 1}), 1e-7));
}

TEST_CASE("a parameter on a plateau does not hold the others back") {
  const Line line;
  const Var lost = unknown(-100);
  for (const double start : {-50.0, 50.0}) {
    line.slope.assign(number(start));
    lost.assign(number(-100));
    const auto residuals = [&] { return line.residuals() + 1e4 * sigmoid(lost) * square(line.x); };
    CHECK(least_squares(residuals, {line.intercept, line.slope, lost}).loss < 3.6 + 1e-9);
  }
}

TEST_CASE("bounds hold at every evaluation, and name who is on them") {
  const Line line;
  double steepest = 0;
  const auto watched = [&] {
    steepest = std::max(steepest, line.slope.item());
    return line.residuals();
  };
  const Fit fit = least_squares(watched, {line.intercept, line.slope}, {.bounds = {{line.slope, 0, 0.5}}});
  CHECK(fit.converged());
  CHECK(steepest == 0.5);
  CHECK(near(tensor(fit.values), numbers({2, 0.5})));
  CHECK(fit.at_bound == Names{"slope"});
  CHECK(std::isnan(fit.standard_errors[1]));
  CHECK(near(number(fit.standard_errors[0]), std::sqrt(4.5 / 4 / 5)));

  line.intercept.assign(number(2));
  const Fit released = line.fit({.bounds = {{line.slope, 0.5}, {.parameter = line.intercept, .upper = 2}}});
  CHECK(near(tensor(released.values), numbers({1.4, 0.8})));
  CHECK(released.at_bound.empty());
}

TEST_CASE("bounded linear fits meet the optimality conditions") {
  for (std::int64_t seed = 0; seed < 20; ++seed) {
    const Var a = noise(seed, {8, 1}) + 0.1 * noise(seed + 100, {8, 5}), b = noise(seed + 200, {8});
    const Var p = parameter(zeros({5}, float64));
    const Fit fit = least_squares([&] { return matmul(a, p) - b; }, {p}, {.bounds = {{p, 0, 1}}});
    CHECK(fit.converged());
    CHECK(near(clip(p - matmul(fit.residuals, a), 0, 1), p, 1e-9));
  }
}

TEST_CASE("unidentifiable parameters are named, and the others keep their errors") {
  const Line line;
  const Var factor = unknown(2, "factor"), unused = unknown(7, "unused");
  const auto model = [&] { return line.intercept + factor * line.slope * line.x; };
  const Fit fit = least_squares([&] { return model() - line.y; }, {line.intercept, line.slope, factor, unused});
  CHECK(fit.converged());
  CHECK(fit.unidentifiable == Names{"slope", "factor", "unused"});
  CHECK(unused.item() == 7);
  CHECK(std::isinf(fit.standard_errors[1]));
  CHECK(near(number(fit.standard_errors[0]), std::sqrt(0.72)));
  CHECK(near(fit.band(model).upper, fit.band(model).value + 3.182446 * sqrt(0.24 + 0.12 * square(line.x - 2)), 1e-6));
  CHECK(std::isinf(fit.band([&] { return 2 * factor; }).upper.item()));

  const Fit few = least_squares([&] { return factor + unused - 1; }, {factor, unused});
  CHECK(near(factor + unused, 1));
  CHECK(few.unidentifiable.size() == 2);
}

TEST_CASE("both solvers step back from points that are not finite, or that throw") {
  const Var p = unknown(0);
  int refusals = 0;
  const Function by_nan = [&] { return log(p - 99) + 8; };
  const Function by_error = [&] {
    if (p.item() > 99) return log(p - 99) + 8;
    ++refusals;
    throw Error("out of range");
  };
  for (const Function& f : {by_nan, by_error}) {
    p.assign(number(100));
    CHECK(least_squares(f, {p}).converged());
    CHECK(near(p, 99 + std::exp(-8)));
    p.assign(number(100));
    CHECK(lbfgs([&] { return square(f()); }, {p}).converged());
    CHECK(near(p, 99 + std::exp(-8), 1e-9));
  }
  CHECK(refusals > 0);

  const auto cliff = [&] { return where(p > 1, p, std::nan("")); };
  CHECK(least_squares(cliff, {p}).stop == StopReason::non_finite);
  p.assign(number(3));
  CHECK(lbfgs(cliff, {p}).stop == StopReason::non_finite);
  CHECK(p.item() > 1);
}

TEST_CASE("a stall at rounding level is convergence, in float32 too") {
  const Var x = cast(arange(20), float32) / 4, y = 3 * exp(-0.7 * x) + 0.01 * sin(9 * x);
  const Var size = parameter(scalar(1.0F)), rate = parameter(scalar(0.1F));
  const auto residuals = [&] { return size * exp(-rate * x) - y; };
  const Fit fit = least_squares(residuals, {size, rate});
  CHECK(fit.stop == StopReason::stalled);
  CHECK(fit.converged());
  CHECK(near(rate, 0.7, 2e-3));

  rate.assign(scalar(0.1F));
  CHECK(least_squares(residuals, {size, rate}, {.bounds = {{rate, 0.1, 0.3}}}).at_bound == Names{"parameter1"});
  CHECK(rate.item() <= 0.3);
  CHECK(lbfgs([&] { return sum(square(residuals())); }, {size, rate}).stop == StopReason::stalled);
  CHECK(near(rate, fit.values[1], 1e-4));
}

TEST_CASE("a function is compiled unless it reads values") {
  const Var times = numbers({0, 0.5, 1, 2}), y = numbers({2, 1.5, 0.9, 0.5});
  std::vector<Fit> fits;
  for (const bool reads : {false, true}) {
    const Var start = unknown(1), rate = unknown(0.1);
    int calls = 0;
    const auto residuals = [&] {
      ++calls;
      return (reads && rate.item() > 1e3 ? start : start * exp(-rate * times)) - y;
    };
    fits.push_back(least_squares(residuals, {start, rate}));
    CHECK(fits.back().converged());
    CHECK((calls > 1) == reads);
  }
  CHECK(near(tensor(fits[0].values), tensor(fits[1].values), 1e-9));
  CHECK(near(fits[0].covariance, fits[1].covariance, 1e-6));
}

TEST_CASE("L-BFGS takes strong-Wolfe steps down a valley") {
  const Var p = parameter(numbers({0.5, -1, 2, 0, -1, 1}));
  const auto loss = [](const Var& q) { return sum(square(rosenbrock(q))); };
  Var last;
  const auto check_step = [&](std::int64_t, double now) {
    const Var here = p.value().clone();
    if (last.defined() && now > 1e-15) {
      const double before = sum(grad(loss)(last) * (here - last)).item();
      CHECK(now <= loss(last).item() + 1e-4 * before);
      CHECK(std::abs(sum(grad(loss)(here) * (here - last)).item()) <= -0.9 * before);
    }
    last = here;
    return true;
  };
  const Minimum minimum = lbfgs([&] { return loss(p); }, {p}, {.on_progress = check_step});
  CHECK(minimum.stop == StopReason::tolerance);
  CHECK(minimum.evaluations < 150);
  CHECK(near(p, ones({6}, float64), 1e-8));
}

TEST_CASE("L-BFGS meets the optimality conditions within bounds, and never leaves them") {
  for (std::int64_t seed = 0; seed < 10; ++seed) {
    const Var a = noise(seed, {30, 1}) + 0.3 * noise(seed + 100, {30, 20}), b = noise(seed + 200, {30});
    const auto loss = [&](const Var& q) { return sum(cosh(matmul(a, q) - b)); };
    const Var p = parameter(zeros({20}, float64));
    CHECK(lbfgs([&] { return loss(p); }, {p}, {.bounds = {{p, 0, 0.5}}}).converged());
    CHECK(near(clip(p - grad(loss)(p), 0, 0.5), p, 1e-6));
  }

  Numbers x = {-1.2, 1};
  const auto valley = [](const std::vector<Real>& at) {
    if (at[0] > 0.5) throw std::logic_error("outside the bounds");
    return square(1 - at[0]) + 100 * square(at[1] - square(at[0]));
  };
  CHECK(lbfgs(valley, x, {.upper = {0.5, INFINITY}}).converged());
  CHECK(near(tensor(x), numbers({0.5, 0.25}), 1e-8));
  CHECK(lbfgs(valley, x, {.lower = {0.5, 0.25}, .upper = {0.5, 0.25}}).iterations == 0);
  CHECK_REFUSES(lbfgs(valley, x, {.upper = {0, 1}}), "x[0] starts at 0.5, outside");
}

TEST_CASE("solvers stop at their limit or when cancelled, at the last accepted point") {
  const Var start = numbers({0.5, -1, 2, 0, -1, 1}), p = parameter(start);
  const auto residuals = [&] { return rosenbrock(p); };
  const auto loss = [&] { return sum(square(residuals())); };
  const auto check = [&](const Minimum& minimum, StopReason reason) {
    CHECK(minimum.stop == reason);
    CHECK(!minimum.converged());
    CHECK(minimum.iterations == 2);
    CHECK(near(loss(), minimum.loss));
    p.assign(start);
  };
  const SolverProgress twice = [](std::int64_t iteration, double) { return iteration < 2; };
  check(lbfgs(loss, {p}, {.max_iterations = 2}), StopReason::max_iterations);
  check(lbfgs(loss, {p}, {.on_progress = twice}), StopReason::cancelled);
  check(least_squares(residuals, {p}, {.max_iterations = 2}), StopReason::max_iterations);
  check(least_squares(residuals, {p}, {.on_progress = twice}), StopReason::cancelled);
}

TEST_CASE("solvers refuse problems that they cannot start") {
  const Line line;
  const Var& p = line.slope;
  const auto residuals = [&] { return line.residuals(); };
  CHECK_REFUSES(least_squares(residuals, {line.x}), "not made by parameter()");
  CHECK_REFUSES(least_squares(residuals, {p, p}), "listed twice");
  CHECK_REFUSES(least_squares(residuals, Vars()), "no parameters");
  CHECK_REFUSES(line.fit({.bounds = {{p, 1, 2}}}), "slope starts at 0", "outside");
  CHECK_REFUSES(line.fit({.bounds = {{p, 1, -1}}}), "no value for slope");
  CHECK_REFUSES(line.fit({.bounds = {{line.x, 0, 1}}}), "bound 0");
  CHECK_REFUSES(line.fit({.tolerance = -1}), "tolerance");
  CHECK_REFUSES(least_squares([&] { return log(p + 1 - line.x); }, {p}), "residual 1");
  CHECK_REFUSES(least_squares([&] { return sqrt(p); }, {p}), "derivative", "slope");
  CHECK_REFUSES(least_squares([&] { return p > 0; }, {p}), "must give floats");
  CHECK_REFUSES(lbfgs(residuals, {p}), "[5]");
  CHECK_REFUSES(lbfgs([&] { return log(p); }, {p}), "at the start");
}
