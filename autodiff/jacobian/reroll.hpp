#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// The same function, with the iterations of its unrolled loops running as batches, as if they had been written with
/// vmap. A long sum may be added up in another order. Gives `graph` itself if that is small, or would not shrink much.
Subgraph reroll(const Subgraph& graph);

}  // namespace spool::detail
