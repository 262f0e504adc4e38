#include <chrono>
#include <csignal>
#include <future>

#include "serialization/scratch.hpp"

using namespace spool;
using namespace spool::testing;

// mpirun runs this in three processes.
TEST_CASE("sums, and what stops them" * doctest::test_suite("ranks")) {
  const std::shared_ptr<Cluster> cluster = mpi_cluster();
  REQUIRE(cluster != nullptr);
  REQUIRE(cluster->size() == 3);
  const auto share = [](std::int64_t factor) {
    // The first tensor ends inside the third bucket.
    std::vector<double> ramp(1'200'000);
    for (std::size_t i = 0; i < ramp.size(); ++i) ramp[i] = static_cast<double>(i * factor);
    const auto f = static_cast<float>(factor);
    return std::vector<Tensor>{tensor(ramp),        matrix<float>({{f, 2 * f}, {3 * f, 4 * f}}).transposed({1, 0}),
                               zeros({0}),          scalar<std::int64_t>(factor << 55),
                               full({2}, f, int32), full({3}, -f, float64)};
  };
  std::vector<Tensor> tensors = share(cluster->rank() + 1);
  const std::vector<Tensor> handles = tensors;
  cluster->sum(tensors);
  const std::vector<Tensor> expected = share(1 + 2 + 3);
  for (std::size_t i = 0; i < expected.size(); ++i) CHECK(near(handles[i], expected[i], 0));

  std::vector<Tensor> uneven{zeros({cluster->rank() == 1 ? 5 : 4})};
  CHECK_REFUSES(cluster->sum(uneven), "different types or shapes");
  if (cluster->rank() != 2) CHECK_REFUSES(cluster->sum(tensors), "process 2 has stopped");
}

namespace {

// A model and 37 rows, so that batches of 9 split unevenly, and the last has no row for one of two processes.
class Job : public Scratch {
 public:
  Job() {
    const Var hidden = parameter(noise(1, {3, 8}), "hidden");
    const Var head = parameter(noise(2, {8, 1}), "head");
    const auto loss = [&](const Var& x, const Var& y) {
      return mean(square(matmul(tanh(matmul(x, hidden)), head) - y));
    };
    save(trace(loss, {{"x", float64, {"batch", 3}}, {"y", float64, {"batch", 1}}}, {"loss"}), *this / "model.json");
    save_tensors({{"x", noise(3, {37, 3}).value()}, {"y", noise(4, {37, 1}).value()}}, *this / "data.npz");
  }

  /// Each process of several leaves its id in the file pidRANK.
  int train(int processes, const std::string& options) const {
    const std::string launch =
        fmt::format(R"({} -n {} sh -c 'echo $$ >pid$OMPI_COMM_WORLD_RANK; exec "$@"' sh)", SPOOL_MPIRUN, processes);
    return std::system(fmt::format("cd '{}' && {} '{}' train model.json --data data.npz --batch 9 --threads 1 --quiet "
                                   "--optimizer sgd --momentum 0.5 --rate 0.05 {} >out 2>errors",
                                   path().string(), processes > 1 ? launch : "", SPOOL_PROGRAM, options)
                           .c_str());
  }

  Vars parameters(const std::string& name) const {
    const auto named = load(*this / name).parameters();
    return {named.at("hidden"), named.at("head")};
  }
};

}  // namespace

TEST_CASE_FIXTURE(Job, "two processes match one" * doctest::test_suite("jobs")) {
  CHECK(mpi_cluster() == nullptr);
  REQUIRE(train(1, "--epochs 5 -o one.json") == 0);
  REQUIRE(train(2, "--epochs 5 -o two.json") == 0);
  CHECK(all_near(parameters("two.json"), parameters("one.json"), 1e-13));
  CHECK_FALSE(all_near(parameters("two.json"), parameters("model.json"), 1e-3));
  const std::string printed = contents(*this / "out");
  CHECK(contains(printed, "\"steps\""));
  CHECK(printed.find("\"steps\"") == printed.rfind("\"steps\""));
}

TEST_CASE("tasks of Slurm's that MPI cannot connect do not each train alone" * doctest::test_suite("jobs")) {
  setenv("SLURM_STEP_NUM_TASKS", "2", 1);
  CHECK_REFUSES(mpi_cluster(), "Slurm started 2 tasks", "srun --mpi=pmix");
  unsetenv("SLURM_STEP_NUM_TASKS");
}

TEST_CASE_FIXTURE(Job, "a process that dies ends the job, whose checkpoint resumes" * doctest::test_suite("jobs")) {
  const std::string saving = "--checkpoint saved.json --checkpoint-every 1 ";
  // Far more epochs than can end before the kill.
  auto job = std::async(std::launch::async, [&] { return train(2, saving + "--epochs 100000 -o never.json"); });
  while (!fs::exists(*this / "saved.json")) {
    REQUIRE(job.wait_for(std::chrono::milliseconds(2)) == std::future_status::timeout);
  }
  REQUIRE(kill(std::stoi(contents(*this / "pid1")), SIGKILL) == 0);
  CHECK(job.get() != 0);
  CHECK_FALSE(fs::exists(*this / "never.json"));

  const std::string epochs = "--epochs 2000 --checkpoint-every 100000 ";
  REQUIRE(train(2, epochs + "--checkpoint saved.json --resume -o resumed.json") == 0);
  REQUIRE(train(2, epochs + "-o unbroken.json") == 0);
  CHECK(all_near(parameters("resumed.json"), parameters("unbroken.json"), 0));
}
