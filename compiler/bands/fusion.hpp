// The pass that makes attention, and a vocabulary's product with its cross-entropy, into steps over bands.
//
// It comes after the reverse pass has been traced, so it serves every way of taking a gradient, and changes no operator
// or rule. Where the gradient needs the scores again, its own step computes them again.
#pragma once

#include <list>

#include "graph/graph_data.hpp"

namespace spool::detail {

/// Gives the operators of the new nodes, which must live until those have been bound.
std::list<OpDef> fuse_bands(GraphData& specialized);

}  // namespace spool::detail
