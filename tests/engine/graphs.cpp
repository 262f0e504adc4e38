#include "engine/expect.hpp"

using namespace spool;
using namespace spool::testing;

TEST_CASE("a graph with named sizes runs at any size") {
  const auto f = [](const Var& x, const Var& y) {
    return std::pair(reshape(x, {shape_of(x, 0, 1), -1}) * unsqueeze(y, {1}), mean(y) + ones_like(y));
  };
  const Graph graph = trace(f, {{"x", float64, {"batch", 2, 3}}, {"y", float64, {"batch"}}}, {"scaled", "shifted"});
  CHECK(graph.inputs()[1].name == "y");
  CHECK(graph.outputs()[0].name == "scaled");
  CHECK(graph.outputs()[0].shape == std::vector<Size>{"batch", 6});
  for (const std::int64_t batch : {1, 5}) {
    const Vars arguments = {noise(1, {batch, 2, 3}), noise(2, {batch})};
    CHECK(all_near(graph(arguments), Function(f)(arguments)));
  }

  const Var x = noise(1, {4, 2, 3});
  CHECK_REFUSES(graph(Vars{x}), "2 inputs", "x, y");
  CHECK_REFUSES(graph({x, noise(2, {5})}), "\"batch\"", "4", "5");
  CHECK_REFUSES(graph({x, zeros({4})}), "\"y\"", "float64[batch]", "float32[4]");
  CHECK_REFUSES(graph({noise(1, {4, 3, 2}), noise(2, {4})}), "\"x\"", "[batch, 2, 3]");
  CHECK_REFUSES(graph(x, noise(2, {4})), "2 results");
}

TEST_CASE("what would be frozen into a graph is refused") {
  const std::vector<Port> ports = {{"x", float64, {"n"}}};
  const Var w = parameter(number(2), "w");
  CHECK_REFUSES(trace([](const Var& x) { return x * sum(x).item(); }, ports), "cannot read", "cond()");
  CHECK_REFUSES(trace([&](const Var& x) { return x * w.item(); }, ports), "cannot read");
  CHECK_REFUSES(trace([](const Var& x) { return x / x.size(0); }, ports), "shape_of()");
  CHECK_REFUSES(trace([](const Var& x, const Var& y) { return x + y; }, ports), "2 arguments");
  CHECK_REFUSES(trace([](const Var& x) { return -x; }, ports, {"x"}), "\"x\"", "twice");
  CHECK_REFUSES(trace([](const Var& x) { return -x; }, {{"x", float32, {-1}}}), "name");
  CHECK(near(w * 2, 4));
}

TEST_CASE("a Var that escapes from a trace cannot be used") {
  Var escaped;
  trace([&](const Var& x) { return escaped = sin(x); }, {{"x", float64, {}}});
  CHECK_REFUSES(escaped.item(), "has ended");
  CHECK_REFUSES(escaped + 1, "Add", "has ended");
  CHECK_REFUSES(trace([&](const Var& x) { return x + escaped; }, {{"x", float64, {}}}), "has ended");
}

TEST_CASE("an error in a graph names the node") {
  const Graph graph = trace([](const Var& x, const Var& i) { return gather(-x, i); },
                            {{"x", float64, {"n"}}, {"i", int64, {}}}, {"picked"});
  CHECK_REFUSES(graph(numbers({1, 2}), scalar<std::int64_t>(7)), "Gather (node 1", "index 7");
}

TEST_CASE("a graph shares parameters and copies constants") {
  const Var w = parameter(numbers({1, 2}), "w");
  Tensor offset = tensor<double>({10, 20});
  const Graph graph = trace([&](const Var& x) { return Vars{x * w + offset, offset}; }, {{"x", float64, {}}});
  offset.edit<double>()[0] = 0;
  graph.parameter("w").assign(numbers({3, 4}));
  graph({number(2)})[1].value().edit<double>()[0] = 0;
  CHECK(graph({number(2)})[0].to_vector() == Numbers{16, 28});
  CHECK(w.to_vector() == Numbers{3, 4});
  CHECK(graph.parameters().size() == 1);
  CHECK_REFUSES(graph.parameter("v"), "\"v\"");
}

TEST_CASE("parameters with one name or none stay apart") {
  const Vars ws = {parameter(number(1), "w"), parameter(number(2), "w"), parameter(number(3))};
  const Graph graph = trace([&] { return ws[0] + ws[1] * ws[2] + ws[0]; }, {});
  CHECK(graph.parameters().size() == 3);
  CHECK(near(graph(), 8));
}

TEST_CASE("graphs compose with new code, and drop what no output needs") {
  const Var w = parameter(number(3), "w");
  const auto scale = [&](const Var& x) {
    exp(x);
    return x * w;
  };
  const Graph inner = trace(scale, {{"x", float64, {"n"}}});
  const Graph outer = trace([&](const Var& x) { return sum(inner(inner(x))); }, {{"x", float64, {2}}});
  CHECK(inner.node_count() == 1);
  CHECK(outer.node_count() == 3);
  CHECK(near(outer(numbers({1, 2})), 27));
  CHECK(near(grad(outer)(numbers({1, 2})), numbers({9, 9})));
  w.assign(number(1));
  CHECK(near(outer(numbers({1, 2})), 3));
}

TEST_CASE("assign under trace happens at each call") {
  const Var a = parameter(number(1), "a"), b = parameter(number(2), "b");
  const auto advance = [&](const Var& x) {
    const Var before = a * 1;
    a.assign(b);
    b.assign(before + x);
    return Vars{before, a};
  };
  const Graph graph = trace(advance, {{"x", float64, {}}});
  CHECK(all_near({a, b}, {number(1), number(2)}));
  const Vars first = graph({number(10)});
  CHECK(all_near({a, b}, {number(2), number(11)}));
  trace([&](const Var& x) { return graph({graph({x})[0]}); }, {{"x", float64, {}}})({number(100)});
  CHECK(all_near({a, b}, {number(102), number(13)}));
  CHECK(all_near(first, {number(1), number(2)}));
}
