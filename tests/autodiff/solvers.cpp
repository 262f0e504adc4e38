#include "autodiff/agreement.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

constexpr OdeOptions kAdaptive = {.method = OdeMethod::dormand_prince, .rtol = 1e-10, .atol = 1e-12};

Var square_root(const Var& a) {
  return root([&](const Var& x) { return x * x - a; }, ones_like(a));
}

// y' = -k·t·y.
Function gaussian(const OdeOptions& options) {
  return [options](const Var& k, const Var& y0, const Var& times) {
    return odeint([&](const Var& t, const Var& y) { return -k * t * y; }, y0, times, options);
  };
}

Var exact_gaussian(const Var& k, const Var& y0, const Var& times) {
  return unsqueeze(exp(-k * (square(times) - square(times[0])) / 2), {1}) * y0;
}

}  // namespace

TEST_CASE("roots and fixed points have the derivatives of their closed forms") {
  check_agreement(square_root, [](const Var& a) { return sqrt(a); }, {numbers({2, 5})});

  // The matrix is not symmetric, so a missing transpose would show.
  const auto iterated = [](const Var& a, const Var& b) {
    return fixed_point([&](const Var& x) { return matmul(a, x) + b; }, zeros_like(b));
  };
  const auto solved = [](const Var& a, const Var& b) { return solve(eye(2, float64) - a, b); };
  check_agreement(iterated, solved, {matrix<double>({{0.1, 0.4}, {-0.2, 0.3}}), numbers({1, 2})}, 1e-9);

  const auto attached = [](const Var& a) {
    return as_root([&](const Var& x) { return exp(x) - a; }, log(stop_gradient(a)));
  };
  check_agreement(attached, [](const Var& a) { return log(a); }, {number(3)});
}

TEST_CASE("a root's gradient reaches parameters, and not the guess or captured integers") {
  const Var w = parameter(tensor<float>({1, 9})), index = parameter(scalar<std::int64_t>(1));
  Tape tape;
  const Var guess = tape.watch(scalar(2.0F));
  const Var x = root([&](const Var& v) { return v * v - w[index]; }, guess);
  CHECK(all_near(tape.gradient(x, {w, guess}), {tensor<float>({0, 1.0F / 6}), scalar(0.0F)}, 1e-6));
  CHECK(near(trace(square_root, {{"a", float64, {"n"}}})(numbers({4, 9, 16})), numbers({2, 3, 4})));
}

TEST_CASE("a solver that does not converge says so") {
  CHECK_REFUSES(square_root(number(-2)), "root", "converge", "1000");
  CHECK_REFUSES(fixed_point([](const Var& x) { return x * x + 2; }, number(1)), "fixed_point", "converge");
  CHECK_REFUSES(root([](const Var& x) { return sum(x); }, numbers({1, 2})), "root", "float64[]", "float64[2]");
  CHECK_REFUSES(root([](const Var& x) { return x; }, arange(2)), "int64");
  CHECK_REFUSES(vmap(square_root)(numbers({4, -2})), "root", "converge");
  CHECK_REFUSES(compile(square_root)(number(-2)), "root", "converge");
  CHECK_REFUSES(compile(grad(square_root))(number(-2)), "root", "converge");
}

