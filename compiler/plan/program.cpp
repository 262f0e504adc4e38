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

namespace spool {

using namespace detail;

namespace {

Port fixed_port(const std::string& name, DType dtype, const Shape& shape) {
  return {name, dtype, {shape.begin(), shape.end()}};
}

// By value: whether a fixed parameter should be a constant, which takes a copy of it. That is so for the weights of
// convolutions, and for the vectors that may be folded into those.
std::vector<bool> worth_folding(const GraphData& graph) {
  std::vector<bool> folds(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (is_builtin<"Conv">(*node.op)) folds[node.inputs[1]] = true;
  }
  if (std::ranges::count(folds, true) == 0) return folds;
  for (const Parameter& parameter : graph.parameters) {
    const Shape& shape = graph.type(parameter.value).shape();
    if (std::ssize(shape) - std::count(shape.begin(), shape.end(), 1) <= 1) folds[parameter.value] = true;
  }
  return folds;
}

}  // namespace

Program::Program(const GraphData& graph, std::span<const Tensor> examples, ParameterValues kind)
    : has_fixed_parameters(kind == ParameterValues::fixed) {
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
      has_fixed_parameters && device.is_cpu() ? worth_folding(graph) : std::vector<bool>(graph.values.size());
  for (const Parameter& parameter : graph.parameters) {
    const bool is_fixed = has_fixed_parameters && parameter.update == parameter.value;
    const Tensor& weight = weights.emplace_back(is_fixed ? parameter.var.value() : tensor_of(parameter.var));
    parameters.push_back(fixed_port(graph.values[parameter.value].name, weight.dtype(), weight.shape()));
    if (parameter.update != parameter.value) updated.push_back(types.size());
    types.push_back(make_abstract(weight.dtype(), weight.shape()));
    compiled.push_back(is_fixed && folds[parameter.value] ? weight : types.back());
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
  return PlanAccess::make(std::make_shared<const Program>(data_of(graph), examples, parameters));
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
