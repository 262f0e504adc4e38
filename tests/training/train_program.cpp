// spool train, as a shell runs it.
#ifdef SPOOL_TRAIN_PROGRAM

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "layered.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

// A folder with a network that has dropout and a side file, and data for it.
class TrainShell : public Scratch {
 public:
  TrainShell() {
    const Var first = parameter(noise(1, {3, 400}), "first"), second = parameter(noise(2, {400}) / 20, "second");
    const Var key = parameter(scalar<std::int64_t>(3), "key");
    const auto network = [&](const Var& x) {
      const Var keys = split_key(key);
      key.assign(keys[0]);
      return matmul(dropout(tanh(matmul(x, first)), keys[1], 0.2), second);
    };
    save(trace(network, {{"x", float64, {"batch", 3}}}, {"y"}), *this / "net.json");

    const Var x = noise(4, {21, 3}), target = sum(x, 1);
    save_tensors({{"features", x.value()}, {"target", target.value()}}, *this / "data.npz");
    std::string csv = "note,x_10,x_1,x_2,target\n";
    for (std::int64_t row = 0; row < 21; ++row) {
      const Numbers cells = x[row].to_vector();
      csv += fmt::format("text,{},{},{},{}\n", cells[2], cells[0], cells[1], target[row].item());
    }
    write("data.csv", csv);
  }

  pid_t start(const std::string& words, const std::string& command = "train") const {
    const std::string line = fmt::format("cd '{}' && exec '{}' {} {} --threads 1 >out 2>errors", path().string(),
                                         SPOOL_TRAIN_PROGRAM, command, words);
    const pid_t child = fork();
    if (child == 0) _exit(execl("/bin/sh", "sh", "-c", line.c_str(), nullptr));
    REQUIRE(child > 0);
    return child;
  }

  // The exit status, or minus the signal that ended it.
  static int wait_for(pid_t child) {
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }

  void train(const std::string& words) const {
    const int status = wait_for(start(words));
    INFO(words, ": ", file("errors"));
    REQUIRE(status == 0);
  }

  void check_fails(const std::string& words, int status, const std::vector<std::string>& phrases) const {
    INFO(words);
    CHECK(wait_for(start(words)) == status);
    CHECK(file("out") == "");
    for (const std::string& phrase : phrases) CHECK(contains(file("errors"), phrase));
  }

  // Sends a signal to an endless run, once `ready` holds.
  int stop(const std::string& words, int signal, const std::function<bool()>& ready) const {
    const pid_t child = start(words + " --epochs 1000000000");
    while (!ready()) {
      if (waitpid(child, nullptr, WNOHANG) != 0) FAIL("the run has ended: ", file("errors"));
      usleep(500);
    }
    kill(child, signal);
    return wait_for(child);
  }

  std::int64_t saved_step() const {
    const std::string text = file("broken.checkpoint.json"), key = "\"step\": ";
    return text.empty() ? 0 : std::stoll(text.substr(text.find(key) + key.size()));
  }

  // Finishes the broken run, and compares it with one that nothing stopped.
  void check_resumes_exactly(const std::string& words) const {
    const std::string rest = fmt::format("{} --single-file --epochs {}", words, saved_step() / kStepsPerEpoch + 3);
    train(rest + " -o broken.json --log broken.csv --resume");
    const std::string summary = file("out");
    CHECK(file("errors").find("from the beginning") == std::string::npos);
    train(rest + " -o whole.json --log whole.csv");
    CHECK(file("out") == summary);
    CHECK(file("broken.csv") == file("whole.csv"));
    CHECK((file("broken.json") == file("whole.json")));
  }

  std::string file(const std::string& name) const { return contents(*this / name); }

  static constexpr std::int64_t kStepsPerEpoch = 6;
  const std::string run = "net.json --data data.csv --standard-loss mse --batch 4 --validation data.csv";
};

}  // namespace

