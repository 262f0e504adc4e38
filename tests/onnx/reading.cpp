// What becomes of a model's weights, functions and metadata, and of a model that cannot be imported.
#include <random>

#include "models.hpp"

namespace spool::testing::proto {
namespace {

Bytes unary(const Strings& nodes, const Strings& initializers = {}) {
  return model(graph({input("x", {2, 2})}, nodes, {"y"}, initializers));
}

Numbers on_square(const Bytes& bytes) { return from_onnx(bytes)(matrix<float>({{1, 2}, {3, 4}})).to_vector(); }

TEST_CASE("float weights and statistics become parameters, and literals and integers do not") {
  const Bytes literal = field(1, "value") + field(20, 4) + field(5, floats("", {}, {2}));
  const Graph imported = from_onnx(
      unary({node("BatchNormalization", {"x", "norm.weight", "norm.bias", "norm.mean", "norm.var"}, {"n"}),
             node("Constant", {}, {"two"}, {literal}), node("Mul", {"n", "two"}, {"m"}),
             node("Reshape", {"m", "flat"}, {"y"})},
            {floats("norm.weight", {2}, {2, 3}), floats("norm.bias", {2}, {0.5, 1}), floats("norm.mean", {2}, {1, 2}),
             floats("norm.var", {2}, {4, 16}), integers("flat", {1}, {-1}), floats("unused", {2}, {1, 2})}));
  CHECK(parameter_names(imported) == Strings{"norm.bias", "norm.mean", "norm.var", "norm.weight"});
  CHECK(near(imported(matrix<float>({{1, 2}, {3, 6}})), tensor<float>({1, 2, 5, 8}), 1e-5));
}

TEST_CASE("an initializer that is listed as an input is a weight, and sizes keep their names") {
  const Graph imported = from_onnx(model(graph({input("x", {"batch", 2}), input("w", {2})},
                                               {node("Mul", {"x", "w"}, {"y"})}, {"y"}, {floats("w", {2}, {2, 3})})));
  REQUIRE(imported.inputs().size() == 1);
  CHECK(imported.outputs()[0].shape == std::vector<Size>{"batch", 2});
  CHECK(parameter_names(imported) == Strings{"w"});
}

TEST_CASE("an output may be listed twice") {
  const Graph imported =
      from_json(to_json(from_onnx(model(graph({input("x", {1})}, {node("Neg", {"x"}, {"y"})}, {"y", "x", "y", "x"})))));
  Strings names;
  for (const Port& output : imported.outputs()) names.push_back(output.name);
  CHECK(names == Strings{"y", "x", "y_2", "x_2"});
  CHECK(concat(imported(Vars{tensor<float>({3})})).to_vector() == Numbers{-3, 3, -3, 3});
}

TEST_CASE("a size with no name does not take the name of another") {
  const Graph imported = from_onnx(model(graph({input("a", {"?"}), input("b", {"a_0"})},
                                               {node("Concat", {"a", "b"}, {"y"}, {integer("axis", 0)})}, {"y"})));
  CHECK(imported.inputs()[1].shape == std::vector<Size>{"a_0"});
  CHECK(imported(ones({1}), zeros({2})).to_vector() == Numbers{1, 0, 0});
}

TEST_CASE("half-precision weights widen, with one notice") {
  const auto check = [](const Bytes& w, const std::string& notice) {
    Strings notices;
    const Graph imported = from_onnx(scaling(w), {[&](const std::string& told) { notices.push_back(told); }});
    CHECK(near(imported.parameter("w"), tensor<float>({1, -2.5})));
    CHECK(notices == Strings{notice});
  };
  check(header("w", kHalf, {2}) + field(9, bytes_of<std::uint16_t>({0x3c00, 0xc100})), "float16 is widened to float32");
  check(header("w", kHalf, {2}) + fields(5, Shape{0x3c00, 0xc100}), "float16 is widened to float32");
  check(header("w", kBrainHalf, {2}) + fields(5, Shape{0x3f80, 0xc020}), "bfloat16 is widened to float32");
  CHECK_REFUSES(from_onnx(unary({node("Cast", {"x"}, {"y"}, {integer("to", kHalf)})})), "Cast", "float16");
}

TEST_CASE("tied inputs of Max and Min share the gradient") {
  for (const char* op : {"Max", "Min"}) {
    const Graph imported = from_onnx(unary({node(op, {"x", "w"}, {"y"})}, {floats("w", {2}, {1, 4})}));
    Tape tape;
    const Var x = tape.watch(matrix<float>({{1, 4}, {1, 4}}));
    CHECK(tape.gradient(sum(imported(x)), x).to_vector() == Numbers{0.5, 0.5, 0.5, 0.5});
  }
}

TEST_CASE("metadata is kept") {
  const Bytes bytes = scaling() + field(14, entry("author", "Zoë \"Z\"")) + field(14, entry("blob", "\xff"));
  Strings notices;
  const std::string json = to_json(from_onnx(bytes, {[&](const std::string& told) { notices.push_back(told); }}));
  CHECK(contains(json, R"("metadata": {"author": "Zoë \"Z\""})"));
  CHECK(notices == Strings{"metadata that is not UTF-8 is left out"});
  CHECK(to_json(from_json(json)) == json);
}

TEST_CASE("a function takes its attributes from the call, or else from its defaults") {
  const Bytes twice = function("Twice", {"a"}, {node("Concat", {"a", "a"}, {"b"}, {reference("axis", "along")})}, {"b"},
                               {integer("along", 0)});
  const Bytes outer =
      function("Outer", {"a"}, {local(node("Twice", {"a"}, {"b"}, {reference("along", "way")}))}, {"b"});
  const auto call = [&](const std::string& name, const Strings& attributes) {
    return on_square(unary({local(node(name, {"x"}, {"y"}, attributes))}) + twice + outer);
  };
  const Numbers down{1, 2, 3, 4, 1, 2, 3, 4}, across{1, 2, 1, 2, 3, 4, 3, 4};
  CHECK(call("Twice", {}) == down);
  CHECK(call("Twice", {integer("along", 1)}) == across);
  CHECK(call("Outer", {}) == down);
  CHECK(call("Outer", {integer("way", 1)}) == across);
}

TEST_CASE("an input that a call leaves out is left out inside the function") {
  const Bytes limit = function("Limit", {"a", "low", "high"}, {node("Clip", {"a", "low", "high"}, {"b"})}, {"b"});
  CHECK(on_square(unary({local(node("Limit", {"x", "", "c"}, {"y"}))}, {floats("c", {}, {3})}) + limit) ==
        Numbers{1, 2, 3, 3});
  CHECK(on_square(unary({local(node("Limit", {"x", "c"}, {"y"}))}, {floats("c", {}, {3})}) + limit) ==
        Numbers{3, 3, 3, 4});
}

TEST_CASE("a function sees only its own names, and cannot call itself") {
  const Bytes caller = unary({local(node("F", {"x"}, {"y"}))});
  CHECK_REFUSES(from_onnx(caller + function("F", {"a"}, {node("Add", {"a", "x"}, {"b"})}, {"b"})), "Add \"F/b\"",
                "\"x\"");
  CHECK_REFUSES(from_onnx(caller + function("F", {"a"}, {local(node("F", {"a"}, {"b"}))}, {"b"})),
                "\"F\" calls itself");
}

TEST_CASE("all that is unsupported is listed at once, by name") {
  const Bytes branch = graph({}, {named("deep", node("Hidden", {"x"}, {"h"}))}, {"h"});
  const Bytes bytes =
      model(graph({input("x", {2}), input("pixels", {2}, kUint16)},
                  {named("first", node("Mystery", {"x"}, {"a"})), named("second", node("Mystery", {"a"}, {"b"})),
                   named("fused", node("Attention", {"b"}, {"c"})) + field(7, "com.microsoft"),
                   named("odd", node("Relu", {"x"}, {"d"}, {integer("slope", 1)})), node("Neg", {"x", "x"}, {"e"}),
                   node("If", {"c"}, {"y"}, {subgraph("then_branch", branch), subgraph("else_branch", branch)})},
                  {"y"}));
  CHECK_REFUSES(from_onnx(bytes), R"(Mystery "first", "second": the operator is not supported)",
                R"(Attention "fused": the domain "com.microsoft")", R"(Relu "odd": the attribute "slope")",
                R"(Neg "e": it cannot have 2 inputs)", R"(input "pixels": the type uint16)", R"(Hidden "deep")");
}

TEST_CASE("a malformed model is told apart from an unsupported one") {
  CHECK_REFUSES(from_onnx(""), "is empty");
  CHECK_REFUSES(from_onnx("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull");
  CHECK_REFUSES(from_onnx("PK\x03\x04"), "torch.onnx.export()");
  CHECK_REFUSES(from_onnx(unary({node("Neg", {"a"}, {"y"}), node("Neg", {"x"}, {"a"})})), "\"a\"", "out of order");
  CHECK_REFUSES(from_onnx(unary({node("Neg", {"x"}, {"y"}), node("Abs", {"x"}, {"y"})})), "\"y\" is defined twice");
  CHECK_REFUSES(from_onnx(unary({node("Neg", {"x"}, {"caf\xe9"}), node("Neg", {"caf\xe9"}, {"y"})})), "not UTF-8");
  CHECK_REFUSES(from_onnx(scaling(floats("w", {2}, {1}))), "\"w\"", "needs 2 elements");
  CHECK_REFUSES(from_onnx(model(graph({input("x", {2})}, {node("Neg", {"x"}, {"y"})}, {"y"}), 99)), "opset 99");
  CHECK_REFUSES(from_onnx(model(graph({input("x", {2})}, {}, {}))), "no outputs");
}

TEST_CASE("an error at run time names the model's value") {
  const Graph imported =
      from_onnx(model(graph({input("ids", {1}, kInt64)}, {node("Gather", {"table", "ids"}, {"embedded"})}, {"embedded"},
                            {floats("table", {2}, {1, 2})})));
  CHECK_REFUSES(imported(tensor<std::int64_t>({5})), "Gather", "\"embedded\"", "5");
}

TEST_CASE_FIXTURE(Scratch, "load() sends an ONNX model to load_onnx()") {
  CHECK_REFUSES(load(write("m.onnx", scaling())), "m.onnx", "load_onnx()");
}

// A model with most kinds of field.
Bytes varied_model() {
  const Bytes step = graph(untyped({"s", "e"}), {local(node("Mix", {"s", "e"}, {"t"}))}, {"t", "s"});
  const Bytes branch = graph({}, {node("Transpose", {"all"}, {"r"}, {list("perm", {1, 0})})}, {"r"});
  return model(
             graph({input("x", {"n", 2}), input("flag", {}, kBool)},
                   {node("Scan", {"w", "x"}, {"last", "all"}, {subgraph("body", step), integer("num_scan_inputs", 1)}),
                    node("If", {"flag"}, {"i"}, {subgraph("then_branch", branch), subgraph("else_branch", branch)}),
                    node("Reshape", {"i", "shape"}, {"y"})},
                   {"y", "last"}, {floats("w", {2}, {2, 3}), integers("shape", {2}, {1, -1})})) +
         field(14, entry("key", "value")) +
         function("Mix", {"a", "b"},
                  {node("Mul", {"a", "b"}, {"c"}), node("Softmax", {"c"}, {"d"}, {reference("axis", "along")})}, {"d"},
                  {integer("along", 0)});
}

TEST_CASE("a model that is cut short is an error") {
  const Bytes whole = varied_model();
  REQUIRE(from_onnx(whole).outputs().size() == 2);
  for (std::size_t size = 0; size < whole.size(); ++size) CHECK_THROWS_AS(from_onnx(whole.substr(0, size)), Error);
}

TEST_CASE("a damaged model gives an error, or a graph that saves and loads") {
  const Bytes whole = varied_model();
  std::mt19937 random(7);
  int imported = 0, refused = 0;
  for (int trial = 0; trial < 4000; ++trial) {
    Bytes bytes = whole;
    for (int flip = 0; flip <= trial % 3; ++flip) {
      char& byte = bytes[random() % bytes.size()];
      byte = static_cast<char>(byte ^ (1 << (random() % 8)));
    }
    std::optional<Graph> survivor;
    try {
      survivor = from_onnx(bytes);
    } catch (const Error&) {
      ++refused;
      continue;
    }
    ++imported;
    CHECK(from_json(to_json(*survivor)).node_count() == survivor->node_count());
  }
  CHECK(imported > 0);
  CHECK(refused > 0);
}

}  // namespace
}  // namespace spool::testing::proto