TEST_CASE("root finds roots of any size, and accepts nothing else") {
  struct Case {
    const char* name;
    Function f;
    double guess, expected;
  };
  const Case cases[] = {
      {"tiny, from above", [](const Var& x) { return x * x - 1e-14; }, 1, 1e-7},
      {"tiny, from below", [](const Var& x) { return x * x - 1e-14; }, 1e-8, 1e-7},
      {"huge, from itself", [](const Var& x) { return x * x - 2e20; }, std::sqrt(2e20), std::sqrt(2e20)},
      {"steep at the guess", [](const Var& x) { return log(x) + 2; }, 1e-15, std::exp(-2)},
      {"the full step leaves the domain", [](const Var& x) { return log(x) + 2; }, 5, std::exp(-2)},
      {"full steps diverge", [](const Var& x) { return atan(x - 1); }, 30, 1},
      {"full steps cycle", [](const Var& x) { return cube(x) - 2 * x + 2; }, 0, -1.7692923542386314},
      {"double", [](const Var& x) { return square(x - 3); }, 1, 3},
      {"zero", [](const Var& x) { return sin(x); }, 1, 0},
      {"triple, at zero", [](const Var& x) { return cube(x); }, 1, 0},
      {"zero, under rounding", [](const Var& x) { return (x + 0.1) * 3 - 0.3 + 1e-18; }, 1, 0},
      {"none, but nearly", [](const Var& x) { return x * x + 1e-14; }, 1e-3, NAN},
      {"none, far out", [](const Var& x) { return sin(x) + 2; }, 1e13, NAN},
      {"none, at a cusp", [](const Var& x) { return sqrt(abs(x)) + 29; }, 1, NAN},
      {"none, down a cliff", [](const Var& x) { return exp(1e6 * (x - 1)) + 29; }, 1.00005, NAN},
      {"none, but at infinity", [](const Var& x) { return exp(x); }, 0, NAN},
  };
  for (const Case& each : cases) {
    for (const DType dtype : {float64, float32}) {
      INFO(std::string(each.name), " in ", std::string(to_string(dtype)));
      const Function solve = compile([&](const Var& guess) { return root(each.f, guess); });
      const Var guess = full({}, each.guess, dtype);
      if (std::isnan(each.expected)) {
        CHECK_THROWS_AS(solve(guess), Error);
        continue;
      }
      const double allowed = (dtype == float64 ? 1e-11 : 1e-4) * (each.expected == 0 ? 0.01 : std::abs(each.expected));
      CHECK(std::abs(solve(guess).item() - each.expected) <= allowed);
    }
  }
  const auto badly_scaled = [](const Var& x) {
    return stack({1e4 * x[0] * x[1] - 1, exp(-x[0]) + exp(-x[1]) - 1.0001});
  };
  CHECK(near(badly_scaled(root(badly_scaled, numbers({0, 1}), {.max_iterations = 30})), numbers({0, 0})));
}

TEST_CASE("fixed_point judges the distance that is left, and not the last move") {
  const auto limit = [](double rate, double shift, const Var& guess) {
    return compile([=](const Var& x0) { return fixed_point([&](const Var& x) { return rate * x + shift; }, x0); })(
               guess)
        .item();
  };
  CHECK(limit(0.9, 1e-8, scalar(1.0F)) == doctest::Approx(1e-7).scale(0).epsilon(2e-5));
  CHECK(limit(0.95, 0.05, number(0)) == doctest::Approx(1).epsilon(1e-12));
  CHECK(std::abs(limit(0.8, 0, number(1))) < 1e-24);
  CHECK(limit(0.5, 1, number(2)) == 2);
  CHECK_REFUSES(limit(1, 1e-13, number(1)), "fixed_point", "converge");
}

TEST_CASE("solvers stop when they have converged") {
  static int calls = 0;
  const auto count = [](const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs) {
    ++calls;
    outputs[0].copy_from(inputs[0]);
  };
  static const Function counted = define_operator({.name = "CountedForSolvers", .kernel = count, .pure = true});
  const Function solve =
      compile([](const Var& guess) { return fixed_point([](const Var& x) { return counted(x) / 8 + 7; }, guess); });
  CHECK(near(solve(number(0)), 8));
  CHECK(calls < 20);
}

TEST_CASE("rk4 matches a closed form under every transform") {
  const Vars arguments = {number(0.8), numbers({1, -2}), numbers({0.1, 0.3, 0.35, 1})};
  check_agreement(gaussian({.steps = 40}), exact_gaussian, arguments, 1e-6);
  CHECK(all_near(pulled(gaussian({.steps = 7, .checkpoint = true}))(arguments),
                 pulled(gaussian({.steps = 7}))(arguments)));

  const Graph any_times = trace(gaussian({}), {{"k", float64, {}}, {"y0", float64, {2}}, {"times", float64, {"n"}}});
  CHECK(all_near(any_times(arguments), gaussian({})(arguments)));

  const auto error = [&](std::int64_t steps) {
    return norm(gaussian({.steps = steps})(arguments)[0] - Function(exact_gaussian)(arguments)[0]).item();
  };
  CHECK(error(32) / error(64) == doctest::Approx(16).epsilon(0.05));
}

