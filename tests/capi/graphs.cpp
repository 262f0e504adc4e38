// Loading, inspecting, differentiating and saving graphs, and running their plans.
#include <thread>

#include "calls.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

using Texts = std::vector<std::string>;

template <class T>
Texts listed_ports(const T* handle, spool_port_kind kind, auto count_of, auto port_of) {
  std::int64_t count = 0;
  REQUIRE(succeeds(count_of(handle, kind, &count)));
  Texts texts;
  const spool_port* port = nullptr;
  for (std::int64_t i = 0; i < count; ++i) {
    REQUIRE(succeeds(port_of(handle, kind, i, &port)));
    texts.push_back(port_text(*port));
  }
  CHECK(is_invalid(port_of(handle, kind, count, &port), "is outside a list"));
  CHECK(is_invalid(port_of(handle, kind, -1, &port), "index -1"));
  CHECK(is_invalid(port_of(handle, 0, 0, &port), "0 is not a spool_port_kind"));
  CHECK(is_invalid(count_of(handle, 4, &count), "4 is not a spool_port_kind"));
  return texts;
}

Texts ports_in(const spool_graph* graph, spool_port_kind kind) {
  return listed_ports(graph, kind, spool_graph_port_count, spool_graph_port);
}

Texts ports_in(const spool_plan* plan, spool_port_kind kind) {
  return listed_ports(plan, kind, spool_plan_port_count, spool_plan_port);
}

float example_loss(spool_workspace* workspace) {
  const CTensor loss = c_zeros({});
  REQUIRE(succeeds(spool_run(workspace, c_floats(kExampleInput, {2, 3}).list(), 1, loss.list(), 1)));
  return floats_in(loss)[0];
}

float example_loss(const spool_graph* graph) { return example_loss(workspace_for(plan_for_batch(graph, 2))); }

// A field of a protocol buffer, of under 128 bytes.
std::string field(int number, const std::string& bytes) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
}

}  // namespace

TEST_CASE("graphs and plans list their ports") {
  const Var b = parameter(zeros({3}), "b"), a = parameter(zeros({}, float64), "a");
  const auto f = [&](const Var& x, const Var& n) { return Vars{x + b, cast(n, float64) * a}; };
  const CGraph graph = c_graph(to_json(trace(f, {{"x", float32, {"batch", 3}}, {"n", int64, {}}}, {"y", "z"})));
  CHECK(ports_in(graph, SPOOL_INPUTS) == Texts{"x 1 [batch=-1, 3]", "n 4 []"});
  CHECK(ports_in(graph, SPOOL_OUTPUTS) == Texts{"y 1 [batch=-1, 3]", "z 2 []"});
  CHECK(ports_in(graph, SPOOL_PARAMETERS) == Texts{"a 2 []", "b 1 [3]"});
  const CPlan plan = plan_for_batch(graph, 5);
  CHECK(ports_in(plan, SPOOL_INPUTS) == Texts{"x 1 [5, 3]", "n 4 []"});
  CHECK(ports_in(plan, SPOOL_OUTPUTS) == Texts{"y 1 [5, 3]", "z 2 []"});
  CHECK(ports_in(plan, SPOOL_PARAMETERS) == Texts{"a 2 []", "b 1 [3]"});
}

