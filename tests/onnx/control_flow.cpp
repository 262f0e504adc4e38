// If, Scan and Loop.
#include "models.hpp"

namespace spool::testing::proto {
namespace {

// The sum of the squares of "y" and its gradients, which a tape, a saved gradient graph and a plan must all give.
void check_squares(const Graph& imported, const std::vector<Tensor>& inputs, double value, const Numbers& dw) {
  const Vars arguments(inputs.begin(), inputs.end());
  const Var w = imported.parameter("w");
  const Vars expected{scalar(static_cast<float>(value)), tensor(dw, w.shape()).cast(float32)};
  const Function loss = [&](const Vars& given) { return sum(square(imported(given)[0])); };
  {
    Tape tape;
    const Var y = loss(arguments)[0];
    CHECK(all_near({y, tape.gradient(y, w)}, expected));
  }
  const Graph gradient = from_json(to_json(with_gradients(trace(loss, imported.inputs()), "output", {"w"})));
  CHECK(all_near(gradient(arguments), expected));
  const Plan plan = compile_for(gradient, inputs);
  Workspace workspace(plan);
  std::vector<Tensor> outputs = plan.make_outputs();
  REQUIRE(plan.run(workspace, inputs, outputs).ok());
  CHECK(all_near({outputs.begin(), outputs.end()}, expected));
}

Bytes if_node(const std::string& condition, const Strings& then_nodes, const Strings& else_nodes) {
  return node(
      "If", {condition}, {"y"},
      {subgraph("then_branch", graph({}, then_nodes, {"r"})), subgraph("else_branch", graph({}, else_nodes, {"r"}))});
}

// y = then(x) if x has `size` elements, and else(x) if not.
Bytes by_size(const Size& declared, std::int64_t size, const Strings& then_nodes, const Strings& else_nodes) {
  return model(graph({input("x", {declared})},
                     {node("Shape", {"x"}, {"shape"}), node("Equal", {"shape", "size"}, {"fits"}),
                      if_node("fits", then_nodes, else_nodes)},
                     {"y"}, {integers("size", {1}, {size}), integers("first", {1}, {0}), floats("w", {2}, {2, 3})}));
}

TEST_CASE("If passes gradients to the weights that its branches capture") {
  const Graph imported =
      from_onnx(model(graph({input("flag", {}, kBool), input("x", {2})},
                            {if_node("flag", {node("Mul", {"x", "w"}, {"r"})}, {node("Add", {"x", "w"}, {"r"})})},
                            {"y"}, {floats("w", {2}, {2, 3})})));
  check_squares(imported, {scalar(true), tensor<float>({1, 2})}, 40, {4, 24});
  check_squares(imported, {scalar(false), tensor<float>({1, 2})}, 34, {6, 10});
}

TEST_CASE("If with a known condition is only the branch that it picks") {
  const Strings squeezing{node("Squeeze", {"x", "first"}, {"r"})};
  const Graph imported = from_onnx(by_size(1, 1, squeezing, {node("Mystery", {"x"}, {"r"})}));
  CHECK(imported.outputs()[0].shape.empty());
  CHECK(imported.node_count() == 1);
  CHECK(from_onnx(by_size(3, 1, squeezing, {node("Neg", {"x"}, {"r"})})).outputs()[0].shape == std::vector<Size>{3});
  CHECK_REFUSES(from_onnx(by_size("n", 1, squeezing, {node("Neg", {"x"}, {"r"})})), "If \"y\"",
                "float32[] in one branch");
}

TEST_CASE("If's branches may differ in size, and need fit only the shapes that select them") {
  const Graph imported = from_onnx(
      by_size("n", 2, {node("Mul", {"x", "w"}, {"r"})}, {node("Concat", {"x", "w"}, {"r"}, {integer("axis", 0)})}));
  check_squares(imported, {tensor<float>({1, 2})}, 40, {4, 24});
  check_squares(imported, {tensor<float>({1, 2, 3})}, 27, {4, 6});
  CHECK(near(vmap(Function(imported))(matrix<float>({{1, 2}, {3, 4}})), matrix<float>({{2, 6}, {6, 12}})));
}

TEST_CASE("a result whose size depends on the data runs eagerly") {
  const Graph imported = from_onnx(model(
      graph({input("flag", {}, kBool), input("x", {1})},
            {if_node("flag", {node("Neg", {"x"}, {"r"})}, {node("Concat", {"x", "x"}, {"r"}, {integer("axis", 0)})})},
            {"y"})));
  CHECK(imported(scalar(true), tensor<float>({1})).to_vector() == Numbers{-1});
  CHECK(imported(scalar(false), tensor<float>({1})).to_vector() == Numbers{1, 1});
  CHECK_THROWS_AS(compile(imported), NotCompilable);
  CHECK_REFUSES(vmap(Function(imported))(tensor<bool>({true, false}), matrix<float>({{1}, {2}})), "same shape");
}

TEST_CASE("both of If's branches have their refusals listed") {
  CHECK_REFUSES(from_onnx(by_size("n", 2, {node("This", {"x"}, {"r"})}, {node("That", {"x"}, {"r"})})), "This", "That");
}

// state = state · w + element, from a state of 0. "y" has every state.
Graph recurrence(Strings attributes) {
  const Bytes step =
      graph(untyped({"s", "e"}), {node("Mul", {"s", "w"}, {"m"}), node("Add", {"m", "e"}, {"t"})}, {"t", "t"});
  attributes.insert(attributes.end(), {subgraph("body", step), integer("num_scan_inputs", 1)});
  return from_onnx(
      model(graph({input("start", {"k"}), input("x", {"rows", "columns"})},
                  {node("Scan", {"start", "x"}, {"last", "y"}, attributes)}, {"y", "last"}, {floats("w", {1}, {2})})));
}

TEST_CASE("Scan follows its axes and directions") {
  const auto states = [](const Strings& attributes) {
    return recurrence(attributes)(Vars{zeros({2}), matrix<float>({{1, 2}, {3, 4}})})[0].to_vector();
  };
  CHECK(states({}) == Numbers{1, 2, 5, 8});
  CHECK(states({list("scan_input_axes", {1})}) == Numbers{1, 3, 4, 10});
  CHECK(states({list("scan_input_directions", {1})}) == Numbers{3, 4, 7, 10});
  CHECK(states({list("scan_output_axes", {-1})}) == Numbers{1, 5, 2, 8});
  CHECK(states({list("scan_output_directions", {1})}) == Numbers{5, 8, 1, 2});
  CHECK(states({list("scan_input_axes", {-1}), list("scan_input_directions", {1}), list("scan_output_axes", {1}),
                list("scan_output_directions", {1})}) == Numbers{5, 2, 11, 4});
  CHECK_REFUSES(states({list("scan_input_axes", {2})}), "axis 2");
  CHECK_REFUSES(states({list("scan_output_axes", {0, 0})}), "scan_output_axes");
  CHECK_REFUSES(states({list("scan_input_directions", {2})}), "0 or 1");
}

TEST_CASE("Scan passes gradients to the weights that its body captures") {
  // The states are 1, w + 2 and w² + 2w + 3.
  check_squares(recurrence({}), {zeros({1}), matrix<float>({{1}, {2}, {3}})}, 138, {140});
}

// y = x · wⁿ, and "steps" has the numbers of the iterations.
Graph power_loop(const Strings& controls, const Bytes& going_on = node("Identity", {"go"}, {"more"})) {
  const Bytes body = graph(untyped({"i", "go", "v"}), {node("Mul", {"v", "w"}, {"u"}), going_on}, {"more", "u", "i"});
  return from_onnx(
      model(graph({input("x", {1}), input("n", {}, kInt64), input("flag", {}, kBool)},
                  {node("Loop", {controls[0], controls[1], "x"}, {"y", "steps"}, {subgraph("body", body)})},
                  {"y", "steps"}, {floats("w", {1}, {2}), integers("three", {}, {3}), truth("yes", true)})));
}

TEST_CASE("Loop runs for its trip count") {
  const auto given = [](std::int64_t n, bool flag) { return std::vector{tensor<float>({1}), scalar(n), scalar(flag)}; };
  check_squares(power_loop({"three", "yes"}), given(0, true), 64, {192});
  check_squares(power_loop({"n", ""}), given(2, false), 16, {32});
  check_squares(power_loop({"n", "flag"}), given(2, false), 1, {0});
  const std::vector<Tensor> inputs = given(4, true);
  CHECK(power_loop({"n", "flag"})(Vars(inputs.begin(), inputs.end()))[1].to_vector() == Numbers{0, 1, 2, 3});
}

TEST_CASE("a Loop with no condition input ignores its body's condition") {
  check_squares(power_loop({"three", ""}, node("Less", {"i", "n"}, {"more"})),
                {tensor<float>({1}), scalar<std::int64_t>(0), scalar(true)}, 64, {192});
}

TEST_CASE("a Loop ends when its body's condition fails, or at its trip count") {
  const auto given = [](std::int64_t n, bool flag) { return std::vector{tensor<float>({1}), scalar(n), scalar(flag)}; };
  const Graph counted = power_loop({"three", "flag"}, node("Less", {"i", "n"}, {"more"}));
  const auto run = [&](const std::vector<Tensor>& inputs) { return counted(Vars(inputs.begin(), inputs.end())); };
  CHECK(run(given(1, true))[0].to_vector() == Numbers{4});
  CHECK(run(given(1, true))[1].to_vector() == Numbers{0, 1});
  CHECK(run(given(9, true))[1].to_vector() == Numbers{0, 1, 2});
  CHECK(run(given(9, false))[1].to_vector().empty());

  // y = x · wⁿ⁺¹, with no trip count or with one that is an input.
  const Bytes body = graph(untyped({"i", "go", "v"}),
                           {node("Mul", {"v", "w"}, {"u"}), node("Less", {"i", "n"}, {"more"})}, {"more", "u"});
  const auto open_ended = [&](const char* count) {
    return from_onnx(model(graph({input("x", {1}), input("n", {}, kInt64), input("flag", {}, kBool)},
                                 {node("Loop", {count, "flag", "x"}, {"y"}, {subgraph("body", body)})}, {"y"},
                                 {floats("w", {1}, {2})})));
  };
  check_squares(open_ended(""), given(2, true), 64, {192});
  check_squares(open_ended("n"), given(2, true), 16, {32});
}

TEST_CASE("a Loop that cannot end, or stacks results without a limit, is refused") {
  CHECK_REFUSES(power_loop({"", "yes"}), "Loop \"y\"", "neither a trip count nor a condition");
  CHECK_REFUSES(power_loop({"", "yes"}, node("Less", {"i", "n"}, {"more"})), "constant trip count");
}

}  // namespace
}  // namespace spool::testing::proto
