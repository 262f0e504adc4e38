#include <spool/control.hpp>
#include <spool/ipopt.hpp>
#include <spool/plan.hpp>
#include <thread>

#include "engine/expect.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

using RealVector = std::vector<Real>;

Vars no_constraints(const Vars&) { return {}; }
Var distance_from(const Var& x, const Var& p) { return sum(square(x - p)); }

// Problem 71 of Hock and Schittkowski.
const IpoptBounds kBounds71 = {{1}, {5}, {25, 40}, {INFINITY, 40}};
Real cost71(const RealVector& x) { return x[0] * x[3] * (x[0] + x[1] + x[2]) + x[2]; }
RealVector constraints71(const RealVector& x) {
  return {x[0] * x[1] * x[2] * x[3], x[0] * x[0] + x[1] * x[1] + x[2] * x[2] + x[3] * x[3]};
}

}  // namespace

TEST_CASE("Ipopt solves a textbook problem, with multipliers that make it stationary") {
  Numbers x = {1, 5, 5, 1};
  IpoptSolver solver(cost71, constraints71, x, kBounds71);
  const IpoptSolution solution = solver.solve(x);
  CHECK(solution.converged());
  CHECK(near(tensor(x), numbers({1, 4.7429996, 3.8211500, 1.3794083}), 1e-6));
  CHECK(near(solution.cost, 17.0140173, 1e-7));
  CHECK(near(solution.constraints, numbers({25, 40}), 1e-7));
  CHECK((solution.multipliers[0].item() < 0 && solution.bound_multipliers[0].item() < 0));
  const auto lagrangian = [&](const Var& v) {
    return pack(cost71(unpack(v))) + sum(solution.multipliers * pack(constraints71(unpack(v))));
  };
  CHECK(near(grad(lagrangian)(solution.x), -solution.bound_multipliers, 1e-6));

  const IpoptSolution again = solver.solve(solution);
  CHECK(near(again.x, solution.x, 1e-7));
  CHECK(2 * again.iterations <= solution.iterations);
  CHECK(solver.solve(numbers({1, 5, 5, 1})).iterations == solution.iterations);
}

TEST_CASE("parameters and bounds change between solves") {
  const Var guess = zeros({2, 2}, float64), target = reshape(numbers({1, 2, 3, 6}), {2, 2});
  IpoptSolver solver(distance_from, [](const Var& x, const Var&) { return sum(x); }, {guess, guess});
  CHECK(near(solver.solve(guess, {target}).x, target - 3, 1e-7));
  CHECK(near(solver.solve(guess, {2 * target}).multipliers, numbers({12}), 1e-7));

  solver.set_bounds({.lower = {5, 0, 0, 0}, .upper = {5, 9, 9, 4}, .constraint_upper = {INFINITY}});
  const IpoptSolution bounded = solver.solve(guess, {target});
  CHECK(near(bounded.x, reshape(numbers({5, 2, 3, 4}), {2, 2}), 1e-7));
  CHECK(near(bounded.bound_multipliers, reshape(numbers({-8, 0, 0, 4}), {2, 2}), 1e-7));
}

TEST_CASE("a solver follows whatever its functions capture") {
  double offset = 0;
  Tensor coupling = zeros({}, float64);
  Var weight = parameter(scalar(1.0));
  const auto cost = [&](const Var& x) { return square(x[0] - weight - offset) + square(x[1] - coupling * x[0]); };
  const Var guess = zeros({2}, float64);
  IpoptSolver solver(cost, no_constraints, {guess});
  CHECK(near(solver.solve(guess).x, numbers({1, 0}), 1e-7));
  weight.assign(scalar(2.0));
  CHECK(near(solver.solve(guess).x, numbers({2, 0}), 1e-7));
  offset = 1;
  CHECK(near(solver.solve(guess).x, numbers({3, 0}), 1e-7));
  coupling.copy_from(scalar(2.0));
  CHECK(near(solver.solve(guess).x, numbers({3, 6}), 1e-7));
}

TEST_CASE("a solver follows what long code on Reals captures") {
  double drift = 0;
  const auto cost = [](const RealVector& x, const RealVector& p) { return square(x[0] - p[0]); };
  const auto steps = [&](const RealVector& x, const RealVector&) {
    RealVector defects;
    for (std::size_t i = 1; i < x.size(); ++i) defects.push_back(x[i] - 2 * x[i - 1] / 2 - drift);
    return defects;
  };
  Numbers x(200);
  IpoptSolver solver(cost, steps, x, Numbers{0});
  for (const double next : {0.0, 0.5, 0.5}) {
    drift = next;
    CHECK(solver.solve(x, {3}).converged());
    CHECK(x.back() == doctest::Approx(3 + 199 * drift));
  }
}