TEST_CASE("graphs go through files and memory, as JSON and as ONNX") {
  const Scratch folder;
  const std::string json = (folder / "modèle.json").string(), onnx = (folder / "model.onnx").string();
  REQUIRE(succeeds(spool_graph_save(c_graph(kExample), json.c_str(), 0)));
  REQUIRE(succeeds(spool_graph_save_onnx(c_graph(kExample), onnx.c_str())));
  CHECK(contents(utf8_path(json)) == kExample);

  CGraph graph;
  REQUIRE(succeeds(spool_graph_load(json.c_str(), graph.out())));
  CHECK(example_loss(graph) == 12.5);
  REQUIRE(succeeds(spool_graph_load_onnx(onnx.c_str(), graph.out())));
  CHECK(example_loss(graph) == 12.5);
  const std::string model = contents(onnx);
  REQUIRE(succeeds(spool_graph_from_onnx(model.data(), model.size(), nullptr, nullptr, nullptr, 0, graph.out())));
  CHECK(example_loss(graph) == 12.5);

  const std::string absent = (folder / "absent/model").string();
  CHECK(is_refused(spool_graph_save(graph, absent.c_str(), 0), "absent"));
  CHECK(is_refused(spool_graph_save_onnx(graph, absent.c_str()), "absent"));
  CHECK(is_invalid(spool_graph_save(graph, json.c_str(), 2), "unknown bit"));
  CHECK(is_refused(spool_graph_load(absent.c_str(), graph.out()), "absent"));
  CHECK(is_refused(spool_graph_load_onnx(absent.c_str(), graph.out()), "absent"));
  CHECK(is_refused(spool_graph_load(onnx.c_str(), graph.out()), "ONNX"));
  CHECK(is_refused(spool_graph_from_json(kExample.data(), 100, nullptr, 0, graph.out()), "line"));
  CHECK(is_refused(spool_graph_from_json(nullptr, 0, nullptr, 0, graph.out()), "from_json"));
  CHECK(is_refused(spool_graph_from_onnx(model.data(), 50, nullptr, nullptr, nullptr, 0, graph.out()), "ONNX"));
}

TEST_CASE("a side file is written unless one file is asked for, and is read from memory") {
  const Var w = parameter(full({2000}, 3), "w");
  const Graph large = trace([&](const Var& x) { return x * w; }, {{"x", float32, {2000}}});
  const SavedGraph saved = save_to_memory(large);
  CGraph graph;
  CHECK(is_refused(spool_graph_from_json(saved.json.data(), saved.json.size(), nullptr, 0, graph.out()), "side file"));
  REQUIRE(succeeds(spool_graph_from_json(saved.json.data(), saved.json.size(), saved.side_file.data(),
                                         saved.side_file.size(), graph.out())));
  CHECK(parameter_in(graph, "w") == std::vector<float>(2000, 3));

  const Scratch folder;
  REQUIRE(succeeds(spool_graph_save(graph, (folder / "graph.json").string().c_str(), 0)));
  CHECK(folder.names().size() == 2);
  REQUIRE(succeeds(spool_graph_save(graph, (folder / "graph.json").string().c_str(), SPOOL_SAVE_SINGLE_FILE)));
  CHECK(folder.names().size() == 1);
}

TEST_CASE("an ONNX model's external data is read from memory") {
  // y = Neg(w), where w is two floats in "w.bin".
  const std::string weight =
      "\x08\x02\x10\x01\x70\x01" + field(8, "w") + field(13, field(1, "location") + field(2, "w.bin"));
  const std::string node = field(1, "w") + field(2, "y") + field(4, "Neg");
  const std::string model =
      "\x08\x08" + field(8, "\x10\x0d") + field(7, field(1, node) + field(5, weight) + field(12, field(1, "y")));
  const float values[] = {4, 5};
  const char* locations[] = {"w.bin", "w.bin"};
  const void* data[] = {values, values};
  const std::int64_t bytes[] = {sizeof values, sizeof values};
  CGraph graph;
  const auto import = [&](std::int64_t files) {
    return spool_graph_from_onnx(model.data(), model.size(), locations, data, bytes, files, graph.out());
  };
  REQUIRE(succeeds(import(1)));
  CHECK(parameter_in(graph, "w") == std::vector<float>{4, 5});
  CHECK(is_refused(import(0), "external"));
  CHECK(is_invalid(import(2), "given twice"));
  data[0] = nullptr;
  CHECK(is_invalid(import(1), "an item of contents is null"));
}

