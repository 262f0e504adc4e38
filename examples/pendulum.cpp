// Recovers a pendulum's stiffness and damping from its swing, by differentiating through a 10,000-step simulation.
#include <spool/spool.hpp>

#include "expect.hpp"

using namespace spool;

namespace {

constexpr std::int64_t kSteps = 10'000;
constexpr double kTimeStep = 1e-3;

/// The angle after each step, for `physics` = [gravity / length, damping].
Var simulate(const Var& physics, std::int64_t steps) {
  const Var stiffness = physics[0];
  const Var damping = physics[1];
  const auto step = [&](const Var& angle, const Var& speed) {
    const Var next_speed = speed - kTimeStep * (stiffness * sin(angle) + damping * speed);
    const Var next_angle = angle + kTimeStep * next_speed;
    return Vars{next_angle, next_speed, next_angle};
  };
  return scan(step, {scalar(1.0), scalar(0.0)}, {}, {.length = steps}).stacked[0];
}

/// Saves the simulation with its gradient, and counts the nodes that load back.
std::size_t saved_node_count(std::int64_t steps) {
  const auto swing = [&](const Var& physics) { return sum(square(simulate(physics, steps))); };
  const Graph graph = trace(swing, {{"physics", float64, {2}}}, {"swing"});
  save(with_gradients(graph, "swing", {"physics"}), "pendulum.json");
  return load("pendulum.json").node_count();
}

}  // namespace

int main() {
  const Var truth = tensor<double>({9.81, 0.3});
  const Var observed = simulate(truth, kSteps);

  const auto residuals = [&](const Var& physics) { return simulate(physics, kSteps) - observed; };
  const Function gauss_newton = compile([&](const Var& physics) {
    const Var slopes = jacobian(residuals)(physics);
    return physics - solve(matmul(transpose(slopes), slopes), matmul(residuals(physics), slopes));
  });

  Var estimate = tensor<double>({9, 0.5});
  for (int iteration = 1; iteration <= 8; ++iteration) {
    estimate = gauss_newton(estimate);
    std::cout << "iteration " << iteration << ": " << estimate << '\n';
  }

  expect(norm(estimate - truth).item() < 1e-9, "the estimate reaches the true parameters");
  expect(saved_node_count(10) == saved_node_count(kSteps), "10 and 10,000 steps save as the same number of nodes");
}
