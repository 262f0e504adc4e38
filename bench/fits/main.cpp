// Sparse least squares on one thread, set-up included.
//
// usage: bench_fits [race | spool] [poses COUNT | bundle CAMERAS POINTS]
//        bench_fits growth
//
// A race runs spool and each configuration of Ceres until the loss is within a millionth of the minimum, and prints the
// least CPU time of five turns. `spool` leaves Ceres out. `growth` prints the time and memory of tenfold problems.
#include <sys/wait.h>
#include <unistd.h>

#include <ctime>
#include <numbers>
#include <random>
#include <spool/allocator.hpp>
#include <spool/format.hpp>
#include <spool/ops.hpp>
#include <spool/rotations.hpp>
#include <spool/solvers.hpp>
#include <spool/threads.hpp>
#include <spool/transforms.hpp>

#include "../peak_memory.hpp"
#include "problems.hpp"

namespace spool::bench {
namespace {

// A spiral with 50 poses to a lap, which starts from its odometry. A tenth of the loop closures are false.
PoseGraph make_pose_graph(int count) {
  constexpr int kLap = 50;
  std::mt19937 random(1);
  std::normal_distribution<> noise;
  std::vector<double> truth;
  for (int i = 0; i < count; ++i) {
    const double angle = 2 * std::numbers::pi * i / kLap, radius = 8 + 10.0 * i / count;
    truth.insert(truth.end(), {radius * std::cos(angle), radius * std::sin(angle), angle + std::numbers::pi / 2});
  }
  PoseGraph graph{.start = {truth[0], truth[1], truth[2]}};
  const auto measure = [&](std::int64_t i, std::int64_t j, bool is_false) {
    const double *a = &truth[3 * i], *b = &truth[3 * j];
    const double c = std::cos(a[2]), s = std::sin(a[2]), dx = b[0] - a[0], dy = b[1] - a[1],
                 error = is_false ? 3 : 0.02;
    const std::array seen = {c * dx + s * dy + error * noise(random), c * dy - s * dx + error * noise(random),
                             b[2] - a[2] + (is_false ? 1 : 0.002) * noise(random)};
    graph.from.push_back(i);
    graph.to.push_back(j);
    graph.measured.insert(graph.measured.end(), seen.begin(), seen.end());
    return seen;
  };
  for (int i = 1; i < count; ++i) {
    const auto [forward, left, turn] = measure(i - 1, i, false);
    const double *a = &*(graph.start.end() - 3), c = std::cos(a[2]), s = std::sin(a[2]);
    graph.start.insert(graph.start.end(), {a[0] + c * forward - s * left, a[1] + s * forward + c * left, a[2] + turn});
  }
  for (int i = kLap; i < count; ++i) measure(i - kLap, i, i % 10 == 3);
  return graph;
}

template <class T, class Measurement>
std::array<T, 2> observation_misfit(const T* camera, const T* point, const Measurement* pixel) {
  const auto rotation = so3::exp(std::array{camera[0], camera[1], camera[2]});
  return pixel_misfit(camera, so3::rotate(rotation, {point[0], point[1], point[2]}), pixel);
}

// Cameras on an arc around a cloud of points, each of which three to seven of them see. Nothing fixes the gauge.
Bundle make_bundle(int cameras, int points) {
  std::mt19937 random(1);
  std::normal_distribution<> noise;
  Bundle bundle;
  std::vector<std::int64_t> viewers;
  for (int c = 0; c < cameras; ++c) {
    bundle.cameras.insert(bundle.cameras.end(),
                          {0.2 * noise(random), 4.0 * c / cameras - 2, 0.2 * noise(random), 0.3 * noise(random),
                           0.3 * noise(random), 10 + noise(random), 800 + 20 * noise(random), -0.05, 0.01});
    viewers.push_back(c);
  }
  for (std::int64_t p = 0; p < points; ++p) {
    for (int k = 0; k < 3; ++k) bundle.points.push_back(std::uniform_real_distribution<>(-3, 3)(random));
    std::ranges::shuffle(viewers, random);
    for (const std::int64_t c : std::span(viewers).first(std::min<std::size_t>(cameras, 3 + random() % 5))) {
      const std::array error = {0.5 * noise(random), 0.5 * noise(random)};
      for (const double pixel : observation_misfit(&bundle.cameras[9 * c], &bundle.points[3 * p], error.data()))
        bundle.pixels.push_back(pixel);
      bundle.camera_of.push_back(c);
      bundle.point_of.push_back(p);
    }
  }
  constexpr std::array kSpread = {0.02, 0.02, 0.02, 0.1, 0.1, 0.1, 10.0, 0.01, 0.0};
  for (std::size_t i = 0; i < bundle.cameras.size(); ++i) bundle.cameras[i] += kSpread[i % 9] * noise(random);
  for (double& coordinate : bundle.points) coordinate += 0.1 * noise(random);
  return bundle;
}

// With no target, the fit runs to its default tolerance.
Contender spool_contender(std::string name, std::function<Fit(FitOptions)> solve) {
  return {std::move(name), [solve = std::move(solve)](double target, double /*max_seconds*/) {
            const Fit fit = solve({.on_progress = [&](std::int64_t, double loss) { return loss > target; }});
            return Contender::Outcome{fit.converged() || fit.loss <= target ? fit.loss : INFINITY, fit.iterations};
          }};
}

std::vector<Contender> spool_contenders(const PoseGraph& graph) {
  const RobustLoss loss{RobustLoss::cauchy, PoseGraph::kLossScale, 3};
  const auto on_vars = [&graph, loss](FitOptions options) {
    const Var all = tensor(graph.start, {std::ssize(graph.start) / 3, 3}), moving = parameter(all[Range(1)]);
    const Var from = tensor(graph.from), to = tensor(graph.to), measured = tensor(graph.measured, {from.size(0), 3});
    const Function edges = vmap([](const Var& a, const Var& b, const Var& seen) {
      return pack(edge_misfit(unpack(a).data(), unpack(b).data(), unpack(seen).data()));
    });
    const auto residuals = [&] {
      const Var poses = concat({all[Range(0, 1)], moving});
      return edges(poses[from], poses[to], measured);
    };
    options.robust = {loss};
    return least_squares(residuals, {moving}, options);
  };
  const auto on_reals = [&graph, loss](FitOptions options) {
    std::vector<double> x(graph.start.begin() + 3, graph.start.end());
    const std::vector<Real> first(graph.start.begin(), graph.start.begin() + 3);
    const auto residuals = [&](const std::vector<Real>& moving) {
      const auto pose = [&](std::int64_t i) { return i == 0 ? first.data() : &moving[3 * i - 3]; };
      std::vector<Real> all;
      all.reserve(graph.measured.size());
      for (std::size_t e = 0; e < graph.from.size(); ++e)
        std::ranges::copy(edge_misfit(pose(graph.from[e]), pose(graph.to[e]), &graph.measured[3 * e]),
                          std::back_inserter(all));
      return all;
    };
    options.robust = {loss};
    return least_squares(residuals, x, options);
  };
  return {spool_contender("spool, on Vars", on_vars), spool_contender("spool, on Reals", on_reals)};
}

std::vector<Contender> spool_contenders(const Bundle& bundle) {
  const auto on_vars = [&bundle](const FitOptions& options) {
    const Var cameras = parameter(tensor(bundle.cameras, {std::ssize(bundle.cameras) / 9, 9}));
    const Var points = parameter(tensor(bundle.points, {std::ssize(bundle.points) / 3, 3}));
    const Var camera_of = tensor(bundle.camera_of), point_of = tensor(bundle.point_of);
    const Var pixels = tensor(bundle.pixels, {camera_of.size(0), 2});
    const Function observations = vmap([](const Var& camera, const Var& point, const Var& pixel) {
      return pack(observation_misfit(unpack(camera).data(), unpack(point).data(), unpack(pixel).data()));
    });
    return least_squares([&] { return observations(cameras[camera_of], points[point_of], pixels); }, {cameras, points},
                         options);
  };
  const auto on_reals = [&bundle](const FitOptions& options) {
    std::vector<double> x = bundle.cameras;
    x.insert(x.end(), bundle.points.begin(), bundle.points.end());
    const auto residuals = [&](const std::vector<Real>& at) {
      std::vector<Real> all;
      all.reserve(bundle.pixels.size());
      for (std::size_t o = 0; o < bundle.camera_of.size(); ++o) {
        const Real *camera = &at[9 * bundle.camera_of[o]], *point = &at[bundle.cameras.size() + 3 * bundle.point_of[o]];
        std::ranges::copy(observation_misfit(camera, point, &bundle.pixels[2 * o]), std::back_inserter(all));
      }
      return all;
    };
    return least_squares(residuals, x, options);
  };
  return {spool_contender("spool, on Vars", on_vars), spool_contender("spool, on Reals", on_reals)};
}

struct Timing {
  Contender::Outcome outcome{};
  double seconds = INFINITY;

