// A robot drives six laps of a circuit. Its odometry drifts, and it also recognises places from the lap before, one
// time in ten wrongly. least_squares() finds the sparsity of this pose graph, and a Cauchy loss sets the false matches
// aside. The program draws the path before and after in pose_graph.svg.
#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <numbers>
#include <random>
#include <spool/format.hpp>
#include <spool/solvers.hpp>

#include "expect.hpp"

using namespace spool;

namespace {

constexpr int kLap = 200, kPoses = 6 * kLap;

/// Poses are x, y and the heading, end to end.
using Path = std::vector<double>;
using Motion = std::array<double, 3>;
/// The standard deviations of a measured motion.
constexpr Motion kNoise = {0.03, 0.03, 0.008};

struct Edge {
  int from;
  int to;
  Motion measured;
  bool is_false;
};

/// Pose `b` as seen from pose `a`.
template <class T>
std::array<T, 3> motion_between(const T* a, const T* b) {
  using std::cos, std::sin;
  const T c = cos(a[2]), s = sin(a[2]), dx = b[0] - a[0], dy = b[1] - a[1];
  return {c * dx + s * dy, c * dy - s * dx, b[2] - a[2]};
}

std::vector<Real> misfits(const std::vector<Edge>& edges, const Path& start, const std::vector<Real>& poses) {
  std::vector<Real> all;
  for (const Edge& edge : edges) {
    const auto [forward, left, turn] = motion_between(&poses[3 * edge.from], &poses[3 * edge.to]);
    const Real angle = turn - edge.measured[2];
    all.push_back((forward - edge.measured[0]) / kNoise[0]);
    all.push_back((left - edge.measured[1]) / kNoise[1]);
    all.push_back(atan2(sin(angle), cos(angle)) / kNoise[2]);
  }
  // Motions say nothing of where the whole path lies, so the first pose is held.
  for (int k = 0; k < 3; ++k) all.push_back(1e3 * (poses[k] - start[k]));
  return all;
}

Path true_path() {
  Path path;
  for (int i = 0; i < kPoses; ++i) {
    const double angle = 2 * std::numbers::pi * i / kLap, radius = 12 + 3 * std::cos(3 * angle) + 0.9 * i / kLap;
    path.insert(path.end(), {radius * std::cos(angle), radius * std::sin(angle), angle + std::numbers::pi / 2});
  }
  return path;
}

/// The odometry comes first.
std::vector<Edge> measure(const Path& truth) {
  std::mt19937 random(1);
  std::normal_distribution<> normal;
  std::vector<Edge> edges;
  const auto add = [&](int from, int seen, int believed) {
    Motion motion = motion_between(&truth[3 * from], &truth[3 * seen]);
    for (int k = 0; k < 3; ++k) motion[k] += kNoise[k] * normal(random);
    edges.push_back({from, believed, motion, seen != believed});
  };
  for (int i = 1; i < kPoses; ++i) add(i - 1, i, i);
  for (int i = kLap; i < kPoses; i += 4) add(i, i - kLap, i % 40 == 20 ? i - kLap + 15 + i % 13 : i - kLap);
  return edges;
}

Path dead_reckoning(const Path& truth, const std::vector<Edge>& edges) {
  Path path(truth.begin(), truth.begin() + 3);
  for (int i = 0; i + 1 < kPoses; ++i) {
    const auto [forward, left, turn] = edges[i].measured;
    const double x = path[3 * i], y = path[3 * i + 1], heading = path[3 * i + 2];
    const double c = std::cos(heading), s = std::sin(heading);
    path.insert(path.end(), {x + c * forward - s * left, y + s * forward + c * left, heading + turn});
  }
  return path;
}

double rms_distance(const Path& a, const Path& b) {
  double total = 0;
  for (int i = 0; i < 3 * kPoses; i += 3) total += std::pow(std::hypot(a[i] - b[i], a[i + 1] - b[i + 1]), 2);
  return std::sqrt(total / kPoses);
}

/// One half of the picture. A loop closure is red if its weight is small.
std::string panel(int left, const std::string& title, const Path& path, const Path& truth,
                  const std::vector<Edge>& edges, const std::vector<double>& weights) {
  const auto point = [&](const Path& poses, int i) {
    return fmt::format("{:.1f},{:.1f} ", left + 225 + 10 * poses[3 * i], 270 - 10 * poses[3 * i + 1]);
  };
  const auto line = [](const std::string& points, const char* colour, double width) {
    return fmt::format("<polyline points='{}' fill='none' stroke='{}' stroke-width='{}'/>\n", points, colour, width);
  };
  const auto whole = [&](const Path& poses) {
    std::string points;
    for (int i = 0; i < kPoses; ++i) points += point(poses, i);
    return points;
  };
  std::string svg = fmt::format("<text x='{}' y='28' font-size='16'>{}: {:.2f} m from the truth</text>\n", left + 250,
                                title, rms_distance(path, truth));
  svg += line(whole(truth), "#ddd", 4);
  for (std::size_t e = kPoses - 1; e < edges.size(); ++e)
    svg +=
        line(point(path, edges[e].from) + point(path, edges[e].to), weights[3 * e] < 0.05 ? "#d55e00" : "#009e73", 1);
  return svg + line(whole(path), "#0b4f8a", 1.2);
}

}  // namespace

