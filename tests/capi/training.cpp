// The trainer, beside the C++ one.
#include <cmath>

#include "calls.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

const std::vector<float> kXs = {-2, -1, 0, 1, 2, 3}, kYs = {0, 0, 0, 1, 1, 1};

// The outputs are y = scale * w * x + b, and the sum of its squares.
Graph line(float scale = 1) {
  const Var w = parameter(scalar<float>(0.5), "w"), b = parameter(scalar<float>(-1), "b");
  const auto f = [&](const Var& x) {
    const Var y = scale * w * x + b;
    return Vars{y, sum(y * y) * 2};
  };
  return trace(f, {{"x", float32, {"batch"}}}, {"y", "total"});
}

// A run of three epochs of three steps.
struct Lesson {
  Lesson() {
    REQUIRE(succeeds(spool_options_create(options.out())));
    set("loss", "y").set("standard_loss", "mse").set("epochs", 3).set("batch", 2);
  }

  Lesson& set(const char* name, const char* value) { return done(spool_options_set_string(options, name, value)); }
  Lesson& set(const char* name, int value) { return done(spool_options_set_int(options, name, value)); }
  Lesson& set(const char* name, double value) { return done(spool_options_set_double(options, name, value)); }
  Lesson& done(spool_status status) {
    REQUIRE(succeeds(status));
    return *this;
  }

  Lesson& feed(spool_data_kind kind, const char* target = "target") {
    done(spool_trainer_set_data(trainer, kind, "x", c_floats(kXs, {6})));
    return done(spool_trainer_set_data(trainer, kind, target, c_floats(kYs, {6})));
  }
  Lesson& start(const char* target = "target") {
    return done(spool_trainer_create(graph, options, trainer.out())).feed(SPOOL_TRAINING_DATA, target);
  }

  spool_status train() {
    return spool_trainer_train(
        trainer, [](void* self, const spool_step* step) { return static_cast<Lesson*>(self)->on_step(*step); },
        [](void* self, const spool_epoch* epoch) { return static_cast<Lesson*>(self)->on_epoch(*epoch); }, this);
  }

  std::vector<spool_epoch> history() const {
    std::int64_t count = 0;
    REQUIRE(succeeds(spool_trainer_epoch_count(trainer, &count)));
    std::vector<spool_epoch> epochs;
    const spool_epoch* epoch = nullptr;
    for (std::int64_t i = 0; i < count; ++i) {
      REQUIRE(succeeds(spool_trainer_epoch(trainer, i, &epoch)));
      epochs.push_back(*epoch);
    }
    CHECK(is_invalid(spool_trainer_epoch(trainer, count, &epoch), "is outside a list"));
    return epochs;
  }

  // Trains, and checks that C++ ends in the same state, to the bit.
  void agrees_with(TrainOptions same) {
    REQUIRE(succeeds(train()));
    same.epochs = 3;
    same.batch = 2;
    if (same.loss.empty()) same.loss = "y";
    const Graph model = line();
    Trainer reference(model, same);
    const NamedTensors data = {{"x", tensor(kXs)}, {same.target, tensor(kYs)}};
    reference.train(data, same.validation_graph ? data : NamedTensors());
    CHECK(parameter_in(graph, "w") == model.parameter("w").to_vector<float>());
    CHECK(parameter_in(graph, "b") == model.parameter("b").to_vector<float>());
    const std::vector<spool_epoch> epochs = history();
    REQUIRE(epochs.size() == 3);
    for (std::size_t i = 0; i < epochs.size(); ++i) {
      const EpochRecord& record = reference.history()[i];
      CHECK(epochs[i].epoch == record.epoch);
      CHECK(epochs[i].step == record.step);
      CHECK(epochs[i].loss == record.loss);
      CHECK(std::isnan(epochs[i].validation_loss) == !record.validation_loss);
      if (record.validation_loss) CHECK(epochs[i].validation_loss == *record.validation_loss);
    }
  }

  CGraph graph = c_graph(to_json(line()));
  COptions options;
  CTrainer trainer;
  std::function<std::int32_t(const spool_step&)> on_step = [](const spool_step&) { return 0; };
  std::function<std::int32_t(const spool_epoch&)> on_epoch = [](const spool_epoch&) { return 0; };
};

