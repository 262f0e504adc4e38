// The Trainer, its checkpoints and its minibatches.
#include <barrier>
#include <numeric>
#include <thread>

#include "serialization/scratch.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

using Rows = std::vector<std::int64_t>;

const fs::path kFixtures = SPOOL_TRAINER_FIXTURES;
const TrainOptions kRegression{
    .standard_loss = StandardLoss::mean_squared_error, .rate = 0.05, .epochs = 4, .batch = 4};

// target = 2·x0 - x1 + 1, in numbers that are the same on every machine.
NamedTensors plane(std::int64_t rows = 13) {
  Numbers x, target;
  for (std::int64_t row = 0; row < rows; ++row) {
    const double first = static_cast<double>(row % 5 - 2) / 2, second = static_cast<double>(row % 3 - 1);
    x.insert(x.end(), {first, second});
    target.push_back(2 * first - second + 1);
  }
  return {{"x", tensor(x, {rows, 2})}, {"target", tensor(target)}};
}

Graph dropout_model() { return load(kFixtures / "dropout.json"); }

// `finish` takes x·w + b and the input "target".
Graph linear(
    const Function& finish = [](const Var& y, const Var&) { return y; }, const Size& rows = "batch") {
  const Var w = parameter(numbers({0.5, -0.25}), "w"), b = parameter(number(0), "b");
  return trace([&](const Var& x, const Var& target) { return finish(matmul(x, w) + b, target); },
               {{"x", float64, {rows, 2}}, {"target", float64, {rows}}});
}

Vars values_of(const Graph& graph) {
  Vars values;
  for (const auto& entry : graph.parameters()) values.push_back(entry.second.value().clone());
  return values;
}

TrainOptions with(TrainOptions options, const std::function<void(TrainOptions&)>& change) {
  change(options);
  return options;
}

TrainCallbacks stop_after(int steps) {
  return {.cancelled = [steps]() mutable { return steps-- == 0; }};
}

// Ranks that are threads.
struct Meeting {
  explicit Meeting(int size) : barrier(size), offers(size) {}

  std::barrier<> barrier;
  std::vector<std::vector<Tensor>> offers;
};

class ThreadCluster final : public Cluster {
 public:
  ThreadCluster(Meeting& meeting, int rank) : meeting_(meeting), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(meeting_.offers.size()); }
  void sum(std::span<Tensor> tensors) override {
    meeting_.offers[rank_].clear();
    for (const Tensor& tensor : tensors) meeting_.offers[rank_].push_back(tensor.clone());
    meeting_.barrier.arrive_and_wait();
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      Var total = zeros_like(tensors[i]);
      for (const auto& offer : meeting_.offers) total += offer.at(i);
      tensors[i].copy_from(total.value());
    }
    meeting_.barrier.arrive_and_wait();
  }

 private:
  Meeting& meeting_;
  int rank_;
};

// Gives each rank's error, or nothing.
std::vector<std::string> on_ranks(int size, const TrainOptions& options,
                                  const std::function<void(int, const TrainOptions&)>& body) {
  Meeting meeting(size);
  std::vector<std::string> errors(size);
  std::vector<std::thread> ranks;
  for (int rank = 0; rank < size; ++rank) {
    ranks.emplace_back([&, rank] {
      try {
        body(rank, with(options, [&](auto& own) { own.cluster = std::make_shared<ThreadCluster>(meeting, rank); }));
      } catch (const Error& error) {
        errors[rank] = error.what();
      }
    });
  }
  for (std::thread& rank : ranks) rank.join();
  return errors;
}

}  // namespace

TEST_CASE("minibatches hold every row once, in an order that seed and epoch decide") {
  const auto order = [](std::int64_t batch, std::int64_t seed, std::int64_t epoch) {
    Rows rows;
    for (const Tensor& part : minibatches(50, batch, seed, epoch)) {
      for (const std::int64_t row : part.data<std::int64_t>()) rows.push_back(row);
    }
    return rows;
  };
  Rows sorted(50);
  std::iota(sorted.begin(), sorted.end(), 0);
  const Rows first = order(8, 1, 0);
  CHECK(std::is_permutation(first.begin(), first.end(), sorted.begin(), sorted.end()));
  CHECK(first != sorted);
  CHECK(first == order(1000, 1, 0));
  CHECK(first != order(8, 1, 1));
  CHECK(first != order(8, 2, 0));
  CHECK(order(8, 1, 2) != order(8, 2, 1));
  CHECK(minibatches(50, 8, 1, 0).size() == 7);
  CHECK(minibatches(50, 8, 1, 0).back().size() == 2);
  CHECK(minibatches(0, 8, 1, 0).empty());
  CHECK_REFUSES(minibatches(5, 0, 1, 0), "batch must be at least 1");
}

