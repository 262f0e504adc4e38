#include <spool/spool.hpp>

#include "engine/expect.hpp"

using namespace spool;
using namespace spool::testing;

TEST_CASE("FiniteCheck names the operator, the node and the user's line") {
  const auto at = [](int line) { return fmt::format("applied at {}:{}", __FILE__, line); };
  const int first_line = __LINE__ + 2;
  const auto f = [](const Var& x) {
    const Var logarithm = log(x + 1);
    const Var root = sqrt(logarithm);
    return sum(root);
  };
  const Graph graph = trace(f, {{"x", float64, {2}}});
  const Var bad_value = numbers({1, -2}), bad_slope = numbers({1, 0});
  {
    const FiniteCheck check;
    CHECK(near(f(bad_slope), std::sqrt(std::log(2))));
    CHECK_REFUSES(f(bad_value), "Log", "NaN at element 1", at(first_line));
    CHECK_REFUSES(graph(bad_value), "Log (node 1", "NaN", at(first_line));
    CHECK_REFUSES(grad(f)(bad_slope), "Sqrt", "gradient", "Infinity at element 1", at(first_line + 1));
    CHECK_REFUSES(grad(graph)(bad_slope), "Sqrt (node 2", "gradient", at(first_line + 1));
    CHECK_REFUSES(with_gradients(graph, "output", {"x"})({bad_slope}), "Sqrt (node 2", at(first_line + 1));
    CHECK_REFUSES(jvp(f, {bad_slope}, {numbers({1, 1})}), "Sqrt", "tangent", at(first_line + 1));
    CHECK_REFUSES(vmap(f)(stack({bad_slope, bad_value})), "Log", at(first_line));
    CHECK_REFUSES(scan(f, {}, {stack({bad_slope, bad_value})}), "Log", at(first_line));
  }
  CHECK(std::isnan(f(bad_value).item()));
}

TEST_CASE("FiniteCheck does not blame the user's line for what a layer applied") {
  const Module model({.dtype = float64});
  const Linear layer(model / "layer", 2, 1);
  for (const Var& each : model.trainable()) each.assign(full(each.shape(), 1e308, float64));
  const int line = __LINE__ + 1;
  const auto f = [&](const Var& x) { return layer(x * 2); };
  const Graph graph = trace(f, {{"x", float64, {1, 2}}});
  const Var x = abs(ones({1, 2}, float64));

  const FiniteCheck check;
  CHECK_THROWS_WITH(layer(x), "MatMul: output 0 has Infinity at element 0");
  const std::string place = fmt::format("applied within spool at or after {}:{}", __FILE__, line);
  CHECK_REFUSES(f(x), "MatMul", place);
  CHECK_REFUSES(graph(x), "MatMul (node 1", place);
}

TEST_CASE("FiniteCheck names the operation on Reals that first gives a NaN or an infinity") {
  const Function f = [](const Var& x) { return pack(2 * sqrt(log(unpack(x)[0]))); };
  Tape tape;
  const Real x = tape.watch(1), earlier = sqrt(x - 1);
  {
    const FiniteCheck check;
    CHECK_REFUSES(log(x - 2), "Log", "NaN");
    CHECK_REFUSES(x * 1e200 * 1e200, "Mul", "Infinity");
    CHECK_REFUSES(tape.gradient(2 * sqrt(x - 1), x), "Sqrt", "gradient", "Infinity");
    CHECK_REFUSES(tape.gradient(earlier, x), "Reals", "Infinity", "Begin the FiniteCheck before");
    CHECK(tape.gradient(x * exp(x - 1), x).value() == 2);
    CHECK_REFUSES(jvp(f, {number(1)}, {number(1)}), "Sqrt", "tangent");
    CHECK_REFUSES(hessian(f)(number(0.5)), "Sqrt", "NaN");
    CHECK(near(hessian(f)(number(std::exp(1))), -1.5 * std::exp(-2)));
  }
  CHECK(std::isnan(log(x - 2).value()));
}