constexpr StandardLoss kMse = StandardLoss::mean_squared_error;

}  // namespace

TEST_CASE("each option does what it does in C++") {
  Lesson().start().agrees_with({.standard_loss = kMse});
  Lesson().set("seed", 5).set("rate", 0.1).start().agrees_with({.standard_loss = kMse, .rate = 0.1, .seed = 5});
  Lesson().set("target", "label").start("label").agrees_with({.standard_loss = kMse, .target = "label"});
  Lesson().set("train", "w").start().agrees_with({.standard_loss = kMse, .train = {"w"}});
  Lesson().set("train", "w").set("train", "b").start().agrees_with({.standard_loss = kMse});
  Lesson().set("freeze", "w").start().agrees_with({.standard_loss = kMse, .freeze = {"w"}});
  Lesson().set("standard_loss", "mae").start().agrees_with({.standard_loss = StandardLoss::mean_absolute_error});
  Lesson().set("standard_loss", "huber").start().agrees_with({.standard_loss = StandardLoss::huber});
  Lesson()
      .set("standard_loss", "binary-cross-entropy")
      .start()
      .agrees_with({.standard_loss = StandardLoss::binary_cross_entropy});
  Lesson()
      .set("standard_loss", "none")
      .set("loss", "total")
      .set("summed", 1)
      .start()
      .agrees_with({.loss = "total", .summed = true});
  Lesson()
      .set("optimizer", "sgd")
      .set("momentum", 0.5)
      .set("clip_norm", 0.25)
      .start()
      .agrees_with({.standard_loss = kMse, .optimizer = OptimizerKind::sgd, .momentum = 0.5, .clip_norm = 0.25});
  Lesson()
      .set("optimizer", "adamw")
      .set("weight_decay", 0.5)
      .start()
      .agrees_with({.standard_loss = kMse, .optimizer = OptimizerKind::adamw, .weight_decay = 0.5});
  Lesson()
      .set("optimizer", "rmsprop")
      .start()
      .agrees_with({.standard_loss = kMse, .optimizer = OptimizerKind::rmsprop});

  Lesson validated;
  validated.done(spool_options_set_graph(validated.options, "validation_graph", c_graph(to_json(line(2)))));
  validated.start().feed(SPOOL_VALIDATION_DATA).agrees_with({.standard_loss = kMse, .validation_graph = line(2)});
}

TEST_CASE("a trainer lists the data that it needs") {
  const auto needs = [](const spool_options* options, const std::string& json) {
    CTrainer trainer;
    std::int64_t count = 0;
    const spool_port* port = nullptr;
    REQUIRE(succeeds(spool_trainer_create(c_graph(json), options, trainer.out())));
    REQUIRE(succeeds(spool_trainer_input_count(trainer, &count)));
    CHECK(is_invalid(spool_trainer_input(trainer, count, &port), "is outside a list"));
    REQUIRE(succeeds(spool_trainer_input(trainer, count - 1, &port)));
    return fmt::format("{}, the last being {}", count, port_text(*port));
  };
  CHECK(needs(nullptr, kExample) == "1, the last being x 1 [batch=-1, 3]");
  CHECK(needs(Lesson().set("loss", "m").set("standard_loss", "cross-entropy").options, kExample) ==
        "2, the last being target 4 [batch=-1]");
}

TEST_CASE("either callback cancels, and training goes on from there") {
  Lesson lesson;
  std::vector<std::int64_t> steps;
  lesson.on_step = [&](const spool_step& now) {
    CHECK(now.epoch == (now.step + 2) / 3);
    CHECK(now.steps == 9);
    CHECK(now.loss > 0);
    steps.push_back(now.step);
    return now.step == 2;
  };
  lesson.on_epoch = [&](const spool_epoch& epoch) {
    CHECK(lesson.history().back().loss == epoch.loss);
    return epoch.epoch == 2;
  };
  CHECK(gives(lesson.start().train(), SPOOL_CANCELLED, "cancelled"));
  CHECK(steps.size() == 2);
  CHECK(gives(lesson.train(), SPOOL_CANCELLED, "cancelled"));
  CHECK(steps.size() == 6);
  lesson.agrees_with({.standard_loss = kMse});
  CHECK(steps == Int64s{1, 2, 3, 4, 5, 6, 7, 8, 9});
}

