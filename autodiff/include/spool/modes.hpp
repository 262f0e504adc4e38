// Training mode and evaluation mode in one graph. docs/training.md is the manual.
#pragma once

#include <spool/graph.hpp>

SPOOL_API_BEGIN
namespace spool {

/// Calls `training` on `arguments`. A trace also records `evaluation`, which evaluation_graph() puts in its place.
/// Both give the same types and shapes, may capture any Var, and cannot assign to a parameter.
Vars if_training(const Function& training, const Function& evaluation, const Vars& arguments = {});

/// Whether the graph records an if_training(), as one with a Dropout or BatchNorm layer in training mode does.
bool has_modes(const Graph& graph);

/// The graph in evaluation mode, on the same parameters: dropout is off, and batch norm uses its running statistics
/// and keeps them. That includes dropout() and batch_norm_training() outside of any if_training().
///
/// Throws if the graph has no modes, and yet adds other noise or keeps other statistics of its batches.
Graph evaluation_graph(const Graph& graph);

/// An imported model in training mode, on the same parameters: dropout draws masks from `seed`, and batch norm uses the
/// batch and updates its running statistics. The result has both modes. Any other graph comes back as it is.
Graph training_graph(const Graph& graph, std::int64_t seed = 0);

}  // namespace spool
SPOOL_API_END
