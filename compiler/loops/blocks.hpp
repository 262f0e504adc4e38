// Running many steps of a scan together.
//
// Only the nodes on a cycle through the state must run step by step. The rest, such as the product of an input with
// its weights or most of a gradient, can do a whole block of steps in one call. A block's length is bounded, so its
// memory does not grow with the loop's.
#pragma once

#include "control/subgraphs.hpp"

namespace spool::detail {

struct Block {
  /// Like the body, but each sequence and each stacked result has a first axis of `steps`.
  GraphData body;
  Dim steps;
};

/// Whether a loop whose body is small enough for scalar code would still be faster in blocks. `speed` is that of
/// scalar code, as a multiple of the interpreter's.
bool blocks_beat_scalar_code(const GraphData& body, const ScanParts& parts, int speed);

/// Gives nothing if blocks would be no faster. `body` is specialised, and the states in `from_zero` start as +0.
std::optional<Block> make_block(const GraphData& body, const ScanParts& parts, bool reverse, const Shape& from_zero);

}  // namespace spool::detail
