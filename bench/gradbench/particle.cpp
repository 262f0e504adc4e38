// Steers a charged particle to the origin by moving one of two charges that repel it: a descent in the control w,
// around Euler steps whose force is the gradient of a potential.
#include "descent.hpp"

namespace gradbench {
namespace {

// Of unit charges at (10, 10 - w) and (10, 0).
template <class T, class W>
T potential(const Point<T>& x, const W& w) {
  using std::sqrt;
  const T across = x[0] - 10, up = x[1] - (10 - w);
  return 1 / sqrt(across * across + up * up) + 1 / sqrt(across * across + x[1] * x[1]);
}

// The squared distance from the origin at which the particle crosses the first axis.
template <class Mode, class T>
T squared_miss(const T& w) {
  constexpr double kStep = 0.1;
  constexpr int kMaxSteps = 100000;
  Point<T> x = {0, 8}, velocity = {0.75, 0};
  for (int step = 0; step < kMaxSteps; ++step) {
    const Point<T> next = {x[0] + kStep * velocity[0], x[1] + kStep * velocity[1]};
    if (next[1] <= 0) {
      const T crossing = x[0] - x[1] / velocity[1] * velocity[0];
      return crossing * crossing;
    }
    const Point<T> slope = Mode::gradient([&](const auto& at) { return potential(at, w); }, x);
    velocity = {velocity[0] - kStep * slope[0], velocity[1] - kStep * slope[1]};
    x = next;
  }
  throw spool::Error("the particle does not reach the axis in " + std::to_string(kMaxSteps) + " steps");
}

template <class Outer, class Inner>
struct Particle {
  static Tensor solve(const Input& input) {
    const auto miss = [](const auto& w) { return squared_miss<Inner>(w[0]); };
    return spool::scalar(argmin<Outer>(miss, Point<double, 1>{input.number("w")})[0]);
  }
};

}  // namespace

Module particle() { return nestings<Particle>(); }

}  // namespace gradbench
