// Compiled scans: what is taken out of them, and that their results stay the same.
#include <random>

#include "agreement.hpp"
#include "bind/scan_kernel.hpp"
#include "bind/strips.hpp"
#include "control/subgraphs.hpp"
#include "loops/blocks.hpp"
#include "loops/bodies.hpp"
#include "loops/simplify.hpp"
#include "passes/specialize.hpp"

using namespace spool;
using namespace spool::test;

namespace {

detail::GraphData simplified(const Function& f, const Vars& arguments) {
  const Graph traced = trace_on(f, arguments);
  detail::GraphData graph = detail::specialize(detail::data_of(traced), detail::types_of(arguments));
  detail::simplify_loops(graph);
  return graph;
}

std::vector<const detail::Node*> nodes_named(const detail::GraphData& graph, const std::string& name) {
  std::vector<const detail::Node*> found;
  for (const detail::Node& node : graph.nodes) {
    if (node.op->name == name) found.push_back(&node);
  }
  return found;
}

const detail::GraphData& body_of(const detail::Node* scan) {
  return *std::get<detail::Subgraph>(*scan->attrs.find("body"));
}

Shape zero_states(const detail::GraphData& graph, const detail::Node* scan) {
  const detail::Schedule schedule = detail::make_schedule(graph, {});
  return detail::zero_states(schedule, schedule.graph.nodes[scan - graph.nodes.data()]);
}

std::optional<detail::Block> block_of(const detail::GraphData& graph, const detail::Node* scan) {
  Vars inputs;
  for (const detail::ValueId input : scan->inputs) inputs.emplace_back(graph.type(input));
  const detail::Call call{*scan->op, inputs, scan->attrs, scan->outputs};
  return detail::make_block(body_of(scan), detail::ScanParts(call), call.flag("reverse"), zero_states(graph, scan));
}

Function recurrent_loss(const ScanOptions& options) {
  return [options](const Var& w, const Var& u, const Var& h0, const Var& xs) {
    const auto step = [&](const Var& h, const Var& x) {
      const Var next = tanh(matmul(x, transpose(w)) + matmul(h, u));
      return Vars{next, square(next)};
    };
    const Scanned run = scan(step, {h0}, {xs}, options);
    return sum(sin(run.stacked[0])) + sum(run.state[0]);
  };
}

Vars recurrent_arguments(std::int64_t length) {
  return {noise(1, {4, 3}), noise(2, {4, 4}) * 0.3, noise(3, {2, 4}), noise(4, {length, 2, 3})};
}

}  // namespace

TEST_CASE("a recurrent network and its gradient agree with the tape at any length, in either direction") {
  for (const std::int64_t length : {0, 1, 2, 7, 8, 128, 131, 263}) {
    for (const bool reverse : {false, true}) {
      INFO("length ", length, ", reverse ", reverse);
      check_plan(with_gradient(recurrent_loss({.reverse = reverse}), 4), recurrent_arguments(length));
    }
  }
  check_plan(with_gradient(recurrent_loss({.checkpoint = true}), 4), recurrent_arguments(150));
}

TEST_CASE("a value and its gradient share one forward loop") {
  CHECK(nodes_named(simplified(with_gradient(recurrent_loss({}), 4), recurrent_arguments(9)), "Scan").size() == 2);
}

TEST_CASE("scans from the same start stay apart if their steps differ") {
  const auto f = [](const Var& x) {
    const auto run = [&](double rate) { return scan([&](const Var& v) { return v * rate; }, {x}, {}, {.length = 3}); };
    return Vars{run(2).state[0], run(3).state[0]};
  };
  CHECK(occurrences(check_plan(f, {noise(1, {3})}), "Scan") == 2);
}

TEST_CASE("a loop keeps only the states that are needed, and none of the work that never changes") {
  const auto f = [](const Var& x, const Var& rate) {
    const auto step = [&](const Var& a, const Var& b, const Var& unused) {
      return Vars{a + b, b * exp(rate), sin(unused), cos(a)};
    };
    return scan(step, {x, x, x}, {}, {.length = 5}).state[0];
  };
  const Vars arguments = {noise(1, {3}), noise(2, {3})};
  const detail::GraphData graph = simplified(f, arguments);
  CHECK(nodes_named(graph, "Exp").size() == 1);
  const detail::Node* loop = nodes_named(graph, "Scan").at(0);
  CHECK(loop->outputs == 2);
  CHECK(body_of(loop).nodes.size() == 2);
  check_plan(f, arguments);
}