int main() {
  const Path truth = true_path();
  const std::vector<Edge> edges = measure(truth);
  const Path start = dead_reckoning(truth, edges);

  // The three residuals of a loop closure are judged together. The odometry and the first pose keep plain squares.
  const RobustLoss on_closures{RobustLoss::cauchy, 4, 3, 3 * (kPoses - 1), 3 * std::ssize(edges)};
  Path path = start;
  const Fit fit =
      least_squares([&](const auto& poses) { return misfits(edges, start, poses); }, path, {.robust = {on_closures}});
  const std::vector<double> weights = fit.weights.to_vector();

  // There are too many unknowns for a whole covariance matrix, so this asks about one pose on the far side.
  constexpr int kFar = 3 * (kPoses - kLap / 2);
  const std::vector<double> errors = fit.standard_errors_of({kFar, kFar + 1});
  fmt::print("{} unknowns, {} steps. The far pose is at ({:.2f} ± {:.2f}, {:.2f} ± {:.2f})\n", path.size(),
             fit.iterations, path[kFar], errors[0], path[kFar + 1], errors[1]);

  std::ofstream picture("pose_graph.svg");
  picture << "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 1000 540' font-family='sans-serif' "
             "text-anchor='middle'>\n<rect width='1000' height='540' fill='white'/>\n"
          << panel(0, "Odometry", start, truth, edges, std::vector(weights.size(), 1.0))
          << panel(500, "Fitted", path, truth, edges, weights)
          << "<g font-size='14'><text x='260' y='525' fill='#888'>true path</text>"
             "<text x='400' y='525' fill='#0b4f8a'>estimate</text>"
             "<text x='550' y='525' fill='#009e73'>loop closure</text>"
             "<text x='720' y='525' fill='#d55e00'>set aside as false</text></g>\n</svg>\n";
  picture.close();

  expect(picture.good(), "pose_graph.svg is written");
  expect(fit.converged(), "the fit converges");
  expect(rms_distance(path, truth) < rms_distance(start, truth) / 3, "it removes most of the drift");
  std::size_t row = 0;
  expect(std::ranges::all_of(edges, [&](const Edge& edge) { return (weights[3 * row++] < 0.05) == edge.is_false; }),
         "just the false loop closures lose their weight");
  expect(
      std::abs(path[kFar] - truth[kFar]) < 4 * errors[0] && std::abs(path[kFar + 1] - truth[kFar + 1]) < 4 * errors[1],
      "the far pose is within four standard errors of the truth");
}
