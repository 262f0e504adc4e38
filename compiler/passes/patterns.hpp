#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// Replaces each written-out softmax, log-softmax and layer norm by one operator, unless anything else reads its
/// intermediate values. These operators have gradients and can be saved, so this also suits a graph with named sizes
/// that is yet to be differentiated. It must update no parameter.
void match_normalizations(GraphData& graph);

/// A result or a scatter's data must lie row by row, so (a · b)ᵀ would be copied. This makes it as bᵀ · aᵀ. That is the
/// gradient of a weight that is read transposed, as a language model's head reads its embedding.
void transpose_products(GraphData& graph);

/// Exporters scale attention's keys after they have transposed them, which would copy them element by element. This
/// scales them first, since a product reads either layout.
void scale_before_transposing(GraphData& graph);

/// Fuses each product with its bias and activation, and a log-softmax with a lookup in it. Only the CPU has the
/// resulting operators.
void fuse_products(GraphData& graph);

}  // namespace spool::detail
