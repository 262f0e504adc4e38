#include "autodiff/agreement.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

Var square_root(const Var& a) {
  return root([&](const Var& x) { return x * x - a; }, ones_like(a));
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
