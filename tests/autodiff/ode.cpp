// odeint() on Vars, against closed forms.
#include <random>

#include "autodiff/agreement.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

const OdeOptions kFine = {.rtol = 1e-10, .atol = 1e-12};
const OdeOptions kFineRadau = {.method = OdeMethod::radau, .rtol = 1e-9, .atol = 1e-11};

// y' = -k·t·y.
Function gaussian(const OdeOptions& options) {
  return [options](const Var& k, const Var& y0, const Var& times) {
    return odeint([&](const Var& t, const Var& y) { return -k * t * y; }, y0, times, options);
  };
}

Var exact_gaussian(const Var& k, const Var& y0, const Var& times) {
  return unsqueeze(exp(-k * (square(times) - square(times[0])) / 2), {1}) * y0;
}

Var oscillator(const Var& /*t*/, const Var& y) { return stack({y[1], -y[0]}); }

// By a Taylor series and squaring, which spool differentiates as plain arithmetic.
Var matrix_exponential(const Var& a) {
  constexpr int kSquarings = 18;
  const Var small = a / (1 << kSquarings), one = eye(a.size(0), float64);
  Var excess = matmul(small, one + matmul(small, one + matmul(small, one + small / 4) / 3) / 2);
  for (int i = 0; i < kSquarings; ++i) excess = 2 * excess + matmul(excess, excess);
  return one + excess;
}

}  // namespace

TEST_CASE("rk4 matches a closed form under every transform") {
  const Vars arguments = {number(0.8), numbers({1, -2}), numbers({0.1, 0.3, 0.35, 1})};
  check_agreement(gaussian({.steps = 40}), exact_gaussian, arguments, 1e-6);
  CHECK(all_near(pulled(gaussian({.steps = 7, .checkpoint = true}))(arguments),
                 pulled(gaussian({.steps = 7}))(arguments)));
  CHECK(all_near(gaussian({.method = OdeMethod::rk4})(arguments), gaussian({.steps = 16})(arguments), 0));

  const auto error = [&](std::int64_t steps) {
    return norm(gaussian({.steps = steps})(arguments)[0] - Function(exact_gaussian)(arguments)[0]).item();
  };
  CHECK(error(32) / error(64) == doctest::Approx(16).epsilon(0.05));
}

TEST_CASE("the default method matches a closed form under every transform") {
  const Vars arguments = {number(0.8), numbers({1, -2}), numbers({0.1, 0.3, 0.35, 1})};
  check_agreement(gaussian({}), exact_gaussian, arguments, 1e-5);

  const auto total = [](const Function& solution) {
    return [solution](const Var& k, const Var& y0) { return sum(square(solution(k, y0, numbers({0, 1})))); };
  };
  CHECK(all_near(hessian(total(gaussian(kFine)), {0, 1})({arguments[0], arguments[1]}),
                 hessian(total(exact_gaussian), {0, 1})({arguments[0], arguments[1]}), 1e-7));
  CHECK(all_near(pulled(pushed(pulled(gaussian({}))))(arguments), pulled(pushed(pulled(exact_gaussian)))(arguments),
                 1e-4));
}

TEST_CASE("every method handles one time, repeated times, either direction and named sizes") {
  for (const OdeOptions& options : {OdeOptions{.steps = 400}, kFine, kFineRadau}) {
    const Graph graph =
        trace(gaussian(options), {{"k", float64, {}}, {"y0", float64, {"d"}}, {"times", float64, {"n"}}});
    const Function second = compile(pushed(pulled(graph)));
    for (const Var& times : {numbers({0.5}), numbers({0.2, 0.2, 1, 1, 3}), numbers({2, 0.5, -1, 0})}) {
      const Vars arguments = {number(0.8), numbers({1, -2}), times};
      CHECK(all_near(graph(arguments), Function(exact_gaussian)(arguments), 1e-8));
      CHECK(all_near(second(arguments), pushed(pulled(exact_gaussian))(arguments), 1e-6));
    }
  }
  CHECK(gaussian({})(number(1), zeros({0}, float64), numbers({0, 1})).shape() == Shape{2, 0});
}

