// The quadrotor's trajectory, solved by Ipopt from a cold start. solve.py sets CasADi beside it.
//
//   bench_solve [STAGES [GRAPH.json]]
//
// It prints the cost, the milliseconds of a solve and of building the solver, the iterations, and the peak megabytes.
// The file gets one stage's dynamics, from which solve.py builds the peer's.
#include <fmt/format.h>

#include <spool/graph.hpp>
#include <spool/io.hpp>

#include "../peak_memory.hpp"
#include "measure.hpp"
#include "mpc/planner.hpp"

int main(int argc, char** argv) try {
  using namespace quadrotor;
  using namespace spool::bench;
  const int stages = argc > 1 ? std::stoi(argv[1]) : 50;
  if (stages < 1) throw Error("there must be a stage");
  if (argc > 2) save(trace(next_state, {{"x", float64, {kStageSize}}}, {"y"}), argv[2]);

  const Clock::time_point start = Clock::now();
  IpoptSolver planner = make_planner(stages);
  const double build = microseconds_since(start);
  const Var guess = hovering(stages), origin = zeros({kStates}, float64);
  IpoptSolution solution;
  const double solve =
      least_microseconds([&] { solution = planner.solve(guess, {origin}); }, std::max(1, 500 / stages));
  if (!solution.converged()) throw Error(solution.message);
  fmt::print("{} {:.2f} {:.1f} {} {:.0f}\n", solution.cost.item(), solve / 1000, build / 1000, solution.iterations,
             peak_megabytes());
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}: {}\n", argv[0], error.what());
  return 1;
}
