// The memory that the gradient of a long scan takes, as a line of JSON. A process has only one peak, so each run
// measures one case.
#include <chrono>
#include <cstdio>
#include <spool/spool.hpp>

#include "peak_memory.hpp"

using namespace spool;

namespace {

constexpr std::int64_t kPendulums = 16;

Var final_swing(const Var& start, const ScanOptions& options) {
  const auto step = [](const Var& angle, const Var& speed) {
    const Var next_speed = speed - 1e-3 * sin(angle);
    return Vars{angle + 1e-3 * next_speed, next_speed};
  };
  return sum(square(scan(step, {start, zeros_like(start)}, {}, options).state[0]));
}

void measure(const ScanOptions& options) {
  const auto loss = [&](const Var& start) { return final_swing(start, options); };
  const Plan plan = compile(trace(grad(loss), {{"start", float64, {kPendulums}}}));
  Workspace workspace(plan);
  const Tensor start = random_uniform(1, {kPendulums}, float64).value();
  std::vector<Tensor> outputs = plan.make_outputs();

  const auto began = std::chrono::steady_clock::now();
  if (const Status status = plan.run(workspace, {&start, 1}, outputs); !status.ok()) throw Error(status.message());
  const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - began;
  fmt::print(R"({{"workspace_bytes": {}, "peak_bytes": {}, "run_ms": {}, "gradient_norm": {}}})"
             "\n",
             plan.workspace_bytes(), bench::peak_bytes(), took.count(), norm(outputs[0]).item());
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view mode = argc == 3 ? argv[1] : "";
  if ((mode != "plain" && mode != "checkpointed") || std::atoll(argv[2]) <= 0) {
    fmt::print(stderr, "usage: {} plain|checkpointed STEPS\n", argv[0]);
    return 2;
  }
  measure({.length = std::atoll(argv[2]), .checkpoint = mode == "checkpointed"});
} catch (const std::exception& error) {
  fmt::print(stderr, "{}: {}\n", argv[0], error.what());
  return 1;
}