TEST_CASE_FIXTURE(TrainShell, "train writes adapters alone, and merged") {
  const std::string words = run + " --lora 'fir*' --lora-rank 2 --lora-alpha 4 --accumulate 2 --epochs 2";
  train(words + " --weights adapters.safetensors");
  train(words + " --checkpoint adapters.checkpoint.json --resume -o merged.json");
  const Graph graph = load(*this / "net.json"), merged = load(*this / "merged.json");
  const NamedTensors adapters = load_tensors(*this / "adapters.safetensors");
  const Var change = 2 * transpose(matmul(adapters.at("first.lora_B.weight"), adapters.at("first.lora_A.weight")));
  CHECK(norm(change).item() > 0);
  CHECK(adapters.at("lora_alpha").item() == 4);
  CHECK(near(merged.parameter("first"), graph.parameter("first") + change));
  CHECK(near(merged.parameter("second"), graph.parameter("second"), 0));
  check_fails(run + " --lora second -o out.json", 1, {"names no float matrix"});
}

TEST_CASE_FIXTURE(TrainShell, "train does what the Trainer does, from any form of data") {
  const Graph graph = load(*this / "net.json");
  NamedTensors data = load_tensors(*this / "data.npz");
  data["x"] = data.at("features");
  Trainer trainer(graph, {.standard_loss = StandardLoss::huber,
                          .freeze = {"first"},
                          .optimizer = OptimizerKind::sgd,
                          .rate = 0.02,
                          .momentum = 0.5,
                          .clip_norm = 0.5,
                          .epochs = 3,
                          .batch = 8,
                          .seed = 5});
  trainer.train(data);

  write("upper.csv", replaced(file("data.csv"), "x_10,x_1,x_2,target", "X_10,X_1,X_2,TARGET"));
  write("archive", file("data.npz"));
  for (const std::string source :
       {"data.csv", "upper.csv", "upper.csv --column x=x_1:x_2,x_10", "archive --column x=features",
        "data.csv --column x=x_1:x_2,x_10", "data.npz --column x=features --loss y --target target"}) {
    train(
        "net.json -o out.json --standard-loss huber --freeze first --optimizer sgd --rate 0.02 --momentum 0.5 "
        "--clip-norm 0.5 --epochs 3 --batch 8 --seed 5 --weights w.npz --log log.csv --plot loss.svg --data " +
        source);
    CHECK((to_json(load(*this / "out.json")) == to_json(graph)));
    CHECK(file("out") == fmt::format("{{\"epochs\": 3, \"steps\": 9, \"loss\": {}}}\n", trainer.history()[2].loss));
  }
  CHECK(load_tensors(*this / "w.npz").size() == 2);
  CHECK(Table::load(*this / "log.csv").column("step").to_vector() == Numbers{3, 6, 9});
  CHECK(contains(file("loss.svg"), "<svg"));
}

TEST_CASE_FIXTURE(TrainShell, "train reads its data from a pipe") {
  const std::string words = "net.json --standard-loss mse --epochs 1 --single-file --quiet";
  train(words + " --data data.csv -o from_file.json");
  const std::string line =
      fmt::format("cd '{}' && cat data.csv | '{}' train {} --threads 1 --data /dev/stdin -o from_pipe.json >out",
                  path().string(), SPOOL_TRAIN_PROGRAM, words);
  REQUIRE(std::system(line.c_str()) == 0);
  CHECK((file("from_pipe.json") == file("from_file.json")));
}

TEST_CASE_FIXTURE(TrainShell, "a run that is killed and resumed ends bit for bit like an unbroken one") {
  // With a checkpoint at every step, most kills come in the middle of a save.
  for (int kills = 0; kills < 4; ++kills) {
    const std::int64_t before = saved_step();
    CHECK(stop(run + " -o broken.json --log broken.csv --resume --checkpoint-every 1", SIGKILL,
               [&] { return saved_step() >= before + 4; }) == -SIGKILL);
  }
  check_resumes_exactly(run);
}

TEST_CASE_FIXTURE(TrainShell, "Ctrl-C saves a checkpoint") {
  CHECK(stop(run + " -o broken.json --log broken.csv", SIGINT, [&] { return !file("broken.csv").empty(); }) == 1);
  CHECK(contains(file("errors"), "interrupted"));
  CHECK(saved_step() > 0);
  CHECK_FALSE(names().contains("broken.json"));

  const std::string log = file("broken.csv"), resumed = " -o broken.json --log broken.csv --resume";
  check_fails(run + resumed + " --seed 1", 1, {"seed was 0, and is now 1"});
  write("less.csv", "x0,x1,x2,target\n1,2,3,4\n");
  check_fails(replaced(run, "data.csv", "less.csv") + resumed, 1, {"other training data", "21 rows"});
  CHECK(file("broken.csv") == log);
  check_resumes_exactly(run);
}

