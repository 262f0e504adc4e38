// spool bench.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <spool/io.hpp>
#include <spool/names.hpp>
#include <spool/plan.hpp>
#include <spool/threads.hpp>

#include "command.hpp"
#include "graph_files.hpp"

namespace spool::cli {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr Option kProfile{"--profile", "", "Also print the median time of each step"};

constexpr auto kWarmUp = 200ms;
constexpr auto kMeasuring = 1s;
constexpr std::size_t kMinRuns = 5;
constexpr std::size_t kMaxRuns = 2'000'000;
constexpr std::size_t kMaxProfiledRuns = 1000;

double microseconds(Clock::duration time) { return std::chrono::duration<double, std::micro>(time).count(); }

// Times each of the calls that fit in `budget`. Gives microseconds, in rising order.
template <class Body>
std::vector<double> time_calls(const Body& body, Clock::duration budget, std::size_t min_runs) {
  std::vector<double> times;
  const Clock::time_point deadline = Clock::now() + budget;
  for (Clock::time_point end; times.size() < min_runs || (end < deadline && times.size() < kMaxRuns);) {
    const Clock::time_point start = Clock::now();
    body();
    end = Clock::now();
    times.push_back(microseconds(end - start));
  }
  std::sort(times.begin(), times.end());
  return times;
}

// The nearest-rank quantile, so that the result is the time of an actual run.
double quantile(const std::vector<double>& sorted, double fraction) {
  return sorted[static_cast<std::size_t>(std::ceil(fraction * static_cast<double>(sorted.size()))) - 1];
}

std::string steps_json(const std::vector<Plan::StepTime>& steps) {
  std::string json = ", \"steps\": [";
  for (const Plan::StepTime& step : steps) {
    json += fmt::format("{}\n  {{\"median_us\": {:.3f}, \"step\": {}}}", &step == steps.data() ? "" : ",",
                        step.microseconds, json_quoted(step.step));
  }
  return json + "\n]";
}

void bench(const CommandLine& line) {
  const GraphFiles files(line);
  start_threads(line);
  const Device device = start_device(line);
  const Graph graph = placed(read_graph_to_run(files.graph, device), device);
  const std::vector<Tensor> inputs = placed(load_inputs(graph, files.inputs), device);
  device.synchronize();

  const Clock::time_point start = Clock::now();
  const Plan plan = compile_for(graph, inputs, ParameterValues::fixed);
  const double compile_ms = microseconds(Clock::now() - start) / 1000;

  Workspace workspace(plan);
  std::vector<Tensor> outputs = plan.make_outputs();
  // A run ends only when the device has finished.
  const auto replay = [&] {
    if (const Status status = plan.run(workspace, inputs, outputs); !status.ok()) throw Error(status.message());
  };
  time_calls(replay, kWarmUp, 1);
  const std::vector<double> times = time_calls(replay, kMeasuring, kMinRuns);

  const auto profiled_runs = static_cast<int>(std::min(times.size(), kMaxProfiledRuns));
  print(fmt::format(R"({{"median_us": {:.3f}, "compile_ms": {:.3f}, "p999_us": {:.3f}, "max_us": {:.3f}, )"
                    R"("workspace_bytes": {}, "runs": {}, "threads": {}{}{}}})"
                    "\n",
                    quantile(times, 0.5), compile_ms, quantile(times, 0.999), times.back(), plan.workspace_bytes(),
                    times.size(), threads(), device.is_cpu() ? "" : ", \"device\": " + json_quoted(device.name()),
                    line.has(kProfile) ? steps_json(plan.profile(inputs, profiled_runs)) : ""));
}

}  // namespace

Command bench_command() {
  return {.name = "bench",
          .operands = kGraphOperands,
          .help = "Time the replay of a compiled graph",
          .options = {kInputs, kProfile, kThreads, kDevice, kTf32},
          .run = bench};
}

}  // namespace spool::cli