TEST_CASE("parameters are copied out and in, and plans see the change") {
  const CGraph graph = c_graph(kExample);
  const CWorkspace workspace = workspace_for(plan_for_batch(graph, 2));
  CTensor before;
  REQUIRE(succeeds(spool_graph_get_parameter(graph, "w", before.out())));
  REQUIRE(succeeds(spool_graph_set_parameter(graph, "w", c_floats({10, 10, 10}, {3}))));
  CHECK(floats_in(before) == std::vector<float>{0.5, -1, 2});
  CHECK(example_loss(workspace) == 60);

  CHECK(is_refused(spool_graph_set_parameter(graph, "w", c_zeros({4})), "cannot assign float32[4]"));
  CHECK(is_refused(spool_graph_set_parameter(graph, "w", c_zeros({3}, SPOOL_FLOAT64)), "cannot assign float64[3]"));
  CHECK(is_refused(spool_graph_set_parameter(graph, "v", before), "no parameter \"v\""));
  CHECK(parameter_in(graph, "w") == std::vector<float>{10, 10, 10});
}

TEST_CASE("a gradient graph runs after the handles that it came from are freed") {
  const char* wrt[] = {"w", "x"};
  CGraph graph;
  REQUIRE(succeeds(spool_graph_differentiate(c_graph(kExample), nullptr, nullptr, 0, graph.out())));
  CHECK(ports_in(graph, SPOOL_OUTPUTS) == Texts{"loss 1 []", "w_grad 1 [3]"});
  REQUIRE(succeeds(spool_graph_differentiate(c_graph(kExample), "loss", wrt, 2, graph.out())));
  const CWorkspace workspace = workspace_for(plan_for_batch(graph, 2));
  graph.out();

  const CTensor loss = c_zeros({}), dw = c_zeros({3}), dx = c_zeros({2, 3});
  spool_tensor* outputs[] = {loss, dw, dx};
  REQUIRE(succeeds(spool_run(workspace, c_floats(kExampleInput, {2, 3}).list(), 1, outputs, 3)));
  CHECK(floats_in(loss) == std::vector<float>{12.5});
  CHECK(floats_in(dw) == std::vector<float>{1, 1, 2});
  CHECK(floats_in(dx) == std::vector<float>{3, 0, 0, 0, 12, 0});

  CHECK(is_refused(spool_graph_differentiate(c_graph(kExample), "los", wrt, 2, graph.out()), "no value \"los\""));
  wrt[1] = nullptr;
  CHECK(is_invalid(spool_graph_differentiate(c_graph(kExample), "loss", wrt, 2, graph.out()), "an item of wrt"));
}

TEST_CASE("bad sizes are refused") {
  const CGraph graph = c_graph(kExample);
  const char* names[] = {"batch", "batch", "rows"};
  const std::int64_t sizes[] = {2, 2, -2};
  CPlan plan;
  CHECK(is_refused(spool_compile(graph, nullptr, nullptr, 0, plan.out()), "no number is given for the size"));
  CHECK(is_refused(spool_compile(graph, names + 1, sizes, 2, plan.out()), "no size \"rows\""));
  CHECK(is_invalid(spool_compile(graph, names, sizes, 2, plan.out()), "given twice"));
  CHECK(is_invalid(spool_compile(graph, names, sizes + 2, 1, plan.out()), "is -2"));
  CHECK(is_refused(spool_compile_for(graph, c_zeros({2, 4}).list(), 1, plan.out()), "\"x\""));
  CHECK(is_invalid(spool_compile_for(graph, CTensor().list(), 1, plan.out()), "an item of examples is null"));
}

TEST_CASE("an input that decides a shape needs an example") {
  const CGraph graph = c_graph(R"({"format": "spool-graph", "version": 1,
    "inputs": [{"name": "x", "dtype": "float32", "shape": []}, {"name": "to", "dtype": "int64", "shape": [1]}],
    "nodes": [{"op": "Expand", "inputs": ["x", "to"], "outputs": ["y"]}], "outputs": ["y"]})");
  CHECK(ports_in(graph, SPOOL_OUTPUTS) == Texts{"y 1 [?=-1]"});
  CPlan plan;
  CHECK(gives(spool_compile(graph, nullptr, nullptr, 0, plan.out()), SPOOL_NOT_COMPILABLE, "decides a shape"));

  std::int64_t one = 1, size = 3;
  CTensor to;
  REQUIRE(succeeds(spool_tensor_wrap(SPOOL_INT64, &one, 1, &size, sizeof size, to.out())));
  const CTensor x = c_floats({7}, {}), y = c_zeros({3});
  spool_tensor* inputs[] = {x, to};
  REQUIRE(succeeds(spool_compile_for(graph, inputs, 2, plan.out())));
  REQUIRE(succeeds(spool_run(workspace_for(plan), inputs, 2, y.list(), 1)));
  CHECK(floats_in(y) == std::vector<float>{7, 7, 7});
  size = 4;
  CHECK(is_refused(spool_run(workspace_for(plan), inputs, 2, y.list(), 1), "decides a shape"));
}

