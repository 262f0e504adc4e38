#include "autodiff/agreement.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

Function forward_slope(const Function& f) {
  return [f](const Var& x) { return jvp(f, {x}, {ones_like(x)}).tangents; };
}
Function reverse_slope(const Function& f) { return grad(f); }

Vars two_results(const Var& a, const Var& b) { return {sum(a * a) * b, a * sin(b)}; }

}  // namespace

TEST_CASE("nested derivatives stay apart in all four nestings") {
  for (const auto outer : {forward_slope, reverse_slope}) {
    for (const auto inner : {forward_slope, reverse_slope}) {
      const Function f = outer([&](const Var& x) { return x * inner([&](const Var& y) { return x * y; })(x); });
      CHECK(near(f(number(3)), 6));
      CHECK(near(through_json(f, {number(0)})(number(3)), 6));
      CHECK(near(vmap(f)(numbers({3, 4})), numbers({6, 8})));
      CHECK(near(outer([&](const Var& x) { return x * inner([&](const Var& y) { return x + y; })(x); })(number(3)), 1));
      CHECK(near(outer(inner([](const Var& x) { return square(sin(x)); }))(number(0)), 2));
    }
  }
}

TEST_CASE("transforms take several arguments and results") {
  const Var a = numbers({1, 2}), b = number(0.5);
  const double s = std::sin(0.5), c = std::cos(0.5);
  CHECK(all_near(grad(two_results, {1, 0})({a, b}), {number(5), a}));
  CHECK(all_near(value_and_grad(two_results, {1})({a, b}), {number(2.5), a * s, number(5)}));
  CHECK(all_near(grad([](const Var& x, const Var& y) { return x * y * y; }, {0, 1})({b, b}),
                 {number(0.25), number(0.5)}));
  CHECK(near(grad([](const Var& x, const Var& i) { return x[i]; })(a, scalar<std::int64_t>(1)), numbers({0, 1})));

  const Pullback pullback = vjp(two_results, {a, b});
  CHECK(all_near(pullback.pull({number(1), numbers({0, 0})}), {a, number(5)}));
  CHECK(all_near(pullback.pull({number(0), numbers({1, 1})}), {numbers({s, s}), number(3 * c)}));
  CHECK(all_near(jvp(two_results, {a, b}, {Var(), number(2)}).tangents, {number(10), 2 * c * a}));
  CHECK(near(jvp([](const Var&) { return number(1); }, {a}, {a}).tangents[0], 0));

  CHECK_REFUSES(grad([](const Var& x) { return x; })(a), "one float", "[2]");
  CHECK_REFUSES(grad(two_results, {2})({a, b}), "2");
  CHECK_REFUSES(jvp(two_results, {a, b}, {a, a}), "tangent", "[2]");
  CHECK_REFUSES(jvp(two_results, {a, b}, {a}), "tangent");
  CHECK_REFUSES(pullback.pull(Vars{b}), "cotangent");
}

TEST_CASE("a transform leaves captured parameters to the enclosing tape") {
  const Var w = parameter(number(2));
  const auto f = [&](const Var& x) { return w * w * x * x; };
  Tape tape;
  CHECK(near(tape.gradient(reverse_slope(f)(number(3)), w), 24));
  CHECK(near(tape.gradient(forward_slope(f)(number(3)), w), 24));
  CHECK(near(tape.gradient(vmap(f)(numbers({1, 2})), w), 20));
}

