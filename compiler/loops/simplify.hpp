// The pass that takes work out of the loops of a specialised graph.
#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// Merges scans that go through the same states, drops the states, sequences and results that nothing needs, and
/// moves what is the same in every step ahead of the loop.
void simplify_loops(GraphData& graph);

}  // namespace spool::detail
