// Each pass, seen through the steps of the plan that it leads to.
#include "agreement.hpp"
#include "engine/expect.hpp"
#include "passes/fused_operators.hpp"
#include "passes/patterns.hpp"
#include "schedule/memory.hpp"

using namespace spool;
using namespace spool::test;

TEST_CASE("common subexpressions merge, constants fold and shapes resolve") {
  const auto f = [](const Var& x) { return reshape(sin(x) * sin(x), {-1}) + exp(Var(ones({6}, float64))); };
  const std::string steps = check_plan(f, {noise(1, {2, 3})});
  CHECK(occurrences(steps, "Sin") == 1);
  CHECK(occurrences(steps, "Exp") == 0);

  const Graph named =
      trace([](const Var& x) { return x / cast(prod(shape_of(x)), float32); }, {{"x", float32, {"n", 3}}});
  CHECK(compile(named, {{"n", 5}}).describe().starts_with("steps: 1,"));
}

TEST_CASE("dead code and values needed only for their shape are dropped") {
  const Graph graph = trace([](const Var& x) { return x + zeros_like(exp(x)); }, {{"x", float32, {"n"}}});
  CHECK(graph.node_count() > 2);
  CHECK(occurrences(compile(graph, {{"n", 4}}).describe(), "Exp") == 0);
}

TEST_CASE("no rewrite changes a NaN, an infinity or the sign of a zero") {
  const Tensor x = tensor<double>({std::nan(""), std::numeric_limits<double>::infinity(), -3, -0.0});
  check_plan([](const Var& v) { return Vars{1 / (v * 0), 1 / (v + 0), v - v, v / v}; }, {x});
}

TEST_CASE("a pointwise run with broadcasts, reductions and several outputs is one step") {
  const auto f = [](const Var& x, const Var& b) { return sum(max(cube(x), expand(b, {40, 30}), 0.5)); };
  CHECK(occurrences(check_plan(with_gradient(f, 2), {noise(1, {40, 30}), noise(2, {30})}), "[40, 30] ->") == 1);
}

TEST_CASE("a selection does its own comparing, unless the condition is needed too") {
  const auto f = [](const Var& a, const Var& b) {
    const Var shared = a < b;
    return Vars{where(a + 1 >= b, a * 2, b), where(shared, b, 0) + cast(shared, float64),
                where(a == b, shared, !shared)};
  };
  check_plan(f, {noise(1, {5, 13}), noise(2, {13})});
  check_plan(f, {noise(1, {600, 601}), noise(2, {600, 601})});
}

TEST_CASE("a log-sum-exp and its gradient share their exponentials") {
  const auto f = [](const Var& x) { return sum(square(logsumexp(x, 1))); };
  const std::string steps = check_plan(with_gradient(f, 1), {noise(1, {40, 30})});
  CHECK(occurrences(steps, "Sub Exp") == 1);
  CHECK(occurrences(steps, "ReduceMax") == 1);
}

TEST_CASE("products absorb transposes, biases and activations") {
  const Vars arguments = {noise(1, {19, 7}), noise(2, {21, 19}), noise(3, {21}), noise(4, {7, 21})};
  const auto product = [](const Vars& v) { return matmul(transpose(v[0]), transpose(v[1])); };
  for (const Function& f : {Function([&](const Vars& v) { return relu(product(v) + v[2]); }),
                            Function([&](const Vars& v) { return tanh(v[3] + product(v)); }),
                            Function([&](const Vars& v) { return gelu(product(v)); })}) {
    const std::string steps = check_plan(f, arguments);
    CHECK(occurrences(steps, "FusedMatMul") == 1);
    CHECK(occurrences(steps, "\n") - occurrences(steps, "poison") == 2);
  }
  const auto shared = [&](const Vars& v) { return Vars{relu(product(v)), product(v)}; };
  CHECK(occurrences(check_plan(shared, arguments), "FusedMatMul") == 0);
}