TEST_CASE("checkpoints resume exactly") {
  const Scratch folder;
  const std::string asked = (folder / "asked.json").string(), regular = (folder / "regular.json").string();
  Lesson first;
  first.on_step = [&](const spool_step& now) {
    CHECK(fs::exists(regular) == (now.step > 2));
    if (now.step == 4) CHECK(succeeds(spool_trainer_save_checkpoint(first.trainer, asked.c_str())));
    return now.step == 7;
  };
  CHECK(first.set("checkpoint", regular.c_str()).set("checkpoint_every", 2).start().train() == SPOOL_CANCELLED);

  for (const auto& checkpoint : {std::pair{asked, 1u}, {regular, 2u}}) {
    Lesson next;
    REQUIRE(succeeds(spool_trainer_resume(next.start().trainer, checkpoint.first.c_str())));
    CHECK(next.history().size() == checkpoint.second);
    next.agrees_with({.standard_loss = kMse});
  }
  CHECK(is_refused(spool_trainer_resume(Lesson().set("seed", 1).start().trainer, asked.c_str()), "seed"));
  CHECK(is_refused(spool_trainer_resume(first.trainer, (folder / "absent").string().c_str()), "absent"));
}

TEST_CASE("a callback can neither change its trainer nor throw through it") {
  Lesson lesson;
  lesson.on_step = [&](const spool_step&) -> std::int32_t {
    CHECK(is_invalid(lesson.train(), "is training"));
    CHECK(is_invalid(spool_trainer_resume(lesson.trainer, "any"), "is training"));
    CHECK(is_invalid(spool_trainer_set_data(lesson.trainer, SPOOL_TRAINING_DATA, "x", c_zeros({6})), "is training"));
    spool_trainer_free(lesson.trainer);
    CHECK(contains(spool_last_error(), "spool_trainer_free: the trainer is training"));
    throw 1;
  };
  CHECK(is_refused(lesson.start().train(), "unknown type"));
  CHECK(succeeds(spool_trainer_train(lesson.trainer, nullptr, nullptr, nullptr)));
}

TEST_CASE("divergence has a status of its own") {
  Lesson lesson;
  lesson.set("optimizer", "sgd").set("rate", 1e7).start();
  CHECK(gives(lesson.train(), SPOOL_DIVERGED, "is kept"));
  CHECK(std::isfinite(parameter_in(lesson.graph, "w")[0]));
  CHECK(lesson.history().empty());
}

TEST_CASE("bad options and data are refused") {
  Lesson lesson;
  CHECK(is_invalid(spool_options_set_int(lesson.options, "rate", 1), "no int option \"rate\", only: epochs, batch"));
  CHECK(is_invalid(spool_options_set_double(lesson.options, "epochs", 1), "no double option"));
  CHECK(is_invalid(spool_options_set_string(lesson.options, "", ""), "no string option"));
  CHECK(is_invalid(spool_options_set_graph(lesson.options, "loss", lesson.graph), "no graph option"));
  CHECK(is_invalid(spool_options_set_string(lesson.options, "optimizer", "lion"), "only: sgd, adam, adamw, rmsprop"));
  CHECK(is_invalid(spool_options_set_string(lesson.options, "standard_loss", "l2"), "no loss \"l2\""));
  CHECK(
      is_refused(spool_trainer_create(lesson.graph, Lesson().set("rate", -1.0).options, lesson.trainer.out()), "rate"));

  lesson.start("label");
  CHECK(is_refused(lesson.train(), "there is no \"target\""));
  CHECK(is_invalid(spool_trainer_set_data(lesson.trainer, 3, "x", c_zeros({6})), "3 is not a spool_data_kind"));
  lesson.done(spool_trainer_set_data(lesson.trainer, SPOOL_TRAINING_DATA, "target", c_zeros({5})));
  CHECK(is_refused(lesson.train(), "has 5 rows"));
  lesson.feed(SPOOL_TRAINING_DATA).agrees_with({.standard_loss = kMse});
}
