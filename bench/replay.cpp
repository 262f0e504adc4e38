// Times the loss and gradients of each workload, on the tape and as a plan. Prints a line of JSON for each.
#include <cstdio>
#include <spool/cpu.hpp>
#include <spool/plan.hpp>

#include "harness.hpp"

using namespace spool;
using namespace spool::bench;

namespace {

void measure(const Workload& workload) {
  const Graph graph = gradient_graph(workload);
  const Plan plan = compile(graph);
  Workspace workspace(plan);
  const std::vector<Tensor> inputs = inputs_of(workload);
  std::vector<Tensor> outputs = plan.make_outputs();
  const auto replay = [&] {
    if (const Status status = plan.run(workspace, inputs, outputs); !status.ok()) throw Error(status.message());
  };
  replay();
  check_against_tape(workload, outputs);

  const double plan_us = median_microseconds(replay);
  const double eager_us = median_microseconds([&] { run_eagerly(workload); });
  const double compile_us = median_microseconds([&] { compile(graph); });
  std::printf(R"({"name": "%s", "isa": "%s", "plan_us": %g, "eager_us": %g, "compile_ms": %g, "workspace_bytes": %zu})"
              "\n",
              workload.name.c_str(), std::string(instruction_set()).c_str(), plan_us, eager_us, compile_us / 1000,
              plan.workspace_bytes());
}

}  // namespace

int main(int argc, char** argv) { return for_each_workload(argc, argv, measure); }