TEST_CASE("linear systems and their derivatives match the matrix exponential, also when stiff or at rest") {
  constexpr double kTolerance = 1e-7;
  std::mt19937 random(7);
  for (const std::int64_t size : {1, 4}) {
    // y' = a·y + u.
    const auto solved = [](const Var& a, const Var& u, const Var& y0, const Var& end) {
      const auto slope = [&](const Var& /*t*/, const Var& y) { return matmul(a, y) + u; };
      return odeint(slope, y0, stack({number(0), end}), {.rtol = kTolerance, .atol = kTolerance})[1];
    };
    const auto exact = [&](const Var& a, const Var& u, const Var& y0, const Var& end) {
      const Var whole = pad(concat({a, unsqueeze(u, {1})}, 1), {0, 0}, {1, 0});
      return matmul(matrix_exponential(whole * end), concat({y0, numbers({1})}))[Range(0, size)];
    };
    const auto all_orders = [](const Function& f) {
      return compile([f](const Vars& x) {
        Vars results = f(x);
        for (const Function& derivative : {pulled(f), pushed(f), pushed(pulled(f))}) {
          for (const Var& result : derivative(x)) results.push_back(result);
        }
        return results;
      });
    };
    const Function got = all_orders(solved), wanted = all_orders(exact);
    for (int trial = 0; trial < 12; ++trial) {
      INFO("size ", size, ", trial ", trial);
      const auto draw = [&](const Shape& shape) { return noise(static_cast<std::int64_t>(random()), shape); };
      const Var spin = 4 * draw({size, size}), rates = pow(trial % 3 == 0 ? 1000 : 3, draw({size}) + 0.5);
      const Var a = spin - transpose(spin) - eye(size, float64) * (rates - 0.9);
      const double moves = trial % 2;
      const Vars arguments = {a, moves * draw({size}), moves * draw({size}), 6 * (draw({}) + 0.6)};
      CHECK(all_near(got(arguments), wanted(arguments), 100 * kTolerance));
    }
  }
}

TEST_CASE("a derivative meets the tolerance whatever the size of its direction") {
  const Function end = [](const Var& y0) { return odeint(oscillator, y0, numbers({0, 10}))[1]; };
  for (const double size : {1e-200, 1.0, 1e200}) {
    const Var direction = numbers({size, 0}), rest = numbers({0, 0});
    CHECK(near(jvp(end, {rest}, {direction}).tangents[0] / size, numbers({std::cos(10), -std::sin(10)}), 1e-5));
    CHECK(near(vjp(end, {rest}).pull(direction) / size, numbers({std::cos(10), std::sin(10)}), 1e-5));
  }
  CHECK(std::isnan(jvp(end, {numbers({1, 0})}, {numbers({INFINITY, 0})}).tangents[0][0].item()));
  CHECK(std::isnan(vjp(end, {numbers({1, 0})}).pull(numbers({NAN, 0}))[0].item()));
}

TEST_CASE("a state in small units, and a trace that grows, are solved to the relative tolerance") {
  for (const double size : {1e-10, 1e-30})
    CHECK(near(odeint(oscillator, numbers({size, 0}), numbers({0, 25}))[{1, 0}] / size, std::cos(25), 1e-5));
  const auto driven = [](const Var& t, const Var& y) { return where(t > 1, 1e-10, 0) - y; };
  CHECK(near(odeint(driven, number(0), numbers({0, 3}))[1] / 1e-10, -std::expm1(-2), 1e-5));
  const auto infected = [](const Var& first) {
    const auto spread = [](const Var& /*t*/, const Var& y) { return y[0] * y[1] * numbers({-1, 1}); };
    return odeint(spread, stack({1 - first, first}), numbers({0, 21}))[{1, 1}];
  };
  const Var first = 1e-9 * (1 + noise(1, {8})), wanted = sigmoid(21 + log(first / (1 - first)));
  CHECK(near(infected(first[0]), wanted[0], 1e-5));
  CHECK(near(vmap(infected)(first), wanted, 1e-5));
}

TEST_CASE("the default solves stiff equations in few steps") {
  const auto robertson = [](const Var& k, const Var& end) {
    const auto slope = [&](const Var& /*t*/, const Var& y) {
      const Var a = k * y[0], b = 3e7 * y[1] * y[1], c = 1e4 * y[1] * y[2];
      return stack({c - a, a - b - c, b});
    };
    const OdeSolution solution = solve_ode(slope, numbers({1, 0, 0}), stack({number(0), end}));
    return Vars{solution.y[{1, 0}], cast(solution.steps, float64)};
  };
  // The references are from CVODES at a tolerance of 1e-12.
  const Function solve = compile(value_and_grad(robertson));
  const Vars early = solve({number(0.04), number(4)}), late = solve({number(0.04), number(1e4)});
  CHECK(near(0.04 * early[2], -0.0750431, 1e-6));
  CHECK(near(late[0], 0.1073004, 1e-6));
  CHECK(late[1].item() < 300);

  const Function van_der_pol = compile([](const Var& mu) {
    const auto slope = [&](const Var& /*t*/, const Var& y) {
      return stack({y[1], mu * (1 - y[0] * y[0]) * y[1] - y[0]});
    };
    return odeint(slope, numbers({2, 0}), numbers({0, 3000}))[{1, 0}];
  });
  CHECK(near(van_der_pol(number(1000)), -1.510607, 1e-5));
  // In each of its three jumps the derivative swells a billionfold and shrinks again.
  for (const Mode mode : {Mode::forward, Mode::reverse})
    CHECK(near(1000 * compile(jacobian(van_der_pol, {0}, mode))(number(1000)), -3.53351, 1e-4));
}