TEST_CASE("the trainer takes the steps of a loop written by hand") {
  const NamedTensors data = plane();
  const Graph by_hand = dropout_model(), trained = dropout_model();
  const Function schedule = [](const Var& step) { return 1 / (1 + cast(step, float64)); };
  AdamW optimizer(by_hand.parameters(), {.rate = 0.05, .weight_decay = 0.1});
  optimizer.set_schedule(schedule);
  Numbers losses;
  for (std::int64_t epoch = 0; epoch < 4; ++epoch) {
    losses.push_back(0);
    for (const Tensor& rows : minibatches(13, 4, 9, epoch)) {
      Tape tape;
      const Var loss = mean(square(by_hand(gather(data.at("x"), rows)) - gather(data.at("target"), rows)));
      optimizer.step(clip_gradient_norm(tape.gradient(loss, optimizer.parameters()), 1));
      losses.back() += loss.item() * static_cast<double>(rows.size()) / 13;
    }
  }

  Trainer trainer(trained, with(kRegression, [&](TrainOptions& options) {
                    options.optimizer = OptimizerKind::adamw;
                    options.schedule = schedule;
                    options.weight_decay = 0.1;
                    options.clip_norm = 1;
                    options.seed = 9;
                  }));
  std::vector<TrainProgress> steps;
  // Validation must not advance the key.
  CHECK(trainer.train(data, plane(6), {.on_step = [&](const TrainProgress& now) { steps.push_back(now); }}));
  CHECK(all_near(values_of(trained), values_of(by_hand)));
  CHECK(trained.parameter("key").item() == 7 + 16);
  REQUIRE(trainer.history().size() == 4);
  for (const EpochRecord& record : trainer.history()) CHECK(near(number(record.loss), losses.at(record.epoch - 1)));
  REQUIRE(steps.size() == 16);
  CHECK(Rows{steps[4].epoch, steps[4].step, steps[4].steps} == Rows{2, 5, 16});
}

TEST_CASE("each standard loss is the function of its name") {
  const auto check = [](StandardLoss kind, const Graph& graph, const Tensor& target, const Function& loss) {
    const Tensor x = plane(4).at("x");
    const double expected = loss(graph(x, zeros({4}, float64)), target).item();
    Trainer trainer(graph, {.standard_loss = kind, .target = "label", .epochs = 2});
    CHECK(trainer.inputs().size() == 2);
    trainer.train({{"x", x}, {"label", target}});
    CHECK(near(number(trainer.history()[0].loss), expected));
    CHECK(trainer.history()[1].loss < expected);
  };
  const Tensor target = tensor({1.0, 0.0, 1.0, 0.75});
  check(StandardLoss::mean_absolute_error, linear(), target,
        [](const Var& y, const Var& t) { return mean_absolute_error(y, t); });
  check(StandardLoss::huber, linear(), target, [](const Var& y, const Var& t) { return huber_loss(y, t); });
  check(StandardLoss::binary_cross_entropy, linear(), target,
        [](const Var& y, const Var& t) { return binary_cross_entropy(y, t); });
  check(StandardLoss::cross_entropy, linear([](const Var& y, const Var&) {
          return stack({y, -y}, 1);
        }),
        tensor({0, 1, 1, 0}), [](const Var& y, const Var& t) { return cross_entropy(y, t); });
}

