// What PyTorch cannot vouch for: names, initial values, switches under compile(), random state and refusals.
#include <limits>
#include <spool/io.hpp>
#include <spool/layers.hpp>
#include <spool/losses.hpp>
#include <spool/optimizers.hpp>
#include <spool/plan.hpp>
#include <spool/schedules.hpp>
#include <spool/tape.hpp>

#include "engine/expect.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A model with every kind of state, and a step that uses every part of an optimiser.
struct Learner {
  Module model{{.dtype = float64}};
  Linear first{model / "first", 3, 8};
  BatchNorm normalize{model / "norm", 8};
  Dropout drop{model / "drop", 0.5};
  Linear last{model / "last", 8, 1};
  AdamW optimizer{model.trainable(), {.rate = 0.01}};
  Function step = [this](const Var& x) {
    Tape tape;
    Var loss = mean_squared_error(last(drop(normalize(first(x)))), sum(x, 1, true));
    tape.backward(loss);
    optimizer.step(clip_gradient_norm(optimizer.take_gradients(), 1));
    return loss;
  };

  explicit Learner(bool compiled) {
    optimizer.set_schedule(warm_up(2, linear_decay(10)));
    if (compiled) step = compile(step);
  }

  void run(int from, int to) const {
    for (int t = from; t < to; ++t) step(noise(t, {6, 3}));
  }

  Vars values(const std::string& part = {}) const {
    Vars copies;
    for (const auto& entry : (part.empty() ? model : model / part).snapshot()) copies.emplace_back(entry.second);
    return copies;
  }
};

}  // namespace

TEST_CASE("parameters are named by their place, and start from the seed and that name alone") {
  const Module model({.seed = 1}), larger({.seed = 1}), reseeded({.seed = 2});
  const Linear other(larger / "other", 2, 2), sibling(model / "ab", 2, 2, {.bias = false});
  for (const Module& each : {model, larger, reseeded}) const Linear layer(each / "a" / "b", 2, 2);
  CHECK(model.parameters().size() == 3);
  CHECK((model / "a").parameters().size() == 2);
  CHECK((model / "a.b").parameter("weight").name() == "a.b.weight");
  CHECK(near(model["a.b.weight"], larger["a.b.weight"], 0));
  CHECK(!near(model["a.b.weight"], reseeded["a.b.weight"]));
  CHECK(!near(model["a.b.weight"], model["ab.weight"]));
}

TEST_CASE("initialisers have their stated variances") {
  const std::vector<std::pair<Initializer, double>> cases = {
      {init::uniform(3), 3},           {init::normal(2), 4},           {init::fan_in_uniform(), 1.0 / 300},
      {init::glorot_uniform(), 0.005}, {init::glorot_normal(), 0.005}, {init::he_uniform(), 0.02},
      {init::he_normal(), 0.02}};
  for (const auto& [initializer, expected] : cases) {
    const Module model;
    const Linear linear(model / "linear", 100, 300, {.initializer = initializer});
    const Conv convolution(model / "conv", 8, 24, {5, 5}, {.groups = 2, .initializer = initializer});
    CHECK(near(mean(square(model["linear.weight"])) / expected, 1, 0.02));
    CHECK(near(mean(square(model["conv.weight"])) / expected, 1, 0.05));
    CHECK(near(mean(model["linear.weight"]) / std::sqrt(expected), 0, 0.03));
  }
}

TEST_CASE("dropout draws a new mask at each call, and a compiled function follows the mode") {
  const Module model;
  const Dropout drop(model / "drop", 0.25);
  int traces = 0;
  const Function f = compile([&](const Var& x) { return ++traces, drop(x); });
  const Var x = ones({4000});
  const Var y = f(x);
  CHECK(near(mean(cast(y == 0, float64)), 0.25, 0.02));
  CHECK(near(reduce_max(y), 4.0 / 3, 1e-6));
  model.train();
  CHECK(!near(f(x), y));
  CHECK(traces == 1);

  model.eval();
  const auto key = model["drop.key"].item<std::int64_t>();
  CHECK(near(f(x), x));
  CHECK(model["drop.key"].item<std::int64_t>() == key);
  (model / "drop").train();
  CHECK(!model.training());
  CHECK(!near(f(x), x));
}