TEST_CASE("steps follow the tolerance and the largest size, and not the output times") {
  const auto steps = [](DType dtype, const Var& times, const OdeOptions& options) {
    const OdeSolution solution = solve_ode(oscillator, cast(numbers({0, 1}), dtype), cast(times, dtype), {}, options);
    CHECK(near(solution.y[{all, 0}], cast(sin(times), dtype), 20 * options.rtol));
    return solution.steps.item();
  };
  const Var ends = numbers({0, 10});
  // A fifth-order method needs ten times the steps for five more digits.
  CHECK(steps(float64, ends, {.rtol = 1e-10, .atol = 1e-10}) / steps(float32, ends, {.rtol = 1e-5, .atol = 1e-5}) ==
        doctest::Approx(10).epsilon(0.3));
  CHECK(steps(float64, cast(arange(1001), float64) / 100, {}) == steps(float64, ends, {}));
  CHECK(steps(float64, ends, {.max_step_size = 0.02}) >= 500);
}

TEST_CASE("a large batch gives each example its own solution, be it smooth, stiff or rough") {
  const auto one = [](const Var& y0, const Var& rate, const Var& step, const Var& times) {
    const auto slope = [&](const Var& t, const Var& y) {
      return stack({-rate * (y[0] - cos(t)), y[0] + where(t > 1, step, 0)});
    };
    const OdeSolution solution = solve_ode(slope, y0, times);
    return Vars{solution.y, cast(solution.steps < 400, float64)};
  };
  const Var index = arange(150);
  const Var rate = where(index - index / 50 * 50 == 7, 1e6, 2 + noise(1, {150}));
  const Var step = cast(index > 140, float64), end = where(index == 20, 0.1, 2 + noise(2, {150}));
  const Vars arguments = {noise(3, {150, 2}), rate, step, stack({0 * end, 0 * end, 0 * end + 0.5, end}, 1)};
  const Function looped = compile([&](const Vars& all) { return scan(one, {}, all).stacked; });
  const Vars wanted = looped(arguments);
  CHECK(near(sum(wanted[1]), 150));
  CHECK(all_near(vmap(one)(arguments), wanted, 1e-6));
  CHECK(all_near(compile(Function(through_json(vmap(one), arguments)))(arguments), wanted, 1e-6));
  CHECK_REFUSES(compile(vmap(one))({arguments[0], where(index == 99, NAN, rate), step, arguments[3]}), "not finite");
}

TEST_CASE("a gradient that needs checkpoints is the same") {
  const auto end = [](std::int64_t max_steps) {
    return [=](const Var& y0) {
      const auto pendulum = [](const Var& /*t*/, const Var& y) { return stack({y[1], -sin(y[0])}); };
      return sum(odeint(pendulum, y0, numbers({0, 7, 100}), {.rtol = 1e-9, .max_steps = max_steps}));
    };
  };
  const Var start = numbers({1, 0.5});
  CHECK(near(compile(grad(end(3000)))(start), compile(jacobian(end(100000), {0}, Mode::forward))(start), 1e-5));
}

TEST_CASE("a pulse between declared times is not missed") {
  const auto total = [](const Var& rate) {
    const auto pulse = [&](const Var& t, const Var& y) { return where(t >= 50 && t < 50.001, rate, 0) + 0 * y; };
    return odeint(pulse, number(0), numbers({0, 100, 0.5}), {.discontinuities = {50.001, -3, 50}});
  };
  CHECK(near(total(number(1000)), numbers({0, 1, 0}), 1e-9));
  CHECK(near(jacobian(total, {0}, Mode::reverse)(number(0)) * 1000, numbers({0, 1, 0}), 1e-9));
}

TEST_CASE("odeint explains its failures") {
  Var one = number(1), times = numbers({0, 2});
  const auto blow_up = [](const Var&, const Var& y) { return y * y; };
  const auto solve = [&](const Var& y0) { return odeint(blow_up, y0, times); };
  CHECK_REFUSES(solve(one), "underflow", "t = ");
  CHECK_REFUSES(compile(solve)(one), "underflow");
  CHECK_REFUSES(vmap(solve)(numbers({0.1, 1})), "underflow");
  CHECK_REFUSES(odeint([](const Var& t, const Var&) { return sqrt(1 - t); }, one, times), "not finite");
  CHECK_REFUSES(solve(number(NAN)), "not finite", "t = 0");
  CHECK_REFUSES(odeint(blow_up, one, times, {.max_steps = 5}), "max_steps = 5");
  CHECK_REFUSES(odeint(blow_up, one, numbers({0, INFINITY})), "times[1] is not finite");
  CHECK_REFUSES(odeint(blow_up, one, times, {.atol = 0}), "atol");
  CHECK_REFUSES(odeint(blow_up, one, times, {.steps = -1}), "steps");
  CHECK_REFUSES(odeint(blow_up, one, times, {.steps = 4, .discontinuities = {1}}), "adaptive method");
  CHECK_REFUSES(odeint(blow_up, one, zeros({2})), "float32[2]", "float64");
  CHECK_REFUSES(odeint(blow_up, one, zeros({0}, float64)), "at least one");
  CHECK_REFUSES(odeint([&](const Var&, const Var&) { return times; }, one, times), "f(t, y)", "[2]");
}