TEST_CASE("both methods handle one time, repeated times and either direction") {
  for (const OdeOptions& options : {OdeOptions{.steps = 400}, kAdaptive}) {
    for (const Var& times : {numbers({0.5}), numbers({0.2, 0.2, 1, 1, 3}), numbers({2, 0.5, -1, 0})}) {
      const Vars arguments = {number(0.8), numbers({1, -2}), times};
      CHECK(all_near(gaussian(options)(arguments), Function(exact_gaussian)(arguments), 1e-8));
      CHECK(all_near(pulled(gaussian(options))(arguments), pulled(exact_gaussian)(arguments), 1e-7));
      CHECK(all_near(pushed(pulled(gaussian(options)))(arguments), pushed(pulled(exact_gaussian))(arguments), 1e-6));
    }
  }
}

TEST_CASE("dormand_prince works under jacobian and hessian, which map only directions") {
  const auto total = [](const Function& solution) {
    return [solution](const Var& k, const Var& y0) { return sum(square(solution(k, y0, numbers({0, 1})))); };
  };
  const Vars arguments = {number(0.8), numbers({1, -2})};
  CHECK(all_near(hessian(total(gaussian(kAdaptive)), {0, 1})(arguments),
                 hessian(total(exact_gaussian), {0, 1})(arguments), 1e-7));
}

TEST_CASE("dormand_prince spends steps as the tolerance asks") {
  const auto evaluations = [](DType dtype, double rtol) {
    int count = 0;
    const auto oscillator = [&](const Var&, const Var& y) {
      ++count;
      return stack({y[1], -y[0]});
    };
    const Var ys = odeint(oscillator, cast(numbers({0, 1}), dtype), cast(numbers({0, 10}), dtype),
                          {.method = OdeMethod::dormand_prince, .rtol = rtol, .atol = rtol});
    CHECK(near(ys[{1, 0}], std::sin(10), 20 * rtol));
    return count;
  };
  // A fifth-order method needs ten times the steps for five more digits.
  CHECK(evaluations(float64, 1e-10) / static_cast<double>(evaluations(float32, 1e-5)) ==
        doctest::Approx(10).epsilon(0.3));
}

TEST_CASE("odeint explains its failures") {
  Var one = number(1), times = numbers({0, 2});
  const auto blow_up = [](const Var&, const Var& y) { return y * y; };
  const auto decay = [&](const Var& y0) {
    return odeint([](const Var&, const Var& y) { return -y; }, y0, times, kAdaptive);
  };
  CHECK_REFUSES(odeint(blow_up, one, times, kAdaptive), "underflow", "t = ");
  CHECK_REFUSES(odeint([](const Var& t, const Var&) { return sqrt(1 - t); }, one, times, kAdaptive), "not finite");
  CHECK_REFUSES(decay(number(NAN)), "not finite", "t = 0");
  CHECK_REFUSES(odeint(blow_up, one, times, {.method = OdeMethod::dormand_prince, .max_steps = 5}), "max_steps = 5");
  CHECK_REFUSES(odeint(blow_up, one, numbers({0, INFINITY}), kAdaptive), "times", "finite");
  CHECK_REFUSES(odeint(blow_up, one, times, {.method = OdeMethod::dormand_prince, .atol = 0}), "atol");
  CHECK_REFUSES(vmap(decay)(times), "dormand_prince", "rk4");
  CHECK_REFUSES(trace(decay, {{"y0", float64, {}}}), "dormand_prince", "rk4");
  CHECK_REFUSES(odeint(blow_up, one, times, {.steps = 0}), "steps");
  CHECK_REFUSES(odeint(blow_up, one, zeros({2})), "float32[2]", "float64");
  CHECK_REFUSES(odeint(blow_up, one, zeros({0}, float64)), "at least one");
  CHECK_REFUSES(odeint([&](const Var&, const Var&) { return times; }, one, times), "f(t, y)", "[2]");
}
