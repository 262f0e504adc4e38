// Stages that a C++ loop has unrolled, and that sparse derivatives roll up again.
#include <random>
#include <spool/real.hpp>
#include <spool/wrap.hpp>

#include "autodiff/sparse_checks.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

constexpr int kStageCount = 48;
using Reals = std::vector<Real>;

// Checks the Jacobian of `f` and a Hessian in traced graphs, and gives the size of the Jacobian's.
std::size_t check_traced_stages(const Function& f, const Var& x) {
  const auto traced = [&](const SparseJacobian& sparse, const Var& expected) {
    const Graph graph = trace([&](const Var& v) { return sparse(v).values; }, {{"x", float64, {x.size(0)}}});
    Csr matrix = sparse.pattern();
    matrix.values = graph(x);
    CHECK(near(to_dense(matrix), reshape(expected, {matrix.rows, matrix.columns}), 1e-10));
    return graph.node_count();
  };
  const Function cost = [&](const Var& v) { return sum(sin(f(v))); };
  traced(sparse_hessian(cost, x), hessian(cost)(x));
  return traced(SparseJacobian(f, x), jacobian(f)(x));
}

// Two Euler steps of a driven pendulum.
std::array<Real, 2> swing(Real angle, Real speed, const Real& torque, const Real& step) {
  for (int i = 0; i < 2; ++i) {
    speed += step * (torque - 9.81 * sin(angle) - 0.1 * speed * speed);
    angle += step * speed;
  }
  return {angle, speed};
}

}  // namespace

TEST_CASE("shooting on Reals is rolled up, with a fixed start and a free final time") {
  const Function defects = [](const Var& v) {
    const Reals z = unpack(v);
    const Real step = exp(z.back()) / kStageCount;
    Reals all;
    for (int k = 0; k < kStageCount; ++k) {
      const auto next = swing(k == 0 ? 0.5 : z[3 * k], z[3 * k + 1], z[3 * k + 2] + 0.01 * k, step);
      all.insert(all.end(), {next[0] - z[3 * k + 3], next[1] - z[3 * k + 4]});
    }
    all.insert(all.end(), {z[0], 2.0});
    return pack(all);
  };
  const Var x = noise(1, {3 * kStageCount + 3});
  CHECK(check_traced_stages(defects, x) < 800);
  CHECK(sparse_hessian([&](const Var& v) { return sum(defects(v)); }, x).sweeps() == 4);
}

TEST_CASE("a long sum over Reals that neighbours share is rolled up") {
  const Function energy = [](const Var& v) {
    const Reals u = unpack(v);
    Reals flux;
    for (std::size_t i = 0; i + 1 < u.size(); ++i) flux.push_back(tanh(u[i + 1] - u[i]));
    Real total = 1;
    for (std::size_t i = 0; i + 1 < flux.size(); ++i) {
      total += square(flux[i + 1] - flux[i]) / 100;
      total = i % 50 == 0 ? cos(u[i]) - total : total - u[i] * u[i] / 100;
    }
    return pack(total);
  };
  CHECK(check_traced_stages(energy, noise(1, {150})) < 300);
}

TEST_CASE("stages on Vars are rolled up, with their data and their scans") {
  Numbers memory = noise(2, {kStageCount, 2}).to_vector();
  const Var data = wrap(std::span(memory), {kStageCount, 2}), mix = noise(3, {2, 2});
  const Function defects = [&](const Var& v) {
    const Var states = reshape(sin(v), {kStageCount + 1, 2});
    Vars all;
    for (int k = 0; k < kStageCount; ++k) {
      const auto step = [&](const Var& y) { return y + 0.1 * tanh(matmul(mix, y)) * cos(y) - 0.01 * square(y); };
      all.push_back(scan(step, {states[k] * data[k]}, {}, {.length = 2}).state[0] - states[k + 1]);
    }
    return stack(all, 1);
  };
  CHECK(check_traced_stages(defects, noise(1, {2 * kStageCount + 2})) < 100);
}

TEST_CASE("random stages keep their derivatives") {
  for (unsigned seed = 0; seed < 8; ++seed) {
    INFO(seed);
    const Function f = [seed](const Var& v) {
      const Reals z = unpack(v);
      std::mt19937 irregular(seed);
      Reals results;
      Real total = 0, carried = z[0];
      for (int k = 0; k < kStageCount; ++k) {
        std::mt19937 random(seed);
        Reals known = {z[k], z[k + 1], z[irregular() % z.size()], sin(z.back()), Real(0.1 * (k % 3))};
        if (seed % 4 == 3 || irregular() % 16 == 0) known[0] = carried;
        for (int i = 0; i < 24; ++i) {
          const Real a = known[known.size() - 1 - random() % 3], b = known[random() % known.size()];
          const auto kind = random() % 4;
          known.push_back(kind == 0 ? a + b : kind == 1 ? a * cos(b) : kind == 2 ? sin(a) : a / 2 - b);
        }
        carried = tanh(known.back());
        total += known[20] / kStageCount;
        results.insert(results.end(), {known.back(), known[25], known[26]});
        if (irregular() % 8 == 0) results.push_back(known[irregular() % known.size()]);
      }
      results.push_back(total);
      return pack(results);
    };
    check_traced_stages(f, noise(seed, {kStageCount + 2}));
  }
}