TEST_CASE("a compiled step trains as an eager one does, and resumes exactly") {
  Learner eager(false), compiled(true), resumed(true);
  eager.run(0, 8);
  compiled.run(0, 4);
  resumed.model.restore(compiled.model.snapshot());
  for (std::size_t i = 0; i < compiled.optimizer.state().size(); ++i) {
    resumed.optimizer.state()[i].assign(compiled.optimizer.state()[i]);
  }
  compiled.run(4, 8);
  resumed.run(4, 8);
  CHECK(all_near(compiled.values(), eager.values(), 1e-8));
  CHECK(all_near(resumed.values(), compiled.values(), 0));
}

TEST_CASE("frozen parts stay as they are, even under a step that is already compiled") {
  for (const bool compiled : {false, true}) {
    const Learner learner(compiled);
    learner.run(0, 2);
    const std::vector<std::string> frozen = {"first", "norm", "last.bias"};
    for (const std::string& part : frozen) (learner.model / part).freeze();
    CHECK(learner.model.trainable().size() == 1);
    const auto before = learner.model.snapshot();
    learner.run(2, 4);
    for (const auto& entry : before) {
      const bool moves = entry.first == "last.weight" || entry.first == "drop.key";
      CHECK_MESSAGE(!near(learner.model[entry.first], entry.second, 0) == moves, entry.first);
    }
    learner.model.unfreeze();
    learner.run(4, 5);
    CHECK(!near(learner.model["first.weight"], before.at("first.weight")));
  }
}

TEST_CASE("a saved graph carries the state that its layers update, and nothing spare") {
  const Learner learner(false);
  const auto forward = [&](const Var& x) { return learner.drop(learner.normalize(learner.first(x))); };
  const Graph copy = from_json(to_json(trace(forward, {{"x", float64, {"batch", 3}}})));
  for (int t = 0; t < 3; ++t) CHECK(near(copy(noise(t, {5, 3})), forward(noise(t, {5, 3}))));
  forward(zeros({0, 3}, float64));
  CHECK(near(copy.parameter("norm.running_var"), learner.model["norm.running_var"]));

  const Var weight = learner.model.parameter("first.weight"), bias = learner.model.parameter("first.bias");
  const auto by_hand = [&](const Var& x) { return matmul(x, weight) + bias; };
  CHECK(to_json(trace(learner.first, {{"x", float64, {2, 3}}})) == to_json(trace(by_hand, {{"x", float64, {2, 3}}})));
}

TEST_CASE("sequence layers take any number of steps once traced") {
  const Module model({.dtype = float64});
  const MultiHeadAttention attention(model / "attention", 4, 2, {.causal = true});
  const Lstm lstm(model / "lstm", 4, 3);
  const auto forward = [&](const Var& x) { return lstm(attention(x)).outputs; };
  const Graph graph = from_json(to_json(trace(forward, {{"x", float64, {"batch", "steps", 4}}})));
  const Var x = noise(1, {2, 5, 4});
  CHECK(near(graph(x), forward(x)));
  CHECK(near(graph(slice(x, 1, 0, 3)), slice(forward(x), 1, 0, 3)));
}

TEST_CASE("a query that may see no key attends to nothing") {
  const Module model({.dtype = float64});
  const MultiHeadAttention attention(model, 4, 2, {.causal = true, .bias = false});
  Tape tape;
  const Var x = tape.watch(noise(1, {1, 3, 4}));
  const Var y = attention(x, x, tensor<bool>({false, true, true}));
  CHECK(near(y[{0, 0}], zeros({4}, float64), 0));
  CHECK(near(slice(y, 1, 1, 3), attention(slice(x, 1, 1, 3))));
  CHECK(near(tape.gradient(y, x)[{0, 0}], zeros({4}, float64), 0));
}

