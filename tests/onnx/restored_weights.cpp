// The names and layouts of PyTorch's weights, from what each exporter makes of them. against_torch.py has real files.
#include "models.hpp"

namespace spool::testing::proto {
namespace {

Bytes exported(const Strings& nodes, const Strings& initializers, const Bytes& extra = {}) {
  return model(graph({input("x", {"batch", 2}), input("ids", {"batch"}, kInt64)}, nodes, {"y"}, initializers) + extra) +
         field(2, "pytorch");
}

Var run(const Graph& imported) { return imported({matrix<float>({{1, 10}}), tensor<std::int64_t>({1})})[0]; }

Bytes product(const std::string& scope, const std::string& x, const std::string& weight, const std::string& y) {
  return named(scope + "MatMul", node("MatMul", {x, weight}, {y}));
}

Bytes copied(const std::string& from, const std::string& to) {
  return named("Identity_1", node("Identity", {from}, {to}));
}

const Bytes kMatrix = floats("onnx::MatMul_1", {2, 2}, {1, 2, 3, 4});

TEST_CASE(
    "TorchScript's merged weights are separate, and are saved under the names and in the layout of their layers") {
  const Graph imported = from_onnx(exported(
      {copied("onnx::MatMul_1", "onnx::MatMul_2"), copied("norm.bias", "model.head.bias"),
       product("/blocks/blocks.0/fc/", "x", "onnx::MatMul_1", "h"), product("/head/", "h", "onnx::MatMul_2", "p"),
       named("/head/Add", node("Add", {"model.head.bias", "p"}, {"y"}))},
      {kMatrix, floats("norm.bias", {2}, {1, 1})}));
  CHECK(parameter_names(imported) ==
        Strings{"blocks.0.fc.weight.transposed", "model.head.bias", "model.head.weight.transposed"});
  const Scratch scratch;
  Trainer(imported, {.train = {"*.head.weight"}}).save_changed(scratch / "weights.npz");
  const NamedTensors saved = load_tensors(scratch / "weights.npz");
  REQUIRE(saved.size() == 1);
  CHECK(saved.at("model.head.weight").to_vector<double>() == Numbers{1, 3, 2, 4});
  CHECK(run(imported).to_vector() == Numbers{158, 231});
}

TEST_CASE("a layer that is called twice, and a head that is tied to the embedding, have one weight") {
  CHECK(parameter_names(
            from_onnx(exported({copied("onnx::MatMul_1", "onnx::MatMul_2"), product("/fc/", "x", "onnx::MatMul_1", "h"),
                                product("/fc_1/", "h", "onnx::MatMul_2", "y")},
                               {kMatrix}))) == Strings{"fc.weight.transposed"});
  const Strings nodes = {named("/tokens/Gather", node("Gather", {"tokens.weight", "ids"}, {"h"})),
                         product("/head/", "h", "onnx::MatMul_1", "y")};
  const Graph tied = from_onnx(exported(nodes, {floats("tokens.weight", {2, 2}, {1, 3, 2, 4}), kMatrix}));
  CHECK(parameter_names(tied) == Strings{"tokens.weight"});
  CHECK(run(tied).to_vector() == Numbers{14, 20});
  CHECK(parameter_names(from_onnx(exported(nodes, {floats("tokens.weight", {2, 2}, {1, 2, 3, 4}), kMatrix}))) ==
        Strings{"head.weight.transposed", "tokens.weight"});
}

TEST_CASE("a layer's matrix that is not called a weight may be a buffer") {
  const Graph imported =
      from_onnx(exported({product("/blur/", "x", "blur.kernel", "h"), product("/fc/", "h", "onnx::MatMul_1", "y")},
                         {floats("blur.kernel", {2, 2}, {1, 2, 2, 3}), kMatrix}));
  CHECK_REFUSES(Trainer(imported, {}), "buffers: blur.kernel.");
}

TEST_CASE("dynamo's folded and merged weights are those that each node's call names") {
  const auto from = [](const std::string& call, const std::string& arguments, const Bytes& only) {
    return only +
           field(9, entry("pkg.torch.onnx.fx_node", "%n : [num_users=1] = call_function[target=torch.ops.aten." + call +
                                                        ".default](args = (" + arguments + "), kwargs = {})"));
  };
  Bytes records =
      field(16, entry("pkg.torch.export.ExportedProgram.graph_signature",
                      "\n# inputs\np_a_weight: PARAMETER target='a.weight'\np_a_bias: PARAMETER target='a.bias'"
                      "\np_b_weight: PARAMETER target='b.weight'\np_b_bias: PARAMETER target='b.bias'"
                      "\np_log_rate: PARAMETER target='log_rate'\n"));
  for (const auto& [value, source] : {std::pair{"val_1", "['a.weight']"}, {"val_2", "['log_rate']"}})
    records += field(13, field(1, value) + field(4, entry("pkg.onnxscript.optimizer.folded_from", source)));
  const std::string a = "%x, %p_a_weight, %p_a_bias", b = "%h, %p_b_weight, %p_b_bias";
  const Graph imported = from_onnx(exported(
      {from("linear", a, node("MatMul", {"x", "val_1"}, {"p"})), from("linear", a, node("Add", {"p", "a.bias"}, {"h"})),
       from("linear", b, node("MatMul", {"h", "val_1"}, {"q"})), from("linear", b, node("Add", {"q", "a.bias"}, {"r"})),
       from("mul", "%r, 1.0", node("Mul", {"r", "a.bias"}, {"s"})),
       from("mul", "%s, %exp", node("Mul", {"s", "val_2"}, {"y"}))},
      {floats("val_1", {2, 2}, {1, 2, 3, 4}), floats("a.bias", {2}, {1, 1}), floats("val_2", {2}, {1, 2})}, records));
  CHECK(parameter_names(imported) ==
        Strings{"a.bias", "a.weight.transposed", "b.bias", "b.weight.transposed", "log_rate.folded"});
  CHECK(run(imported).to_vector() == Numbers{162, 474});
  imported.parameter("a.bias").assign(zeros({2}));
  CHECK(run(imported).to_vector() == Numbers{158, 462});
}

}  // namespace
}  // namespace spool::testing::proto
