// Costly functions of independent arguments run several times faster as one vector loop.
#pragma once

#include <optional>

#include "kernel/ir.hpp"
#include "op/loop.hpp"

namespace spool::detail::ir {

/// The vector loop for a `math` instruction, if it has one that is worth calling. Otherwise null. Sines and cosines
/// share theirs, which gives both for little more than the cost of one.
Loop vector_loop(const Instruction& instruction);

/// Calls that stand side by side, as one call of a loop that works in place on an array of values.
struct Batch {
  Loop loop;
  /// What the array starts with. The last is repeated, so that the loop runs on whole vectors only.
  std::vector<Id> arguments;
  /// For each of the calls, where its result is in the array.
  std::vector<std::int64_t> results;
  /// The values that the array has room for.
  std::int64_t size;
};

/// The batch that starts at `first`, unless its calls are so few that they are quicker one at a time. Each value has so
/// many lanes.
std::optional<Batch> batch_at(const Function& function, Id first, int lanes);

}  // namespace spool::detail::ir
