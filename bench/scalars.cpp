// Derivatives of scalar code that branches, and so cannot be compiled: Reals beside the equivalent Duals, and Duals
// beside Ceres's Jets where those were found.
#include <algorithm>
#include <ctime>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <spool/eigen.hpp>
#include <spool/ops.hpp>
#include <spool/tape.hpp>
#include <spool/transforms.hpp>

#include "arm.hpp"

#ifdef SPOOL_BENCH_CERES
#include <ceres/jet.h>
#endif

namespace spool::bench {
namespace {

using Numbers = std::vector<double>;
using Contestant = std::function<Numbers()>;

double thread_microseconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return 1e6 * static_cast<double>(time.tv_sec) + 1e-3 * static_cast<double>(time.tv_nsec);
}

// The two take turns, so that both meet the same changes in the machine's speed. Each reports its median turn, because
// in a virtual machine the thread's clock can lose time.
void race(const std::string& name, const Contestant& contestant, const Contestant& peer) {
  const Var got = tensor(contestant()), expected = tensor(peer());
  if (!(norm(got - expected).item() <= 1e-10 * norm(expected).item())) throw Error(name + ": the results differ");
  constexpr int kCalls = 4;
  Numbers turns[2];
  for (const double end = thread_microseconds() + 5e5; thread_microseconds() < end;) {
    for (const int i : {0, 1}) {
      const double start = thread_microseconds();
      for (int call = 0; call < kCalls; ++call) (i == 0 ? contestant : peer)();
      turns[i].push_back((thread_microseconds() - start) / kCalls);
    }
  }
  for (Numbers& each : turns) std::sort(each.begin(), each.end());
  const double medians[] = {turns[0][turns[0].size() / 2], turns[1][turns[1].size() / 2]};
  std::cout << std::left << std::setw(56) << name << std::right << std::fixed << std::setprecision(1) << std::setw(10)
            << medians[0] << std::setw(10) << medians[1] << std::setprecision(2) << std::setw(8)
            << medians[0] / medians[1] << '\n';
}

// The arm's inputs, as `make(value, index)` gives them.
template <class Make>
auto inputs(const Numbers& x, Make make) {
  std::array<decltype(make(0.0, 0)), kArmInputs> all;
  for (int i = 0; i < kArmInputs; ++i) all[i] = make(x[i], i);
  return all;
}

using Wide = Dual<double, kArmInputs>;

Numbers jacobian_by_duals(const Numbers& x) {
  Numbers rows;
  for (const Wide& y : arm_torques(inputs(x, Wide::variable).data()))
    rows.insert(rows.end(), y.tangents().begin(), y.tangents().end());
  return rows;
}

void race_on_the_arm() {
  Numbers x, v;
  for (int i = 0; i < kArmInputs; ++i) {
    x.push_back(std::sin(1.0 + i));
    v.push_back(std::cos(2.0 * i));
  }
  const Var point = tensor(x), direction = tensor(v);
  const Function torques = [](const Var& at) { return pack(arm_torques(unpack(at).data())); };
  const Function effort = [](const Var& at) { return pack(arm_effort(unpack(at).data())); };
  const auto along = [&](double value, int i) { return Dual<>(value, {v[i]}); };

  const auto gradient_by_tape = [&] {
    Tape tape;
    const std::vector<Real> at = tape.watch(x), slopes = tape.gradient(arm_effort(at.data()), at);
    return Numbers(slopes.begin(), slopes.end());
  };
  race("One tape / Dual<21>", gradient_by_tape, [&] {
    const Wide y = arm_effort(inputs(x, Wide::variable).data());
    return Numbers(y.tangents().begin(), y.tangents().end());
  });

  const auto tangents_by_duals = [&] {
    Numbers tangents;
    for (const Dual<>& y : arm_torques(inputs(x, along).data())) tangents.push_back(y.tangent());
    return tangents;
  };
  race(
      "jvp / Dual<1>", [&] { return jvp(torques, {point}, {direction}).tangents[0].to_vector(); }, tangents_by_duals);

  const auto by_duals = [&] { return jacobian_by_duals(x); };
  race(
      "jacobian / Dual<21>", [&] { return jacobian(torques)(point).to_vector(); }, by_duals);
  race(
      "jacobian, forward / Dual<21>", [&] { return jacobian(torques, {0}, Mode::forward)(point).to_vector(); },
      by_duals);

  const auto hessian_by_duals = [&] {
    using Twice = Dual<Wide, kArmInputs>;
    const auto at = inputs(x, [](double value, int i) { return Twice::variable(Wide::variable(value, i), i); });
    const Twice y = arm_effort(at.data());
    Numbers rows;
    for (const Wide& row : y.tangents()) rows.insert(rows.end(), row.tangents().begin(), row.tangents().end());
    return rows;
  };
  race(
      "hessian / Dual<Dual<21>, 21>", [&] { return hessian(effort)(point).to_vector(); }, hessian_by_duals);

  const auto product_by_duals = [&] {
    const auto at = inputs(x, [&](double value, int i) { return Dual<Wide>(Wide::variable(value, i), {v[i]}); });
    const Wide slope = arm_effort(at.data()).tangent();
    return Numbers(slope.tangents().begin(), slope.tangents().end());
  };
  const auto product_by_tapes = [&] {
    Tape outer;
    const std::vector<Real> at = outer.watch(x);
    Tape inner;
    const std::vector<Real> again = inner.watch(at), slopes = inner.gradient(arm_effort(again.data()), again);
    const std::vector<Real> product =
        outer.gradient(std::inner_product(v.begin(), v.end(), slopes.begin(), Real()), at);
    return Numbers(product.begin(), product.end());
  };
  race(
      "hvp / Dual<Dual<21>>", [&] { return hvp(effort, {point}, {direction})[0].to_vector(); }, product_by_duals);
  race("Two tapes / Dual<Dual<21>>", product_by_tapes, product_by_duals);

#ifdef SPOOL_BENCH_CERES
  race("Dual<21> / ceres::Jet<21>", by_duals, [&] {
    using Jet = ceres::Jet<double, kArmInputs>;
    Numbers rows;
    for (const Jet& y : arm_torques(inputs(x, [](double value, int i) { return Jet(value, i); }).data()))
      rows.insert(rows.end(), y.v.data(), y.v.data() + kArmInputs);
    return rows;
  });
#endif
}

// The potential of two stars, one of which is at (offset, 0).
template <class T, class Offset>
T potential(const T& x, const T& y, const Offset& offset) {
  const T near = x - offset, far = x + 1;
  return -1 / sqrt(near * near + y * y) - 1 / sqrt(far * far + y * y);
}

// Where a planet is after 200 steps. `slopes(x, y)` is the gradient of its potential.
template <class T, class Slopes>
T orbit(Slopes slopes) {
  T x = 0, y = 4, vx = 0.7, vy = 0;
  for (int step = 0; step < 200; ++step) {
    const std::array<T, 2> slope = slopes(x, y);
    x += 0.05 * (vx -= 0.05 * slope[0]);
    y += 0.05 * (vy -= 0.05 * slope[1]);
  }
  return x;
}

// A new tape for each dozen operations, which shows what beginning and ending one costs.
void race_on_an_orbit() {
  const auto by_tapes = [] {
    Tape outer;
    const Real offset = outer.watch(1.0);
    const Real end = orbit<Real>([&](const Real& x, const Real& y) {
      Tape inner;
      const Real at[] = {inner.watch(x), inner.watch(y)};
      const std::vector<Real> slopes = inner.gradient(potential(at[0], at[1], offset), at);
      return std::array{slopes[0], slopes[1]};
    });
    return Numbers{outer.gradient(end, offset).value()};
  };
  race("A tape in each step, under another / Dual<Dual<1>, 2>", by_tapes, [] {
    using Twice = Dual<Dual<>, 2>;
    const auto slopes = [](const Dual<>& x, const Dual<>& y) {
      return potential(Twice::variable(x, 0), Twice::variable(y, 1), Dual<>::variable(1)).tangents();
    };
    return Numbers{orbit<Dual<>>(slopes).tangent()};
  });
}

}  // namespace
}  // namespace spool::bench

int main() try {
  std::cout << "The first and the second in microseconds, and their ratio\n";
  spool::bench::race_on_the_arm();
  spool::bench::race_on_an_orbit();
} catch (const std::exception& error) {
  std::cerr << "bench_scalars: " << error.what() << '\n';
  return 1;
}