TEST_CASE("parameters are chosen by name, and only those that change are saved") {
  const Scratch scratch;
  const Graph graph = dropout_model();
  Trainer trainer(graph, with(kRegression, [](auto& options) { options.freeze = {"w*"}; }));
  trainer.train(plane());
  CHECK(near(graph.parameter("w"), numbers({0.5, -0.25}), 0));
  CHECK(graph.parameter("b").item() > 0.3);
  trainer.save_changed(scratch / "changed.safetensors");
  const NamedTensors changed = load_tensors(scratch / "changed.safetensors");
  CHECK(changed.size() == 2);
  CHECK(all_near({changed.at("b"), changed.at("key")}, {graph.parameter("b"), graph.parameter("key")}, 0));

  CHECK_REFUSES(Trainer(graph, {.train = {"v"}}), "no parameter \"v\"");
  CHECK_REFUSES(Trainer(graph, {.train = {"key"}}), "cannot train \"key\"");
  CHECK_REFUSES(Trainer(graph, {.train = {"w"}, .freeze = {"*"}}), "left to train");

  // Weight decay would move a parameter that the graph itself holds still.
  const Var still = parameter(number(1), "still");
  const Graph held = linear([&](const Var& y, const Var&) { return y * stop_gradient(still); });
  Trainer(held, with(kRegression, [](auto& options) { options.optimizer = OptimizerKind::adamw; })).train(plane());
  CHECK(still.item() == 1);
}

TEST_CASE("a validation graph takes the trained parameters by name") {
  const Graph graph = dropout_model();
  Trainer trainer(graph, with(kRegression, [](auto& options) { options.validation_graph = linear(); }));
  const NamedTensors data = plane(6);
  trainer.train(plane(), data);
  const Var y = matmul(data.at("x"), graph.parameter("w")) + graph.parameter("b");
  CHECK(near(mean(square(y - data.at("target"))), trainer.history().back().validation_loss.value()));
}

TEST_CASE("the trainer refuses options and data that do not fit") {
  const Graph graph = dropout_model();
  CHECK_REFUSES(Trainer(graph, {.loss = "mixd"}), "no value \"mixd\"", "mixed");
  CHECK_REFUSES(Trainer(graph, {.loss = "next_key"}), "int64");
  CHECK_REFUSES(Trainer(graph, {.standard_loss = StandardLoss::cross_entropy}), "[batch, classes");
  CHECK_REFUSES(Trainer(graph, {.momentum = 0.9}), "momentum is for");
  CHECK_REFUSES(Trainer(graph, {.batch = -1}), "batch");

  Trainer trainer(graph, kRegression);
  const Tensor x = plane().at("x"), target = plane().at("target");
  CHECK_REFUSES(trainer.train({{"x", x}}), "the training data", "no \"target\"");
  CHECK_REFUSES(trainer.train({{"x", target}, {"target", target}}), "\"x\" must feed float64[batch, 2]");
  CHECK_REFUSES(trainer.train(plane(), {{"x", x}, {"target", zeros({3})}}), "the validation data", "3 rows", "13");
  CHECK_REFUSES(trainer.train(plane(0)), "no rows");
}

TEST_CASE("a graph with a fixed batch size trains like one with a named size") {
  const Function same = [](const Var& y, const Var&) { return y; };
  const Graph fixed = linear(same, 4), named = linear();
  Trainer trainer(fixed, with(kRegression, [](auto& options) { options.batch = 0; }));
  CHECK_REFUSES(trainer.train(plane(13)), "13 rows", "batches of 4");
  trainer.train(plane(12));
  Trainer(named, kRegression).train(plane(12));
  CHECK(all_near(values_of(fixed), values_of(named)));
  CHECK_REFUSES(Trainer(linear(same, 3), kRegression), "batches of 3");
}

TEST_CASE_FIXTURE(Scratch, "a run that is cancelled and resumed ends exactly like an unbroken one") {
  for (const auto kind : {OptimizerKind::sgd, OptimizerKind::adam, OptimizerKind::adamw, OptimizerKind::rmsprop}) {
    TrainOptions options = kRegression;
    options.optimizer = kind;
    options.momentum = kind == OptimizerKind::sgd || kind == OptimizerKind::rmsprop ? 0.5 : 0;
    options.checkpoint = *this / "unbroken.json";
    Trainer(dropout_model(), options).train(plane(), plane(6));

    options.checkpoint = *this / "broken.json";
    CHECK_FALSE(Trainer(dropout_model(), options).train(plane(), plane(6), stop_after(0)));
    for (const int steps : {3, 1, 6, 100}) {
      Trainer trainer(dropout_model(), options);
      trainer.resume(options.checkpoint);
      CHECK(trainer.train(plane(), plane(6), stop_after(steps)) == (steps == 100));
    }
    CHECK(contents(*this / "broken.json") == contents(*this / "unbroken.json"));
  }
}

