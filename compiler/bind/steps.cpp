#include "bind/steps.hpp"

#include "bind/control_flow.hpp"
#include "bind/device_steps.hpp"
#include "bind/scalar_kernels.hpp"
#include "bind/tile_fusion.hpp"
#include "bind/undoable_scatter.hpp"
#include "core/builtins.hpp"
#include "passes/fused_operators.hpp"

namespace spool::detail {
namespace {

Step bind_single(const Schedule& schedule, const Node& node, Device device) {
  Step step = step_of(schedule, node);
  step.may_fail = node.op != &copy_operator();
  Vars inputs;
  const Call call = schedule.call_of(node, inputs);
  const Types results = schedule.results_of(node);
  if (!has_elements(results)) {
    step.kernel = no_work();
  } else if (call.op.has_subgraphs()) {
    bind_control_flow(schedule, node, device, step);
  } else if (device.is_cpu()) {
    const bool scatters_in_place = is_builtin<"ScatterElements">(call.op) && header(tensor_of(call[0])).contiguous;
    if (scatters_in_place) step.in_place.emplace_back(0, 0);
    if (!scatters_in_place || !bind_undoable_scatter(schedule, node, step))
      step.kernel = call.op.execution.bind(call, results);
  } else {
    bind_on_device(device, call, results, step);
  }
  const AttrValue* activation = node.attrs.find("activation");
  step.label = text("{}{} {}{}", node.op->name, activation ? " " + std::get<std::string>(*activation) : "",
                    results[0].shape, step.on_host ? " on the host" : "");
  return step;
}

}  // namespace

BoundSchedule bind_steps(GraphData specialized, Device device) {
  ScalarKernels scalars;
  BoundSchedule bound{device.is_cpu() ? scalars.schedule(std::move(specialized))
                                      : schedule_for_device(std::move(specialized), device)};
  const Schedule& schedule = bound.schedule;
  for (const Group& group : schedule.groups) {
    const Scoped origin(context.origin, &group.nodes[0]->origin);
    if (group.kind == Group::Kind::single) {
      bound.steps.push_back(bind_single(schedule, *group.nodes[0], device));
    } else if (!device.is_cpu()) {
      bound.steps.push_back(fuse_on_device(device, schedule, group));
    } else if (group.kind == Group::Kind::loop) {
      bound.steps.push_back(fuse_tiles(schedule, group));
    } else {
      scalars.add(schedule, group, bound.steps);
    }
  }
  std::move(scalars).finish(bound.steps);
  return bound;
}

}  // namespace spool::detail
