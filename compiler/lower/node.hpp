// One node in the kernel IR.
#pragma once

#include "graph/graph_data.hpp"
#include "op/emission.hpp"

namespace spool::detail {

/// A constant's elements as a buffer, which keeps the tensor alive.
ir::Array constant_array(ir::Builder& code, const Tensor& constant);

/// Emits a call on the function's own arguments, which have the positions of the call's inputs and outputs.
void emit_on_arguments(ir::Builder& code, const Call& call, const Types& results,
                       const Emission::Lowering& lowering = {});

/// A subgraph of a call, specialised for these inputs and with its loops simplified. Throws NotCompilable if its
/// results are not of the expected types.
GraphData specialize_subgraph(const Call& call, std::string_view attribute, std::span<const Tensor> inputs,
                              const Types& expected);

}  // namespace spool::detail
