// Odeint and OdeintGradient in the kernel IR, for export as C.
#include "integrate/adjoint.hpp"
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
  system.run_in(code);
  const ir::Array y0 = call.input(kOdeStart, "y0"), times = call.input(kOdeTimes, "times");
  const ir::Array discontinuities = call.input(kOdeDiscontinuities, "discontinuities");

  if (!parts.is_gradient) {
    ode::Integration<ode::Emitting> integration(code, system, parts.settings, times, discontinuities);
    integration.solve(y0, call.output(0, "rows"));
    for (const ode::Count which : {ode::kSteps, ode::kRejections, ode::kEvents, ode::kRowsReached})
      call.output(1, "counts")[static_cast<int>(which)] = cast(integration.count(which), int64);
    return;
  }
  ode::Adjoint<ode::Emitting> adjoint(code, system, parts.settings, times, discontinuities, parts.parameters);
  ir::Array next = adjoint.solve(y0, call.input(kOdeCotangent, "cotangent"));
  for (std::size_t j = 0; j < call.outputs; ++j) {
    copy(next, call.output(j, "gradient"), parts.result_sizes[j]);
    next = next + parts.result_sizes[j];
  }
}

}  // namespace spool::detail
