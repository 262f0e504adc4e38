#include "integrate/run.hpp"

#include "integrate/solves.hpp"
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
  const Refinement<Running> refinement(code, settings, false, 0);
  const Integration<Running> laid_out(code, system, settings, nullptr, nullptr);
  return code.bytes();
}

Outcome run_forward(System<Running>& system, const Settings& settings, const Course<Running>& course, double* memory,
                    double* rows) {
  Running code(memory);
  Outcome outcome;
  solve_forward(code, system, settings, course, rows, outcome.report.data());
  outcome.fault = code.fault();
  return outcome;
}

std::size_t adjoint_bytes(const Settings& settings, std::int64_t parameters) {
  Running code;
  NoSystem system;
  code.array(settings.states() + parameters);
  const Refinement<Running> refinement(code, settings, true, parameters);
  const Adjoint<Running> laid_out(code, system, settings, nullptr, nullptr, parameters);
  return code.bytes();
}

Outcome run_adjoint(System<Running>& system, const Settings& settings, std::int64_t parameters,
                    const Course<Running>& course, double* memory, const double* cotangents) {
  Running code(memory);
  double* result = code.array(settings.states() + parameters);
  Outcome outcome{.cotangents = result};
  solve_adjoint(code, system, settings, course, parameters, cotangents, result, outcome.report.data());
  outcome.fault = code.fault();
  return outcome;
}

std::string describe_failure(const Outcome& outcome) {
  return text("at t = {}, {}", outcome.report[kReportedTime], describe(outcome.fault));
}

}  // namespace spool::detail::ode
