// Compiling a graph into a plan.
#include "plan/program.hpp"

#include <cstring>

#include "bind/device_steps.hpp"
#include "core/builtins.hpp"
#include "dispatch/inference.hpp"
#include "dispatch/interpreter.hpp"
#include "graph/replay.hpp"
#include "passes/specialize.hpp"
#include "schedule/memory.hpp"
#include "tensor/outside_writes.hpp"

namespace spool {

using namespace detail;

namespace {

Port fixed_port(const std::string& name, DType dtype, const Shape& shape) {
  return {name, dtype, {shape.begin(), shape.end()}};
}

// By value: whether a fixed parameter should be a constant, which takes a copy of it. That is so for what the weights
// of convolutions are computed from, and for the vectors and small tables beside those.
std::vector<bool> worth_folding(const GraphData& graph) {
  std::vector<bool> folds(graph.values.size()), varies(graph.values.size());
  for (const ValueId input : graph.inputs) varies[input] = true;
  for (const Node& node : graph.nodes) {
    std::fill_n(varies.begin() + node.first_output, node.outputs,
                std::ranges::any_of(node.inputs, [&](ValueId input) { return varies[input]; }));
    if (is_builtin<"Conv">(*node.op) && !varies[node.inputs[1]]) folds[node.inputs[1]] = true;
  }
  if (std::ranges::count(folds, true) == 0) return folds;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (const ValueId input : node->inputs) folds[input] = folds[input] || folds[node->first_output];
  }
  for (const Parameter& parameter : graph.parameters) {
    constexpr std::int64_t kMaxSmallSize = 1 << 13;
    if (graph.type(parameter.value).size() <= kMaxSmallSize) folds[parameter.value] = true;
  }
  return folds;
}

// By value: whether a gradient could reach it. None reaches a narrow type.
std::vector<bool> may_train(const GraphData& graph) {
  std::vector<bool> trains(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs)
      trains[input] = trains[input] || (node.op->is_differentiable() && !is_narrow(graph.type(input).dtype()));
  }
  return trains;
}

}  // namespace

Program::Program(const GraphData& graph, std::span<const Tensor> examples, Fixing fixing)
    : has_fixed_parameters(fixing == Fixing::all) {
  const EagerScope apart_from_the_caller;
  const Vars arguments(examples.begin(), examples.end());
  check_arguments(graph, arguments);
  device = device_for(graph, arguments);
  const GraphData pure = as_pure_function(graph);
  const std::vector<bool> decides = shape_deciding_inputs(pure);
  for (std::size_t i = 0; i < examples.size(); ++i) {
    const Tensor& example = examples[i];
    inputs.push_back(fixed_port(graph.values[graph.inputs[i]].name, example.dtype(), example.shape()));
    types.push_back(decides[i] && !is_abstract(example) ? example.to(Device()).clone()
                                                        : make_abstract(example.dtype(), example.shape()));
    has_shape_inputs = has_shape_inputs || decides_shape(i);
  }
  std::vector<Tensor> compiled = types;
  const std::vector<bool> folds =
      fixing != Fixing::none && device.is_cpu() ? worth_folding(graph) : std::vector<bool>(graph.values.size());
  const std::vector<bool> trains = fixing == Fixing::frozen ? may_train(graph) : std::vector<bool>();
  for (const Parameter& parameter : graph.parameters) {
    const bool is_fixed = has_fixed_parameters && parameter.update == parameter.value;
    const Tensor& weight = weights.emplace_back(is_fixed ? parameter.var.value() : tensor_of(parameter.var));
    parameters.push_back(fixed_port(graph.values[parameter.value].name, weight.dtype(), weight.shape()));
    if (parameter.update != parameter.value) updated.push_back(types.size());
    types.push_back(make_abstract(weight.dtype(), weight.shape()));
    const bool is_frozen = fixing == Fixing::frozen && folds[parameter.value] && parameter.update == parameter.value &&
                           !trains[parameter.value] && !may_change_externally(weight);
    if (is_frozen) folded.push_back({weight, detached(weight), version(weight)});
    compiled.push_back(is_frozen ? folded.back().snapshot : is_fixed && folds[parameter.value] ? weight : types.back());
  }
  routine = std::make_unique<const Routine>(pure, compiled, device, updated);
  for (std::size_t i = 0; !device.is_cpu() && i < types.size(); ++i) {
    staging.push_back(staging_bytes);
    if (types[i].size() <= kMaxKnownElements) staging_bytes += align_for_device(byte_size(types[i]));
  }
  for (const Type& type : routine->outputs()) {
    outputs.push_back(fixed_port(graph.values[graph.outputs[outputs.size()]].name, type.dtype, type.shape));
  }
}

bool Program::is_stale() const {
  return std::ranges::any_of(folded, [](const Folded& own) {
    return header(own.parameter).data != header(own.snapshot).data || version(own.snapshot) != own.version ||
           may_change_externally(own.snapshot);
  });
}

std::optional<std::size_t> Program::changed_shape_input(std::span<const Tensor> given) const {
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (decides_shape(i) &&
        std::memcmp(elements<void>(types[i]), elements<void>(given[i].to(Device())), byte_size(types[i])) != 0)
      return i;
  }
  return std::nullopt;
}

std::vector<Tensor> Program::allocate_outputs() const {
  std::vector<Tensor> tensors;
  for (const Type& type : routine->outputs()) tensors.push_back(allocate(type.dtype, type.shape, device));
  return tensors;
}

Plan compile_for(const Graph& graph, std::span<const Tensor> examples, ParameterValues parameters) {
  return PlanAccess::make(std::make_shared<const Program>(
      data_of(graph), examples, parameters == ParameterValues::fixed ? Fixing::all : Fixing::none));
}

std::vector<Tensor> detail::inputs_with_sizes(const Graph& graph, const std::map<std::string, std::int64_t>& sizes,
                                              std::string_view caller) {
  std::vector<Tensor> examples;
  std::vector<std::string> names;
  for (const Port& input : graph.inputs()) {
    Shape shape;
    for (const Size& size : input.shape) {
      if (!size.is_fixed() && !sizes.contains(size.name()))
        fail("{}: no number is given for the size \"{}\"", caller, size.name());
      shape.push_back(size.is_fixed() ? size.fixed() : sizes.at(size.name()));
      if (!size.is_fixed()) names.push_back(size.name());
    }
    examples.push_back(make_abstract(input.dtype, shape));
  }
  for (const auto& entry : sizes) {
    if (std::count(names.begin(), names.end(), entry.first) == 0)
      fail("{}: the graph has no size \"{}\"{}", caller, entry.first, suggestion(entry.first, names));
  }
  return examples;
}

Plan compile(const Graph& graph, const std::map<std::string, std::int64_t>& sizes, ParameterValues parameters) {
  const std::vector<Tensor> examples = inputs_with_sizes(graph, sizes, "compile");
  const std::vector<bool> decides = shape_deciding_inputs(data_of(graph));
  for (std::size_t i = 0; i < decides.size(); ++i) {
    if (decides[i])
      throw NotCompilable(
          text("compile: input \"{}\" decides a shape, so give its value with compile_for()", graph.inputs()[i].name));
  }
  return compile_for(graph, examples, parameters);
}

}  // namespace spool
