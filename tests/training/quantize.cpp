// Graphs whose weights are stored in fewer bits.
#include "regression.hpp"

namespace spool::testing::regression {
namespace {

constexpr std::int64_t kTokens = 50, kWidth = 40;

Var float_weight(std::int64_t seed, const Shape& shape, const std::string& name) {
  return parameter(cast(noise(seed, shape), float32).value(), name);
}

// Its table is both looked up and multiplied by.
Graph tied_model() {
  const Var table = float_weight(1, {kTokens, kWidth}, "table.weight"), up = float_weight(2, {kWidth, 70}, "up.weight");
  const Var down = float_weight(3, {kWidth, 70}, "down.weight"), bias = float_weight(4, {70}, "up.bias");
  const auto logits = [&](const Var& tokens) {
    return matmul(matmul(tanh(matmul(gather(table, tokens), up) + bias), transpose(down)), transpose(table));
  };
  return trace(logits, {{"tokens", int64, {"batch", "tokens"}}}, {"logits"});
}

Var some_tokens() { return cast((noise(6, {8, 6}) + 0.5) * kTokens, int64); }

double relative_change(const Var& after, const Var& before) { return (norm(after - before) / norm(before)).item(); }

}  // namespace

TEST_CASE("a quantised graph stays close, reports its errors, and survives both file formats") {
  const Graph model = tied_model();
  const Var tokens = some_tokens();
  // Rounding evenly spread weights to steps of 1/n of their range changes them by about 1/n.
  for (const auto& choice : {std::pair{int8, 4.5e-3}, {uint8, 4.5e-3}, {bfloat16, 2e-3}, {float16, 2.5e-4}}) {
    for (const std::int64_t block : {0, 16}) {
      const DType type = choice.first;
      INFO(to_string(type), ", block ", block);
      const Quantized narrow = quantize(model, {.type = type, .block_size = block});
      CHECK(narrow.errors.size() == 3);
      for (const auto& [name, error] : narrow.errors) {
        CHECK(narrow.graph.parameter(name).dtype() == type);
        CHECK((choice.second / 2 < error && error < choice.second));
      }
      const Var logits = narrow.graph(tokens);
      CHECK(relative_change(logits, model(tokens)) < 3 * choice.second);
      CHECK(near(compile([&](const Var& x) { return narrow.graph(x); })(tokens), logits, 1e-5));

      const Scratch folder;
      save(narrow.graph, folder / "narrow.json");
      CHECK(near(load(folder / "narrow.json")(tokens), logits, 0));
      const std::string exported = to_onnx(narrow.graph);
      CHECK(exported.size() < to_onnx(model).size() * 2 / 3);
      const Graph back = from_onnx(exported, {.half_weights = NarrowTypes::keep});
      CHECK(back.parameter("up.weight").dtype() == type);
      CHECK(near(back(tokens), logits, 1e-5));
    }
  }
  CHECK(model.parameter("up.weight").dtype() == float32);
}

TEST_CASE("quantize keeps what it is told to, scales each filter, and refuses what it cannot hold") {
  const Graph model = tied_model();
  CHECK(quantize(model, {.keep = {"t*"}}).graph.parameter("table.weight").dtype() == float32);
  CHECK_REFUSES(quantize(model, {.keep = {"tabel.weight"}}), "tabel.weight");
  CHECK_REFUSES(quantize(model, {.keep = {"*"}}), "no float32 parameter");
  CHECK_REFUSES(quantize(model, {.type = int32}), "int32");
  model.parameter("up.weight").assign(1e6 * model.parameter("up.weight"));
  CHECK_REFUSES(quantize(model, {.type = float16}), "up.weight", "does not fit float16");

  const Var gains = reshape(pow(10, cast(arange(16), float32) - 8), {16, 1, 1, 1});
  const Var filters = parameter((gains * cast(noise(1, {16, 8, 3, 3}), float32)).value(), "filters");
  const Var image = cast(noise(2, {1, 8, 5, 5}), float32);
  const Graph layer = trace(
      [&](const Var& x) {
        return conv(x, filters) / gains[{all, 0}];
      },
      {{"x", float32, {1, 8, 5, 5}}});
  CHECK(relative_change(quantize(layer).graph(image), layer(image)) < 6e-3);
}

TEST_CASE("LoRA trains through int8 weights as it does through their widened values") {
  const Graph wide = tied_model(), narrow = quantize(wide, {.block_size = 0}).graph;
  // Each weight is set to what its int8 form stands for: a multiple of its channel's largest over 127.
  for (const auto& [name, axis] : {std::pair{"table.weight", 1}, {"up.weight", 0}, {"down.weight", 1}}) {
    const Var weight = wide.parameter(name);
    weight.assign(dequantize(narrow.parameter(name), reduce_max(abs(weight), axis, true) / 127));
  }
  const NamedTensors data = {{"tokens", some_tokens().value()}};
  const auto trained = [&](const Lora& lora) {
    Trainer(lora, {.standard_loss = StandardLoss::next_token, .target = "tokens", .rate = 0.01, .epochs = 5})
        .train(data);
    return lora.graph()(some_tokens());
  };
  const LoraOptions options{.matrices = {"*.weight"}, .rank = 2};
  const Lora on_narrow(narrow, options);
  const Var logits = trained(on_narrow);
  CHECK(relative_change(logits, narrow(some_tokens())) > 0.05);
  CHECK(relative_change(logits, trained(Lora(wide, options))) < 1e-3);
  CHECK_REFUSES(on_narrow.merge(), "int8");
}

}  // namespace spool::testing::regression
