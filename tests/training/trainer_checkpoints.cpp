// Stopping a Trainer, and going on from its checkpoint.
#include "regression.hpp"

namespace spool::testing::regression {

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

TEST_CASE("a checkpoint resumes with itself as the graph") {
  const Graph unbroken = dropout_model(), resumed = load(kFixtures / "checkpoint1.json");
  Trainer(unbroken, kRegression).train(plane(), plane(6));
  Trainer rest(resumed, kRegression);
  rest.resume(kFixtures / "checkpoint1.json");
  rest.train(plane(), plane(6));
  for (const auto& [name, expected] : unbroken.parameters()) CHECK(near(resumed.parameter(name), expected));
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

}  // namespace spool::testing::regression
