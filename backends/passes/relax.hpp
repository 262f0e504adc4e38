// Replaces the chain rule's operations, which keep a zero cotangent zero, by plain products and quotients.
//
// A plain one differs only where it gives NaN. That NaN spreads through all later arithmetic, so it is enough to add up
// the values that leave the arithmetic, by a store or a comparison, say, and to start again if their sum is NaN.
#pragma once

#include "kernel/ir.hpp"

namespace spool::detail::ir {

/// Whether the tests that relaxing removes are many more than those that it adds.
bool gains_by_relaxing(const Function& function);

/// The given function becomes the result's Function::exact. No output of either may be the same memory as an input.
Function relaxed(Function function);

}  // namespace spool::detail::ir
