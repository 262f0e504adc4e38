// Where the import rules for elementwise, reducing, moving and indexing operators do what the onnx package's cases
// cannot see: named sizes, gradients, old versions and bad indices.
#include <spool/plan.hpp>

#include "models.hpp"

namespace spool::testing::proto {
namespace {

// A model of one node that reads "x", then each of the int64 lists.
Graph one_node(const std::string& op, const std::vector<Size>& shape, const std::vector<Shape>& lists = {},
               const Strings& attributes = {}, std::int64_t opset = 18) {
  Strings inputs{"x"}, initializers;
  for (const Shape& values : lists) {
    inputs.push_back("list" + std::to_string(inputs.size()));
    initializers.push_back(integers(inputs.back(), {std::ssize(values)}, values));
  }
  return from_onnx(
      model(graph({input("x", shape)}, {node(op, inputs, {"y"}, attributes)}, {"y"}, initializers), opset));
}

Numbers slopes_of(const Graph& imported, const Tensor& at) {
  return grad([&](const Var& x) { return sum(imported(x)); })(at).to_vector();
}

// x.reshape(batch, length, -1, 2).expand(batch, length, -1, -1), as PyTorch writes it.
Graph shape_chain(const Size& batch, const Size& length) {
  return from_onnx(model(graph(
      {input("x", {batch, length, 6})},
      {node("Shape", {"x"}, {"shape"}), node("Gather", {"shape", "zero"}, {"b"}),
       node("Gather", {"shape", "one"}, {"n"}), node("Unsqueeze", {"b", "front"}, {"bs"}),
       node("Unsqueeze", {"n", "front"}, {"ns"}),
       node("Concat", {"bs", "ns", "heads"}, {"split"}, {integer("axis", 0)}), node("Reshape", {"x", "split"}, {"r"}),
       node("Concat", {"bs", "ns", "keep"}, {"asked"}, {integer("axis", 0)}),
       node("Equal", {"asked", "minus"}, {"kept"}), node("Where", {"kept", "ones", "asked"}, {"target"}),
       node("Expand", {"r", "target"}, {"y"})},
      {"y"},
      {integers("zero", {}, {0}), integers("one", {}, {1}), integers("front", {1}, {0}),
       integers("heads", {2}, {-1, 2}), integers("keep", {2}, {-1, -1}), integers("minus", {4}, {-1, -1, -1, -1}),
       integers("ones", {4}, {1, 1, 1, 1})})));
}

TEST_CASE("An exporter's shape arithmetic keeps named sizes, and leaves no node at fixed ones") {
  const Graph by_name = shape_chain("batch", "length");
  CHECK(by_name.outputs()[0].shape == std::vector<Size>{"batch", "length", 3, 2});
  const Var x = cast(noise(1, {2, 5, 6}), float32);
  CHECK(near(by_name(x), reshape(x, {2, 5, 3, 2})));
  CHECK(shape_chain(2, 5).node_count() == 2);
  const std::vector<Tensor> inputs = {x.value()};
  // The one step copies the input to the output.
  CHECK(compile_for(by_name, inputs).profile(inputs, 1).size() == 1);
}

TEST_CASE("A 0 in Reshape copies a size, unless allowzero is set") {
  CHECK(one_node("Reshape", {"batch", 2, 3}, {{0, -1}}).outputs()[0].shape == std::vector<Size>{"batch", 6});
  CHECK(one_node("Reshape", {3, 0}, {{0, 7}}, {integer("allowzero", 1)}).outputs()[0].shape == std::vector<Size>{0, 7});
  CHECK_REFUSES(one_node("Reshape", {6}, {{6, 0}}), "Reshape", "none to copy");
  const Graph late = from_onnx(model(graph(
      {input("x", {2, 6}), input("first", {1}, kInt64)},
      {node("Concat", {"first", "rest"}, {"shape"}, {integer("axis", 0)}), node("Reshape", {"x", "shape"}, {"y"})},
      {"y"}, {integers("rest", {2}, {3, -1})})));
  CHECK(late(zeros({2, 6}), tensor<std::int64_t>({0})).shape() == Shape{2, 3, 2});
  CHECK(late(zeros({2, 6}), tensor<std::int64_t>({4})).shape() == Shape{4, 3, 1});
}

TEST_CASE("Defaults and bounds are ONNX's where spool's differ") {
  CHECK(one_node("ArgMax", {2, 3}).outputs()[0].shape == std::vector<Size>{1, 3});
  CHECK(one_node("Slice", {"n"}, {{-9}, {-9}, {0}, {-1}})(tensor<float>({4, 5})).to_vector() == Numbers{4});
  CHECK_REFUSES(one_node("Expand", {2, 3}, {{-1, 3}}), "Expand", "negative size -1");
}

TEST_CASE("Old versions take as attributes what later ones take as inputs") {
  const Tensor x = matrix<float>({{1, 5, 3}});
  CHECK(one_node("Slice", {1, 3}, {}, {list("starts", {1}), list("ends", {9}), list("axes", {1})}, 9)(x).to_vector() ==
        Numbers{5, 3});
  CHECK(one_node("TopK", {1, 3}, {}, {integer("k", 2)}, 9)(x).to_vector() == Numbers{5, 3});
  CHECK(one_node("Squeeze", {1, 3}, {}, {list("axes", {0})}, 11)(x).shape() == Shape{3});
  CHECK(one_node("ReduceSum", {1, 3}, {}, {list("axes", {0})}, 12)(x).shape() == Shape{1, 3});
}

TEST_CASE("Ties and corners have PyTorch's gradients") {
  const Graph twice = from_onnx(model(graph({input("x", {1})}, {node("Max", {"x", "x"}, {"y"})}, {"y"})));
  CHECK(slopes_of(twice, tensor<float>({2})) == Numbers{1});
  CHECK(slopes_of(one_node("LeakyRelu", {2}), tensor<float>({0, 1})) == Numbers{0.01F, 1});
  CHECK(slopes_of(one_node("HardSigmoid", {3}), tensor<float>({-2.5, 0, 2.5})) == Numbers{0, 0.2F, 0});
  CHECK(slopes_of(one_node("Elu", {2}), tensor<float>({0, 1000})) == Numbers{1, 1});
}

TEST_CASE("LRN holds where the squares are out of range, and in the windows beside those") {
  const Graph local = one_node("LRN", {1, 4}, {}, {integer("size", 3)});
  const Tensor x = matrix<float>({{3e30F, 0, 0, 1}});
  const double large = 3e30 / std::pow(1e-4 * 3e60, 0.75);
  CHECK(near(local(x)[0] / tensor<float>({static_cast<float>(large), 1, 1, 1}), tensor<float>({1, 0, 0, 0.999975F}),
             1e-6));
  CHECK(slopes_of(local, x)[3] == doctest::Approx(0.999925));
}

TEST_CASE("DFT pads or cuts its signal, and has a two-sided inverse") {
  const auto transform = [](std::int64_t length, std::int64_t inverse) {
    const Bytes dft = node("DFT", {"x", "n"}, {"y"}, {integer("inverse", inverse)});
    return from_onnx(model(graph({input("x", {1, "samples", 1})}, {dft}, {"y"}, {integers("n", {}, {length})})));
  };
  const Tensor x = tensor<float>({0, 4, 0}, {1, 3, 1});
  CHECK(near(reshape(transform(4, 0)(x), {8}), tensor<float>({4, 0, 0, -4, -4, 0, 0, 4}), 1e-6));
  CHECK(near(reshape(transform(4, 1)(x), {8}), tensor<float>({1, 0, 0, 1, -1, 0, 0, -1}), 1e-6));
  CHECK(near(reshape(transform(2, 0)(x), {4}), tensor<float>({4, 0, -4, 0}), 1e-6));
}

TEST_CASE("HammingWindow has other coefficients from opset 29") {
  const auto first = [](std::int64_t opset) {
    const Bytes window = graph({}, {node("HammingWindow", {"n"}, {"y"})}, {"y"}, {integers("n", {}, {4})});
    return from_onnx(model(window, opset))(Vars())[0][0];
  };
  CHECK(near(first(28), 4.0 / 46, 1e-6));
  CHECK(near(first(29), 0.08, 1e-6));
}

TEST_CASE("Bounds and exponents are not trained") {
  const Graph imported = from_onnx(model(
      graph({input("x", {1})},
            {node("Pow", {"x", "p"}, {"a"}), node("Clip", {"a", "", "top"}, {"b"}), node("PRelu", {"b", "w"}, {"y"})},
            {"y"}, {floats("p", {}, {5}), floats("top", {}, {-40}), floats("w", {1}, {0.5})})));
  CHECK(parameter_names(imported) == Strings{"w"});
  CHECK(imported(tensor<float>({-2})).item() == -20);
}

TEST_CASE("ScatterND reduces repeated indices, and refuses one that is out of range on its own axis") {
  const auto scattered = [](const std::string& reduction, const Shape& tuples) {
    return from_onnx(
        model(graph({input("u", {3})}, {node("ScatterND", {"x", "at", "u"}, {"y"}, {word("reduction", reduction)})},
                    {"y"}, {floats("x", {2, 2}, {1, 2, 3, 4}), integers("at", {3, 2}, tuples)})));
  };
  const Shape tuples = {0, 1, 1, 0, -2, -1};
  const Tensor updates = tensor<float>({7, -1, 5});
  CHECK(scattered("mul", tuples)(updates).to_vector() == Numbers{1, 70, -3, 4});
  CHECK(slopes_of(scattered("mul", tuples), updates) == Numbers{10, 3, 14});
  CHECK(scattered("max", tuples)(updates).to_vector() == Numbers{1, 7, 3, 4});
  CHECK(slopes_of(scattered("max", tuples), updates) == Numbers{1, 0, 0});
  CHECK(scattered("min", tuples)(updates).to_vector() == Numbers{1, 2, -1, 4});
  CHECK_REFUSES(scattered("none", {0, 2, 0, 0, 0, 0})(updates), "index 2 is out of range");
}

TEST_CASE("Integer remainders and bitwise operators are exact for every sign") {
  using Limits = std::numeric_limits<std::int64_t>;
  const Graph imported =
      from_onnx(model(graph({input("a", {}, kInt64), input("b", {}, kInt64)},
                            {node("BitwiseAnd", {"a", "b"}, {"and"}), node("BitwiseOr", {"a", "b"}, {"or"}),
                             node("BitwiseXor", {"a", "b"}, {"xor"}), node("Mod", {"a", "b"}, {"mod"})},
                            {"and", "or", "xor", "mod"})));
  for (const std::int64_t a : Shape{Limits::min(), -7, 0, 12, Limits::max()}) {
    for (const std::int64_t b : Shape{Limits::min(), -3, 5, Limits::max()}) {
      const std::int64_t rest = a % b != 0 && (a < 0) != (b < 0) ? a % b + b : a % b;
      CHECK(stack(imported(Vars{scalar(a), scalar(b)})).to_vector<std::int64_t>() ==
            std::vector{a & b, a | b, a ^ b, rest});
    }
  }
}

TEST_CASE("an operator of the shared table takes ONNX's defaults, and its axis at run time") {
  const Tensor x = matrix<float>({{1, 5, 3}, {4, 2, 6}});
  CHECK(near(one_node("ArgMax", {2, 3})(x), matrix<std::int64_t>({{1, 0, 1}})));
  CHECK_REFUSES(one_node("Concat", {2, 3}), "\"axis\" is missing");
  CHECK_REFUSES(one_node("CumSum", {2, 3}), "cannot have 1 inputs");
  const Graph sums = from_onnx(model(graph({input("x", {2, 3}), input("axis", {}, kInt64)},
                                           {node("CumSum", {"x", "axis"}, {"y"}, {integer("reverse", 1)})}, {"y"})));
  CHECK(near(sums(x, scalar<std::int64_t>(0)), matrix<float>({{5, 7, 9}, {4, 2, 6}})));
  CHECK(near(sums(x, scalar<std::int64_t>(-1)), matrix<float>({{9, 8, 3}, {12, 8, 6}})));
}

}  // namespace
}  // namespace spool::testing::proto
