#include "lower/node.hpp"

#include "loops/simplify.hpp"
#include "passes/specialize.hpp"

namespace spool::detail {

ir::Array constant_array(ir::Builder& code, const Tensor& constant) {
  return code.constants(constant.dtype(), constant.size(),
                        {std::make_shared<const Tensor>(constant), elements<void>(constant)});
}

void emit_on_arguments(ir::Builder& code, const Call& call, const Types& results, const Emission::Lowering& lowering) {
  ir::Arrays inputs, outputs;
  for (std::size_t i = 0; i < call.size(); ++i) inputs.push_back(code.input(i, call.dtype(i)));
  for (std::size_t j = 0; j < results.size(); ++j) outputs.push_back(code.output(j, results[j].dtype));
  if (context.origin) code.set_origin(*context.origin);
  call.op.execution.emit({call, code, results, inputs, outputs, lowering});
}

GraphData specialize_subgraph(const Call& call, std::string_view attribute, std::span<const Tensor> inputs,
                              const Types& expected) {
  GraphData graph = specialize(*call.graph(attribute), inputs);
  for (std::size_t j = 0; j < expected.size(); ++j) {
    const Tensor& result = graph.type(graph.outputs[j]);
    if (result.dtype() != expected[j].dtype || result.shape() != expected[j].shape) refuse_varying_shapes(call);
  }
  simplify_loops(graph);
  return graph;
}

}  // namespace spool::detail