TEST_CASE("products with large weights agree with sums of products, under few rows and many") {
  const Var w = noise(1, {131, 1031}), bias = noise(2, {1031});
  for (const int count : {1, 2}) {
    set_threads(count);
    for (const std::int64_t rows : {1, 7, 23, 67}) {
      const Var x = noise(3, {rows, 131}) / 12;
      const Var expected = tanh(sum(unsqueeze(x, {-1}) * w, 1) + bias);
      const auto layer = [&](const Var& a, const Var& b) { return tanh(matmul(a, b) + bias); };
      const auto transposed = [&](const Var& a, const Var& b) { return layer(a, transpose(b)); };
      check_close({compile(layer)(x, w), compile(transposed)(x, transpose(w).value().clone())}, {expected, expected});
    }
  }
  set_threads(1);
}

TEST_CASE("softmax, log-softmax and layer norm are recognised when written out") {
  const Vars x = {noise(1, {5, 11})};
  const auto soft = [](const Var& v) {
    const Var e = exp(v - reduce_max(v, -1, true));
    return e / sum(e, -1, true);
  };
  const auto log_soft = [](const Var& v) {
    const Var s = v - reduce_max(v, -1, true);
    return s - log(sum(exp(s), -1, true));
  };
  const auto normed = [](int axis) {
    return [axis](const Var& v) {
      const Var c = v - mean(v, axis, true);
      return c / sqrt(mean(c * c, axis, true) + 1e-3);
    };
  };
  CHECK(occurrences(check_plan(soft, x), "Softmax") == 1);
  CHECK(occurrences(check_plan(log_soft, x), "LogSoftmax") == 1);
  CHECK(occurrences(check_plan(normed(1), x), "Standardize") == 1);
  CHECK(occurrences(check_plan(normed(0), x), "Standardize") == 0);
}

TEST_CASE("cross-entropy is recognised when written out") {
  const auto loss = [](const Var& scores, const Var& labels) {
    return -mean(gather_elements(log_softmax(scores), unsqueeze(labels, {1}), 1));
  };
  CHECK(occurrences(check_plan(loss, {noise(1, {3, 11}), tensor<std::int64_t>({0, -1, 4})}), "LogLikelihood") == 1);
  CHECK_THROWS_AS(compile(loss)(noise(1, {2, 11}), tensor<std::int64_t>({0, 11})), Error);
}

TEST_CASE("small whole powers are multiplied out, in gradients too") {
  const double infinity = std::numeric_limits<double>::infinity();
  const Tensor x = tensor<double>({std::nan(""), infinity, -infinity, -3, 0.7, -0.0, 0});
  for (const double exponent : {1.0, 2.0, 3.0, 0.5}) {
    const auto f = [&](const Var& v) { return pow(v, exponent); };
    CHECK(occurrences(check_plan([&](const Var& v) { return 1 / f(v); }, {x}), "Pow") == (exponent == 0.5 ? 1 : 0));
    const std::string steps = check_plan(with_gradient([&](const Var& v) { return sum(f(v)); }, 1), {x});
    if (exponent > 1) CHECK(occurrences(steps, "Pow") == 0);
  }
}

TEST_CASE("a layer norm that is recognised before differentiation has the fused gradient") {
  const auto normed = [](int axis) {
    const auto f = [axis](const Var& v) {
      const Var c = v - mean(v, axis, true);
      return c / sqrt(mean(pow(c, 2), axis, true) + 1e-3);
    };
    return trace(f, {{"x", float64, {"rows", "columns"}}});
  };
  const auto gradient_of = [](const Graph& graph) {
    return with_gradient([graph](const Var& v) { return sum(sin(graph(v))); }, 1);
  };
  const Vars x = {noise(1, {5, 11})};
  for (const int axis : {0, 1}) {
    detail::GraphData data = detail::data_of(normed(axis));
    detail::match_normalizations(data);
    const Function matched = gradient_of(detail::GraphAccess::make(std::make_shared<detail::GraphData>(data)));
    CHECK(occurrences(check_plan(matched, x), "StandardizeGradient") == axis);
    check_close(matched(x), gradient_of(normed(axis))(x));
  }
}

