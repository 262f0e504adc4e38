// Dropout, batch norm and random numbers in imported models.
#include <spool/modes.hpp>

#include "models.hpp"

namespace spool::testing::proto {
namespace {

const Strings kNorm = {floats("scale", {2}, {1, 1}), floats("shift", {2}, {0, 0}), floats("mean", {2}, {0, 0}),
                       floats("var", {2}, {1, 1})};

Bytes norm(const Strings& outputs = {"y"}, const Strings& attributes = {}) {
  return node("BatchNormalization", {"x", "scale", "shift", "mean", "var"}, outputs, attributes);
}

Graph imported(const Strings& nodes, const Strings& initializers = {}, std::int64_t opset = 18) {
  return from_onnx(model(graph({input("x", {"batch", 2})}, nodes, {"y"}, initializers), opset));
}

// The columns have the means 2 and 20, and the variances 1 and 100.
Var rows() { return matrix<float>({{1, 10}, {3, 30}}); }

double share_of_zeros(const Var& values) { return mean(cast(values == 0, float64)).item(); }

TEST_CASE("batch norm runs on its statistics and trains on the batch, whichever mode it is written in") {
  const Bytes branch = graph({}, {norm({"r"})}, {"r"});
  const Strings in_branch = {
      node("ReduceSum", {"x"}, {"s"}), node("IsNaN", {"s"}, {"c"}),
      node("If", {"c"}, {"y"}, {subgraph("then_branch", branch), subgraph("else_branch", branch)})};
  for (const Graph& model :
       {imported({norm()}, kNorm), imported({norm({"y", "m", "v"}, {integer("training_mode", 1)})}, kNorm),
        imported({norm({"y", "m", "v", "saved_m", "saved_v"})}, kNorm, 12), imported(in_branch, kNorm),
        from_json(to_json(imported({norm()}, kNorm))), from_onnx(to_onnx(imported({norm()}, kNorm)))}) {
    CHECK(near(model(rows()), rows(), 1e-4));
    const Graph training = training_graph(model);
    CHECK(near(training(rows()), matrix<float>({{-1, -1}, {1, 1}}), 1e-4));
    CHECK(near(model.parameter("mean"), tensor<float>({0.2F, 2}), 1e-6));
    CHECK(near(model.parameter("var"), tensor<float>({1, 10.9F}), 1e-6));
    CHECK(near(evaluation_graph(training)(rows()), model(rows()), 0));
    CHECK(to_json(evaluation_graph(training)).find("updates") == std::string::npos);
  }
  CHECK(with_gradients(imported({norm()}, kNorm)).outputs().size() == 3);
}

TEST_CASE("the trainer moves the statistics, unless they are frozen") {
  const auto mean_after = [](TrainOptions options) {
    const Graph model = imported({norm()}, kNorm);
    options.epochs = 1;
    Trainer(model, options).train({{"x", rows().value()}});
    return Var(model.parameter("mean").value());
  };
  CHECK(near(mean_after({}), tensor<float>({0.2F, 2}), 1e-6));
  CHECK(near(mean_after({.freeze_statistics = true}), zeros({2}), 0));
  CHECK(near(mean_after({.freeze = {"m*n", "*a*r*"}}), zeros({2}), 0));
  CHECK_REFUSES(mean_after({.freeze = {"me*ean"}}), "no parameter");
}

TEST_CASE("statistics that are stored once for two layers, or that double as weights, part in training") {
  const Graph model = imported({node("BatchNormalization", {"x", "one", "zero", "zero", "one"}, {"h"}),
                                node("BatchNormalization", {"h", "one", "zero", "zero", "one"}, {"y"})},
                               {floats("one", {2}, {1, 1}), floats("zero", {2}, {0, 0})});
  training_graph(model)(rows());
  CHECK(near(model.parameter("zero"), zeros({2}), 0));
  CHECK(near(model.parameter("zero.mean"), tensor<float>({0.2F, 2}), 1e-6));
  CHECK(near(model.parameter("zero.mean_2"), zeros({2}), 1e-6));
}

TEST_CASE("dropout drops only in training, also where its mask is drawn by hand") {
  const Strings settings = {floats("ratio", {}, {0.25}), floats("keep", {}, {0.75}), truth("on", true)};
  const Strings by_hand = {node("RandomUniformLike", {"x"}, {"u"}),
                           node("Less", {"u", "keep"}, {"b"}),
                           node("Cast", {"b"}, {"m"}, {integer("to", kFloat)}),
                           node("Constant", {}, {"p"}, {field(1, "value") + field(20, 4) + field(5, settings[1])}),
                           node("Div", {"m", "p"}, {"s"}),
                           node("Mul", {"x", "s"}, {"y"})};
  const Graph in_training = imported({node("Dropout", {"x", "ratio", "on"}, {"y", "mask"})}, settings);
  const Var x = ones({2000, 2});
  for (const Graph& model : {imported({node("Dropout", {"x", "ratio"}, {"y"})}, settings), in_training,
                             from_onnx(to_onnx(in_training)), imported(by_hand, settings)}) {
    CHECK(model.parameters().empty());
    CHECK(near(model(x), x, 0));
    const Graph training = training_graph(model);
    const Var first = training(x);
    CHECK(share_of_zeros(first) == doctest::Approx(0.25).epsilon(0.03));
    CHECK(near(where(first == 0, 1, 0.75 * first), x, 1e-6));
    CHECK(share_of_zeros(training(x) - first) < 0.7);
    CHECK(near(training_graph(model)(x), first, 0));
    CHECK(share_of_zeros(training_graph(model, 1)(x) - first) < 0.7);
  }
}

TEST_CASE("the random operators have their distributions, and draw again at each run") {
  const Var x = zeros({4000, 2});
  const auto number = [](const std::string& name, float value) {
    Bytes bytes = field(1, name) + field(20, 1);
    protozero::pbf_writer(bytes).add_float(2, value);
    return bytes;
  };
  const auto check = [&](const Bytes& only, const Var& input, double centre, double spread) {
    const Graph model = imported({only});
    const Var draws = cast(model(input), float64);
    CHECK(mean(draws).item() == doctest::Approx(centre).epsilon(0.03));
    CHECK(variance(draws).item() == doctest::Approx(spread).epsilon(0.05));
    CHECK(share_of_zeros(cast(model(input), float64) - draws) < 0.7);
  };
  check(node("RandomNormalLike", {"x"}, {"y"}, {number("mean", 3), number("scale", 2)}), x, 3, 4);
  check(node("RandomNormal", {}, {"y"}, {list("shape", {8000}), number("seed", 1)}), x, 0, 1);
  check(node("RandomUniformLike", {"x"}, {"y"}, {number("low", 1), number("high", 7)}), x, 4, 3);
  check(node("RandomUniform", {}, {"y"}, {list("shape", {8000})}), x, 0.5, 1.0 / 12);
  check(node("Bernoulli", {"x"}, {"y"}), x + 0.3, 0.3, 0.21);
  check(node("Multinomial", {"x"}, {"y"}, {integer("sample_size", 2)}), x + log(tensor<float>({1, 3})), 0.75, 0.1875);
}

}  // namespace
}  // namespace spool::testing::proto