TEST_CASE("a version 1 checkpoint still resumes") {
  const Graph unbroken = dropout_model(), resumed = dropout_model();
  Trainer whole(unbroken, kRegression), rest(resumed, kRegression);
  whole.train(plane(), plane(6));
  rest.resume(kFixtures / "checkpoint1.json");
  Rows steps;
  rest.train(plane(), plane(6), {.on_step = [&](const TrainProgress& now) { steps.push_back(now.step); }});
  CHECK(steps.at(0) == 7);
  CHECK(all_near(values_of(resumed), values_of(unbroken)));
  for (std::size_t epoch = 0; epoch < 4; ++epoch) {
    CHECK(near(number(rest.history().at(epoch).loss), whole.history().at(epoch).loss));
  }
}

TEST_CASE_FIXTURE(Scratch, "resuming with anything else is refused, and changes nothing") {
  const fs::path checkpoint = kFixtures / "checkpoint1.json";
  const Graph graph = dropout_model();
  const auto resume = [&](const std::function<void(TrainOptions&)>& change) {
    Trainer(graph, with(kRegression, change)).resume(checkpoint);
  };
  CHECK_REFUSES(resume([](auto& options) { options.batch = 5; }), "batch was 4, and is now 5");
  CHECK_REFUSES(resume([](auto& options) { options.seed = 1; }), "seed was 0");
  CHECK_REFUSES(resume([](auto& options) { options.rate = 1; }), "rate was 0.05");
  CHECK_REFUSES(resume([](auto& options) { options.freeze = {"b"}; }), "trained was b, w, and is now w");
  CHECK_REFUSES(resume([](auto& options) { options.optimizer = OptimizerKind::adamw; }), "optimizer was adam");
  CHECK_REFUSES(Trainer(linear(), kRegression).resume(checkpoint), "another graph");

  Trainer trainer(graph, kRegression);
  const auto resume_edited = [&](const std::string& old, const std::string& replacement) {
    trainer.resume(write("edited.json", replaced(contents(checkpoint), old, replacement)));
  };
  CHECK_REFUSES(trainer.resume(kFixtures / "dropout.json"), "not a checkpoint");
  CHECK_REFUSES(resume_edited(R"({"version": 1)", R"({"version": 2)"), "checkpoint has version 2");
  CHECK_REFUSES(resume_edited(R"("step": 6)", R"("step": -6)"), "\"step\" is -6");
  CHECK(all_near(values_of(graph), values_of(dropout_model()), 0));

  trainer.resume(checkpoint);
  NamedTensors other = plane();
  other.at("target").edit<double>()[12] += 1;
  CHECK_REFUSES(trainer.train(other, plane(6)), "other training data");
  CHECK_REFUSES(trainer.train(plane()), "other validation data", "now none");
  resume_edited(R"("step": 6)", R"("step": 60)");
  CHECK_REFUSES(trainer.train(plane(), plane(6)), "damaged");

  Trainer shorter(graph, with(kRegression, [](auto& options) { options.epochs = 1; }));
  shorter.resume(checkpoint);
  CHECK_REFUSES(shorter.train(plane(), plane(6)), "past the end of epoch 1");
}

TEST_CASE_FIXTURE(Scratch, "a loss that turns NaN names its operator, and the last good state is kept") {
  // Each step takes 1 from w, so the logarithm is first given a negative number after `good` + 1 steps.
  for (const int good : {0, 3, 4, 64, 69}) {
    const Var w = parameter(number(good + 0.5), "w");
    const Graph graph = trace([&](const Var& x) { return w + 0 * x * log(w); }, {{"x", float64, {"batch"}}});
    const TrainOptions options{
        .optimizer = OptimizerKind::sgd, .rate = 1, .epochs = 100, .batch = 2, .checkpoint = *this / "kept.json"};
    Trainer trainer(graph, options);
    CHECK_REFUSES(trainer.train({{"x", ones({8}, float64)}}), fmt::format("at step {},", good + 2), "the loss is NaN",
                  "Log", fmt::format("after step {} is kept", good));
    CHECK(w.item() == 0.5);
    CHECK(load(options.checkpoint).parameter("w").item() == 0.5);
    CHECK(std::ssize(trainer.history()) == good / 4);
  }
}

