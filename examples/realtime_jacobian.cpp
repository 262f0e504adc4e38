// A 1 kHz control loop linearises a neural model while another thread keeps training it. New weights reach the
// running plan through a triple buffer: with no recompiling, no lock and no allocation in the loop.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <spool/spool.hpp>
#include <thread>

#include "expect.hpp"
#include "triple_buffer.hpp"

using namespace spool;

namespace {

constexpr std::int64_t kStates = 4;
constexpr std::int64_t kHidden = 32;
constexpr int kTicks = 500;
constexpr int kHandovers = 20;

Graph dynamics_model() {
  const Var inner = parameter(0.5 * random_normal(1, {kStates, kHidden}), "inner");
  const Var outer = parameter(0.1 * random_normal(2, {kHidden, kStates}), "outer");
  const auto next = [&](const Var& states) { return matmul(tanh(matmul(states, inner)), outer); };
  return trace(next, {{"states", float32, {"batch", kStates}}});
}

/// What one thread needs to replay the shared plan, all allocated up front.
class Lineariser {
 public:
  explicit Lineariser(const Plan& plan) : plan_(plan), workspace_(plan), outputs_(plan.make_outputs()) {}

  const Tensor& at(const Tensor& state, std::span<const Tensor> weights) {
    const Status status = plan_.run(workspace_, {&state, 1}, outputs_, weights);
    if (!status.ok()) throw Error(status.message());
    return outputs_[0];
  }

 private:
  Plan plan_;
  Workspace workspace_;
  std::vector<Tensor> outputs_;
};

struct Snapshot {
  int version = 0;
  /// In the order of Plan::parameters().
  std::vector<Tensor> weights;
  /// The Jacobian that these weights give. Replay repeats bit for bit, so a mix of two versions would show.
  Tensor jacobian;
};

class Learner {
 public:
  Learner(const Graph& model, const Plan& plan, Tensor state)
      : model_(model), adam_(model.parameters()), lineariser_(plan), state_(std::move(state)) {
    for (const Port& port : plan.parameters()) weights_.push_back(model.parameter(port.name));
  }

  /// Fits the model a little closer to the true dynamics, which are sin(state).
  void learn() {
    const Var states = random_normal(++version_, {64, kStates});
    Tape tape;
    tape.backward(mean(square(model_(states) - sin(states))));
    adam_.step();
  }

  Snapshot snapshot() {
    Snapshot copy{.version = version_};
    for (const Var& weight : weights_) copy.weights.push_back(weight.value().clone());
    copy.jacobian = lineariser_.at(state_, copy.weights).clone();
    return copy;
  }

 private:
  Graph model_;
  Adam adam_;
  Lineariser lineariser_;
  Tensor state_;
  Vars weights_;
  int version_ = 0;
};

bool identical(std::span<const float> a, std::span<const float> b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end());
}

}  // namespace

int main() {
  const Graph model = dynamics_model();
  const Plan plan = compile(trace(jacobian(model), {{"state", float32, {1, kStates}}}));
  // A real controller would read its sensors at each tick. A fixed state lets this one check every answer.
  const Tensor state = matrix<float>({{0.5, -0.25, 1, 0}});

  Learner learner(model, plan, state);
  TripleBuffer<Snapshot> handover([&] { return learner.snapshot(); });
  Lineariser controller(plan);
  const Tensor untrained = handover.latest().jacobian.clone();

  std::atomic<bool> is_done = false;
  std::thread training([&] {
    while (!is_done) {
      learner.learn();
      handover.draft() = learner.snapshot();
      handover.publish();
    }
  });

  int version = 0;
  int handovers = 0;
  int torn = 0;
  auto deadline = std::chrono::steady_clock::now();
  // On a busy machine the learner may lag, so the loop also runs until it has checked enough weight updates.
  for (int tick = 0; tick < kTicks || handovers < kHandovers; ++tick) {
    const Snapshot& snapshot = handover.latest();
    const Tensor& slopes = controller.at(state, snapshot.weights);
    if (!identical(slopes.data<float>(), snapshot.jacobian.data<float>())) ++torn;
    if (std::exchange(version, snapshot.version) != snapshot.version) ++handovers;
    std::this_thread::sleep_until(deadline += std::chrono::milliseconds(1));
  }
  is_done = true;
  training.join();

  std::cout << handovers << " handovers over " << version << " training steps\n";
  expect(torn == 0, "every tick saw one whole set of weights");
  const Tensor& trained = controller.at(state, handover.latest().weights);
  expect(!identical(trained.data<float>(), untrained.data<float>()), "the new weights reached the plan");
}
