// The integrator, compiled once for all that run it in this process.
#pragma once

#include <array>

#include "integrate/system.hpp"

namespace spool::detail::ode {

struct Outcome {
  Fault fault;
  std::array<double, kReportSize> report = {};
  /// From an adjoint: the cotangent of y0, and then the parameters'. It lies in the memory that was given.
  const double* cotangents = nullptr;
};

/// Neither of these allocates. Each needs `memory` of the size that the function before it gives.
std::size_t forward_bytes(const Settings& settings);
Outcome run_forward(System<Running>& system, const Settings& settings, const Course<Running>& course, double* memory,
                    double* rows);

std::size_t adjoint_bytes(const Settings& settings, std::int64_t parameters);
Outcome run_adjoint(System<Running>& system, const Settings& settings, std::int64_t parameters,
                    const Course<Running>& course, double* memory, const double* cotangents);

/// The fault's message, with the time.
std::string describe_failure(const Outcome& outcome);

}  // namespace spool::detail::ode
