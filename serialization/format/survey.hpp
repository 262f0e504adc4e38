// What is checked of a whole graph file before any of it is built.
#pragma once

#include "json/document.hpp"

namespace spool::detail {

/// Reading, running and destroying a subgraph all recurse, so no limit that a user sets can raise this.
inline constexpr int kMaxSubgraphDepth = 64;

/// Throws unless the object's "version" is `expected`. `what` names the object.
void check_version(Json object, std::string_view what, std::int64_t expected);

/// Throws unless the format and version are ours, the nodes are within their limits, and every operator is known.
void survey_graph(Json root);

}  // namespace spool::detail
