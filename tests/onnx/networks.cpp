// What ONNX's node cases leave out of the network operators: older versions, named sizes, gradients and refusals.
#include "models.hpp"

namespace spool::testing::proto {
namespace {

// One node, whose first input "x" has only named sizes.
Graph single_node(const Bytes& only, int rank, const Strings& initializers = {}, std::int64_t opset = 18,
                  const Strings& outputs = {"y"}) {
  std::vector<Size> shape;
  shape.reserve(rank);
  for (int axis = 0; axis < rank; ++axis) shape.emplace_back(fmt::format("size{}", axis));
  return from_onnx(model(graph({input("x", shape)}, {only}, outputs, initializers), opset));
}

Var single_noise(std::int64_t seed, const Shape& shape) { return cast(noise(seed, shape), float32); }

Bytes noisy_weights(const std::string& name, const Shape& shape) {
  return floats(name, shape, single_noise(name[0], shape).to_vector<float>());
}

Var gradient_of_sines(const Function& f, const Var& x) {
  return grad([&](const Var& at) { return sum(sin(f(at))); })(x);
}

TEST_CASE("Softmax joins the later axes only before opset 13") {
  const Var x = single_noise(1, {2, 3, 4});
  const Bytes only = node("Softmax", {"x"}, {"y"}, {integer("axis", 1)});
  CHECK(near(single_node(only, 3, {}, 12)(x), exp(x) / sum(exp(x), {1, 2}, true), 1e-6));
  CHECK(near(single_node(only, 3, {}, 13)(x), exp(x) / sum(exp(x), 1, true), 1e-6));
}

TEST_CASE("GroupNormalization scales groups before opset 21") {
  const Bytes only = node("GroupNormalization", {"x", "scale", "bias"}, {"y"}, {integer("num_groups", 2)});
  const Graph by_group = single_node(only, 3, {floats("scale", {2}, {2, 3}), floats("bias", {2}, {4, 5})}, 18);
  const Graph by_channel =
      single_node(only, 3, {floats("scale", {4}, {2, 2, 3, 3}), floats("bias", {4}, {4, 4, 5, 5})}, 21);
  const Var x = single_noise(1, {2, 4, 3});
  CHECK(near(by_group(x), by_channel(x), 1e-6));
}

TEST_CASE("running statistics and scales are not trained") {
  const Graph norm =
      single_node(node("BatchNormalization", {"x", "w", "b", "m", "v"}, {"y"}), 2,
                  {floats("w", {1}, {2}), floats("b", {1}, {1}), floats("m", {1}, {3}), floats("v", {1}, {4})});
  CHECK(Trainer(norm, {}).trained() == Strings{"b", "w"});
  CHECK(near(norm(matrix<float>({{5}})), matrix<float>({{3}}), 1e-5));
  const Graph resize =
      single_node(node("Resize", {"x", "", "s"}, {"y"}, {word("coordinate_transformation_mode", "align_corners")}), 1,
                  {floats("s", {1}, {2})});
  CHECK(parameter_names(resize).empty());
  CHECK(resize(tensor<float>({1, 2})).to_vector() == Numbers{1, 1, 2, 2});
}

TEST_CASE("enlarging by a constant factor agrees with resizing to a size") {
  for (const char* mode : {"nearest", "linear"}) {
    for (const Shape& shape : {Shape{3, 4}, Shape{1, 1}}) {
      const Graph by_factor =
          single_node(node("Resize", {"x", "", "s"}, {"y"}, {word("mode", mode)}), 2, {floats("s", {2}, {2, 2})});
      const Graph by_size = single_node(node("Resize", {"x", "", "", "s"}, {"y"}, {word("mode", mode)}), 2,
                                        {integers("s", {2}, {2 * shape[0], 2 * shape[1]})});
      const Var x = single_noise(1, shape);
      CHECK(near(by_factor(x), by_size(x), 1e-6));
      CHECK(near(gradient_of_sines(by_factor, x), gradient_of_sines(by_size, x), 1e-6));
    }
  }
}

TEST_CASE("Resize has asymmetric coordinates in opset 10") {
  const auto resized = [](const std::string& mode, float scale) {
    const Bytes only = node("Resize", {"x", "s"}, {"y"}, {word("mode", mode)});
    return single_node(only, 1, {floats("s", {1}, {scale})}, 10)(tensor<float>({2, 4, 6, 8})).to_vector();
  };
  CHECK(resized("linear", 2) == Numbers{2, 3, 4, 5, 6, 7, 8, 8});
  CHECK(resized("nearest", 1.5) == Numbers{2, 2, 4, 6, 6, 8});
  CHECK(resized("nearest", 0.6F) == Numbers{2, 6});
}

TEST_CASE("GridSample has a slope at a point that falls on a pixel") {
  const Bytes only = node("GridSample", {"image", "x"}, {"y"}, {integer("align_corners", 1)});
  const Graph sampler = single_node(only, 3, {floats("image", {1, 1, 3}, {1, 2, 7})}, 20);
  CHECK(grad([&](const Var& at) { return sum(sampler(at)); })(zeros({1, 1, 1})).item() == 5);
}

TEST_CASE("a recurrent layer treats a short sequence as if it stood alone") {
  for (const auto& [op, gates] : {std::pair{"RNN", 1}, {"GRU", 3}, {"LSTM", 4}}) {
    const Strings weights = {noisy_weights("w", {2, 3 * gates, 2}), noisy_weights("r", {2, 3 * gates, 3}),
                             noisy_weights("b", {2, 6 * gates}), integers("lengths", {2}, {5, 2})};
    const Strings both_ways = {word("direction", "bidirectional")};
    const Graph padded =
        single_node(node(op, {"x", "w", "r", "b", "lengths"}, {"y", "h"}, both_ways), 3, weights, 18, {"y", "h"});
    const Graph alone = single_node(node(op, {"x", "w", "r", "b"}, {"y", "h"}, both_ways), 3, weights, 18, {"y", "h"});
    const Var x = single_noise(1, {5, 2, 2});
    const Vars got = padded(Vars{x}), expected = alone(Vars{x[{Range(0, 2), Range(1, 2)}]});
    CHECK(near(got[0][{all, all, Range(1, 2)}], pad(expected[0], {0, 0, 0, 0}, {3, 0, 0, 0}), 1e-6));
    CHECK(near(got[1][{all, Range(1, 2)}], expected[1], 1e-6));
    // The reverse direction ends at the first position.
    CHECK(near(got[1][1], got[0][{0, 1}]));
  }
}

TEST_CASE("network operators refuse what they cannot do exactly") {
  CHECK_REFUSES(single_node(node("Resize", {"x", "", "s"}, {"y"}, {word("mode", "area")}), 1, {floats("s", {1}, {2})}),
                "area");
  CHECK_REFUSES(single_node(node("Resize", {"x", "", "s"}, {"y"}), 1, {floats("s", {1}, {-2})}), "scale -2");
  CHECK_REFUSES(single_node(node("GlobalMaxPool", {"x"}, {"y"}), 2), "GlobalMaxPool", "space");
  CHECK_REFUSES(single_node(node("GRU", {"x", "w", "r"}, {"y"}), 3,
                            {noisy_weights("w", {1, 4, 2}), noisy_weights("r", {1, 6, 2})}),
                "GRU", "input 1");
}

TEST_CASE("a window may overhang a small input if the size is rounded up") {
  const Strings window = {list("kernel_shape", {3, 3}), list("strides", {2, 2}), integer("ceil_mode", 1)};
  const Var x = tensor<float>({1, 4, 2, 1}, {1, 1, 2, 2});
  const Graph largest = single_node(node("MaxPool", {"x"}, {"y"}, window), 4);
  CHECK(near(largest(x), full({1, 1, 1, 1}, 4)));
  CHECK(grad([&](const Var& at) { return sum(largest(at)); })(x).to_vector() == Numbers{0, 1, 0, 0});
  CHECK(near(single_node(node("AveragePool", {"x"}, {"y"}, window), 4)(x), full({1, 1, 1, 1}, 2)));
  CHECK_REFUSES(largest(ones({1, 1, 1, 2})), "larger than the padded input");
}

TEST_CASE("AveragePool counts an overhang as padding from opset 22, but not for PyTorch") {
  const Bytes only =
      node("AveragePool", {"x"}, {"y"},
           {list("kernel_shape", {2}), list("strides", {2}), integer("ceil_mode", 1), integer("count_include_pad", 1)});
  const auto means = [&](std::int64_t opset, const std::string& producer) {
    const Bytes bytes = model(graph({input("x", {1, 1, "n"})}, {only}, {"y"}), opset) + field(2, producer);
    return from_onnx(bytes)(tensor<float>({1, 3, 8}, {1, 1, 3})).to_vector();
  };
  CHECK(means(21, "other") == Numbers{2, 8});
  CHECK(means(22, "other") == Numbers{2, 4});
  CHECK(means(22, "pytorch") == Numbers{2, 8});
}

TEST_CASE("a loss too small to change 1 keeps its precision") {
  const Var scores = matrix<float>({{-18, 0, -18}});
  const double expected = 2 * std::exp(-18);
  const Graph loss = single_node(node("SoftmaxCrossEntropyLoss", {"x", "label"}, {"y", "logs"}), 2,
                                 {integers("label", {1}, {1})}, 18, {"y", "logs"});
  const Vars results = loss(Vars{scores});
  CHECK(near(results[0] / expected, 1, 1e-5));
  CHECK(near(results[1][{0, 1}] / expected, -1, 1e-5));
}

TEST_CASE("Einsum broadcasts a size of 1 between its inputs") {
  const auto contracted = [](const std::string& equation, const Var& x) {
    const Bytes only = node("Einsum", {"x", "w"}, {"y"}, {word("equation", equation)});
    return single_node(only, 2, {floats("w", {2, 2}, {1, 2, 3, 4})})(x).to_vector();
  };
  CHECK(contracted("ij,jk->ik", matrix<float>({{1}, {10}})) == Numbers{4, 6, 40, 60});
  CHECK(contracted("ij,ij->i", matrix<float>({{1, 10}})) == Numbers{21, 43});
  CHECK(contracted("ii,ik", matrix<float>({{2}})) == Numbers{8, 12});
  CHECK_REFUSES(contracted("ii,ik", matrix<float>({{1, 2}})), "sizes 1 and 2");
  CHECK_REFUSES(contracted("ij,jk", ones({1, 3})), "sizes 3 and 2");
}

TEST_CASE("BatchNormalization takes a vector as one channel") {
  const Graph norm =
      single_node(node("BatchNormalization", {"x", "w", "b", "m", "v"}, {"y"}), 1,
                  {floats("w", {1}, {2}), floats("b", {1}, {1}), floats("m", {1}, {3}), floats("v", {1}, {4})});
  CHECK(near(norm(tensor<float>({5, 1})), tensor<float>({3, -1}), 1e-5));
}

TEST_CASE("Attention caps before it masks, and a query that sees no key gives zeros with finite gradients") {
  Bytes cap = field(1, "softcap") + field(20, 1);
  protozero::pbf_writer(cap).add_float(2, 2);
  const Bytes only = node("Attention", {"x", "x", "x", "mask"}, {"y"}, {cap});
  const Bytes added = floats("mask", {2, 2}, {-INFINITY, -INFINITY, 0, -INFINITY});
  for (const Bytes& mask : {added, header("mask", kBool, {2, 2}) + fields(5, Shape{0, 0, 1, 0})}) {
    const Graph attention = single_node(only, 4, {mask}, 23);
    const Var x = tensor<float>({3, 100}, {1, 1, 2, 1});
    CHECK(attention(x).to_vector() == Numbers{0, 3});
    CHECK(grad([&](const Var& at) { return sum(attention(at)); })(x).to_vector() == Numbers{1, 0});
  }
}

}  // namespace
}  // namespace spool::testing::proto
