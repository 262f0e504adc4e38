// The first pass: from a graph with named sizes to one in which every shape is a number.
#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// The same graph as a pure function: parameters follow the inputs, and their updates follow the outputs. It has
/// no device, so that its constants are folded on the host.
GraphData as_pure_function(const GraphData& graph);

/// For each input, whether its elements decide a shape.
std::vector<bool> shape_deciding_inputs(const GraphData& graph);

/// Traces a pure graph again for the given inputs. One that is concrete counts as a constant.
///
/// On the way it lowers composites, resolves shape computations, folds constants, drops operators that do nothing,
/// merges common subexpressions and removes dead code. It applies no algebraic identity: those change NaNs,
/// infinities or signed zeros.
GraphData specialize(const GraphData& graph, std::span<const Tensor> inputs);

/// Throws NotCompilable for a call whose subgraph gives other shapes than the call does.
[[noreturn]] void refuse_varying_shapes(const Call& call);

}  // namespace spool::detail