TEST_CASE_FIXTURE(TrainShell, "train stops at a NaN, names its place and keeps the last good state") {
  const Var w = parameter(number(2.5), "w");
  save(trace([&](const Var& target) { return w + 0 * target * sqrt(w); }, {{"target", float64, {"n"}}}),
       *this / "root.json");
  check_fails("root.json --data data.npz --optimizer sgd --rate 1 -o out.json", 1, {"at step 4", "NaN", "Sqrt"});
  CHECK(near(load(*this / "out.json").parameter("w"), 0.5));
  CHECK(near(load(*this / "out.checkpoint.json").parameter("w"), 0.5));
}

TEST_CASE_FIXTURE(TrainShell, "train names what is wrong with its data") {
  const auto check_table = [&](const std::string& csv, const std::vector<std::string>& phrases) {
    write("bad.csv", csv);
    check_fails("net.json --standard-loss mse --data bad.csv -o out.json", 1, phrases);
  };
  check_table("x0,x1,x2,goal\n1,2,3,4\n", {"bad.csv", "line 1", "\"target\""});
  check_table("x0,x1,x2,target\n1,2,3,4\n1,two,3,4\n", {"bad.csv", "line 3", "\"x1\"", "two"});
  check_table("x0,x1,x2,target\n1,2,3,4\n\n1,2,3,\n", {"line 4", "\"target\""});
  check_table("x0,x1,target\n1,2,3\n", {"input \"x\" needs 3 columns, but has 2"});
  check_table("a,b,c,target\n1,2,3,4\n", {"--column x=A,B"});
  check_table("x0,x1,x_1,target\n1,2,3,4\n", {R"("x1" or "x_1")"});
  check_fails("net.json --standard-loss mse --data data.npz -o out.json", 1, {"no tensor \"x\"", "features"});
  check_fails(run + " -o out.json --column z=x_1", 1, {"\"z\"", "x, target"});
  check_fails(run + " -o out.json --column x=x_2:x_1", 1, {"no run of columns"});
  check_fails(run + " -o absent/out.json", 1, {"folder does not exist"});
  CHECK_FALSE(names().contains("out.checkpoint.json"));
}

TEST_CASE_FIXTURE(TrainShell, "train refuses wrong usage") {
  check_fails(run, 2, {"needs -o"});
  check_fails("net.json -o out.json", 2, {"needs --data"});
  check_fails(run + " -o out.json --optimizer lion", 2, {"adam, adamw, rmsprop, sgd"});
  check_fails(run + " -o out.json --rate fast", 2, {"--rate", "fast"});
  check_fails(run + " -o out.json --weights w.bin", 2, {".safetensors"});
  check_fails(run + " -o out.json --log ./data.csv", 2, {"--data and --log are both"});
}

TEST_CASE_FIXTURE(TrainShell, "a trained file keeps both modes, and runs and exports in evaluation mode") {
  const NamedTensors data = regression::Layered::data();
  save(regression::Layered().traced(), *this / "layered.json");
  save_tensors(data, *this / "layered.npz");
  const std::string job = "layered.json --data layered.npz --standard-loss mse --batch-axis batch --epochs 1 -o ";
  train(job + "trained.json");
  train(job + "trained.onnx");
  const Graph trained = load(*this / "trained.json");
  CHECK(has_modes(trained));
  const Vars x{data.at("x"), data.at("kind")};
  CHECK(all_near(load_onnx(*this / "trained.onnx")(x), evaluation_graph(trained)(x), 1e-9));

  save(evaluation_graph(trained), *this / "evaluation.json");
  write("inputs.json", R"({"x": [[1, 2], [3, 5]], "kind": [0, 2]})");
  const auto printed = [&](const std::string& words) {
    REQUIRE(wait_for(start(words + " --inputs inputs.json", "run")) == 0);
    return file("out");
  };
  CHECK(printed("trained.json") == printed("evaluation.json"));
  CHECK(printed("trained.json --training") != printed("evaluation.json"));
}

#endif
