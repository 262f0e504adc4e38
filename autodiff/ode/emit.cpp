// Odeint and OdeintGradient in the kernel IR, for export as C.
#include "integrate/solves.hpp"
#include "ode/parts.hpp"
#include "op/emission.hpp"

namespace spool::detail {

void emit_odeint(const Emission& call) {
  const OdeParts parts(call);
  std::array<LoweredGraph, kOdeParts> lowered;
  for (std::size_t k = 0; k < kOdeParts; ++k) {
    const OdeParts::Part& part = parts.parts[k];
    if (!part.graph) continue;
    // A lowering finds its graph by an attribute's name.
    const Attrs attrs = call.attrs.with("slope", part.graph);
    const Emission holder{{call.op, call.inputs, attrs, call.outputs},
                          call.code,
                          call.results,
                          call.input_arrays,
                          call.output_arrays,
                          call.lowering};
    lowered[k] = holder.subgraph("slope", part.inputs, part.result);
  }
  const auto run = [&](ode::Emitting& /*code*/, OdePart part, const auto& own, const ir::Array& result) {
    ir::Arrays inputs(own.begin(), own.end());
    for (const ir::Array& capture : call.input_arrays.subspan(first_capture(call))) inputs.push_back(capture);
    lowered[part].emit(inputs, {&result, 1});
  };
  ode::Emitting code(call.code);
  GraphSystem<ode::Emitting, decltype(run)> system(parts, code.array(3), run);
  const ode::Course<ode::Emitting> course{call.input(kOdeStart, "y0"), call.input(kOdeTimes, "times"),
                                          call.input(kOdeDiscontinuities, "discontinuities")};
  const ir::Array report = code.array(ode::kReportSize);
  if (!parts.is_gradient) {
    ode::solve_forward(code, system, parts.settings, course, call.output(0, "rows"), report);
    return copy(report, call.output(1, "counts"), ode::kCounts);
  }
  ir::Array next = code.array(parts.settings.states() + parts.parameters);
  ode::solve_adjoint(code, system, parts.settings, course, parts.parameters, call.input(kOdeCotangent, "cotangent"),
                     next, report);
  for (std::size_t j = 0; j < call.outputs; ++j) {
    copy(next, call.output(j, "gradient"), parts.result_sizes[j]);
    next = next + parts.result_sizes[j];
  }
}

}  // namespace spool::detail