TEST_CASE("vmap maps any axis, shares arguments and nests") {
  Var m = noise(1, {3, 4}), v = noise(2, {3});
  const auto dot = [](const Var& a, const Var& b) { return sum(a * b); };
  CHECK(near(vmap(dot, {1, unmapped})(m, v), matmul(v, m)));
  CHECK(near(vmap(vmap(dot, {unmapped, -1}), {-1, unmapped})(m, m), matmul(transpose(m), m)));
  CHECK(
      near(vmap([&](const Var& x) { return vmap([&](const Var& y) { return x - y; })(v); })(v), unsqueeze(v, {1}) - v));
  CHECK(near(vmap([&](const Var&) { return v; })(numbers({1, 2})), stack({v, v})));
  CHECK(near(vmap(grad(dot), {unmapped, 1})(v, m), transpose(m)));
  CHECK(vmap(dot)(noise(1, {0, 3}), noise(1, {0, 3})).shape() == Shape{0});

  const Graph graph = trace(vmap(grad([](const Var& x) { return sum(cube(x)); })), {{"x", float64, {"batch", 4}}});
  CHECK(near(graph(m), 3 * m * m));

  CHECK_REFUSES(vmap(dot, {1, 0})(m, v), "vmap", "4", "3");
  CHECK_REFUSES(vmap(dot, {2, 0})(m, v), "vmap", "2");
  CHECK_REFUSES(vmap(dot, {unmapped, unmapped})(v, v), "vmap");
  CHECK_REFUSES(vmap([](const Var& x) { return number(x.item()); })(v), "cannot read");
  Var escaped;
  vmap([&](const Var& x) { return escaped = x; })(v);
  CHECK_REFUSES(escaped + 1, "has ended");
}

TEST_CASE("every mode gives the same Jacobian blocks") {
  const Var a = numbers({1, 2}), b = number(0.5), m = noise(1, {2, 3});
  for (const Mode mode : {Mode::automatic, Mode::forward, Mode::reverse}) {
    CHECK(all_near(jacobian(two_results, {0, 1}, mode)({a, b}), {a, number(5), eye(2, float64) * sin(b), a * cos(b)}));
    const Function product = jacobian([&](const Var& x) { return matmul(a, x); }, {0}, mode);
    CHECK(near(product(m), reshape(a, {1, 2, 1}) * reshape(eye(3, float64), {3, 1, 3})));
    const Graph any_size = trace(jacobian([](const Var& x) { return x * x; }, {0}, mode), {{"x", float64, {"n"}}});
    CHECK(near(any_size(a), matrix<double>({{2, 0}, {0, 4}})));
  }
}

TEST_CASE("hessian and hvp match closed forms") {
  const auto f = [](const Var& a, const Var& b) { return sum(cube(a)) * b * b; };
  const Var a = numbers({1, 2}), b = number(3);
  CHECK(all_near(hessian(f, {0, 1})({a, b}),
                 {matrix<double>({{54, 0}, {0, 108}}), numbers({18, 72}), numbers({18, 72}), number(18)}));
  CHECK(all_near(hvp(f, {a, b}, {numbers({1, -1}), number(2)}), {numbers({90, 36}), number(-18)}));
  CHECK(near(hessian([](const Var& x) { return sum(x); })(a), zeros({2, 2}, float64)));
  CHECK(near(grad(grad(grad(grad([](const Var& x) { return sin(x); }))))(b), std::sin(3)));
}

TEST_CASE("check_gradients accepts right rules and explains wrong ones") {
  const auto f = [](const Var& i, const Var& x, const Var& y) { return Vars{tanh(x[i]) * y, argmax(x), cube(x)}; };
  const Var indices = tensor<std::int64_t>({2, 0}), x = numbers({0, 0.4, -0.7});
  CHECK_NOTHROW(check_gradients(f, {indices, x, number(2)}, {.order = 3}));
  CHECK_NOTHROW(check_gradients(f, {indices, cast(x, float32), scalar(2.0F)}));

  const auto slightly_off = [](const Var& a, const Var& b) { return a + b + 1e-3 * stop_gradient(b); };
  CHECK_REFUSES(check_gradients(slightly_off, {x, x}), "reverse mode", "order 1", "argument 1", "finite differences");
  const Function flat_slope =
      custom_vjp([](const Var& v) { return sin(v); },
                 [](const Vars& in, const Vars&, const Vars& g) { return Vars{g[0] * stop_gradient(cos(in[0]))}; });
  CHECK_NOTHROW(check_gradients(flat_slope, {x}, {.order = 1}));
  CHECK_REFUSES(check_gradients(flat_slope, {x}), "reverse over reverse", "order 2");
  CHECK_REFUSES(check_gradients([](const Var& v) { return sqrt(v); }, {x}), "order 1");
  CHECK_REFUSES(check_gradients([](const Var& v) { return v; }, {indices}), "float");
  CHECK_REFUSES(check_gradients([](const Var& v) { return v > 0; }, {x}), "no float result");
}
