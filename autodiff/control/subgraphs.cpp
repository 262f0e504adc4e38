#include "control/subgraphs.hpp"

#include "op/inference.hpp"

namespace spool::detail {

Types infer_subgraph(const Call& call, std::string_view attribute, std::span<const Var> arguments) {
  const Subgraph& graph = call.graph(attribute);
  call.require(graph->inputs.size() == arguments.size(), "\"{}\" has {} inputs, but needs {}", attribute,
               graph->inputs.size(), arguments.size());
  call.require(graph->outputs.size() == call.outputs, "\"{}\" has {} outputs, but needs {}", attribute,
               graph->outputs.size(), call.outputs);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Tensor& declared = graph->type(graph->inputs[i]);
    if (declared.dtype() == arguments[i].dtype() && may_equal(declared.shape(), dims(arguments[i]))) continue;
    call.fail("input {} of \"{}\" is {}, but gets {}", i, attribute, describe(declared.dtype(), declared.shape()),
              describe(arguments[i].dtype(), dims(arguments[i])));
  }
  Types types;
  for (const Var& result : infer_function(as_function(graph), arguments))
    types.push_back({result.dtype(), dims(result)});
  return types;
}

void distribute(std::span<const Var> values, std::span<const bool> wanted, std::span<Var> gradients) {
  for (std::size_t i = 0, next = 0; i < gradients.size(); ++i) {
    if (wanted[i]) gradients[i] = values[next++];
  }
}

}  // namespace spool::detail
