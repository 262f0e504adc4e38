#pragma once

#include <spool/sparse.hpp>

#include "graph/graph_data.hpp"

namespace spool::detail {

/// The entries of the Jacobian of a graph's only output, in its inputs `wrt`, that may be nonzero at some point.
/// `constants` has the elements of each input that never changes, and an undefined tensor for any other.
Csr detect_sparsity(const GraphData& graph, std::span<const Tensor> constants, const Arguments& wrt);

}  // namespace spool::detail
