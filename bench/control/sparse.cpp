// Sparse derivatives of several formulations, each at three sizes. Each row of the table is a process of its own.
//
//   bench_sparse [PART_OF_A_NAME]
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <spool/spool.hpp>

#include "../peak_memory.hpp"
#include "measure.hpp"
#include "mpc/quadrotor.hpp"

using namespace quadrotor;
using namespace spool::bench;

namespace {

Var defects_by_loop(const Var& z) {
  const std::vector<Real> all = unpack(z);
  std::vector<Real> results;
  for (std::size_t at = 0; at + kStageSize < all.size(); at += kStageSize) {
    const State next = advance(&all[at]);
    for (int i = 0; i < kStates; ++i) results.push_back(next[i] - all[at + kStageSize + i]);
  }
  return pack(results);
}

// The last unknown is the length of every stage.
Var defects_with_free_time(const Var& v) {
  const Var z = v[Range(0, -1)], seconds = v[-1];
  const auto step = [&](const Var& stage) { return pack(advance(unpack(stage).data(), unpack(seconds)[0])); };
  return vmap(step)(stages_of(z)) - ends_of(z);
}

Var pendulums(const Var& z) {
  const auto swing = [](const Var&, const Var& y) { return stack({y[1], -sin(y[0])}); };
  return vmap([&](const Var& y) { return odeint(swing, y, tensor<double>({0, 0.1}))[-1]; })(reshape(z, {-1, 2}));
}

Var small_systems(const Var& z) {
  const auto solved = [](const Var& y) { return solve(y * unsqueeze(y, {1}) + eye(3, float64), y); };
  return vmap(solved)(reshape(z, {-1, 3}));
}

Var rosenbrock(const Var& z) {
  const std::vector<Real> x = unpack(z);
  Real total = 0;
  for (std::size_t i = 0; i + 1 < x.size(); ++i) total += 100 * square(x[i + 1] - x[i] * x[i]) + square(1 - x[i]);
  return pack(total);
}

struct Case {
  std::string name;
  Var (*f)(const Var&);
  /// For the Hessian of a weighted sum of the results.
  bool is_hessian;
  /// There are per_stage · stages + extra unknowns.
  std::int64_t per_stage, extra, fewest_stages;
};

void print_row(const Case& own, std::int64_t stages) {
  const std::int64_t size = own.per_stage * stages + own.extra;
  const Var z = 0.3 * random_uniform(1, {size}, float64), weights = random_uniform(2, own.f(z).shape(), float64);
  const Clock::time_point start = Clock::now();
  const auto weighted = [&](const Var& v) { return sum(weights * own.f(v)); };
  const SparseJacobian sparse =
      own.is_hessian ? sparse_hessian(weighted, z, Triangle::lower) : SparseJacobian(own.f, z);
  const Plan plan = compile(trace([&](const Var& v) { return sparse(v).values; }, {{"z", float64, {size}}}));
  Workspace workspace(plan);
  const double build = microseconds_since(start) / 1000;
  const std::vector<Tensor> inputs = {z.value()};
  std::vector<Tensor> outputs = plan.make_outputs();
  const auto run = [&] {
    if (const Status status = plan.run(workspace, inputs, outputs); !status.ok()) throw Error(status.message());
  };
  const double microseconds = least_microseconds(run, 20);
  fmt::print("| {} | {} | {} | {} | {:.0f} | {:.0f} | {:.0f} |\n", own.name, stages, outputs[0].size(), sparse.sweeps(),
             build, microseconds, peak_megabytes());
}

bool print_row_apart(const Case& own, std::int64_t stages) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    print_row(own, stages);
    std::exit(0);
  }
  int status = 0;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

bool print_table(std::string_view wanted) {
  const Case cases[] = {
      {"Quadrotor's Jacobian, stages under vmap", defects, false, kStageSize, kStates, 50},
      {"Quadrotor's Jacobian, stages in a C++ loop", defects_by_loop, false, kStageSize, kStates, 50},
      {"Quadrotor's Hessian, stages under vmap", defects, true, kStageSize, kStates, 50},
      {"Quadrotor's Hessian, stages in a C++ loop", defects_by_loop, true, kStageSize, kStates, 50},
      {"Quadrotor's Hessian, free final time", defects_with_free_time, true, kStageSize, kStates + 1, 50},
      {"Jacobian of odeint under vmap", pendulums, false, 2, 0, 100},
      {"Jacobian of solve under vmap", small_systems, false, 3, 0, 1000},
      {"Rosenbrock's Hessian, on Reals", rosenbrock, true, 1, 0, 1000}};
  fmt::print(
      "| Case | Stages | Entries | Sweeps | Build, ms | A call, µs | Peak, MB |\n|---|--:|--:|--:|--:|--:|--:|\n");
  for (const Case& own : cases) {
    if (own.name.find(wanted) == std::string::npos) continue;
    for (const int factor : {1, 10, 100}) {
      if (!print_row_apart(own, factor * own.fewest_stages)) return false;
    }
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) try {
  return print_table(argc > 1 ? argv[1] : "") ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}: {}\n", argv[0], error.what());
  return 1;
}
