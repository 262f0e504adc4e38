// A model-predictive controller flies a quadrotor round a pillar, through a gust that it does not expect. At each step
// it plans from the measured state, warm-started from its last plan, and applies the first controls.
//
//   mpc [PICTURE.svg]
#include <chrono>
#include <fstream>

#include "../expect.hpp"
#include "drawing.hpp"
#include "planner.hpp"

using namespace quadrotor;

namespace {

constexpr int kHorizon = 30, kSteps = 70, kGustStep = 8;

Var first_controls(const IpoptSolution& plan) { return plan.x[Range(kStates, kStageSize)]; }

/// Drops the first `count` elements, and repeats the last ones.
Var shifted(const Var& v, int count) { return concat({v[Range(count)], v[Range(-count)]}); }

/// The plan one step later.
IpoptSolution shifted(IpoptSolution plan) {
  plan.x = shifted(plan.x, kStageSize);
  plan.bound_multipliers = shifted(plan.bound_multipliers, kStageSize);
  plan.multipliers =
      concat({shifted(plan.multipliers[Range(0, -kHorizon)], kStates), shifted(plan.multipliers[Range(-kHorizon)], 1)});
  return plan;
}

Path path_of(const IpoptSolution& plan) {
  const std::vector<double> z = plan.x.to_vector();
  Path path;
  for (std::size_t i = 0; i < z.size(); i += kStageSize) path.push_back({z[i], z[i + 1]});
  return path;
}

void record(Flight& flight, double time, const std::vector<double>& stage) {
  flight.path.push_back({stage[0], stage[1]});
  flight.heights.push_back({time, stage[2]});
  for (int i = 0; i < kControls; ++i) flight.thrusts[i].push_back({time, stage[kStates + i]});
}

/// The solution is differentiable in its parameter, so the controller's feedback gain is a Jacobian.
void check_gain(IpoptSolver& planner, const IpoptSolution& plan, const Var& state) {
  const auto policy = [&](const Var& measured) { return first_controls(planner.solve(plan, {measured})); };
  const Var gain = jacobian(policy)(state), nudge = full({kStates}, 1e-3, float64);
  const Var change = (policy(state + nudge) - policy(state - nudge)) / 2;
  expect(norm(matmul(gain, nudge) - change).item() < 1e-3 * norm(change).item(),
         "the feedback gain predicts how the controls answer a nudge");
}

}  // namespace

int main(int argc, char** argv) {
  IpoptSolver planner = make_planner(kHorizon);
  Var state = zeros({kStates}, float64);
  IpoptSolution plan = planner.solve(hovering(kHorizon), {state});
  const std::int64_t cold_iterations = plan.iterations;

  Flight flight{.gust = kGustStep};
  std::int64_t iterations = 0, converged = 0;
  double closest = INFINITY;
  const auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < kSteps; ++step) {
    if (step == kGustStep) state = state + tensor<double>({0, 0, 0, 0.8, -0.3, -0.5, 0, 0, 0, 0, 0, 0});
    plan = planner.solve(step == 0 ? plan : shifted(plan), {state});
    iterations += plan.iterations;
    converged += plan.converged() ? 1 : 0;
    if (step % kGustStep == 0) flight.plans.push_back(path_of(plan));

    const Var stage = concat({state, first_controls(plan)});
    record(flight, step * kSeconds, stage.to_vector());
    state = next_state(stage);
    closest = std::min(closest, std::hypot(state[0].item() - kPillarX, state[1].item() - kPillarY));
  }
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
  fmt::print("The first plan took {} iterations. A step took {:.1f} on average, in {:.1f} ms\n", cold_iterations,
             static_cast<double>(iterations) / kSteps, elapsed.count() / kSteps);

  const std::string path = argc > 1 ? argv[1] : "mpc.svg";
  std::ofstream picture(path);
  picture << as_svg(flight) << std::flush;
  expect(picture.good(), "the picture is in " + path);
  expect(converged == kSteps, "every solve converged");
  expect(2 * iterations < cold_iterations * kSteps, "warm starts save over half the iterations");
  expect(std::abs(closest - kClearance) < 1e-6, "it comes as near to the pillar as it may, and no nearer");
  expect(norm(state - goal()).item() < 0.2, "it ends at the goal");
  check_gain(planner, plan, state);
}
