// Layers, optimisers, the trainer and the solvers on a device, against the same on the CPU.
#include "every_layer.hpp"
#include "fake.hpp"
#include "serialization/scratch.hpp"

namespace spool::testing {
namespace {

std::unique_ptr<Optimizer> optimizer_of_kind(int kind, const Vars& trained) {
  switch (kind) {
    case 0: return std::make_unique<Sgd>(trained, SgdOptions{.momentum = 0.9});
    case 1: return std::make_unique<Adam>(trained);
    case 2: return std::make_unique<AdamW>(trained);
    default: return std::make_unique<RmsProp>(trained, RmsPropOptions{.momentum = 0.5});
  }
}

// A model with dropout and unnamed parameters, which its two graphs number differently.
struct TrainerCase {
  TrainerCase() {
    const Var weights = parameter(noise(1, {3, 6})), out = parameter(noise(2, {6}));
    const Var key = parameter(scalar<std::int64_t>(3));
    const std::vector<Port> ports = {{"x", float64, {"batch", 3}}, {"scale", float64, {6}}};
    const auto training = [&](const Var& x, const Var& scale) {
      const Var keys = split_key(key);
      key.assign(keys[0]);
      return matmul(dropout(tanh(matmul(x, weights)) * scale, keys[1], 0.2), out);
    };
    graph = trace(training, ports);
    options.validation_graph =
        trace([&](const Var& x, const Var& scale) { return matmul(tanh(matmul(x, weights)) * scale, out); }, ports);
  }

  Vars values() const { return listed(graph->parameters()); }

