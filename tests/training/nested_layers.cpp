// Dropout and BatchNorm inside checkpoint, scan, cond and while_loop train as they do outside.
#include "layered.hpp"

namespace spool::testing::regression {
namespace {

constexpr std::int64_t kSteps = 3;

struct Block {
  Module model{{.seed = 3, .dtype = float64}};
  Linear linear{model / "linear", 4, 4};
  BatchNorm first{model / "first", 4}, second{model / "second", 4};
  Dropout drop{model / "drop", 0.3};

  Function step() const {
    return [this](const Var& x) { return second(drop(sin(first(linear(x))))); };
  }
};

using Repeat = Var (*)(const Function&, const Var&);

Var plainly(const Function& step, const Var& x) { return step(step(step(x))); }

const std::vector<Repeat> kNested = {
    [](const Function& step, const Var& x) { return plainly(checkpoint(step), x); },
    [](const Function& step, const Var& x) { return scan(step, {x}, {}, {.length = kSteps}).state[0]; },
    [](const Function& step, const Var& x) {
      return scan(checkpoint(step), {x}, {}, {.length = kSteps, .checkpoint = true}).state[0];
    },
    [](const Function& step, const Var& x) {
      return plainly([&](const Var& v) { return cond(sum(v * v) >= 0, step, [](const Var& u) { return u; }, {v}); }, x);
    },
    [](const Function& step, const Var& x) {
      return while_loop([](const Var&, const Var& n) { return n < kSteps; },
                        [&](const Var& v, const Var& n) {
                          return Vars{step(v), n + 1};
                        },
                        {x, zeros({}, int64)}, {.max_steps = kSteps})[0];
    }};

Vars all_parameters(const Block& block) {
  Vars values;
  for (const auto& entry : block.model.parameters()) values.push_back(cast(entry.second, float64));
  return values;
}

Vars after_two_steps(Repeat repeat, bool compiled) {
  const Block block;
  Sgd optimizer(block.model.trainable(), {.rate = 0.1});
  const Function step = [&](const Var& x) {
    Tape tape;
    Var loss = mean(exp(repeat(block.step(), x)));
    tape.backward(loss);
    optimizer.step();
    return loss;
  };
  const Function run = compiled ? compile(step) : step;
  for (const int seed : {1, 2}) run(noise(seed, {6, 4}));
  return all_parameters(block);
}

Graph traced(const Block& block, Repeat repeat) {
  return trace([&](const Var& x) { return exp(repeat(block.step(), x)); }, {{"x", float64, {"batch", 4}}});
}

}  // namespace

TEST_CASE("layers with state train inside checkpoints, loops and branches as they do outside") {
  const Vars expected = after_two_steps(plainly, false);
  for (const Repeat repeat : kNested) {
    for (const bool compiled : {false, true}) CHECK(all_near(after_two_steps(repeat, compiled), expected, 1e-9));
  }
}

TEST_CASE("nested layers have an evaluation mode, and their statistics can be frozen") {
  const Var x = noise(1, {6, 4});
  const auto results = [&](Repeat repeat) {
    const Block block;
    const Graph graph = traced(block, repeat);
    Trainer(graph, {.freeze = {"first.*"}, .epochs = 2}).train({{"x", x.value()}});
    const Graph evaluation = evaluation_graph(from_json(to_json(graph)));
    CHECK(to_json(evaluation).find("updates") == std::string::npos);
    CHECK(to_json(evaluation).find("Random") == std::string::npos);
    Vars values = all_parameters(block);
    values.push_back(evaluation(x));
    return values;
  };
  const Vars expected = results(plainly);
  for (const Repeat repeat : kNested) CHECK(all_near(results(repeat), expected, 1e-7));
}

TEST_CASE("a parameter that a gradient could reach cannot be assigned inside") {
  const Var w = parameter(scalar(2.0), "w"), x = scalar(3.0);
  const auto write = [&](const Var& v) {
    w.assign(v);
    return v;
  };
  const auto read = [&](const Var& v) { return v * w; };
  CHECK_REFUSES(checkpoint([&](const Var& v) { return write(read(v)); })(x), "\"w\"", "stop_gradient");
  CHECK_REFUSES(checkpoint([&](const Var& v) { return read(write(v)); })(x), "\"w\"", "stop_gradient");
  CHECK_REFUSES(cond(true, write, read, {x}), "\"w\"", "stop_gradient");
  CHECK(w.item() == 2);
  checkpoint(write)(x);
  CHECK(w.item() == 3);
}

}  // namespace spool::testing::regression
