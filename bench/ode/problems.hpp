// Standard problems. problems.py has the same ones for the peers.
#pragma once

#include <spool/ode.hpp>
#include <string>

namespace spool::bench {

using Reals = std::vector<Real>;

struct OdeCase {
  std::string name;
  Reals (*slope)(const Real& t, const Reals& y, const Reals& p);
  std::vector<double> y0, parameters, times;
};

// clang-format off
inline Reals robertson(const Real&, const Reals& y, const Reals& p) {
  const Real a = p[0] * y[0], b = p[1] * y[1] * y[1], c = p[2] * y[1] * y[2];
  return {c - a, a - b - c, b};
}

inline Reals lotka_volterra(const Real&, const Reals& y, const Reals& p) {
  return {y[0] * (p[0] - p[1] * y[1]), y[1] * (p[3] * y[0] - p[2])};
}

inline std::vector<OdeCase> ode_cases() {
  return {
      {"robertson", robertson, {1, 0, 0}, {0.04, 3e7, 1e4}, {0, 0.01, 1, 100, 1e4}},
      {"hires", [](const Real&, const Reals& y, const Reals& p) -> Reals {
         const Real bound = p[1] * y[5] * y[7];
         return {-p[0] * y[0] + 0.43 * y[1] + 8.32 * y[2] + p[2], p[0] * y[0] - 8.75 * y[1],
                 -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4], 8.32 * y[1] + p[0] * y[2] - 1.12 * y[3],
                 -1.745 * y[4] + 0.43 * (y[5] + y[6]), -bound + 0.69 * (y[3] + y[6]) + p[0] * y[4] - 0.43 * y[5],
                 bound - 1.81 * y[6], 1.81 * y[6] - bound};
       }, {1, 0, 0, 0, 0, 0, 0, 0.0057}, {1.71, 280, 0.0007}, {0, 1, 10, 100, 321.8122}},
      {"van_der_pol", [](const Real&, const Reals& y, const Reals& p) -> Reals {
         return {y[1], p[0] * (1 - y[0] * y[0]) * y[1] - p[1] * y[0]};
       }, {2, 0}, {1000, 1}, {0, 500, 1000, 2000, 3000}},
      {"oregonator", [](const Real&, const Reals& y, const Reals& p) -> Reals {
         return {p[0] * (y[1] + y[0] * (1 - p[1] * y[0] - y[1])), (y[2] - (1 + y[0]) * y[1]) / p[0], p[2] * (y[0] - y[2])};
       }, {1, 2, 3}, {77.27, 8.375e-6, 0.161}, {0, 30, 120, 240, 360}},
      {"prothero_robinson", [](const Real& t, const Reals& y, const Reals& p) -> Reals {
         return {-p[0] * (y[0] - sin(p[1] * t)) + p[1] * cos(p[1] * t)};
       }, {1}, {1e6, 1}, {0, 1e-6, 1, 5, 10}},
      {"lotka_volterra", lotka_volterra, {1, 1}, {1.5, 1, 3, 1}, {0, 2.5, 5, 7.5, 10}},
      {"brusselator", [](const Real&, const Reals& y, const Reals& p) -> Reals {
         const Real made = y[0] * y[0] * y[1] - p[1] * y[0];
         return {p[0] + made - y[0], -made};
       }, {1.5, 3}, {1, 3}, {0, 5, 10, 15, 20}},
      {"rigid_body", [](const Real&, const Reals& y, const Reals& p) -> Reals {
         return {p[0] * y[1] * y[2], p[1] * y[0] * y[2], p[2] * y[0] * y[1]};
       }, {0, 1, 1}, {1, -1, -0.51}, {0, 3, 6, 9, 12}},
      {"lorenz", [](const Real&, const Reals& y, const Reals& p) -> Reals {
         return {p[0] * (y[1] - y[0]), y[0] * (p[1] - y[2]) - y[1], y[0] * y[1] - p[2] * y[2]};
       }, {1, 1, 1}, {10, 28, 8.0 / 3}, {0, 0.5, 1, 2, 3}},
      {"fitzhugh_nagumo", [](const Real&, const Reals& y, const Reals& p) -> Reals {
         return {p[2] * (y[0] - y[0] * y[0] * y[0] / 3 + y[1]), (p[0] - y[0] - p[1] * y[1]) / p[2]};
       }, {-1, 1}, {0.2, 0.2, 3}, {0, 5, 10, 15, 20}},
      // The torque p[1] - 1 is zero, so the state stays at rest while its sensitivity swings.
      {"pendulum_at_rest", [](const Real&, const Reals& y, const Reals& p) -> Reals {
         return {y[1], p[1] - 1 - p[0] * sin(y[0])};
       }, {0, 0}, {9.81, 1}, {0, 2.5, 5, 7.5, 10}}};
}
// clang-format on

}  // namespace spool::bench