  std::optional<Graph> graph;
  TrainOptions options{
      .standard_loss = StandardLoss::mean_squared_error, .rate = 0.05, .clip_norm = 1, .epochs = 3, .batch = 4};
  NamedTensors data = {{"x", noise(4, {13, 3}).value()},
                       {"scale", noise(5, {6}).value()},
                       {"target", sum(noise(4, {13, 3}), 1).value()}};
};

// Two processes, of which the other always has what this one has.
struct MirrorCluster final : Cluster {
  int rank() const override { return 0; }
  int size() const override { return 2; }
  void sum(std::span<Tensor> tensors) override {
    for (Tensor& part : tensors) {
      if (part.dtype() != float64) continue;
      for (double& element : part.edit<double>()) element *= 2;
    }
  }
};

}  // namespace

TEST_CASE_FIXTURE(FakeDevices, "every layer trains on a device as on the CPU, eagerly and compiled") {
  const Var tokens = tensor<std::int64_t>({1, 2, 0, 4, 3, 1}, {2, 3}), labels = tensor<std::int64_t>({2, 0});
  const auto trained = [&](Device device, bool compiled) {
    const EveryLayer network(device);
    Sgd sgd(network.model.trainable(), {.rate = 0.1});
    Function step = [&](const Var& x, const Var& y) {
      Tape tape;
      tape.backward(network.loss(x, y));
      sgd.step();
    };
    if (compiled) step = compile(step);
    const Vars batch = {tokens.to(device), labels.to(device)};
    step(batch);
    traffic();
    step(batch);
    CHECK(traffic().waits == (compiled ? 1 : 0));
    network.model.eval();
    Vars values = listed(network.model.parameters());
    values.push_back(network.loss(batch[0], batch[1]));
    for (const Var& value : values) CHECK(value.device() == device);
    return values;
  };
  const Vars expected = trained(cpu, false);
  CHECK(all_near(trained(gpu, false), expected, 1e-10));
  CHECK(all_near(trained(gpu, true), expected, 1e-10));
}

TEST_CASE_FIXTURE(FakeDevices, "a snapshot restores a model on any device") {
  const Module there({.seed = 1, .device = gpu}), here({.seed = 2}), again({.seed = 3, .device = other});
  for (const Module& model : {there, here, again}) Linear(model / "layer", 3, 2);
  const auto snapshot = there.snapshot();
  there.parameter("layer.weight").assign(zeros({3, 2}));
  here.restore(snapshot);
  again.restore(here.snapshot());
  CHECK(near(again.parameter("layer.weight"), snapshot.at("layer.weight")));
  CHECK(sum(abs(here.parameter("layer.weight"))).item() > 0);
  CHECK((here.parameter("layer.weight").device() == cpu && again.parameter("layer.weight").device() == other));
}

TEST_CASE_FIXTURE(FakeDevices, "an optimiser keeps its state beside its parameters") {
  for (int kind = 0; kind < 4; ++kind) {
    const auto trained = [&](Device first, Device second, bool compiled) {
      const Var weights = parameter(noise(1, {4}).to(first)), scale = parameter(number(0.5).to(second));
      const std::unique_ptr<Optimizer> optimizer = optimizer_of_kind(kind, {weights, scale});
      optimizer->set_schedule(warm_up(2, cosine_decay(5)));
      Function step = [&] {
        Tape tape;
        tape.backward(sum(square(weights * scale - 1)));
        optimizer->step(clip_gradient_values(optimizer->take_gradients(), 0.5));
      };
      if (compiled) step = compile(step);
      for (int round = 0; round < 4; ++round) {
        if (round == 2) optimizer->set_rate(0.02);
        traffic();
        step(Vars());
        const Traffic spent = traffic();
        if (first != second || round == 0) continue;
        CHECK(spent.waits == (compiled ? 1 : 0));
        if (compiled) CHECK(spent.uploads + spent.recordings == 0);
      }
      Vars values = optimizer->state();
      for (const Var& state : values) CHECK((first != second || state.device() == first));
      values.insert(values.end(), {weights, scale});
      return values;
    };
    INFO("kind ", kind);
    const Vars expected = trained(cpu, cpu, false);
    for (const bool compiled : {false, true}) {
      CHECK(all_near(trained(gpu, gpu, compiled), expected));
      CHECK(all_near(trained(gpu, cpu, compiled), expected));
    }
  }
}

TEST_CASE_FIXTURE(FakeDevices, "a trainer on a device leaves its result in the given graph") {
  for (const bool in_cluster : {false, true}) {
    TrainerCase here, there;
    if (in_cluster) here.options.cluster = there.options.cluster = std::make_shared<MirrorCluster>();
    there.options.device = gpu;
    std::vector<Vars> epochs;
    Trainer expected(*here.graph, here.options), actual(*there.graph, there.options);
    const auto note = [&](const EpochRecord&) { epochs.push_back(listed(here.graph->to(cpu).parameters())); };
    expected.train(here.data, here.data, {.on_epoch = note});
    const auto compare = [&](const EpochRecord& record) {
      CHECK(all_near(there.values(), epochs[record.epoch - 1], 1e-10));
      CHECK(*record.validation_loss == doctest::Approx(*expected.history()[record.epoch - 1].validation_loss));
    };
    traffic();
    CHECK(actual.train(there.data, there.data, {.on_epoch = compare}));
    CHECK(traffic().replays == 3 * (2 * 4 + 4));
    for (const Var& value : there.values()) CHECK(value.device() == cpu);
  }
}

TEST_CASE_FIXTURE(FakeDevices, "adapters accumulate padded batches on a device") {
  const Var tokens = cast((noise(2, {9, 4}) + 0.5) * 5, int64);
  const auto merged = [&](Device home, Device device) {
    const Var table = parameter(noise(1, {5, 3}).to(home), "table");
    const auto logits = [&](const Var& ids) { return matmul(gather(table, ids), transpose(table)); };
    const Lora lora(trace(logits, {{"tokens", int64, {"batch", "tokens"}}}), {.matrices = {"table"}, .rank = 2});
    Trainer(lora,
            {.standard_loss = StandardLoss::next_token, .epochs = 2, .batch = 2, .device = device, .accumulate = 3})
        .train({{"tokens", tokens.value()}, {"target", where(tokens == 0, -100, tokens).value()}});
    lora.merge();
    return table.to(cpu);
  };
  for (const Device home : {cpu, gpu}) CHECK(near(merged(home, gpu), merged(cpu, cpu), 1e-10));
}

TEST_CASE_FIXTURE(FakeDevices, "a checkpoint resumes on another device") {
  TrainerCase whole;
  Trainer(*whole.graph, whole.options).train(whole.data);
  for (const std::vector<Device>& route : {std::vector{gpu, cpu}, {cpu, gpu}, {gpu, other}}) {
    const Scratch scratch;
    TrainerCase first, second;
    first.options.checkpoint = scratch / "run.json";
    first.options.device = route[0];
    int steps = 0;
    CHECK(!Trainer(*first.graph, first.options).train(first.data, {}, {.cancelled = [&] { return ++steps > 6; }}));

    // This graph and its data are on the device already.
    second.graph = second.graph->to(route[1]);
    second.options.validation_graph.reset();
    for (auto& entry : second.data) entry.second = entry.second.to(route[1]);
    Trainer trainer(*second.graph, second.options);
    trainer.resume(scratch / "run.json");
    CHECK(all_near(second.values(), first.values(), 0));
    CHECK(trainer.train(second.data));
    CHECK(all_near(second.values(), whole.values(), 1e-10));
  }
}

TEST_CASE_FIXTURE(FakeDevices, "a trainer that diverges on a device names the operator and keeps a finite state") {
  const auto diverged = [&](Device device) {
    const Var weights = parameter(numbers({1, 1}), "w");
    const Graph graph = trace([&](const Var& x) { return sqrt(matmul(x, weights)); }, {{"x", float64, {"batch", 2}}});
    Trainer trainer(graph, {.optimizer = OptimizerKind::sgd, .rate = 0.3, .epochs = 50, .device = device});
    CHECK_REFUSES(trainer.train({{"x", ones({4, 2}, float64)}}), "Sqrt", "is kept");
    return weights.value();
  };
  CHECK(near(diverged(gpu), diverged(cpu)));
  CHECK(diverged(gpu).at({0}) < 1);
}

TEST_CASE_FIXTURE(FakeDevices, "solvers fit parameters to data on a device") {
  const Var times = (noise(1, {20}) + 0.5).to(gpu), measured = 2 * exp(-1.5 * times);
  for (const Device home : {cpu, gpu}) {
    for (const bool reads_values : {false, true}) {
      const Var height = parameter(number(1).to(home)), rate = parameter(number(1).to(home));
      const auto residuals = [&] {
        if (reads_values) rate.item();
        return height * exp(-rate * times) - measured;
      };
      CHECK(least_squares(residuals, {height, rate}).converged());
      CHECK(all_near({height, rate}, {number(2), number(1.5)}, 1e-6));
      height.assign(number(1));
      lbfgs([&] { return sum(square(residuals())); }, {height, rate});
      CHECK(all_near({height, rate}, {number(2), number(1.5)}, 1e-4));
      CHECK(height.device() == home);
    }
  }
}

}  // namespace spool::testing