TEST_CASE("gradients, parameters and validation losses that are not finite stop training too") {
  const Var w = parameter(number(0), "w");
  const NamedTensors data{{"x", tensor({4.0})}};
  const std::vector<Port> inputs{{"x", float64, {"batch"}}};
  const Graph steep = trace([&](const Var& x) { return x * sqrt(w); }, inputs);
  CHECK_THROWS_AS(Trainer(steep).train(data), Diverged);
  CHECK_REFUSES(Trainer(steep).train(data), "a gradient is not finite", "Sqrt");

  const Graph straight = trace([&](const Var& x) { return w * sqrt(x); }, inputs);
  CHECK_REFUSES(Trainer(straight, {.optimizer = OptimizerKind::sgd, .rate = 1e308, .epochs = 1}).train(data),
                "after step 1", "parameter \"w\" is not finite");
  CHECK_REFUSES(Trainer(straight).train(data, {{"x", tensor({-1.0})}}), "the validation loss is NaN", "Sqrt");
  const NamedTensors far{{"x", tensor({4.0})}, {"target", tensor({1e200})}};
  CHECK_REFUSES(Trainer(straight, kRegression).train(far), "the loss on \"output\": Square", "at element 0;");
  CHECK(w.item() == 0);
}

TEST_CASE("several ranks train like one process") {
  // The last batch has one row, so all ranks but the first are idle in it.
  const auto model = [](bool summed) {
    const Var calls = parameter(scalar<std::int64_t>(0), "calls"), average = parameter(number(0), "average");
    return linear([&](const Var& y, const Var& target) {
      calls.assign(calls + 1);
      average.assign(0.5 * average + 0.5 * mean(y));
      return summed ? sum(square(y - target)) : mean(square(y - target));
    });
  };
  const TrainOptions options{.optimizer = OptimizerKind::sgd, .rate = 0.02, .momentum = 0.5, .epochs = 3, .batch = 5};
  for (const bool summed : {false, true}) {
    const Graph alone = model(summed);
    Trainer reference(alone, options);
    reference.train(plane(11), plane(6));
    for (const int size : {2, 3}) {
      std::vector<Vars> values(size);
      std::vector<EpochRecord> last(size);
      const auto errors = on_ranks(size, options, [&](int rank, const TrainOptions& own) {
        const Graph graph = model(summed);
        Trainer trainer(graph, own);
        trainer.train(plane(11), plane(6));
        values[rank] = values_of(graph);
        last[rank] = trainer.history().back();
      });
      REQUIRE(errors == std::vector<std::string>(size));
      CHECK(all_near(values[0], values_of(alone)));
      CHECK(all_near(values.back(), values[0], 0));
      CHECK(near(number(last[1].loss), reference.history().back().loss));
      CHECK(near(number(last[1].validation_loss.value()), reference.history().back().validation_loss.value()));
    }
  }
}

TEST_CASE_FIXTURE(Scratch, "ranks stop together, and only the first writes files") {
  bool finished[2] = {true, true};
  on_ranks(2, kRegression, [&](int rank, TrainOptions own) {
    own.checkpoint = *this / fmt::format("rank{}.json", rank);
    finished[rank] = Trainer(dropout_model(), own).train(plane(), {}, stop_after(rank == 1 ? 3 : 100));
  });
  CHECK_FALSE((finished[0] || finished[1]));
  CHECK(names() == std::set<std::string>{"rank0.json"});
  CHECK(load(*this / "rank0.json").parameter("key").item() == 7 + 3);

  const auto other_data = [](int rank, const TrainOptions& own) { Trainer(linear(), own).train(plane(12 + rank)); };
  for (const std::string& error : on_ranks(2, kRegression, other_data))
    CHECK(contains(error, "do not all have the same"));

  const auto one_bad_row = [](int, const TrainOptions& own) {
    NamedTensors data = plane();
    data.at("x").edit<double>()[5] = NAN;
    Trainer(linear(), own).train(data);
  };
  for (const std::string& error : on_ranks(2, kRegression, one_bad_row)) CHECK(contains(error, "NaN: MatMul"));

  const auto one_bad_label = [](int, const TrainOptions& own) {
    const Graph scores = linear([](const Var& y, const Var&) { return stack({y, -y}, 1); });
    Trainer(scores, own).train({{"x", plane(2).at("x")}, {"target", tensor({0, 5})}});
  };
  const auto errors = on_ranks(2, {.standard_loss = StandardLoss::cross_entropy}, one_bad_label);
  CHECK(contains(errors[0] + errors[1], "another process failed"));
  CHECK(contains(errors[0] + errors[1], "SoftmaxCrossEntropyLoss"));
}
