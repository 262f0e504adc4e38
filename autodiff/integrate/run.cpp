#include "integrate/run.hpp"

#include "integrate/adjoint.hpp"
#include "op/call.hpp"

namespace spool::detail::ode {
namespace {

// Stands in while the integrator only lays out its memory.
class NoSystem final : public System<Running> {
  void slope(double /*t*/, const double* /*y*/, double* /*result*/) override {}
  void watch(double /*t*/, const double* /*y*/, double* /*values*/) override {}
  void jump(const Bracket& /*at*/, double* /*next*/) override {}
};

}  // namespace

std::size_t forward_bytes(const Settings& settings) {
  Running code;
  NoSystem system;
  const Integration<Running> laid_out(code, system, settings, nullptr, nullptr);
  return code.bytes();
}

Outcome run_forward(System<Running>& system, const Settings& settings, const Course& course, double* memory,
                    double* rows) {
  Running code(memory);
  Integration<Running> integration(code, system, settings, course.times, course.discontinuities);
  system.run_in(code);
  integration.solve(course.y0, rows);
  Outcome outcome{code.fault(), integration.time()};
  for (const Count which : {kSteps, kRejections, kEvents, kRowsReached})
    outcome.counts[which] = integration.count(which);
  return outcome;
}

std::size_t adjoint_bytes(const Settings& settings, std::int64_t parameters) {
  Running code;
  NoSystem system;
  const Adjoint<Running> laid_out(code, system, settings, nullptr, nullptr, parameters);
  return code.bytes();
}

Outcome run_adjoint(System<Running>& system, const Settings& settings, std::int64_t parameters, const Course& course,
                    double* memory, const double* cotangents) {
  Running code(memory);
  Adjoint<Running> adjoint(code, system, settings, course.times, course.discontinuities, parameters);
  system.run_in(code);
  const double* result = adjoint.solve(course.y0, cotangents);
  return {.fault = code.fault(), .time = adjoint.time(), .cotangents = result};
}

std::string describe_failure(const Outcome& outcome) {
  return text("at t = {}, {}", outcome.time, describe(outcome.fault));
}

}  // namespace spool::detail::ode
