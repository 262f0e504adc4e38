// A process that is killed while it saves leaves the old file or the new one.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>
#include <thread>

#include "sweep.hpp"

namespace spool::testing {
namespace {

constexpr int kKills = 200;
constexpr std::int64_t kWeights = 1500;

// Files come in numbered generations. The number is in every weight, so that a mixture would show.
struct Saver {
  /// Moves on to the next generation, in memory.
  std::function<void()> advance;
  std::function<void()> save;
  /// Goes back to what the file holds, and gives its generation.
  std::function<std::int64_t()> restore;
};

// What the child has done, in memory that it shares with its parent.
struct Generations {
  std::atomic<std::int64_t> begun;
  std::atomic<std::int64_t> saved;
};

std::int64_t generation_of(const Var& weights) {
  REQUIRE(near(weights, full({kWeights}, weights[0].item(), float64), 0));
  return weights[0].item<std::int64_t>();
}

[[noreturn]] void save_until_killed(const Saver& saver, Generations& generations) {
  alarm(60);  // In case the parent is gone.
  try {
    while (true) {
      saver.advance();
      ++generations.begun;
      saver.save();
      ++generations.saved;
    }
  } catch (...) {
    _exit(1);
  }
}

void kill_saves(const Scratch& folder, const Saver& saver) {
  void* shared = mmap(nullptr, sizeof(Generations), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(shared != MAP_FAILED);
  Generations& generations = *new (shared) Generations{};
  const auto count_files = [&](const char* ending) {
    const std::set<std::string> names = folder.names();
    return std::count_if(names.begin(), names.end(), [&](const std::string& name) { return name.ends_with(ending); });
  };

  saver.advance();
  const auto began = std::chrono::steady_clock::now();
  saver.save();
  const auto one_save =
      std::min<std::chrono::duration<double>>(std::chrono::steady_clock::now() - began, std::chrono::milliseconds(20));
  std::mt19937 random(7);
  std::uniform_real_distribution<double> saves_before_kill(0, 3);

  // Only kills inside a save count, and a fair number must come while a file is being written.
  int kills = 0, inside = 0, amid_files = 0;
  for (std::int64_t stored = saver.restore(); inside < kKills || amid_files < kKills / 10; ++kills) {
    REQUIRE(kills < 50 * kKills);
    generations.begun = generations.saved = stored;
    const std::set<std::string> names_before = folder.names();
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) save_until_killed(saver, generations);
    int status = 0;
    while (generations.begun == stored) {
      REQUIRE(waitpid(child, &status, WNOHANG) == 0);
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    std::this_thread::sleep_for(one_save * saves_before_kill(random));
    kill(child, SIGKILL);
    REQUIRE(waitpid(child, &status, 0) == child);
    REQUIRE(WIFSIGNALED(status));

    stored = saver.restore();
    REQUIRE((stored == generations.saved || stored == generations.begun));
    REQUIRE(count_files(".tmp") <= 2);
    inside += generations.begun != generations.saved ? 1 : 0;
    amid_files += count_files(".tmp") > 0 && folder.names() != names_before ? 1 : 0;
  }
  MESSAGE(kills, " kills: ", inside, " inside a save, and ", amid_files, " left a temporary file");
  saver.save();
  CHECK(folder.names().size() == 2);
  munmap(shared, sizeof(Generations));
}

TEST_CASE_FIXTURE(Scratch, "kills while a graph and its side file are saved") {
  const Var w = parameter(zeros({kWeights}, float64), "w");
  const Graph graph = trace([&] { return sum(w); }, {});
  const fs::path file = *this / "model.json";
  kill_saves(*this, {[&] { w.assign(w + 1); }, [&] { save(graph, file); },
                     [&] {
                       w.assign(load(file).parameter("w"));
                       return generation_of(w);
                     }});
}

TEST_CASE_FIXTURE(Scratch, "kills while a checkpoint is saved") {
  // An epoch is one step, which adds 1 to every weight.
  const Var w = parameter(zeros({kWeights}, float64), "w");
  const Graph graph = trace([&](const Var& x) { return -sum(w) * mean(x); }, {{"x", float64, {"batch"}}});
  Trainer trainer(graph, {.optimizer = OptimizerKind::sgd, .rate = 1, .epochs = 1'000'000});
  const fs::path file = *this / "checkpoint.json";
  const auto one_step = [&] {
    trainer.train({{"x", ones({1}, float64)}}, {}, {.cancelled = [asked = 0]() mutable { return asked++ > 0; }});
  };
  kill_saves(*this, {one_step, [&] { trainer.save_checkpoint(file); },
                     [&] {
                       trainer.resume(file);
                       REQUIRE(std::ssize(trainer.history()) == generation_of(w));
                       return generation_of(w);
                     }});
}

TEST_CASE_FIXTURE(Scratch, "a copy of a graph file keeps its side file for as long as it is there") {
  const Var w = parameter(zeros({kWeights}, float64), "w");
  const auto save_next = [&] {
    w.assign(w + 1);
    save(trace([&] { return sum(w); }, {}), *this / "model.json");
  };
  save_next();
  fs::copy_file(*this / "model.json", *this / "backup");
  save_next();
  save_next();
  CHECK(generation_of(load(*this / "backup").parameter("w")) == 1);
  CHECK(generation_of(load(*this / "model.json").parameter("w")) == 3);
  CHECK(names().size() == 4);
  fs::remove(*this / "backup");
  save_next();
  CHECK(names().size() == 2);
}

TEST_CASE_FIXTURE(Scratch, "saves of one file at the same time leave each other's temporary files alone") {
  const fs::path file = *this / "weights.npy";
  std::atomic<int> failures = 0;
  const auto keep_saving = [&](double value) {
    for (int i = 0; i < 30; ++i) {
      try {
        save_npy(full({kWeights}, value, float64), file);
      } catch (const Error&) {
        ++failures;
      }
    }
  };
  std::thread savers[] = {std::thread(keep_saving, 1), std::thread(keep_saving, 2), std::thread(keep_saving, 3)};
  for (std::thread& saver : savers) saver.join();
  CHECK(failures == 0);
  CHECK(generation_of(load_npy(file)) > 0);
  CHECK(names().size() == 1);
}

}  // namespace
}  // namespace spool::testing
