// Other values in place of a graph's parameters, and LoRA.
#include "regression.hpp"

namespace spool::testing::regression {
namespace {

constexpr std::int64_t kWords = 7;

// A language model that uses its matrices in every way: looked up, on either side, transposed, and in a subgraph.
Graph language_model() {
  const Var table = parameter(noise(1, {kWords, 4}), "table.weight"), up = parameter(noise(2, {4, 5}), "up.weight");
  const Var down = parameter(noise(3, {4, 5}), "down.weight"), mix = parameter(noise(4, {4, 4}), "mix");
  const Var bias = parameter(noise(5, {5}), "up.bias");
  const auto logits = [&](const Var& tokens) {
    const Var hidden = tanh(matmul(gather(table, tokens), up) + bias);
    const Var narrow = swap_axes(matmul(stop_gradient(down), swap_axes(hidden, 1, 2)), 1, 2);
    return matmul(checkpoint([&](const Var& x) { return matmul(x, mix); })(narrow), transpose(table));
  };
  return trace(logits, {{"tokens", int64, {"batch", "tokens"}}}, {"logits"});
}

NamedTensors sentences() {
  const Var tokens = cast((noise(6, {6, 5}) + 0.5) * kWords, int64);
  const Var real = arange(5) < unsqueeze(tensor<std::int64_t>({5, 1, 3, 4, 1, 2}), {1});
  return {{"tokens", tokens.value()}, {"target", where(real, tokens, -100).value()}};
}

const LoraOptions kEveryMatrix{.matrices = {"*"}, .rank = 2, .alpha = 3};
const TrainOptions kNextToken{.standard_loss = StandardLoss::next_token, .rate = 0.05, .epochs = 3, .batch = 4};

void randomize(const Lora& lora) {
  std::int64_t seed = 10;
  for (const auto& entry : lora.parameters()) entry.second.assign(noise(seed++, entry.second.shape()));
}

}  // namespace

TEST_CASE("a graph is called with other values for its parameters, which get the gradients") {
  const Graph graph = linear();
  const Vars data = {tensor<double>({1, 2, 3, 4}, {2, 2}), numbers({0, 0})};
  const auto total = [&](const Var& w) { return sum(call_with(graph, {{"w", square(w)}}, data)[0]); };
  CHECK(near(total(numbers({1, 2})), 28));
  CHECK(near(grad(total)(numbers({1, 2})), numbers({8, 24})));
  CHECK(near(graph.parameter("w"), numbers({0.5, -0.25})));
  CHECK_REFUSES(call_with(graph, {{"v", number(1)}}, data), "no parameter \"v\"");
  CHECK_REFUSES(call_with(graph, {{"w", number(1)}}, data), "\"w\" must be float64[2]");
  CHECK_REFUSES(call_with(graph, {{"b", number(1)}}, {}), "takes 2 inputs");
}

TEST_CASE("adapters act as their sums with the matrices, and only they get gradients") {
  const Graph base = language_model();
  const Lora lora(base, kEveryMatrix);
  const Var tokens = sentences().at("tokens");
  CHECK(near(lora.graph()(tokens), base(tokens)));
  randomize(lora);

  const std::map<std::string, Var> factors = lora.parameters();
  REQUIRE(factors.size() == 8);
  const auto change = [&](const std::string& stem) {
    return 1.5 * matmul(factors.at(stem + ".lora_B.weight"), factors.at(stem + ".lora_A.weight"));
  };
  const auto summed = [&] {
    return call_with(base,
                     {{"table.weight", base.parameter("table.weight") + transpose(change("table"))},
                      {"up.weight", base.parameter("up.weight") + transpose(change("up"))},
                      {"down.weight", base.parameter("down.weight") + change("down")},
                      {"mix", base.parameter("mix") + transpose(change("mix"))}},
                     {tokens})[0];
  };
  const Var expected = summed();
  CHECK(near(lora.graph()(tokens), expected));

  Vars shared;  // The base graph stops the gradient of "down.weight", and its adapter's is checked by training.
  for (const auto& [name, factor] : factors) {
    if (!name.starts_with("down")) shared.push_back(factor);
  }
  const Vars gradients = [&] {
    Tape plain;
    return plain.gradient(sum(square(summed())), shared);
  }();
  Tape tape;
  const Var adapted = sum(square(lora.graph()(tokens)));
  CHECK(all_near(tape.gradient(adapted, shared), gradients));
  tape.backward(adapted);
  CHECK(norm(factors.at("down.lora_B.weight").grad()).item() > 0);
  for (const auto& entry : base.parameters()) CHECK_FALSE(entry.second.grad().defined());
}

TEST_CASE_FIXTURE(Scratch, "adapters are saved alone, shared with another graph, and merged") {
  const Graph base = language_model();
  const Lora lora(base, kEveryMatrix), other(language_model(), kEveryMatrix);
  const Var tokens = sentences().at("tokens");
  randomize(lora);
  const Var expected = lora.graph()(tokens);
  CHECK(near(lora.adapt(language_model())(tokens), expected));
  CHECK(near(from_json(to_json(lora.graph()))(tokens), expected));

  lora.save(*this / "adapters.safetensors");
  other.load(*this / "adapters.safetensors");
  CHECK(near(other.graph()(tokens), expected));
  CHECK_REFUSES(Lora(base, {.matrices = {"*"}, .alpha = 3}).load(*this / "adapters.safetensors"), "cannot assign");
  CHECK_REFUSES(Lora(base, {.matrices = {"*"}, .rank = 2}).load(*this / "adapters.safetensors"), "an alpha of 3");
  CHECK_REFUSES(Lora(base, {.matrices = {"mix"}}).load(*this / "adapters.safetensors"),
                "no parameter \"down.lora_A.weight\"");

  lora.merge();
  CHECK(near(base(tokens), expected));
  CHECK(near(lora.graph()(tokens), expected));

  CHECK_REFUSES(Lora(base, {.matrices = {"up.bias"}}), "names no float matrix");
  CHECK_REFUSES(Lora(base, {.matrices = {"mix"}, .rank = 0}), "rank");
  CHECK_REFUSES(Lora(lora.graph(), {.matrices = {"mix"}}), "already has");
  CHECK_REFUSES(lora.adapt(linear()), "none of the adapted matrices");
}

TEST_CASE_FIXTURE(Scratch, "a checkpoint of adapters leaves out the frozen weights, and resumes only on those") {
  const LoraOptions some{.matrices = {"up*", "table*"}, .rank = 2, .train = {"up.bias"}};
  const Graph base = language_model();
  const Lora unbroken(base, some), broken(language_model(), some), resumed(language_model(), some);
  TrainOptions options = kNextToken;
  options.validation_graph = base;
  Trainer whole(unbroken, options);
  whole.train(sentences(), sentences());
  CHECK(*whole.history().back().validation_loss < *whole.history().front().validation_loss);
  for (const auto& [name, first] : language_model().parameters())
    CHECK(static_cast<bool>(near(base.parameter(name), first, 0)) == (name != "up.bias"));

  options = kNextToken;
  options.checkpoint = *this / "run.json";
  Trainer(broken, options).train(sentences(), {}, stop_after(3));
  CHECK(load(options.checkpoint).parameters().count("up.weight") == 0);
  Trainer rest(resumed, options);
  rest.resume(options.checkpoint);
  rest.train(sentences());
  CHECK(all_near(values_of(resumed.graph()), values_of(unbroken.graph()), 0));

  resumed.save(*this / "trained.npz");
  broken.load(*this / "trained.npz");
  CHECK(all_near(values_of(broken.graph()), values_of(unbroken.graph()), 0));

  CHECK_REFUSES(Trainer(load(options.checkpoint), options), "lacks the frozen weights");
  resumed.merge();
  CHECK_REFUSES(rest.resume(options.checkpoint), "frozen weights are not those");
}

TEST_CASE("the next-token loss is the mean over the tokens that are not padding, however they are batched") {
  const Graph graph = language_model();
  const NamedTensors data = sentences();
  const Var logits = swap_axes(slice(graph(data.at("tokens")), 1, 0, -1), 1, 2);
  const double expected = cross_entropy(logits, slice(data.at("target"), 1, 1, 5)).item();
  for (const std::int64_t batch : {1, 4}) {
    Trainer trainer(graph, {.standard_loss = StandardLoss::next_token, .rate = 0, .epochs = 1, .batch = batch});
    trainer.train(data);
    CHECK(near(number(trainer.history()[0].loss), expected));
  }
  CHECK_REFUSES(Trainer(linear(), kNextToken), "[batch, tokens, vocabulary]");
}

TEST_CASE("accumulated batches of a language model take the step of one large batch") {
  const Graph whole = language_model(), accumulated = language_model();
  Trainer(whole, kNextToken).train(sentences());
  Trainer(accumulated, with(kNextToken, [](auto& options) { options.batch = 1, options.accumulate = 4; }))
      .train(sentences());
  CHECK(all_near(values_of(accumulated), values_of(whole), 1e-9));
}

}  // namespace spool::testing::regression
