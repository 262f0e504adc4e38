#pragma once

#include "graph/tracer.hpp"

namespace spool::detail {

/// Ends a top-level trace as a graph in which each output is a value of its own, under the given name.
Graph finish_graph(Tracer& tracer, Vars outputs, const std::vector<std::string>& names);

}  // namespace spool::detail