TEST_CASE("a workspace can be the caller's memory") {
  const CPlan plan = plan_for_batch(c_graph(kExample), 2);
  std::int64_t bytes = 0;
  REQUIRE(succeeds(spool_plan_workspace_bytes(plan, &bytes)));
  std::string memory(bytes + 1, 'x');
  CWorkspace workspace;
  CHECK(is_refused(spool_workspace_wrap(plan, memory.data(), bytes - 1, workspace.out()), "the plan needs"));
  REQUIRE(succeeds(spool_workspace_wrap(plan, memory.data() + 1, bytes, workspace.out())));
  CHECK(example_loss(workspace) == 12.5);
  CHECK(memory != std::string(bytes + 1, 'x'));
}

TEST_CASE("a bad run is refused, and the workspace still works") {
  const CGraph graph = c_graph(to_json(trace([](const Var& n) { return 6 / n; }, {{"n", int32, {"batch"}}}, {"q"})));
  const CWorkspace workspace = workspace_for(plan_for_batch(graph, 1));
  const std::int64_t size = 1;
  std::int32_t divisor = 0, quotient = 0;
  CTensor n, q, also_n;
  REQUIRE(succeeds(spool_tensor_wrap(SPOOL_INT32, &size, 1, &divisor, 4, n.out())));
  REQUIRE(succeeds(spool_tensor_wrap(SPOOL_INT32, &size, 1, &divisor, 4, also_n.out())));
  REQUIRE(succeeds(spool_tensor_wrap(SPOOL_INT32, &size, 1, &quotient, 4, q.out())));
  const auto run = [&](const CTensor& input, const CTensor& output) {
    return spool_run(workspace, input.list(), 1, output.list(), 1);
  };
  CHECK(is_refused(run(n, q), "Div"));
  CHECK(is_refused(run(n, n), "overlaps"));
  CHECK(is_refused(run(n, also_n), "overlaps"));
  CHECK(is_refused(run(c_zeros({1}), q), "inputs[0], \"n\", must be int32[1], but is float32[1]"));
  CHECK(is_refused(run(n, c_zeros({1, 1}, SPOOL_INT32)), "outputs[0], \"q\", must be int32[1], but is int32[1, 1]"));
  CHECK(is_invalid(run(n, CTensor()), "is null"));
  CHECK(is_invalid(spool_run(workspace, nullptr, 0, q.list(), 1), "the length of inputs must be 1, but is 0"));
  CHECK(is_invalid(spool_run(workspace, n.list(), 1, q.list(), -1), "the length of outputs is -1"));
  divisor = 2;
  CHECK(succeeds(run(n, q)));
  CHECK(quotient == 3);
}

TEST_CASE("threads share a plan and its inputs") {
  const CPlan plan = plan_for_batch(c_graph(kExample), 2);
  const CTensor x = c_floats(kExampleInput, {2, 3});
  const auto count_right = [&](int& right) {
    float value = 0;
    CTensor loss;
    CWorkspace workspace;
    spool_tensor_wrap(SPOOL_FLOAT32, nullptr, 0, &value, sizeof value, loss.out());
    spool_workspace_create(plan, workspace.out());
    for (int run = 0; run < 2000; ++run) {
      right += spool_run(workspace, x.list(), 1, loss.list(), 1) == SPOOL_OK && std::exchange(value, 0) == 12.5;
    }
  };
  int theirs = 0, ours = 0;
  std::thread other(count_right, std::ref(theirs));
  count_right(ours);
  other.join();
  CHECK(theirs + ours == 4000);
}