TEST_CASE("schedules hold their last value, and reach a step that is already compiled") {
  CHECK(near(cosine_decay(4, 0.1)(number(9)), 0.1));
  CHECK(near(linear_decay(4, 0.2)(number(1)), 0.8));
  CHECK(near(linear_decay(4, 0.2)(number(9)), 0.2));
  CHECK(near(warm_up(4)(number(9)), 1));

  const Var w = parameter(number(0));
  Sgd sgd({w}, {.rate = 1});
  const Function step = compile([&](const Var& gradient) { sgd.step({gradient}); });
  step({number(-1)});
  sgd.set_schedule(warm_up(4));
  step({number(-1)});
  step({number(-1)});
  CHECK(near(w, 1 + 0.25 + 0.5));
}

TEST_CASE("losses and clipping survive extreme values") {
  const Var logits = numbers({-kInfinity, -1000, 1000, kInfinity});
  CHECK(near(binary_cross_entropy(logits, numbers({0, 1, 0, 1}), Reduction::none), numbers({0, 1000, 1000, 0})));
  const Vars clipped = clip_gradient_norm({tensor<float>({3e30F}), Var(), number(4e30)}, 5);
  CHECK(near(clipped[0], tensor<float>({3}), 1e-6));
  CHECK(!clipped[1].defined());
  CHECK(near(clipped[2], 4, 1e-6));
}

TEST_CASE("models refuse bad names and values") {
  const Module model;
  const Linear head(model / "head", 3, 2);
  CHECK_REFUSES(Linear(model / "head", 3, 2), "already has a parameter \"head.weight\"");
  CHECK_REFUSES(model["head.wieght"], "did you mean \"head.weight\"");
  CHECK_REFUSES((model / "haed").freeze(), "no parameters under \"haed\"");
  CHECK_REFUSES(model / "a..b", "empty name");
  CHECK_REFUSES(Module({.dtype = int32}), "must be float32 or float64");
  CHECK_REFUSES(model.restore({{"head.bias", ones({2})}}), "no value for \"head.weight\"");
  CHECK_REFUSES(model.restore({{"head.bias", ones({2})}, {"head.weight", ones({2, 3})}}), "[2, 3]", "[3, 2]");
  CHECK_REFUSES(model.restore({{"tail.bias", ones({2})}}), "no parameter \"tail.bias\"");
  CHECK(near(model["head.bias"], zeros({2})));
}

TEST_CASE("layers, losses and optimisers refuse bad options and inputs") {
  const Module model;
  const MultiHeadAttention attention(model / "attention", 4, 2);
  const Lstm lstm(model / "lstm", 4, 3);
  const Var x = zeros({2, 5, 4});
  CHECK_REFUSES(Linear(model / "a", 0, 2), "Linear \"a\": inputs must be at least 1");
  CHECK_REFUSES(Linear(model / "b", 3, 2)(x), "Linear \"b\"", "[2, 5, 4]");
  CHECK_REFUSES(Conv(model / "c", 3, 4, {3}, {.groups = 2}), "2 groups");
  CHECK_REFUSES(Dropout(model / "d", 1.5), "from 0 to 1");
  CHECK_REFUSES(Embedding(model / "e", 3, 2)(scalar<std::int64_t>(3)), "Gather");
  CHECK_REFUSES(MultiHeadAttention(model / "f", 4, 3), "3 heads");
  CHECK_REFUSES(attention(x[0]), "[batch, steps, features]");
  CHECK_REFUSES(attention(x, x, ones({5, 5})), "must be bool");
  CHECK_REFUSES(attention(x, x, ones({2, 5}, boolean)), "does not broadcast");
  CHECK_REFUSES(lstm(x, {zeros({2, 3})}), "must have 2 values");
  CHECK_REFUSES(lstm(x, {zeros({2, 3}), zeros({1, 3})}), "must be [2, 3]");
  CHECK_REFUSES(mean_squared_error(zeros({3, 1}), zeros({3})), "[3, 1]", "[3]");
  CHECK_REFUSES(huber_loss(x, x, 0), "delta");
  CHECK_REFUSES(cosine_decay(0), "at least 1");
  CHECK_REFUSES(clip_gradient_norm({x}, -1), "above 0");
  CHECK_REFUSES(AdamW(model.trainable(), {.weight_decay = -1}), "weight_decay");
  CHECK_REFUSES(RmsProp(model.trainable(), {.alpha = 1}), "alpha");
}
