#include "trainer/structure.hpp"

#include <cmath>
#include <numeric>
#include <spool/ops/pointwise.hpp>

#include "core/builtins.hpp"
#include "dispatch/interpreter.hpp"
#include "format/attribute_text.hpp"
#include "mix_bits.hpp"
#include "modes/modes.hpp"
#include "nn/padding_label.hpp"
#include "trainer/dataset.hpp"

namespace spool::detail {
namespace {

using Hashes = std::vector<std::uint64_t>;

std::uint64_t hash_text(const std::string& words) { return std::hash<std::string>()(words); }

std::uint64_t hash_list(std::uint64_t hash, const Hashes& items) {
  for (const std::uint64_t item : items) hash = mix_bits(mix_bits(hash) ^ item);
  return hash;
}

Hashes hashes_at(const Hashes& values, std::span<const ValueId> ids) {
  Hashes chosen;
  for (const ValueId id : ids) chosen.push_back(values[id]);
  return chosen;
}

Hashes hash_values(const GraphData& graph, const Hashes& inputs);

// How many of a node's inputs have a meaning by their position. The rest go unchanged to the last inputs of its
// subgraphs, in whatever order those were traced to use them.
std::size_t positional_inputs(const Node& node) {
  const Call call{*node.op, {}, node.attrs};
  switch (node.op->control_flow) {
    case ControlFlow::loop:
    case ControlFlow::while_loop: return node.inputs.size() - call.integer("num_captures");
    case ControlFlow::branch: return 1;
    case ControlFlow::call: return 0;
    case ControlFlow::none:
    case ControlFlow::solver: break;
  }
  return node.inputs.size();
}

std::uint64_t hash_attribute(const AttrValue& value, std::span<const std::uint64_t> passed) {
  const auto* subgraph = std::get_if<Subgraph>(&value);
  if (!subgraph) return hash_text(attribute_text(value));
  Hashes inputs((*subgraph)->inputs.size() - passed.size());
  std::iota(inputs.begin(), inputs.end(), 0);
  inputs.insert(inputs.end(), passed.begin(), passed.end());
  return hash_list(0, hashes_at(hash_values(**subgraph, inputs), (*subgraph)->outputs));
}

Hashes hash_outputs(const Node& node, const Hashes& inputs) {
  if (is_builtin<"Identity", "ExampleKey">(*node.op)) return inputs;
  if (is_mode_choice(node)) {
    const GraphData& training = *Call{*node.op, {}, node.attrs}.graph("training");
    return hashes_at(hash_values(training, inputs), training.outputs);
  }
  const Hashes positional(inputs.data(), inputs.data() + positional_inputs(node));
  const auto passed = std::span(inputs).subspan(positional.size());
  std::uint64_t hash = hash_text(node.op->name);
  // A sum, because the order of the attributes does not matter.
  for (const Attr& attr : node.attrs.items()) {
    const bool checks_indices =
        attr.name == "from_end" || (attr.name == "ignore_index" && attr.value == AttrValue(kPaddingLabel));
    if (!checks_indices) hash += hash_list(hash_text(std::string(attr.name)), {hash_attribute(attr.value, passed)});
  }
  Hashes outputs;
  for (std::uint32_t j = 0; j < node.outputs; ++j) outputs.push_back(hash_list(hash_list(hash, positional), {j}));
  return outputs;
}

Hashes hash_values(const GraphData& graph, const Hashes& inputs) {
  Hashes values(graph.values.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
  for (const Parameter& parameter : graph.parameters)
    values[parameter.value] = hash_text("parameter " + graph.values[parameter.value].name);
  for (const ValueId id : graph.constants) {
    // A file keeps neither the sign nor the payload of a NaN.
    const Tensor& constant = graph.type(id);
    const EagerScope eagerly;
    values[id] = hash_text(fingerprint(
        {is_float(constant.dtype()) ? where(Var(constant) == constant, constant, std::nan("")).value() : constant}));
  }
  for (const Node& node : graph.nodes) {
    const Hashes outputs = hash_outputs(node, hashes_at(values, node.inputs));
    std::copy_n(outputs.begin(), node.outputs, values.begin() + node.first_output);
  }
  return values;
}

}  // namespace

std::uint64_t training_structure(const GraphData& graph, const std::string& loss) {
  Hashes inputs;
  for (const ValueId id : graph.inputs)
    inputs.push_back(hash_text(graph.values[id].name + ' ' + describe(port_of(graph, id))));
  const Hashes values = hash_values(graph, inputs);
  std::uint64_t hash = hash_list(hash_list(0, inputs), hashes_at(values, graph.outputs));
  for (const Parameter& parameter : graph.parameters) {
    if (parameter.update != parameter.value) hash += hash_list(values[parameter.value], {values[parameter.update]});
  }
  for (ValueId id = 0; id < values.size(); ++id) {
    if (graph.values[id].name == loss) hash += mix_bits(values[id]);
  }
  return hash;
}

}  // namespace spool::detail