  void take_turn(const Contender& contender, double target, double max_seconds) {
    release_cached_memory();
    const std::clock_t start = std::clock();
    outcome = contender.run(target, max_seconds);
    seconds = std::min(seconds, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
};

template <class Problem>
void race(const std::string& title, const Problem& problem, bool with_ceres) {
  constexpr int kTurns = 5;
  constexpr double kNoLimit = 1e6;
  std::vector<Contender> contenders = spool_contenders(problem);
  const std::size_t own = contenders.size();
  if (with_ceres) std::ranges::copy(ceres_contenders(problem), std::back_inserter(contenders));
  Timing by_default;
  for (int turn = 0; turn < 2; ++turn) by_default.take_turn(contenders[0], 0, kNoLimit);
  if (!std::isfinite(by_default.outcome.loss)) throw Error(title + ": spool did not converge");
  const double target = by_default.outcome.loss * (1 + 1e-6);

  // A configuration that is far behind Ceres's best gets one turn, which may be cut short.
  std::vector<Timing> timings(contenders.size());
  double best = kNoLimit;
  for (int turn = 0; turn < kTurns; ++turn) {
    for (std::size_t c = 0; c < contenders.size(); ++c) {
      if (c >= own && turn > 0 && (timings[c].outcome.loss > target || timings[c].seconds > 1.3 * best)) continue;
      timings[c].take_turn(contenders[c], target, 4 * best);
      if (c >= own && timings[c].outcome.loss <= target) best = std::min(best, timings[c].seconds);
    }
  }
  fmt::print("\n{}\n{:56}{:>10}{:>7}{:>16}{:>7}\n", title, "", "ms", "steps", "loss", "lead");
  const auto print = [&](const std::string& name, const Timing& timing) {
    const bool is_ranked = best < kNoLimit && timing.outcome.loss <= target;
    fmt::print("{:56}{:10.1f}{:7}{:16.4f}{:>7}\n", name, 1e3 * timing.seconds, timing.outcome.steps,
               timing.outcome.loss, is_ranked ? fmt::format("{:.2f}", best / timing.seconds) : "-");
  };
  print("spool, on Vars, on to its default tolerance", by_default);
  for (std::size_t c = 0; c < contenders.size(); ++c)
    print((c < own ? "" : "Ceres, ") + contenders[c].name, timings[c]);
}

// Each fit has a process of its own, whose peak memory is then that of the fit and its data.
void measure_growth(const std::string& title, const std::function<Timing(std::size_t form)>& fit) {
  for (const std::size_t form : {0, 1}) {
    std::fflush(stdout);
    const pid_t child = fork();
    if (child == 0) {
      const Timing timing = fit(form);
      fmt::print("{:40} on {:5}{:10.1f} ms{:4} steps{:9.1f} MB\n", title, form == 0 ? "Vars" : "Reals",
                 1e3 * timing.seconds, timing.outcome.steps, peak_megabytes());
      std::fflush(stdout);
      _exit(std::isfinite(timing.outcome.loss) ? 0 : 1);
    }
    if (int status = 0; child < 0 || waitpid(child, &status, 0) != child || status != 0)
      throw Error(title + ": the fit failed");
  }
}

void growth() {
  const auto fit = [](const auto& problem, std::size_t form) {
    Timing timing;
    timing.take_turn(spool_contenders(problem)[form], 0, 0);
    return timing;
  };
  for (const int poses : {1'700, 17'000, 170'000})
    measure_growth(fmt::format("A pose graph of {} unknowns", 3 * poses),
                   [&](std::size_t form) { return fit(make_pose_graph(poses), form); });
  for (const int points : {8'000, 80'000})
    measure_growth(fmt::format("50 cameras and {} points", points),
                   [&](std::size_t form) { return fit(make_bundle(50, points), form); });
}

bool run(const std::vector<std::string>& words) {
  const std::string mode = words.empty() ? "race" : words[0];
  const auto poses = [&](int count) {
    race(fmt::format("A pose graph of {} unknowns", 3 * (count - 1)), make_pose_graph(count), mode == "race");
  };
  const auto bundle = [&](int cameras, int points) {
    race(fmt::format("A bundle of {} cameras and {} points", cameras, points), make_bundle(cameras, points),
         mode == "race");
  };
  if (mode == "growth" && words.size() == 1) return growth(), true;
  if (mode != "race" && mode != "spool") return false;
  if (words.size() == 3 && words[1] == "poses") return poses(std::max(2, std::stoi(words[2]))), true;
  if (words.size() == 4 && words[1] == "bundle")
    return bundle(std::max(3, std::stoi(words[2])), std::max(1, std::stoi(words[3]))), true;
  if (words.size() > 1) return false;
  poses(1'001);
  poses(10'001);
  bundle(50, 8'000);
  return true;
}

}  // namespace
}  // namespace spool::bench

int main(int argc, char** argv) try {
  spool::set_threads(1);
  if (spool::bench::run({argv + 1, argv + argc})) return 0;
  fmt::print(stderr, "usage: {} growth | [race | spool] [poses COUNT | bundle CAMERAS POINTS]\n", argv[0]);
  return 2;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}: {}\n", argv[0], error.what());
  return 1;
}