TEST_CASE("a loop with no steps runs nothing that could fail") {
  const auto f = [](const Var& a, const Var& b) {
    return scan([&](const Var& v) { return v + a / b; }, {a}, {}, {.length = 0}).state;
  };
  check_plan(f, {ones({2}, int32), zeros({2}, int32)});
}

TEST_CASE("a scan of one step is no loop") {
  CHECK(occurrences(check_plan(with_gradient(recurrent_loss({}), 4), recurrent_arguments(1)), "Scan") == 0);
}

TEST_CASE("only the recurrent product of a network runs step by step, forwards and backwards") {
  const detail::GraphData graph = simplified(with_gradient(recurrent_loss({}), 4), recurrent_arguments(1000));
  for (const detail::Node* loop : nodes_named(graph, "Scan")) {
    const std::optional<detail::Block> block = block_of(graph, loop);
    REQUIRE(block);
    const std::vector<const detail::Node*> inner = nodes_named(block->body, "Scan");
    REQUIRE(inner.size() == 1);
    CHECK(nodes_named(body_of(inner[0]), "MatMul").size() == 1);
  }
}

TEST_CASE("a simplified scan has only the attributes of its schema, and its totals are found to start from zero") {
  const detail::GraphData graph = simplified(with_gradient(recurrent_loss({}), 4), recurrent_arguments(9));
  const std::vector<const detail::Node*> loops = nodes_named(graph, "Scan");
  REQUIRE(loops.size() == 2);
  for (const detail::Node* loop : loops) {
    for (const detail::Attr& attr : loop->attrs.items())
      CHECK(std::ranges::any_of(loop->op->attrs, [&](const detail::AttrSpec& spec) { return spec.name == attr.name; }));
  }
  CHECK_FALSE(zero_states(graph, loops[1]).empty());
}

TEST_CASE("a total that does not start from zero keeps its order") {
  const auto f = [](const Var& start, const Var& xs) {
    return scan([](const Var& total, const Var& x) { return total + x * 2; }, {start}, {xs}).state;
  };
  check_plan([&](const Var& start, const Var& xs) { return f(start, xs)[0] - start; },
             {full({2}, 0x1p60, float64), full({200, 2}, 32, float64)}, 0);
}

TEST_CASE("random bodies agree with the tape, however their states feed each other") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    INFO("seed ", seed);
    const auto f = [seed](const Var& start, const Var& w, const Var& xs) {
      std::mt19937 random(seed);
      const std::size_t states = 1 + random() % 4;
      const auto step = [&](const Vars& arguments) {
        Vars pool = detail::joined(arguments, Vars{w});
        const auto any = [&] { return pool[random() % pool.size()]; };
        for (int i = 0; i < 8; ++i) {
          const Var a = any(), b = any();
          const Vars choices = {tanh(a * b),
                                (a + b) / 2,
                                sin(a) * mean(b),
                                cumsum(a, 0) / 3,
                                slice(a, 0, -1, -4, -1),
                                expand(a[1], {3}),
                                concat({slice(a, 0, 1, 3), slice(b, 0, 0, 1)})};
          pool.push_back(choices[random() % choices.size()]);
        }
        Vars results;
        while (results.size() < states + 2) results.push_back(any());
        results.push_back(results[0]);
        results.push_back(arguments[states - 1]);
        return results;
      };
      Vars initial;
      while (initial.size() < states) initial.push_back(random() % 3 == 0 ? zeros_like(start) : start);
      const Scanned run = scan(step, initial, {xs}, {.reverse = seed % 2 == 1});
      Var total = sum(run.state[0]);
      for (const Var& stacked : run.stacked) total += random() % 3 == 0 ? total : sum(stacked * xs);
      return total;
    };
    const std::int64_t lengths[] = {3, 4, 12, 131, 137};
    check_plan(with_gradient(f, 3), {noise(1, {3}), noise(2, {3}) / 2, noise(3, {lengths[seed % 5], 3})}, 1e-8);
  }
}

TEST_CASE("the memory of a loop in blocks does not grow with its length") {
  const auto bytes = [](std::int64_t length) {
    const auto f = [](const Var& xs) {
      return scan([](const Var& h, const Var& x) { return tanh(h + exp(x)); }, {zeros({4}, float64)}, {xs}).state;
    };
    return compile(trace(f, {{"xs", float64, {length, 4}}})).workspace_bytes();
  };
  CHECK(bytes(128 * 1000) == bytes(128 * 2));
}

