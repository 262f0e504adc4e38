// What is checked of a whole graph file before any of it is built.
#pragma once

#include "files/file_bytes.hpp"
#include "json/document.hpp"

namespace spool::detail {

/// Reading, running and destroying a subgraph all recurse, so no limit that a user sets can raise this.
inline constexpr int kMaxSubgraphDepth = 64;

/// Throws unless the object's "version" is `expected`. `what` names the object.
void check_version(Json object, std::string_view what, std::int64_t expected);

/// Refuses a graph with too many nodes without loading it, which would take several times the file's size in memory.
/// It may count too few, as in UTF-16, but never too many. precheck_graph() then counts exactly.
void check_node_count(const FileBytes& json);

/// Throws unless the format and version are ours, the nodes are within their limits, and every operator is known.
void precheck_graph(Json root);

}  // namespace spool::detail
