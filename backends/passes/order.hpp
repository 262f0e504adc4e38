// Puts straight-line code in an order that keeps few values alive at once.
//
// A graph computes each node for all its elements before the next node, which no register file can hold. Here each
// value is instead computed when an effect first needs it, depth first.
#pragma once

#include "kernel/ir.hpp"

namespace spool::detail::ir {

struct OrderOptions {
  /// Whether calls of one function that do not depend on each other are put side by side: see batches.hpp.
  bool batches_calls = false;
  /// Whether an output may be the same memory as an input, so that no load may move past a store.
  bool arguments_overlap = false;
};

void order_depth_first(Function& function, const OrderOptions& options);

}  // namespace spool::detail::ir