TEST_CASE("stencils over long vectors run in strips, and agree with the tape") {
  const Tensor field = noise(5, {5003}).value();
  const auto inner = [](const Var& u, std::int64_t shift) { return slice(u, 0, 1 + shift, u.size(0) - 1 + shift); };
  const std::vector<std::function<Var(const Var&, const Var&)>> slopes = {
      [](const Var& u, const Var& k) {
        return k * concat({ones({1}, float64), slice(u, 0, 0, -1)});
      },
      [&](const Var& u, const Var& k) { return k * pad(inner(u, -1) - 2 * inner(u, 0) + inner(u, 1), {1}, {1}); },
      [&](const Var& u, const Var& k) {
        return concat({slice(u, 0, 0, 3), slice(sin(u * k) * field, 0, 0, -3)});
      },
      [](const Var& u, const Var& k) {
        return concat({slice(u * k, 0, 40, u.size(0)), zeros({40}, float64)});
      }};
  for (const auto& slope : slopes) {
    const Vars arguments = {noise(1, {5003}), noise(2, {5003})};
    const auto twice = [&](const Var& u, const Var& k) { return u + slope(u + slope(u, k), k); };
    CHECK(detail::bind_strips(simplified(twice, arguments)));
    const auto f = [&](const Var& u0, const Var& k) {
      const auto timed = [&](const Var& t, const Var& u) { return slope(u, k) * cos(t); };
      return sum(square(odeint(timed, u0, tensor<double>({0, 0.1, 0.3}), {.steps = 3})));
    };
    check_plan(with_gradient(f, 2), arguments);
  }
}

TEST_CASE("a body that reaches across a whole vector is not cut into strips") {
  const auto shifted = [](const Var& u) { return concat({slice(u, 0, 1, u.size(0)), zeros({1}, float64)}); };
  const std::vector<Function> steps = {[&](const Var& u) { return shifted(sin(u)) - mean(u); },
                                       [&](const Var& u) { return shifted(sin(u)) + slice(u, 0, -1, -6000, -1); },
                                       [&](const Var& u) { return shifted(cumsum(u, 0)); }};
  for (const Function& step : steps) {
    const Vars arguments = {noise(1, {5003})};
    CHECK_FALSE(detail::bind_strips(simplified(step, arguments)));
    check_plan([&](const Var& u) { return scan(step, {u}, {}, {.length = 2}).state; }, arguments);
  }
}

TEST_CASE("sums and products that share a pass round as they do apart, at every length") {
  const Interpreted without_fused_multiply_adds;
  const auto f = [](const Var& a, const Var& b, const Var& c) {
    const Var shared = a * c;
    return Vars{a * b + c, c + b * a * 3, (a + b) * c + (b + c), shared + shared, (shared + a) * shared};
  };
  const auto slopes = grad([&](const Var& a, const Var& b, const Var& c) { return sum(a * b * c * b * a); });
  for (const DType dtype : {float32, float64}) {
    for (const std::int64_t length : {2, 3, 5, 14, 4099}) {
      const Vars arguments = {noise(1, {length}, dtype), noise(2, {length}, dtype), noise(3, {length}, dtype)};
      check_plan(f, arguments, 0);
      check_plan(slopes, arguments, 0);
    }
  }
}

TEST_CASE("a checkpointed gradient keeps a small multiple of the root of its length in states") {
  const auto f = [](const Var& start, const Var& rate) {
    const auto step = [&](const Var& v) { return v - rate * sin(v) * tanh(v); };
    return sum(scan(step, {start}, {}, {.length = 10000, .checkpoint = true}).state[0]);
  };
  const Plan plan = compile(trace_on(with_gradient(f, 2), {noise(1, {32}), noise(2, {32})}));
  CHECK(plan.workspace_bytes() < 4 * 100 * 32 * sizeof(double));
}

TEST_CASE("an operator with a subgraph is compiled only if it says what kind of control flow it is") {
  using namespace spool::detail;
  const OpDef twice{.name = "test.Twice",
                    .attrs = {required_attr("body", AttrKind::graph)},
                    .infer = same_as_input,
                    .execution = {.evaluate =
                                      [](const Call& call, Var* outputs) {
                                        const Replay body(*call.graph("body"));
                                        outputs[0] = body(body(call.inputs))[0];
                                        return true;
                                      }},
                    .derivative = {.kind = Derivative::none}};
  const Function f = [&](const Var& x) {
    const Vars arguments = {x};
    const Closure body = trace_closure([](const Var& v) { return v + v; }, types_of(arguments));
    return twice(arguments, {{"body", body.graph}});
  };
  const Var x = noise(1, {3});
  const Graph graph = trace_on(f, {x});
  CHECK(f(Vars{x})[0].to_vector() == (4 * x).to_vector());
  CHECK_THROWS_AS(compile(graph), NotCompilable);
  CHECK_REFUSES(compile(graph), "test.Twice", "what kind of control flow");
}