TEST_CASE("a solve says why it stopped") {
  const Var one = numbers({1});
  const auto stop = [&](const Function& cost, const Function& constraints, const IpoptOptions& options = {}) {
    return IpoptSolver(cost, constraints, {one}, {.constraint_lower = {-INFINITY}}, options).solve(one);
  };
  const Function bowl = [](const Var& x) { return cosh(x + 2); };
  CHECK(stop(bowl, [](const Var& x) { return square(x) + 1; }).status == IpoptStatus::infeasible);
  CHECK(stop([](const Var& x) { return -square(x); }, no_constraints).status == IpoptStatus::unbounded);
  CHECK(stop(bowl, no_constraints, {.max_iterations = 1}).status == IpoptStatus::max_iterations);

  const auto until_second = [](std::int64_t iteration, double, double) { return iteration < 2; };
  const IpoptSolution cancelled = stop(bowl, no_constraints, {.on_progress = until_second});
  CHECK((to_string(cancelled.status) == "cancelled" && cancelled.iterations == 2));
  const auto throws = [](std::int64_t, double, double) -> bool { throw Error("enough"); };
  CHECK_REFUSES(stop(bowl, no_constraints, {.on_progress = throws}), "enough");

  CHECK(stop([](const Var& x) { return log(-x); }, no_constraints).status == IpoptStatus::non_finite);
  const IpoptSolution refused =
      stop([](const Var& x) { return checked(x * x, x < 0, "x is positive"); }, no_constraints);
  CHECK(refused.status == IpoptStatus::non_finite);
  CHECK(refused.message.find("x is positive") != std::string::npos);

  // The first full step leaves the logarithm's domain.
  CHECK(near(stop([](const Var& x) { return 9 * x - log(x); }, no_constraints).x, one / 9, 1e-7));
}

TEST_CASE("a solver refuses what does not fit") {
  const Var x = zeros({3}, float64);
  const auto make = [&](const IpoptBounds& bounds = {}, const IpoptOptions& options = {}) {
    return IpoptSolver(distance_from, no_constraints, {x, x}, bounds, options);
  };
  CHECK_REFUSES(make({.lower = {0, 0}}), "lower has 2 bounds", "1 or 3");
  CHECK_REFUSES(make({.lower = {0, 2, 0}, .upper = {1}}), "[2, 1]", "unknown 1");
  CHECK_REFUSES(make({.upper = {NAN}}), "unknown 0");
  CHECK_REFUSES(make({}, {.tolerance = -1}), "\"tol\"");
  CHECK_REFUSES(make({}, {.ipopt = {{"tolerance", 1e-3}}}), "no option \"tolerance\"");
  CHECK_REFUSES(make({}, {.ipopt = {{"mu_strategy", "quick"}}}), "mu_strategy");
  CHECK_REFUSES(IpoptSolver([](const Var& v) { return v; }, no_constraints, {x}), "one float");
  CHECK_REFUSES(IpoptSolver(distance_from, [](const Var& v, const Var&) { return v > 0; }, {x, x}), "bool");
  CHECK_REFUSES(IpoptSolver(distance_from, no_constraints, {cast(x, float32), x}), "float64");

  IpoptSolver solver = make({}, {.ipopt = {{"mu_strategy", "adaptive"}, {"bound_push", 1}}});
  CHECK_REFUSES(solver.solve(x), "1 parameters", "got 0");
  CHECK_REFUSES(solver.solve(x, {numbers({1})}), "parameter 0");
  CHECK_REFUSES(solver.solve(numbers({1}), {x}), "the guess");
  CHECK_REFUSES(solver.solve(x / 0, {x}), "finite");
  CHECK_REFUSES(solver.solve(IpoptSolution(), {x}), "the start");
  const Function solved = [&](const Var& p) { return solver.solve(x, {p}).x; };
  CHECK_REFUSES(vmap(solved)(stack({x, x})), "IpoptSolver");
  CHECK_REFUSES(compile(solved)(x), "IpoptSolver");
  CHECK(near(solved(x + 1), x + 1, 1e-7));
}

TEST_CASE("several threads may each have a solver") {
  std::array<double, 2> costs = {};
  {
    std::vector<std::jthread> threads;
    for (double& cost : costs) {
      threads.emplace_back([&cost] {
        Numbers x = {1, 5, 5, 1};
        cost = IpoptSolver(cost71, constraints71, x, kBounds71).solve(x).cost.item();
      });
    }
  }
  for (const double cost : costs) CHECK(cost == doctest::Approx(17.0140173));
}
