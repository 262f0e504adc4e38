// Work that runs only if a condition holds, and gives zeros otherwise.
#pragma once

#include "control/subgraphs.hpp"

namespace spool::detail {

/// `f(arguments)` if the one bool in `active` is true, and otherwise zeros of the same types and shapes.
Vars run_if(const Var& active, const Function& f, const Vars& arguments);

/// Whether the gradient of a branch could be wrong if it ran the branch again.
bool must_not_repeat(const GraphData& branch);

/// The results of an If node from a flat sequence of run_if() nodes, or nothing where the node's own rule will do.
///
/// That rule runs the branch again. In a chain of n nested nodes it would run the innermost n times, and a user's
/// kernel might give other results the second time.
std::optional<Vars> flatten_branches(const Call& call);

}  // namespace spool::detail
