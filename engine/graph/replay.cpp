#include "graph/replay.hpp"

#include "dispatch/inference.hpp"
#include "dispatch/parameters.hpp"
#include "dispatch/placement.hpp"
#include "graph/tracer.hpp"

namespace spool::detail {
namespace {

constexpr std::uint32_t kKept = std::numeric_limits<std::uint32_t>::max();

Device unchecked_device(const GraphData& graph, std::span<const Var> arguments) {
  return graph.device.is_cpu() ? first_device(arguments, context.device) : graph.device;
}

// A small constant may be a shape, so it stays on the host until an operator needs it.
Tensor constant_for(const GraphData& graph, ValueId id, Device device) {
  const Tensor& constant = graph.type(id);
  if (device.is_cpu() || constant.size() <= kMaxKnownElements || active_tracer()) return constant;
  return graph.uploads.find(constant, device);
}

// If an output or an update is itself a parameter, it means that parameter's value before any update, so take snapshots
// before assigning.
void apply_updates(const GraphData& graph, const Vars& values, Vars& outputs) {
  std::vector<Assignment> updates;
  for (const Parameter& parameter : graph.parameters) {
    if (parameter.update != parameter.value)
      updates.push_back({parameter.var, current_value(values[parameter.update])});
  }
  if (updates.empty()) return;
  for (Var& output : outputs) output = current_value(std::move(output));
  assign_all(updates);
}

}  // namespace

void check_arguments(const GraphData& graph, std::span<const Var> arguments) {
  if (arguments.size() != graph.inputs.size()) {
    std::vector<std::string> names;
    for (const ValueId input : graph.inputs) names.push_back(graph.values[input].name);
    fail("the graph takes {} inputs ({}), but got {}", names.size(), join(names), arguments.size());
  }
  std::map<Dim, std::pair<Dim, ValueId>> bound;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const ValueId input = graph.inputs[i];
    const Shape& declared = graph.type(input).shape();
    const Shape& given = dims(arguments[i]);
    if (arguments[i].dtype() != graph.type(input).dtype() || !may_equal(declared, given)) {
      fail("input \"{}\" must be {}, but is {}", graph.values[input].name, describe(port_of(graph, input)),
           describe(arguments[i].dtype(), given));
    }
    for (std::size_t axis = 0; axis < given.size(); ++axis) {
      if (is_known(declared[axis]) || !is_known(given[axis])) continue;
      const auto [size, first] = bound.try_emplace(declared[axis], given[axis], input).first->second;
      if (size == given[axis]) continue;
      fail("size \"{}\" is {} in input \"{}\", but {} in input \"{}\"", port_of(graph, input).shape[axis].name(), size,
           graph.values[first].name, given[axis], graph.values[input].name);
    }
  }
}

Device device_for(const GraphData& graph, std::span<const Var> arguments) {
  const Device device = unchecked_device(graph, arguments);
  if (device.is_cpu()) return device;
  const auto check = [&](std::string_view kind, ValueId id, const Var& value) {
    if (is_usable_on(value, device)) return;
    const auto first = std::find_if(arguments.begin(), arguments.end(),
                                    [&](const Var& argument) { return device_of(argument) == device; });
    const std::string other = graph.device == device || first == arguments.end()
                                  ? "the graph"
                                  : text("input \"{}\"", graph.values[graph.inputs[first - arguments.begin()]].name);
    fail_device_mismatch(text("{} \"{}\"", kind, graph.values[id].name), device_of(value), other, device);
  };
  for (std::size_t i = 0; i < arguments.size(); ++i) check("input", graph.inputs[i], arguments[i]);
  for (const Parameter& parameter : graph.parameters) check("parameter", parameter.value, parameter.var);
  return device;
}

Replay::Replay(const GraphData& graph) : graph_(graph), live_(live_nodes(graph)), last_use_(graph.values.size()) {
  for (std::uint32_t n = 0; n < graph.nodes.size(); ++n) {
    if (!live_[n]) continue;
    for (const ValueId input : graph.nodes[n].inputs) last_use_[input] = n;
  }
  for (const ValueId output : graph.outputs) last_use_[output] = kKept;
  for (const Parameter& parameter : graph.parameters) last_use_[parameter.update] = kKept;
}

Vars Replay::operator()(std::span<const Var> arguments, const Observer& observe) const {
  const Device device = unchecked_device(graph_, arguments);
  const DeviceScope ambient(device);
  if (Tracer* whole = graph_.device.is_cpu() ? nullptr : top_level_tracer()) whole->note_device(device);
  Vars values(graph_.values.size());
  const auto bind = [&](ValueId id, Var var) {
    values[id] = std::move(var);
    if (observe) observe(id, values[id]);
  };
  for (std::size_t i = 0; i < arguments.size(); ++i) bind(graph_.inputs[i], arguments[i]);
  for (const Parameter& parameter : graph_.parameters) bind(parameter.value, parameter.var);
  for (const ValueId constant : graph_.constants) bind(constant, constant_for(graph_, constant, device));

  // FiniteCheck reports on each node, even in the body of a loop or branch, so unmute it.
  const Scoped checking(context.checking, context.checking == Checking::off ? Checking::off : Checking::on);
  SmallVector<Var, 4> inputs;
  for (std::uint32_t n = 0; n < graph_.nodes.size(); ++n) {
    if (!live_[n]) continue;
    const Node& node = graph_.nodes[n];
    for (const ValueId input : node.inputs) inputs.push_back(values[input]);
    for (const ValueId input : node.inputs) {
      if (last_use_[input] == n) values[input] = {};
    }
    const Scoped origin(context.origin, &node.origin);
    apply({*node.op, inputs, node.attrs, node.outputs}, &values[node.first_output]);
    inputs.clear();
    for (ValueId id = node.first_output; observe && id < node.first_output + node.outputs; ++id)
      observe(id, values[id]);
  }

  Vars outputs;
  for (const ValueId output : graph_.outputs) outputs.push_back(values[output]);
  apply_updates(graph_, values, outputs);
  return outputs;
}

Function as_function(Subgraph graph) {
  return [graph = std::move(graph)](const Vars& arguments) { return Replay(*graph)(arguments); };
}

}  // namespace spool::detail
