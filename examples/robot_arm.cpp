// Plans the motion of a robot arm by iLQR. The dynamics are ordinary Eigen code with a Cholesky solve. They are traced
// once, and one plan then gives the next state and its Jacobian at every point of every trajectory.
#include "robot_arm.hpp"

#include <spool/spool.hpp>

#include "expect.hpp"

using namespace spool;
using namespace robot_arm;
using Eigen::MatrixXd;
using Eigen::VectorXd;

namespace {

constexpr int kInputs = kStates + kJoints;
constexpr int kSteps = 40;
constexpr int kIterations = 10;
constexpr double kSeconds = 0.02;
/// The weights in the cost of the squared torques, and of the squared distance from the goal on the way and at the end.
constexpr double kEffortWeight = 1e-3, kPathWeight = 1, kGoalWeight = 1e6;

/// `input` is a state and then the torques.
template <class T>
State<T> advance(const T* input) {
  return step<T>(State<T>::Map(input), Joints<T>::Map(input + kStates), kSeconds);
}

Plan compile_dynamics() {
  const auto next = [](const Var& input) {
    const State<Real> state = advance(unpack(input).data());
    return pack(std::span(state.data(), kStates));
  };
  const auto with_jacobian = [&](const Var& input) { return Vars{next(input), jacobian(next)(input)}; };
  return compile(trace(with_jacobian, {{"input", float64, {kInputs}}}));
}

struct Stage {
  VectorXd input, next;
  MatrixXd jacobian;
};

class Dynamics {
 public:
  Stage at(const VectorXd& state, const VectorXd& torques) {
    VectorXd input(kInputs);
    input << state, torques;
    const Tensor wrapped = wrap(input);
    const Status status = plan_.run(workspace_, {&wrapped, 1}, outputs_);
    if (!status.ok()) throw Error(status.message());
    return {input, as_matrix<double>(outputs_[0]), as_matrix<double>(outputs_[1])};
  }

 private:
  Plan plan_ = compile_dynamics();
  Workspace workspace_{plan_};
  std::vector<Tensor> outputs_ = plan_.make_outputs();
};

using Trajectory = std::vector<Stage>;

double cost(const Trajectory& path, const VectorXd& goal) {
  double total = kGoalWeight * (path.back().next - goal).squaredNorm();
  for (const Stage& stage : path) {
    total += kEffortWeight * stage.input.tail(kJoints).squaredNorm();
    total += kPathWeight * (stage.input.head(kStates) - goal).squaredNorm();
  }
  return total / 2;
}

/// The change of a stage's torques is `offset + gain · (the change of its state)`.
struct Policy {
  VectorXd offset;
  MatrixXd gain;
};

/// The Riccati recursion, which minimises the cost for the dynamics linearised along `path`.
std::vector<Policy> backward_pass(const Trajectory& path, const VectorXd& goal) {
  std::vector<Policy> policies(path.size());
  VectorXd slope = kGoalWeight * (path.back().next - goal);
  MatrixXd curvature = kGoalWeight * MatrixXd::Identity(kStates, kStates);
  for (int t = kSteps - 1; t >= 0; --t) {
    VectorXd g = path[t].jacobian.transpose() * slope;
    MatrixXd h = path[t].jacobian.transpose() * curvature * path[t].jacobian;
    g.head(kStates) += kPathWeight * (path[t].input.head(kStates) - goal);
    h.diagonal().head(kStates).array() += kPathWeight;
    g.tail(kJoints) += kEffortWeight * path[t].input.tail(kJoints);
    h.diagonal().tail(kJoints).array() += kEffortWeight;
    const Eigen::LLT<MatrixXd> llt(h.bottomRightCorner(kJoints, kJoints));
    const MatrixXd coupling = h.bottomLeftCorner(kJoints, kStates);
    policies[t] = {-llt.solve(g.tail(kJoints)), -llt.solve(coupling)};
    slope = g.head(kStates) + coupling.transpose() * policies[t].offset;
    h = (h.topLeftCorner(kStates, kStates) + coupling.transpose() * policies[t].gain).eval();
    curvature = (h + h.transpose()) / 2;
  }
  return policies;
}

/// One iteration of iLQR. It halves its step until the cost falls.
Trajectory improve(Dynamics& dynamics, const Trajectory& path, const VectorXd& goal) {
  const std::vector<Policy> policies = backward_pass(path, goal);
  for (int halvings = 0; halvings < 10; ++halvings) {
    Trajectory trial;
    VectorXd state = path[0].input.head(kStates);
    for (int t = 0; t < kSteps; ++t) {
      const VectorXd drift = state - path[t].input.head(kStates);
      const VectorXd change = std::ldexp(1.0, -halvings) * policies[t].offset + policies[t].gain * drift;
      state = trial.emplace_back(dynamics.at(state, path[t].input.tail(kJoints) + change)).next;
    }
    if (cost(trial, goal) < cost(path, goal)) return trial;
  }
  return path;
}

MatrixXd central_differences(const VectorXd& input) {
  MatrixXd slopes(kStates, kInputs);
  for (int j = 0; j < kInputs; ++j) {
    const VectorXd above = input + 1e-6 * VectorXd::Unit(kInputs, j), below = 2 * input - above;
    slopes.col(j) = (advance(above.data()) - advance(below.data())) / 2e-6;
  }
  return slopes;
}

}  // namespace

int main() {
  const Joints<double> rest = Joints<double>::Zero();
  const Joints<double> from{0, 0.4, 0, 1.2, 0, 0.5, 0}, to{0.9, -0.2, 0.5, 0.7, -0.6, 1, 0.8};
  VectorXd start(kStates), goal(kStates);
  start << from, rest;
  goal << to, rest;

  // The first guess holds the arm still.
  Dynamics dynamics;
  Trajectory path(kSteps, dynamics.at(start, inverse_dynamics(from, rest, rest)));
  for (int iteration = 1; iteration <= kIterations; ++iteration) {
    path = improve(dynamics, path, goal);
    std::cout << "iteration " << iteration << ": cost " << cost(path, goal) << '\n';
  }
  expect((path.back().next - goal).norm() < 1e-3, "the arm comes to rest within a milliradian of its goal");

  const Stage& moving = path[kSteps / 2];
  const Joints<double> angles = moving.input.head(kJoints), speeds = moving.input.segment(kJoints, kJoints);
  const Joints<double> accelerations = (moving.next.tail(kJoints) - speeds) / kSeconds;
  expect((inverse_dynamics(angles, speeds, accelerations) - moving.input.tail(kJoints)).norm() < 1e-9,
         "the plan's accelerations need the torques that it was given");
  expect((moving.jacobian - central_differences(moving.input)).norm() < 1e-6,
         "its Jacobian matches central differences");
}
