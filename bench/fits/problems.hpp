// Seeded sparse fits, which both spool and Ceres solve.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace spool::bench {

/// Poses (x, y, heading) in a plane, and measurements of one from another. The first pose is fixed.
struct PoseGraph {
  /// Of the Cauchy loss on each edge.
  static constexpr double kLossScale = 3;

  std::vector<double> start;
  std::vector<std::int64_t> from, to;
  /// Three for each edge.
  std::vector<double> measured;
};

/// The misfit of one edge, in standard deviations.
template <class T, class Measurement>
std::array<T, 3> edge_misfit(const T* a, const T* b, const Measurement* measured) {
  using std::atan2, std::cos, std::sin;
  const T c = cos(a[2]), s = sin(a[2]), dx = b[0] - a[0], dy = b[1] - a[1], turn = b[2] - a[2] - measured[2];
  return {50.0 * (c * dx + s * dy - measured[0]), 50.0 * (c * dy - s * dx - measured[1]),
          500.0 * atan2(sin(turn), cos(turn))};
}

/// Cameras of nine numbers (a rotation vector, a translation, the focal length and two of distortion), and points.
struct Bundle {
  std::vector<double> cameras, points;
  std::vector<std::int64_t> camera_of, point_of;
  /// Two for each observation.
  std::vector<double> pixels;
};

/// Where a camera sees a point that its rotation has turned, less where it was observed.
template <class T, class Measurement>
std::array<T, 2> pixel_misfit(const T* camera, const std::array<T, 3>& turned, const Measurement* pixel) {
  const T depth = turned[2] + camera[5], u = (turned[0] + camera[3]) / depth, v = (turned[1] + camera[4]) / depth;
  const T square = u * u + v * v, scale = camera[6] * (1.0 + square * (camera[7] + camera[8] * square));
  return {scale * u - pixel[0], scale * v - pixel[1]};
}

/// A solver set up in one way. Each run starts afresh, and ends once the loss is down to `target`.
struct Contender {
  struct Outcome {
    double loss;
    std::int64_t steps;
  };

  std::string name;
  std::function<Outcome(double target, double max_seconds)> run;
};

std::vector<Contender> ceres_contenders(const PoseGraph& graph);
std::vector<Contender> ceres_contenders(const Bundle& bundle);

}  // namespace spool::bench
