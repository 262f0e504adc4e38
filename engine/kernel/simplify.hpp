// Constant folding and identities. Each gives the same result for every input, NaN, infinity and signed zero included,
// so x + 0 and x · 0 stay as they are for floats.
#pragma once

#include <optional>

#include "kernel/value.hpp"

namespace spool::detail::ir {

/// A simpler value that is equal to what `instruction` would give, if there is one.
std::optional<Value> simplify(Builder& code, const Instruction& instruction);

}  // namespace spool::detail::ir
