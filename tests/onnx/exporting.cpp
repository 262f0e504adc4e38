// Graphs that go out as ONNX and come back. against_runtime.py checks each operator's values.
#include <spool/graph_gradients.hpp>
#include <spool/onnx.hpp>

#include "core/shapes.hpp"
#include "graph/graph_data.hpp"
#include "serialization/scratch.hpp"

namespace spool::testing::exported {
namespace {

using Texts = std::vector<std::string>;

Texts described(const std::vector<Port>& ports) {
  Texts all;
  for (const Port& port : ports) all.push_back(port.name + ' ' + detail::describe(port));
  return all;
}

Texts parameters_of(const Graph& graph) {
  Texts names;
  for (const auto& entry : graph.parameters()) names.push_back(entry.first);
  return names;
}

Tensor waves(const Shape& shape) { return reshape(sin(cast(arange(zeros(shape).size()), float32)), shape).value(); }

Graph classifier() {
  const Var filters = parameter(waves({2, 1, 3, 3}), "conv.weight"), weights = parameter(waves({8, 3}), "head.weight");
  const auto f = [&](const Vars& x) -> Vars {
    const Var scores = matmul(flatten(max_pool(relu(conv(x[0], filters)), {2, 2})), weights) * tensor<float>({1, 2, 3});
    return {scores, mean(logsumexp(scores, 1))};
  };
  return trace(f, {{"images", float32, {"batch", 1, 6, 6}}}, {"scores", "loss"});
}

void check_same(const Graph& back, const Graph& graph, const Vars& arguments) {
  CHECK(parameters_of(back) == parameters_of(graph));
  CHECK(described(back.inputs()) == described(graph.inputs()));
  const Vars got = back(arguments), wanted = graph(arguments);
  REQUIRE(got.size() == wanted.size());
  for (std::size_t j = 0; j < got.size(); ++j) {
    CHECK(back.outputs()[j].name == graph.outputs()[j].name);
    CHECK(near(got[j], wanted[j].value(), 1e-4));
  }
}

// Without spool's record, import sees only the ONNX nodes, as other runtimes do.
void check_round_trip(const Graph& graph, const Vars& arguments) {
  std::string model = to_onnx(graph);
  check_same(from_onnx(model), graph, arguments);
  model[model.rfind("spool.export")] = '_';
  check_same(from_onnx(model), graph, arguments);
}

TEST_CASE("the operators of the shared table come back with their attributes") {
  const auto f = [](const Var& x) -> Vars {
    return {cumsum(x),
            detail::op<"CumSum">({x}, {{"axis", 0}, {"exclusive", true}, {"reverse", true}}),
            concat({x, x * 2}, -1),
            flatten(x, 2),
            argmax(x, -1),
            argmin(x, 1, true),
            gather(x, tensor<std::int64_t>({2, 0}), -2)};
  };
  check_round_trip(trace(f, {{"x", float32, {"batch", 3, 4}}}), {waves({2, 3, 4})});
}

TEST_CASE("an exported graph and its gradient come back with their values, names and parameters") {
  const Graph graph = classifier();
  CHECK(parameters_of(graph) == Texts{"conv.weight", "head.weight"});
  for (const std::int64_t batch : {1, 3}) {
    check_round_trip(graph, {waves({batch, 1, 6, 6})});
    check_round_trip(with_gradients(graph, "loss"), {waves({batch, 1, 6, 6})});
  }
}

TEST_CASE("every function that scalars have beyond <cmath> is exported, with its gradient") {
  const auto check = [](const char* name, Var (*f)(const Operand&)) {
    INFO(name);
    const Graph graph = trace([f](const Var& x) { return f(x); }, {{"x", float32, {7}}});
    check_round_trip(with_gradients(graph, {}, {"x"}), {waves({7})});
  };
#define CHECK_FUNCTION(name, Definition) check(#name, name);
  SPOOL_BEYOND_CMATH(CHECK_FUNCTION)
#undef CHECK_FUNCTION
}

TEST_CASE("exported loops and branches come back") {
  const Var decay = parameter(waves({2}), "decay");
  const auto step = [&](const Vars& x) -> Vars {
    const Var next = cond(
        sum(x[1]) > 0, [&] { return x[0] * decay; }, [&] { return x[0] + x[1]; })[0];
    return {next, next};
  };
  const Graph graph =
      trace([&](const Var& x) { return sum(square(scan(step, {ones({2})}, {x}, {.reverse = true}).stacked[0])); },
            {{"x", float32, {"time", 2}}});
  check_round_trip(graph, {waves({5, 2})});
  check_round_trip(with_gradients(graph, "output"), {waves({5, 2})});
}

TEST_CASE("an exported output may be an input, a parameter, a constant or another output") {
  const Var w = parameter(waves({2}), "w");
  const auto f = [&](const Vars& x) -> Vars {
    const Var y = x[0] * w;
    return {x[0], w, ones({3}), shape_of(y), y, y};
  };
  check_round_trip(trace(f, {{"x", float32, {2}}}, {"Mul", "Constant", "Identity", "a", "b", "c"}), {waves({2})});
}

TEST_CASE("a parameter's update is exported as a further output") {
  const Var total = parameter(ones({2}), "total");
  const auto f = [&](const Var& x) {
    total.assign(total + x);
    return 2 * total;
  };
  const Graph back = from_onnx(to_onnx(trace(f, {{"x", float32, {2}}})));
  CHECK(described(back.outputs()) == Texts{"output float32[2]", "total_updated float32[2]"});
  CHECK(back(Vars{tensor<float>({1, 2})})[1].to_vector() == std::vector<double>{2, 3});
  CHECK(total.to_vector() == std::vector<double>{1, 1});
}

TEST_CASE("metadata is exported as text") {
  const std::string json = example_with("\"version\": 1,", R"("version": 1, "metadata": {"a": "\"b\"", "c": [1.50]},)");
  CHECK(contains(to_json(from_onnx(to_onnx(from_json(json)))), R"("metadata": {"a": "\"b\"", "c": "[1.50]"})"));
}

TEST_CASE("a user's composite is exported, and all that has no ONNX form is refused at once") {
  const Function twice =
      define_operator({.name = "ExportedTwice", .body = [](const Vars& x) { return Vars{2 * x[0]}; }});
  const Function opaque = define_operator(
      {.name = "ExportedKernel", .kernel = [](const auto& inputs, auto& outputs) { outputs[0].copy_from(inputs[0]); }});
  const std::vector<Port> inputs = {{"x", float32, {2, 2}}};
  check_round_trip(trace(twice, inputs), {waves({2, 2})});
  const auto f = [&](const Vars& x) -> Vars {
    const Var first = lgamma(x[0]);
    return {first, lgamma(first), opaque(x)[0], checkpoint([](const Var& a) { return inverse(a); })(x)[0]};
  };
  CHECK_REFUSES(to_onnx(trace(f, inputs, {"a", "b", "c", "d"})), R"(Lgamma "a", "b")", R"(ExportedKernel "c")",
                R"(Inverse "d")");
}

TEST_CASE("export is deterministic, and a refusal leaves the old file") {
  const Scratch folder;
  save_onnx(classifier(), folder / "model.onnx");
  CHECK(contents(folder / "model.onnx") == to_onnx(classifier()));

  // A broadcast constant is large only in the file.
  detail::GraphData huge = detail::data_of(trace([](const Var& x) { return x * ones({1}); }, {{"x", float32, {}}}));
  huge.values[huge.constants[0]].type = ones({1}).broadcast_to({std::int64_t{1} << 29});
  CHECK_REFUSES(save_onnx(detail::GraphAccess::make(std::make_shared<detail::GraphData>(huge)), folder / "model.onnx"),
                "2 GiB");
  CHECK(contents(folder / "model.onnx") == to_onnx(classifier()));
  CHECK(folder.names() == std::set<std::string>{"model.onnx"});
}

}  // namespace
}  // namespace spool::testing::exported
