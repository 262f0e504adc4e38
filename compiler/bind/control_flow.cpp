#include "bind/control_flow.hpp"

#include <spool/plan.hpp>

#include "bind/routine.hpp"
#include "bind/scan_kernel.hpp"
#include "bind/while_kernel.hpp"
#include "loops/bodies.hpp"
#include "passes/specialize.hpp"

namespace spool::detail {
namespace {

using Body = std::shared_ptr<const Routine>;

Body compile_body(const Call& call, std::string_view attribute, std::span<const Tensor> inputs, const Types& expected,
                  Device device = {}) {
  auto body = std::make_shared<const Routine>(*call.graph(attribute), inputs, device);
  if (body->outputs() != expected) refuse_varying_shapes(call);
  return body;
}

void bind_if(const Call& call, const Types& outputs, Step& step) {
  const std::vector<Tensor> arguments = tensors_of(call.inputs.subspan(1));
  const Body if_true = compile_body(call, "then_branch", arguments, outputs);
  const Body if_false = compile_body(call, "else_branch", arguments, outputs);
  step.listing = [=] { return text("then\n{}else\n{}", if_true->describe(true), if_false->describe(true)); };
  step.kernel = {
      [=](const Buffers& buffers) {
        return (*buffers.in<bool>(0) ? if_true : if_false)->run({buffers.inputs + 1, buffers.outputs, buffers.scratch});
      },
      std::max(if_true->scratch(), if_false->scratch())};
}

// Runs one subgraph on the inputs from `first` on.
void bind_subgraph(const Call& call, std::string_view attribute, std::size_t first, const Types& outputs, Device device,
                   Step& step) {
  const Body body = compile_body(call, attribute, tensors_of(call.inputs.subspan(first)), outputs, device);
  step.kernel = {[body, first](const Buffers& buffers) {
                   return body->run({buffers.inputs + first, buffers.outputs, buffers.scratch});
                 },
                 body->scratch()};
  step.launches = body->launches();
  step.listing = [body] { return body->describe(true); };
}

void bind_solver(const Call& call, const Types& outputs, Step& step) {
  std::vector<Body> bodies;
  const auto compile_graph = [&](const Subgraph& graph, std::span<const Tensor> inputs, const Types& expected) {
    const Body body = bodies.emplace_back(std::make_shared<const Routine>(*graph, inputs, Device()));
    if (body->outputs() != expected) refuse_varying_shapes(call);
    return Routine::as_kernel(body);
  };
  step.kernel = call.op.execution.drive(call, outputs, compile_graph);
  step.listing = [bodies] {
    std::string lines;
    for (const Body& body : bodies) lines += "calls\n" + body->describe(true);
    return lines;
  };
}

// A recording has a fixed length.
void require_cpu(const Call& call, Device device) {
  if (device.is_cpu()) return;
  throw NotCompilable(
      text("{}: a plan for {} cannot loop until a value says to stop", describe_place(call.op), device.name()));
}

// A recording cannot branch.
std::string_view constant_branch(const Call& call, Device device) {
  const Tensor& condition = tensor_of(call[0]);
  if (is_abstract(condition)) {
    throw NotCompilable(text("{}: a plan for {} cannot branch on a value", describe_place(call.op), device.name()));
  }
  return condition.item<bool>() ? "then_branch" : "else_branch";
}

}  // namespace

void bind_control_flow(const Schedule& schedule, const Node& node, Device device, Step& step) {
  Vars inputs;
  const Call call = schedule.call_of(node, inputs);
  const Types outputs = schedule.results_of(node);
  switch (call.op.control_flow) {
    case ControlFlow::loop: return bind_scan(call, outputs, zero_states(schedule, node), device, step);
    case ControlFlow::while_loop: require_cpu(call, device); return bind_while(call, outputs, step);
    case ControlFlow::solver: require_cpu(call, device); return bind_solver(call, outputs, step);
    case ControlFlow::call: return bind_subgraph(call, "body", 0, outputs, device, step);
    case ControlFlow::branch:
      if (!device.is_cpu()) return bind_subgraph(call, constant_branch(call, device), 1, outputs, device, step);
      return bind_if(call, outputs, step);
    case ControlFlow::none: break;
  }
  throw NotCompilable(text("{}: it has a subgraph, but its definition does not say what kind of control flow it is",
                           describe_place(call.op)));
}

}  // namespace spool::detail