TEST_CASE("scalar nodes of every type become one run of register code") {
  for (const DType dtype : {float32, float64}) {
    const auto f = [](Var x, const Var& n) {
      for (int i = 0; i < 30; ++i) x = where(n / 2 > i, 0.9 * x + 0.1 * sin(x), x - atan(x) / 3);
      return x;
    };
    const std::string steps = check_plan(with_gradient(f, 1), {full({}, 0.7, dtype), scalar<std::int32_t>(21)},
                                         dtype == float32 ? 1e-5 : 1e-12);
    CHECK(occurrences(steps, "scalar code") == 1);
  }
}

TEST_CASE("loops, branches and checkpoints compile, with their gradients") {
  const auto f = [](const Var& w, const Var& xs) {
    const auto step = [&](const Var& h, const Var& x) {
      const Var next = cond(
          sum(x) > 0, [&] { return tanh(matmul(w, h) + x); }, [&] { return h * 0.5; })[0];
      return Vars{next, sum(next)};
    };
    const Scanned run = scan(step, {zeros({3}, float64)}, {xs}, {.reverse = true, .checkpoint = true});
    return sum(checkpoint([](const Var& y) { return sin(y); })(run.stacked[0])) + sum(run.state[0]);
  };
  for (const std::int64_t length : {0, 1, 10, 11})
    check_plan(with_gradient(f, 2), {noise(1, {3, 3}), noise(2, {length, 3})});
}

TEST_CASE("the arena reuses gaps, merges them and grows from its last one") {
  detail::Arena arena;
  const std::size_t a = arena.claim(100), b = arena.claim(64), c = arena.claim(1);
  CHECK(arena.size() == 256);
  arena.release(a, 100);
  arena.release(b, 64);
  CHECK(arena.claim(192) == a);
  arena.release(c, 1);
  CHECK(arena.claim(128) == c);
  CHECK(arena.size() == 320);
}

TEST_CASE("a long pipeline needs the memory of a few of its values") {
  const auto f = [](Var x) {
    for (int i = 0; i < 40; ++i) x = cumsum(sin(x)) * 0.01;
    return x;
  };
  CHECK(compile(trace(f, {{"x", float32, {100'000}}})).workspace_bytes() < 2.1 * 400'000);
}

TEST_CASE("the fused operators infer their results, and refuse what their kernels cannot run") {
  const auto infer = [](const detail::OpDef& op, const Vars& inputs, const detail::Attrs& attrs = {}) {
    return op.infer({op, inputs, attrs})[0].shape;
  };
  const Var q = noise(1, {2, 3, 4}), k = noise(2, {2, 4, 5});
  const detail::OpDef& product = detail::fused_product();
  CHECK(infer(product, {q, k, noise(3, {5})}) == Shape{2, 3, 5});
  CHECK_REFUSES(infer(product, {q, k, noise(3, {3, 1})}), "the addend has shape");
  CHECK_REFUSES(infer(product, {q, noise(3, {4})}), "two axes or more");
  CHECK_REFUSES(infer(product, {q, k}, {{"activation", std::string("Softmax")}}), "no pointwise operator Softmax");
  CHECK_REFUSES(infer(product, {q, k}, {{"activation", std::string("Add")}}), "with one input");
  CHECK(infer(detail::fused_log_likelihood(), {q, zeros({2, 3, 1}, int64)}) == Shape{2, 3, 1});
  CHECK_REFUSES(infer(detail::fused_log_likelihood(), {q, zeros({2, 3, 2}, int64)}), "one for each row");
}

TEST_CASE("a pattern whose replacement would change a value's type is an error") {
  const Function f = [](const Var& a, const Var& b) { return relu(matmul(a, b)); };
  detail::GraphData graph = detail::data_of(trace_on(f, {noise(1, {3, 4}), noise(2, {4, 5})}));
  graph.values[graph.outputs[0]].type = detail::make_abstract(float64, {3, 6});
  CHECK_REFUSES(detail::fuse_products(graph), "FusedMatMul", "but must give");
}
