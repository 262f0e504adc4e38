// A bouncing ball, simulated in scalar code with loops and branches. A small network inside it learns the air's drag,
// and a parameter the floor's restitution, from heights alone. One backward pass crosses scalars and tensors.
#include <spool/spool.hpp>

#include "expect.hpp"

using namespace spool;

namespace {

constexpr int kSteps = 60;
constexpr double kTimeStep = 0.03, kGravity = 9.81;
constexpr double kTrueRestitution = 0.8;

double true_drag(double velocity) { return -0.15 * velocity * std::abs(velocity); }

/// The height after each step of a ball that is dropped. `drag` gives the acceleration at a velocity.
template <class T, class Drag>
std::vector<T> drop(T height, const T& restitution, const Drag& drag) {
  using std::sqrt;
  std::vector<T> heights;
  T velocity = 0;
  for (int step = 0; step < kSteps; ++step) {
    const T acceleration = drag(velocity) - kGravity;
    height += kTimeStep * (velocity + acceleration * kTimeStep / 2);
    velocity += kTimeStep * acceleration;
    if (height < 0) {
      // Bouncing at the moment of contact, and not at the end of the step, keeps the loss free of large jumps.
      const T impact = sqrt(velocity * velocity - 2 * acceleration * height);
      const T since = (velocity + impact) / acceleration;
      height = since * (restitution * impact - kGravity * since / 2);
      velocity = restitution * impact - kGravity * since;
    }
    heights.push_back(height);
  }
  return heights;
}

}  // namespace

int main() {
  const Module model({.seed = 1, .dtype = float64});
  const Linear hidden(model / "hidden", 1, 8), output(model / "output", 8, 1);
  model.add("restitution", {}, init::constant(0.6));

  const auto learned_drag = [&](const Real& velocity) { return unpack(output(tanh(hidden(pack({velocity / 3})))))[0]; };
  const auto squared_error = [&](std::initializer_list<double> starts) {
    const Real restitution = unpack(model["restitution"])[0];
    Real total = 0;
    for (const double start : starts) {
      const std::vector<double> observed = drop(start, kTrueRestitution, true_drag);
      const std::vector<Real> simulated = drop(Real(start), restitution, learned_drag);
      for (int step = 0; step < kSteps; ++step) total += square(simulated[step] - observed[step]);
    }
    return total / (kSteps * starts.size());
  };
  const auto unseen_error = [&] { return sqrt(squared_error({2.5})).value(); };

  constexpr int kIterations = 600;
  const double before = unseen_error();
  Adam optimizer(model.trainable(), {.rate = 0.03});
  optimizer.set_schedule(cosine_decay(kIterations));
  for (int iteration = 1; iteration <= kIterations; ++iteration) {
    Tape tape;
    const Real loss = squared_error({1, 2, 3, 4});
    tape.backward(pack(loss));
    optimizer.step();
    if (iteration % 100 == 0) std::cout << "iteration " << iteration << ": loss " << loss << '\n';
  }

  const double after = unseen_error(), restitution = model["restitution"].item();
  std::cout << "error on an unseen drop: " << before << " m before, " << after << " m after\n"
            << "restitution: " << restitution << "\ndrag at -4 m/s: " << learned_drag(-4) << '\n';
  expect(after < 0.03 && after < before / 5, "an unseen drop is predicted to 3 cm, five times better than before");
  expect(std::abs(restitution - kTrueRestitution) < 0.03, "the restitution is within 0.03 of 0.8");
  expect(abs(learned_drag(-4) / true_drag(-4) - 1) < 0.15, "the drag at -4 m/s is within 15% of the true 2.4 m/s²");
}
