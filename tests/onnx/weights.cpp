// Which initializers are trained. against_torch.py checks the same on models that PyTorch exports.
#include "models.hpp"
#include "op/var_access.hpp"

namespace spool::testing::proto {
namespace {

using Stored = std::map<std::string, Var>;

Var learned(const Shape& shape) { return cast(noise(7, shape), float32); }

// The nodes read "x" of shape [batch, 6, 4] or the integers "ids" of shape [batch, 6], and give "y". They may also read
// the weights "w1" and "w2". `extra` holds further fields of the graph.
Bytes network(const Strings& nodes, Stored stored, const Bytes& extra = {}) {
  stored.insert({{"w1", learned({4, 4})}, {"w2", learned({4, 4})}});
  Strings initializers, all = nodes;
  for (const auto& [name, values] : stored)
    initializers.push_back(floats(name, values.shape(), values.to_vector<float>()));
  all.push_back(named("/last/MatMul", node("MatMul", {"y", "w2"}, {"z"})));
  return model(graph({input("x", {"batch", 6, 4}), input("ids", {"batch", 6}, kInt64)}, all, {"z"}, initializers) +
               extra) +
         field(2, "pytorch");
}

std::string role_in(const Graph& imported, const std::string& name = "t") {
  if (!imported.parameters().contains(name)) return "constant";
  return detail::is_undecided(imported.parameter(name)) ? "undecided" : "weight";
}

// What becomes of the initializer "t".
std::string role(const Strings& nodes, const Var& t, const Bytes& extra = {}) {
  return role_in(from_onnx(network(nodes, {{"t", t}}, extra)));
}

const Bytes kFirstLayer = named("/first/MatMul", node("MatMul", {"x", "w1"}, {"h"}));

Var sinusoids() {
  const Var angles = unsqueeze(cast(arange(6), float32), {1}) * tensor<float>({1, 0.1F});
  return concat({sin(angles), cos(angles)}, 1);
}

TEST_CASE("a tensor's name does not make it a weight or a constant") {
  for (const char* name : {"a.mask", "running_var", "inv_freq", "val_1", "final_output_bias", "/Constant_output_0"}) {
    const Strings nodes = {kFirstLayer, named("/first/Add", node("Add", {name, "h"}, {"y"}))};
    CHECK(role_in(from_onnx(network(nodes, {{name, learned({4})}})), name) == "weight");
  }
  const Bytes compared = network({node("Less", {"x", "weight"}, {"c"}), node("Where", {"c", "x", "x"}, {"y"})},
                                 {{"weight", learned({4})}});
  CHECK(role_in(from_onnx(compared), "weight") == "constant");
}

TEST_CASE("a product's operand and its bias are weights only in a layer of their own") {
  CHECK(role({node("Transpose", {"t"}, {"u"}), named("/fc/MatMul", node("MatMul", {"x", "u"}, {"y"}))},
             learned({4, 4})) == "weight");
  const Strings projection = {named("/MatMul", node("MatMul", {"x", "t"}, {"y"}))};
  CHECK(role(projection, learned({4, 4})) == "undecided");
  CHECK(role({kFirstLayer, named("/Add", node("Add", {"h", "t"}, {"y"}))}, learned({4})) == "undecided");
  CHECK(role({node("Sub", {"x", "t"}, {"y"})}, learned({4})) == "undecided");
}

TEST_CASE("a table of positions is a weight, unless a formula made it") {
  const Strings added = {kFirstLayer, node("Add", {"h", "t"}, {"y"})};
  CHECK(role(added, learned({1, 6, 4})) == "weight");
  CHECK(role(added, zeros({6, 4})) == "weight");
  CHECK(role(added, sinusoids()) == "constant");
  CHECK(role(added, 0.1 * sinusoids()) == "constant");
  CHECK(role(added, sinusoids() + 0.1 * learned({6, 4})) == "weight");
  CHECK(role({node("Gather", {"t", "ids"}, {"y"})}, learned({6, 4})) == "weight");
  CHECK(role({node("Gather", {"t", "ids"}, {"y"})}, sinusoids()) == "constant");
  CHECK(role({node("Add", {"x", "t"}, {"y"})}, learned({6, 4})) == "undecided");
}

TEST_CASE("masks and rotary frequencies are constants") {
  CHECK(role({node("Mul", {"x", "t"}, {"y"})}, tril(ones({6, 4}))) == "constant");
  CHECK(role({node("Add", {"x", "t"}, {"y"})}, tensor<float>({0, 0, 1, -3e38F})) == "constant");
  const Strings rotary = {node("Cast", {"ids"}, {"p"}, {integer("to", kFloat)}),
                          node("Flatten", {"p"}, {"column"}, {integer("axis", 2)}), node("Mul", {"column", "t"}, {"a"}),
                          node("Sin", {"a"}, {"y"})};
  CHECK(role(rotary, tensor<float>({1, 0.1F, 0.01F, 0.001F})) == "constant");
  CHECK(role(rotary, learned({4})) == "undecided");
}

TEST_CASE("the scales of written-out norms and of residual branches, and class tokens, are weights") {
  const Strings rms = {node("Mul", {"x", "x"}, {"s"}), node("ReduceMean", {"s"}, {"m"}),
                       node("Add", {"m", "e"}, {"v"}), node("Sqrt", {"v"}, {"d"}),
                       node("Div", {"x", "d"}, {"n"}), node("Mul", {"t", "n"}, {"y"})};
  const Graph norm = from_onnx(network(rms, {{"t", ones({4})}, {"e", scalar(1e-6F)}}));
  CHECK(role_in(norm) == "weight");
  CHECK(role_in(norm, "e") == "constant");
  CHECK(role({kFirstLayer, node("Mul", {"h", "t"}, {"s"}), node("Add", {"x", "s"}, {"y"})}, ones({4})) == "weight");
  CHECK(role({kFirstLayer, node("Mul", {"h", "t"}, {"y"})}, ones({4})) == "undecided");
  CHECK(role({kFirstLayer, node("Concat", {"t", "h"}, {"y"}, {integer("axis", 1)})}, learned({1, 1, 4})) == "weight");
}

TEST_CASE("uses are followed into functions and branches") {
  const Bytes linear = function("Linear", {"a", "b"}, {node("MatMul", {"a", "b"}, {"c"})}, {"c"});
  CHECK(role_in(from_onnx(network({local(node("Linear", {"x", "t"}, {"y"}))}, {{"t", learned({4, 4})}}) + linear)) ==
        "weight");
  const Bytes branch = graph({}, {node("MatMul", {"x", "t"}, {"r"})}, {"r"});
  CHECK(role({node("ReduceSum", {"x"}, {"s"}), node("IsNaN", {"s"}, {"c"}),
              node("If", {"c"}, {"y"}, {subgraph("then_branch", branch), subgraph("else_branch", branch)})},
             learned({4, 4})) == "weight");
}

TEST_CASE("PyTorch's record outweighs uses and values") {
  const auto signature = [](const std::string& line) {
    return field(16, entry("pkg.torch.export.ExportedProgram.graph_signature",
                           "\n# inputs\np_w: PARAMETER target='w'\n" + line + "\nx: USER_INPUT\n"));
  };
  const auto folded = [&](const std::string& sources) {
    return signature("b_table: BUFFER target='table' persistent=True") +
           field(13, field(1, "t") + field(4, entry("pkg.onnxscript.optimizer.folded_from", sources)));
  };
  const Strings product = {node("MatMul", {"x", "t"}, {"y"})}, scaled = {node("Mul", {"x", "t"}, {"y"})};
  CHECK(role(product, learned({4, 4}), signature("b_t: BUFFER target='t' persistent=True")) == "constant");
  CHECK(role(scaled, sinusoids(), signature("p_t: PARAMETER target='t'")) == "weight");
  CHECK(role({node("Pow", {"x", "t"}, {"y"})}, scalar(3.0F), signature("p_t: PARAMETER target='t'")) == "weight");
  CHECK(role_in(from_onnx(network(scaled, {{"t", learned({4})}}, folded("['val_0', 'w']"))), "w.folded") == "weight");
  CHECK(role(product, learned({4, 4}), folded("['table']")) == "constant");
  // A literal, and a matrix that the exporter made without saying from what.
  CHECK(role(scaled, scalar(0.5F), signature("")) == "constant");
  CHECK(role(product, learned({4, 4}), signature("")) == "weight");
}

TEST_CASE("training asks about undecided tensors, wherever the graph has been") {
  const Bytes bytes = network({node("Sub", {"x", "centre"}, {"c"}), node("Pow", {"c", "power"}, {"y"})},
                              {{"centre", learned({4})}, {"power", scalar(2.0F)}});
  const Graph imported = from_onnx(bytes);
  for (const Graph& graph : {imported, from_json(to_json(imported)), from_onnx(to_onnx(imported)),
                             imported.to(Device()), trace(imported, imported.inputs())}) {
    CHECK_REFUSES(Trainer(graph, {}), "centre, power", "--freeze", "--train");
    CHECK_REFUSES(Trainer(graph, {.freeze = {"centre"}}), "buffers: power.");
  }
  CHECK(contains(summary(imported), "Undecided parameters\n  centre"));

  const auto moved_by = [&](TrainOptions options) {
    const Graph graph = from_onnx(bytes);
    options.epochs = 1;
    Trainer(graph, options).train({{"x", (abs(learned({2, 6, 4})) + 5).value()}});
    Strings moved;
    for (const auto& [name, value] : graph.parameters()) {
      if (value.to_vector() != imported.parameter(name).to_vector()) moved.push_back(name);
    }
    return moved;
  };
  CHECK(moved_by({.freeze = {"centre", "power"}}) == Strings{"w2"});
  CHECK(moved_by({.train = {"*"}, .freeze = {"centre"}}) == Strings{"power", "w2"});
  CHECK(moved_by({.train = {"centre"}}) == Strings{"centre"});
}

TEST_CASE("the only tensor that could be trained is a weight, as is all that spool wrote without a record") {
  CHECK(role_in(from_onnx(scaling()), "w") == "weight");
  CHECK(role_in(from_onnx(network({node("Mul", {"x", "t"}, {"y"})}, {{"t", sinusoids()}}) + field(2, "spool"))) ==
        "weight");
}

}  // namespace
}  // namespace spool::testing::proto
