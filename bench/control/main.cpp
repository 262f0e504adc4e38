// Small derivatives at high rates, as a controller or a sampler needs them. race.py sets CasADi and JAX beside these.
//
//   bench_control [FOLDER]
//
// Each line has a name, a checksum, the microseconds of a call and the milliseconds of tracing and compiling. The
// folder gets each model's graph, from which race.py builds the peer's, and the arm's derivatives as C.
#include <fmt/format.h>

#include <numeric>
#include <spool/c_export.hpp>

#include "measure.hpp"
#include "models.hpp"
#include "robot_arm.hpp"

namespace spool::bench {
namespace {

using robot_arm::Joints;
using robot_arm::kJoints;

// The sum of squares does not depend on the order of the elements, or on whether zeros are stored.
void report(const std::string& name, std::span<const double> results, double microseconds, double milliseconds) {
  fmt::print("{:<28}{:<20.10e}{:<12.4f}{:.1f}\n", name,
             std::inner_product(results.begin(), results.end(), results.begin(), 0.0), microseconds, milliseconds);
}

Tensor point(std::int64_t size) {
  std::vector<double> numbers;
  for (std::int64_t i = 0; i < size; ++i) numbers.push_back(0.4 * std::cos(static_cast<double>(i)));
  return tensor(numbers);
}

Graph graph_of(const Function& f, std::int64_t size) { return trace(f, {{"x", float64, {size}}}, {"y"}); }

// `make` is timed too, since finding a pattern of nonzeros is part of the build.
void time_plan(const std::string& name, std::int64_t size, const std::function<Function()>& make) {
  const Clock::time_point start = Clock::now();
  const Plan plan = compile(graph_of(make(), size));
  Workspace workspace(plan);
  const double build = microseconds_since(start) / 1000;
  const std::vector<Tensor> inputs = {point(size)};
  std::vector<Tensor> outputs = plan.make_outputs();
  const double microseconds = least_microseconds([&] {
    if (const Status status = plan.run(workspace, inputs, outputs); !status.ok()) throw Error(status.message());
  });
  report(name, outputs[0].data<double>(), microseconds, build);
}

Function weighted_sum(const Function& f) {
  return [=](const Var& x) {
    const Var y = f(x);
    return sum(y * (1 + point(y.shape()[0])));
  };
}

template <auto Dynamics>
Var arm(const Var& x) {
  const std::vector<Real> given = unpack(x);
  const auto part = [&](std::size_t i) { return Joints<Real>(&given[i * kJoints]); };
  const Joints<Real> result = Dynamics(part(0), part(1), part(2));
  return pack(std::span(result.data(), kJoints));
}

void time_arm(const std::filesystem::path& folder) {
  constexpr int kInputs = 3 * kJoints;
  const Function inverse = arm<robot_arm::inverse_dynamics<Real>>, forward = arm<robot_arm::forward_dynamics<Real>>;
  const std::pair<std::string, Function> cases[] = {{"inverse", inverse},
                                                    {"forward", forward},
                                                    {"inverse_jacobian", jacobian(inverse)},
                                                    {"forward_jacobian", jacobian(forward)},
                                                    {"inverse_hessian", hessian(weighted_sum(inverse))}};
  for (const auto& named : cases) {
    time_plan(named.first, kInputs, [&] { return named.second; });
    if (folder.empty()) continue;
    const Graph graph = graph_of(named.second, kInputs);
    save(graph, folder / (named.first + ".json"));
    save_c(graph, folder / (named.first + ".c"), {.prefix = "model"});
  }
}

void time_trajectory(const std::filesystem::path& folder) {
  if (!folder.empty()) save(graph_of(truck_stage, kStageInputs), folder / "stage.json");
  const auto for_each_stage = [](const Function& f) {
    return [=](const Var& x) { return vmap(f)(reshape(x, {kStages, kStageInputs})); };
  };
  constexpr int kAllStages = kStages * kStageInputs, kUnknowns = kAllStages + kStageInputs;
  time_plan("stage_jacobians", kAllStages, [&] { return for_each_stage(jacobian(truck_stage)); });
  time_plan("stage_hessians", kAllStages, [&] { return for_each_stage(hessian(weighted_sum(truck_stage))); });
  const auto values_of = [](const SparseJacobian& sparse) { return [=](const Var& x) { return sparse(x).values; }; };
  time_plan("sparse_jacobian", kUnknowns, [&] { return values_of(SparseJacobian(truck_defects, point(kUnknowns))); });
  time_plan("sparse_hessian", kUnknowns,
            [&] { return values_of(sparse_hessian(weighted_sum(truck_defects), point(kUnknowns))); });
}

void time_log_densities() {
  for (const std::int64_t rows : {100, 1000, 100'000}) {
    const Function density = log_density(rows, rows / 20);
    time_plan(fmt::format("log_density_{}", rows), 4 + rows / 20, [&] {
      return [&](const Var& theta) {
        const auto [value, gradient] = value_and_grad(density)(theta);
        return concat({reshape(value, {1}), gradient});
      };
    });
  }
}

// A loop of 1,000 steps as a scan, and as plain C++. `by_hand` updates the state in place.
template <class ByHand>
void time_loop(const std::string& name, std::int64_t size, const Function& scanned, const ByHand& by_hand) {
  time_plan(name, size, [&] { return scanned; });
  const std::vector<double> start = point(size).to_vector();
  std::vector<double> state;
  const double microseconds = least_microseconds([&] {
    state = start;
    by_hand(state.data());
  });
  report(name + "_by_hand", state, microseconds, 0);
}

void time_loops() {
  static constexpr int kSteps = 1000;
  static constexpr auto oscillate = []<class T>(T& position, T& speed) {
    speed = speed - 0.01 * (4 * position + 0.1 * speed);
    position = position + 0.01 * speed;
  };
  const auto oscillator = [](const Var& x) {
    const auto step = [](Var position, Var speed) {
      oscillate(position, speed);
      return Vars{position, speed};
    };
    return stack(scan(step, {x[0], x[1]}, {}, {.length = kSteps}).state);
  };
  time_loop("oscillator", 2, oscillator, [](double* state) {
    double position = state[0], speed = state[1];
    for (int t = 0; t < kSteps; ++t) oscillate(position, speed);
    state[0] = position, state[1] = speed;
  });

  // The argument holds A, which is made to shrink what it multiplies, and then P.
  using Matrix = Eigen::Matrix<double, 3, 3, Eigen::RowMajor>;
  const auto covariance = [](const Var& x) {
    const Var a = reshape(x[Range(0, 9)], {3, 3});
    const auto step = [&](const Var& p) { return matmul(matmul(a, p), transpose(a)) + eye(3, float64); };
    const Var last = scan(step, {reshape(x[Range(9)], {3, 3})}, {}, {.length = kSteps}).state[0];
    return concat({x[Range(0, 9)], reshape(last, {9})});
  };
  time_loop("covariance", 18, covariance, [](double* state) {
    const Matrix a(state);
    Matrix p(state + 9);
    for (int t = 0; t < kSteps; ++t) p = a * p * a.transpose() + Matrix::Identity();
    Matrix::Map(state + 9) = p;
  });
}

}  // namespace
}  // namespace spool::bench

int main(int argc, char** argv) try {
  const std::filesystem::path folder = argc > 1 ? argv[1] : "";
  fmt::print("# {}, {}\n", spool::instruction_set(), spool::native_code() ? "native code" : "interpreted");
  spool::bench::time_arm(folder);
  spool::bench::time_trajectory(folder);
  spool::bench::time_log_densities();
  spool::bench::time_loops();
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}: {}\n", argv[0], error.what());
  return 1;
}
