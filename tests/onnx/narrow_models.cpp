// Models in half precision, and quantised ones.
#include "models.hpp"

namespace spool::testing::proto {
namespace {

Bytes raw(const std::string& name, Type type, const Tensor& values) {
  const std::string bytes(static_cast<const char*>(values.address()), values.size() * size_of(values.dtype()));
  return header(name, type, values.shape()) + field(9, bytes);
}

Tensor random_bytes(std::int64_t seed, const Shape& shape) {
  return cast((noise(seed, shape) + 0.5) * 256, uint8).value();
}

}  // namespace

TEST_CASE("a half-precision model is saved and exported at its own size, until training needs more bits") {
  const Tensor w = cast(noise(1, {64, 64}), float16).value();
  const Bytes half =
      model(graph({input("x", {1, 64}, kHalf)}, {node("MatMul", {"x", "w"}, {"y"})}, {"y"}, {raw("w", kHalf, w)}));
  const Var x = cast(noise(2, {1, 64}), float32);
  const Graph wide = from_onnx(half), kept = from_onnx(half, {.half_weights = NarrowTypes::keep});
  CHECK(wide.parameter("w").dtype() == float32);
  CHECK(kept.parameter("w").dtype() == float16);
  CHECK(near(kept(x), wide(x), 1e-5));

  const Scratch folder;
  save(wide, folder / "wide.json");
  for (const Graph& imported : {wide, kept, load(folder / "wide.json")}) {
    CHECK(to_onnx(imported).size() < 1.1 * half.size());
    CHECK(near(from_onnx(to_onnx(imported))(x), wide(x), 1e-5));
  }
  wide.parameter("w").assign(wide.parameter("w") * 1.0001);
  save(wide, folder / "wide.json");
  CHECK(near(load(folder / "wide.json").parameter("w"), wide.parameter("w"), 0));
  CHECK(near(from_onnx(to_onnx(wide)).parameter("w"), wide.parameter("w"), 0));
}

TEST_CASE("MatMulInteger is exact beyond the integers that float32 holds") {
  const Tensor a = random_bytes(1, {5, 3001}), b = random_bytes(2, {3001, 9}), zero = full({}, 3, uint8);
  const Graph imported =
      from_onnx(model(graph({input("a", {5, 3001}, kUint8)}, {node("MatMulInteger", {"a", "b", "", "zero"}, {"y"})},
                            {"y"}, {raw("b", kUint8, b), raw("zero", kUint8, zero)})));
  const Var expected = cast(matmul(cast(a, float64), cast(b, float64) - 3), int32);
  CHECK(reduce_min(expected).item() > 1 << 24);
  CHECK(near(imported(Var(a)), expected, 0));
}

TEST_CASE("a gradient passes a quantised weight, and is refused at a quantised activation") {
  const Tensor w = random_bytes(1, {40, 30});
  const Strings weights = {raw("w", kUint8, w), floats("scale", {}, {0.25})};
  const auto gradient = [&](Strings nodes, const std::string& rows) {
    nodes.push_back(node("DequantizeLinear", {"w", "scale"}, {"wide"}));
    nodes.push_back(node("MatMul", {rows, "wide"}, {"y"}));
    const Graph imported = from_onnx(model(graph({input("x", {1, 40})}, nodes, {"y"}, weights)));
    return grad([&](const Var& x) { return sum(imported(x)); })(ones({1, 40}));
  };
  CHECK(near(gradient({}, "x"), transpose(sum(cast(w, float32), Axes{1}, true)) / 4));
  CHECK_REFUSES(
      gradient({node("QuantizeLinear", {"x", "scale"}, {"q"}), node("DequantizeLinear", {"q", "scale"}, {"r"})}, "r"),
      "no gradient passes");
}

}  // namespace spool::testing::proto
