#include <doctest/doctest.h>

#include <cmath>
#include <limits>
#include <spool/layers.hpp>
#include <spool/ops.hpp>
#include <spool/optimizers.hpp>
#include <spool/plan.hpp>
#include <spool/tape.hpp>

using namespace spool;

namespace {

// Adam on one number, as the paper gives it.
struct ScalarAdam {
  AdamOptions options;
  double first = 0;
  double second = 0;
  int steps = 0;

  double descent(double gradient) {
    ++steps;
    first = options.beta1 * first + (1 - options.beta1) * gradient;
    second = options.beta2 * second + (1 - options.beta2) * gradient * gradient;
    const double unbiased_first = first / (1 - std::pow(options.beta1, steps));
    const double unbiased_second = second / (1 - std::pow(options.beta2, steps));
    return options.rate * unbiased_first / (std::sqrt(unbiased_second) + options.epsilon);
  }
};

// One step on sum((w - target)²), whose gradient is 2 · (w - target).
Function training_step(Optimizer& optimizer, bool compiled) {
  const Function step = [&optimizer](const Var& target) {
    Tape tape;
    Var loss = sum(square(optimizer.parameters()[0] - target));
    tape.backward(loss);
    optimizer.step();
    return loss;
  };
  return compiled ? compile(step) : step;
}

void check_sgd(bool compiled) {
  const Var w = parameter(scalar(1.0));
  Sgd sgd({w}, {.rate = 0.25, .momentum = 0.5});
  const Function step = training_step(sgd, compiled);

  CHECK(step(scalar(0.0)).item() == 1);
  CHECK(w.item() == 0.5);  // The velocity is 2.
  CHECK(step(scalar(0.0)).item() == 0.25);
  CHECK(w.item() == 0);  // 0.5 · 2 + 1.
  sgd.set_rate(2);
  CHECK(sgd.rate() == 2);
  CHECK(step(scalar(1.0)).item() == 1);
  CHECK(w.item() == 2);  // 0.5 · 2 - 2.
  CHECK(!w.grad().defined());
}

void check_adam(bool compiled, DType dtype, double tolerance) {
  const AdamOptions options{.rate = 0.1, .beta1 = 0.8, .beta2 = 0.99, .epsilon = 1e-2};
  std::vector<double> expected = {1, -2, 0.25};
  std::vector<ScalarAdam> references(expected.size(), {options});
  const Var w = parameter(tensor(expected).cast(dtype), "w");
  Adam adam({w}, options);
  const Function step = training_step(adam, compiled);

  for (int t = 0; t < 20; ++t) {
    const double rate = options.rate / (1 + t);
    const double target = 0.125 * t;
    adam.set_rate(rate);
    step(full({}, target, dtype));
    for (std::size_t i = 0; i < expected.size(); ++i) {
      references[i].options.rate = rate;
      expected[i] -= references[i].descent(2 * (expected[i] - target));
      CHECK(w.to_vector()[i] == doctest::Approx(expected[i]).epsilon(tolerance));
    }
  }
}

template <class Action>
std::string refusal(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace

TEST_CASE("Sgd follows its recurrence eagerly") { check_sgd(false); }

TEST_CASE("Sgd follows its recurrence when compiled") { check_sgd(true); }

TEST_CASE("Adam follows its recurrence eagerly") {
  check_adam(false, float64, 1e-12);
  check_adam(false, float32, 1e-5);
}

TEST_CASE("Adam follows its recurrence when compiled") {
  check_adam(true, float64, 1e-12);
  check_adam(true, float32, 1e-5);
}

TEST_CASE("a parameter with no gradient keeps its value and its step count") {
  const Var busy = parameter(scalar(1.0));
  const Var late = parameter(scalar(1.0));
  Adam adam({busy, late});
  for (int t = 0; t < 3; ++t) {
    Tape tape;
    tape.backward(square(busy));
    adam.step();
  }
  CHECK(busy.item() < 1);
  CHECK(late.item() == 1);

  adam.step({Var(), scalar(3.0)});
  CHECK(late.item() == doctest::Approx(1 - ScalarAdam().descent(3)).epsilon(1e-12));
}

TEST_CASE("gradients that are themselves parameters are read before any is written") {
  const Var a = parameter(scalar(2.0));
  const Var b = parameter(scalar(8.0));
  Sgd({a, b}, {.rate = 0.5}).step({b, a});
  CHECK(a.item() == -2);
  CHECK(b.item() == 7);
}

TEST_CASE("an optimiser trains the float parameters of a graph") {
  const Var w = parameter(scalar(3.0), "w");
  const Var count = parameter(scalar<std::int64_t>(2), "count");
  const Graph graph = trace([&](const Var& x) { return w * x * cast(count, float64); }, {{"x", float64, {}}});
  Sgd sgd(graph.parameters(), {.rate = 0.5});
  {
    Tape tape;
    tape.backward(graph(scalar(5.0)));
  }
  sgd.step();
  CHECK(graph.parameter("w").item() == -2);
  CHECK(count.item() == 2);
}

TEST_CASE("optimisers refuse bad parameters and options") {
  const Var w = parameter(zeros({2}), "w");
  CHECK(refusal([] { return Sgd(Vars()); }).ends_with("no float parameters to train"));
  CHECK(refusal([&] { return Sgd({w, zeros({2})}); }).ends_with("value 1 was not made by parameter()"));
  CHECK(refusal([] { return Sgd({parameter(zeros({2}, int32))}); }).ends_with("is int32, which has no gradient"));
  CHECK(refusal([&] { return Sgd({w, w}); }).ends_with("is given twice"));
  CHECK(refusal([&] { return Sgd({w}, {.rate = -1}); }).starts_with("optimiser: rate"));
  CHECK(refusal([&] { return Sgd({w}, {.momentum = -1}); }).starts_with("optimiser: momentum"));
  CHECK(refusal([&] { return Adam({w}, {.beta2 = 1}); }).starts_with("optimiser: beta2"));
  CHECK_THROWS_AS(Adam({w}).set_rate(std::numeric_limits<double>::quiet_NaN()), Error);
}

TEST_CASE("a step with a bad gradient changes nothing") {
  const Var a = parameter(scalar(1.0));
  const Var b = parameter(zeros({2}));
  Sgd sgd({a, b}, {.rate = 1, .momentum = 0.5});
  CHECK(refusal([&] { sgd.step({scalar(1.0)}); }).ends_with("expected 2 gradients, but got 1"));
  CHECK(refusal([&] { sgd.step({scalar(1.0), ones({1})}); }).ends_with("its parameter is float32 [2]"));
  CHECK(refusal([&] { sgd.step({scalar(1.0), ones({2}, float64)}); }).starts_with("optimiser: gradient 1 is float64"));

  sgd.step({scalar(1.0), ones({2})});
  CHECK(a.item() == 0);
}

TEST_CASE("a frozen parameter keeps its value and its moments, whatever gradient it is given") {
  for (const bool compiled : {false, true}) {
    const Module model;
    const Linear layer(model, 1, 1, {.initializer = init::constant(1)});
    AdamW adamw(model.trainable());
    Function step = [&](const Var& g) { adamw.step({g, unsqueeze(g, {0})}); };
    if (compiled) step = compile(step);
    step({ones({1})});
    const double weight = model["weight"].item(), bias = model["bias"].item();
    (model / "weight").freeze();
    step({ones({1})});
    CHECK(model["weight"].item() == weight);
    CHECK(model["bias"].item() < bias);
    CHECK(adamw.state().back().item() == 1);
    model.unfreeze();
    step({ones({1})});
    CHECK(model["weight"].item() < weight);
  }
}

TEST_CASE("a step of a user's optimiser that fails changes nothing") {
  struct Summing : Optimizer {
    explicit Summing(const Vars& trained) : Optimizer(trained, 1) {
      for (const Var& entry : trained) totals.push_back(add_state(entry, "total"));
    }
    Var descent(std::size_t index, const Var& gradient, const Var&) override {
      totals[index].assign(totals[index] + gradient);
      return index == 1 ? spoil(totals[index]) : totals[index];
    }
    Vars totals;
    Function spoil = [](const Var& total) { return total; };
  };
  const Vars trained{parameter(scalar(1.0)), parameter(scalar(1.0), "second")}, gradients{scalar(2.0), scalar(3.0)};
  Summing optimizer(trained);
  optimizer.step(gradients);
  optimizer.spoil = [](const Var&) -> Var { throw Error("on purpose"); };
  CHECK(refusal([&] { optimizer.step(gradients); }) == "on purpose");
  optimizer.spoil = [](const Var& total) { return stack({total, total}); };
  CHECK(refusal([&] { optimizer.step(gradients); }).starts_with("optimiser: the step makes parameter \"second\""));
  CHECK(stack({trained[0], trained[1], optimizer.totals[0], optimizer.totals[1]}).to_vector() ==
        std::vector<double>{-1, -2, 2, 3});
}
