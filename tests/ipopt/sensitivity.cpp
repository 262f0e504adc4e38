// Derivatives of solutions, against those of closed forms and against differences.
#include <spool/ipopt.hpp>
#include <spool/tape.hpp>
#include <thread>

#include "engine/expect.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

Vars unconstrained(const Vars&) { return {}; }
Var squared_distance(const Var& x, const Var& p) { return sum(square(x - p)); }

Var all_of(const IpoptSolution& solution) {
  return concat({solution.x, reshape(solution.cost, {1}), solution.constraints, solution.multipliers,
                 solution.bound_multipliers});
}

}  // namespace

TEST_CASE("a projection on a ball has the derivatives of its closed form, to third order") {
  const Var guess = ones({3}, float64);
  IpoptSolver solver(squared_distance, [](const Var& x, const Var&) { return sum(square(x)); }, {guess, guess},
                     {.constraint_lower = {-INFINITY}, .constraint_upper = {1}});
  const Function solved = [&](const Var& p) { return all_of(solver.solve(guess, {p})); };
  const Function exact = [](const Var& p) {
    const Var shrink = max(norm(p), 1), x = p / shrink;
    return concat({x, stack({squared_distance(x, p), sum(square(x)), shrink - 1}), zeros({3}, float64)});
  };
  // The last two are barely outside and barely inside, where Ipopt's own multipliers are far from either side's.
  for (const double radius : {3.0, 0.5, 1 + 1e-6, 1 - 1e-6}) {
    INFO(radius);
    const Var p = radius * numbers({1, -2, 2}) / 3;
    for (const Mode mode : {Mode::forward, Mode::reverse})
      CHECK(near(jacobian(solved, {0}, mode)(p), jacobian(exact)(p), 1e-10));
  }
  const Var p = numbers({1, -2, 2});
  const auto third = [](const Function& f) { return jacobian(hessian([f](const Var& v) { return sum(f(v)); })); };
  CHECK(near(jacobian(jacobian(solved))(p), jacobian(jacobian(exact))(p), 1e-10));
  CHECK(near(third(solved)(p), third(exact)(p), 1e-10));
}

TEST_CASE("an unknown at its bound does not move, but its multiplier does") {
  const Var p = numbers({-1, 0.5, 2, 7});
  IpoptSolver solver(squared_distance, unconstrained, {p, p}, {.lower = {0, 0, 0, 3}, .upper = {1, 1, 1, 3}});
  const Pushforward moved = jvp([&](const Var& v) { return all_of(solver.solve(p, {v})); }, {p}, {ones_like(p)});
  CHECK(near(moved.tangents[0], numbers({0, 1, 0, 0, 8, 2, 0, 2, 2})));
}

TEST_CASE("derivatives of random programs agree with differences") {
  for (int seed = 0; seed < 6; ++seed) {
    INFO(seed);
    const Var a = noise(seed, {4, 8}), guess = zeros({8}, float64), p = 4 * noise(seed + 10, {8});
    const auto cost = [](const Var& x, const Var& v) { return sum(cosh(x - v)) + square(sum(x * v)) / 10; };
    const auto constraints = [&](const Var& x, const Var& v) { return matmul(a, x + 0.1 * square(x) + 0.02 * v); };
    IpoptSolver solver(cost, constraints, {guess, p}, {{-0.7}, {0.7}, {0, -0.1, -0.1, -0.1}, {0, 0.1, 0.1, INFINITY}},
                       {.tolerance = 1e-12});
    const Function solved = [&](const Var& v) { return all_of(solver.solve(guess, {v})); };
    const Var direction = noise(seed + 20, {8}), step = 1e-4 * direction;
    CHECK(near(matmul(jacobian(solved)(p), direction), (solved(p + step) - solved(p - step)) / 2e-4, 1e-5));
  }
}

TEST_CASE("gradients reach captured parameters and tracked values") {
  const Var guess = numbers({0}), weight = parameter(scalar(3.0));
  Var target = number(0);
  IpoptSolver solver([&](const Var& x) { return weight * square(x) + square(x - target); }, unconstrained, {guess});
  for (const double value : {2.0, 6.0}) {
    Tape tape;
    target = tape.watch(number(value));
    const Var x = solver.solve(guess).x;
    CHECK(all_near(tape.gradient(sum(x), {weight, target}), {number(-value / 16), number(0.25)}, 1e-9));
  }
}

TEST_CASE("a tape does not take a solution from another thread for a constant") {
  Tape tape;
  const Var guess = numbers({0}), p = tape.watch(numbers({2}));
  Var x;
  std::thread([&] { x = IpoptSolver(squared_distance, unconstrained, {guess, guess}).solve(guess, {p}).x; }).join();
  CHECK_REFUSES(tape.gradient(sum(x * p), p), "thread");
}

TEST_CASE("a solution with no derivative refuses one, and keeps its values") {
  const Var p = numbers({0, 1});
  const auto slope = [&](const Function& cost, const Function& constraints, const IpoptBounds& bounds = {},
                         const IpoptOptions& options = {}) {
    IpoptSolver solver(cost, constraints, {p, p}, bounds, options);
    const Function solved = [&](const Var& v) { return sum(solver.solve(p + 1, {v}).x); };
    const Pullback pullback = vjp(solved, {p});
    CHECK(near(pullback.values[0], solved(p)));
    CHECK_REFUSES(jvp(solved, {p}, {p}), "no derivative");
    return pullback.pull(number(1));
  };
  CHECK_REFUSES(slope(squared_distance, unconstrained, {.lower = {0}}), "unknown 0", "kink");
  CHECK_REFUSES(slope(squared_distance, unconstrained, {}, {.max_iterations = 0}), "did not converge");
  CHECK_REFUSES(slope([](const Var& x, const Var& v) { return square(sum(x - v)); }, unconstrained), "singular");
  const auto twice = [](const Var& x, const Var&) { return Vars{sum(x), 3 * sum(x)}; };
  CHECK_REFUSES(slope(squared_distance, twice, {.constraint_lower = {-INFINITY}}), "singular");
}
