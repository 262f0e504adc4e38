// Gradients whose cost could grow with the square of a program's length. Work is counted, and not timed.
#include <spool/spool.hpp>

#include "engine/expect.hpp"
#include "graph/graph_data.hpp"

namespace spool::testing {
namespace {

// The elements that a run of the graph writes, with the more costly branch of each If.
double elements_written(const detail::GraphData& graph) {
  double total = 0;
  for (const detail::Node& node : graph.nodes) {
    double inner = 0;
    for (const detail::Attr& attr : node.attrs.items()) {
      if (const auto* body = std::get_if<detail::Subgraph>(&attr.value))
        inner = std::max(inner, elements_written(**body));
    }
    const detail::AttrValue* length = node.attrs.find("length");
    total += inner * (length ? static_cast<double>(std::get<std::int64_t>(*length)) : 1);
    if (!node.op->execution.view) total += static_cast<double>(graph.type(node.first_output).size());
  }
  return total;
}

double work_of(const Function& f, const Shape& shape) {
  return elements_written(detail::data_of(trace(f, {{"x", float64, {shape.begin(), shape.end()}}})));
}

TEST_CASE("the gradient of indexing in a loop is right, and linear in the number of steps") {
  const std::vector<std::function<Var(const Var&, std::int64_t)>> reads = {
      [](const Var& x, std::int64_t i) { return x[i]; },
      [](const Var& x, std::int64_t i) { return x[-1 - i] * x[i / 2]; },
      [](const Var& x, std::int64_t i) { return x[Range(i, i + 5, 2)]; },
      [](const Var& x, std::int64_t i) {
        return transpose(x)[{all, i}];
      },
      [](const Var& x, std::int64_t i) {
        return reshape(x, {2, -1})[{1, i}];
      },
      [](const Var& x, std::int64_t i) {
        return x[Var(tensor<std::int32_t>({0, -1 - static_cast<int>(i)}))];
      }};
  for (std::size_t k = 0; k < reads.size(); ++k) {
    CAPTURE(k);
    const Function f = [&](const Var& x) {
      Var state = number(0);
      for (std::int64_t i = 0; i < x.size(0); ++i) state = tanh(state / 2 + sum(reads[k](x, i)));
      return state + sum(square(x));
    };
    const Var x = noise(1, {24, 32});
    check_gradients(f, {x});
    CHECK(near(compile(grad(f))(x), grad(f)(x)));
    CHECK(work_of(grad(f), {240, 32}) < 13 * work_of(grad(f), {24, 32}));
  }
}

TEST_CASE("parts are scattered together at any batch size") {
  const auto f = [](const Var& x) {
    Var total = number(0);
    for (std::int64_t t = 0; t < 12; ++t) total += sum(sin(x[{all, t}])) * t + sum(cube(x[t % 2]));
    return total;
  };
  const Graph graph = with_gradients(trace(f, {{"x", float64, {"batch", 12}}}), {}, {"x"});
  for (const std::int64_t batch : {2, 5})
    CHECK(near(graph({noise(1, {batch, 12})})[1], grad(f)(noise(1, {batch, 12}))));
}

TEST_CASE("the gradient of a lookup in a scan is right, and linear in the number of steps") {
  const std::vector<std::function<Var(const Var&, const Var&)>> reads = {
      [](const Var& x, const Var& i) { return x[i]; },
      [](const Var& x, const Var& i) {
        return transpose(x)[{all, -1 - i}] * x[i / 2];
      },
      [](const Var& x, const Var& i) {
        return gather_elements(x, expand(i, {2, 3}), 0);
      }};
  for (std::size_t k = 0; k < reads.size(); ++k) {
    CAPTURE(k);
    const Function f = [&](const Var& x) {
      const auto step = [&](const Var& state, const Var& i) {
        return Vars{tanh(state / 2 + sum(reads[k](x, i))), i + 1};
      };
      return scan(step, {number(0), scalar<std::int64_t>(0)}, {}, {.length = x.size(0)}).state[0];
    };
    const Var x = noise(1, {12, 32});
    check_gradients(f, {x});
    CHECK(near(compile(grad(f))(x), grad(f)(x)));
    CHECK(near(grad([&](const Var& xs) { return sum(vmap(f)(xs)); })(stack({x, 2 * x}))[1], grad(f)(2 * x)));
    CHECK(work_of(grad(f), {120, 32}) < 13 * work_of(grad(f), {12, 32}));
  }
}

TEST_CASE("a table that a scan also reads whole gets both shares") {
  const Function f = [](const Var& x) {
    const auto step = [&](const Var& state, const Var& i) { return sin(state + sum(x[i]) * mean(x)); };
    return scan(step, {number(0)}, {arange(12)}, {.reverse = true}).state[0];
  };
  check_gradients(f, {noise(1, {12, 32})});
}

Var nested_branches(const Var& x, int depth) {
  if (depth == 0) return square(x);
  const auto deeper = [&] { return sin(nested_branches(log(x) + 0.9, depth - 1)) * x; };
  return cond(x > 0.5, deeper, [&] { return cube(x); })[0];
}

TEST_CASE("the gradient of nested branches is right, and linear in their depth") {
  const auto of_depth = [](int depth) { return Function([depth](const Var& x) { return nested_branches(x, depth); }); };
  const Function f = of_depth(7), slope = compile(grad(f)), curvature = compile(hessian(f));
  const Var points = numbers({-1, 0.6, 0.9, 3});
  for (std::int64_t i = 0; i < 4; ++i) {
    check_gradients(f, {points[i]});
    CHECK(near(slope(points[i]), grad(f)(points[i])));
    CHECK(near(curvature(points[i]), grad(grad(f))(points[i])));
    CHECK(near(grad([&](const Var& xs) { return sum(vmap(f)(xs)); })(points)[i], grad(f)(points[i])));
  }
  CHECK(work_of(grad(of_depth(80)), {}) < 13 * work_of(grad(of_depth(8)), {}));
}

TEST_CASE("nested branches on a named size are flat too") {
  const std::function<Var(const Var&, int)> nested = [&](const Var& x, int depth) {
    if (depth == 0) return x;
    const auto deeper = [&] {
      const Var shape = shape_of(x);
      return reshape(nested(sin(x), depth - 1) / mean(x), shape);
    };
    return cond(sum(x) > 1, deeper, [&] { return square(x); })[0];
  };
  const auto loss = [&](const Var& x) { return sum(nested(x, 7)); };
  const Graph graph = with_gradients(trace(loss, {{"x", float64, {"n"}}}), {}, {"x"});
  CHECK(graph.node_count() > 50);
  for (const Var& x : {numbers({0.6, 0.5}), numbers({1, 2, 1.5})}) {
    CHECK(near(graph({x})[1], grad(loss)(x)));
    CHECK(near(compile(Function(graph))({x})[1], grad(loss)(x)));
    CHECK(last_compiled_call().ran_as_plan);
  }
}

TEST_CASE("float32 gradients keep their accuracy over many terms") {
  constexpr int kSteps = 100'000;
  const Var w = tensor<float>({1, 2});
  const Function scanned = grad([](const Var& v) {
    const auto step = [&](const Var& total, const Var& x) { return total + sum(v * x); };
    return scan(step, {scalar(0.0F)}, {full({kSteps}, 0.1)}).state[0];
  });
  const Function looped = grad([](const Var& v) {
    Var total = v * 0;
    for (int step = 0; step < kSteps / 5; ++step) total += v * 0.5005F;
    return sum(total);
  });
  CHECK(near(compile(scanned)(w), full({2}, kSteps * 0.1), 1e-6));
  CHECK(near(looped(w), full({2}, kSteps * 0.1001), 1e-5));
}

}  // namespace
}  // namespace spool::testing
