#pragma once

#include "cpu/kernel_table.hpp"
#include "op/op_def.hpp"

namespace spool::detail {

/// A reduction as a tile program does it. `kept` is the input's shape with the reduced axes at size 1.
struct Folding {
  Fold fold;
  Shape kept;
};

/// How a call with concrete sizes folds its first input, if it is such a reduction.
std::optional<Folding> as_folding(const Call& call);

Kernel bind_folding(const Call& call, const Folding& folding);

}  // namespace spool::detail
