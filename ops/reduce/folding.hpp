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

/// The `emit` of every call that as_folding() accepts.
void emit_folding(const Emission& call);

/// One step of a fold, in the kernel IR.
ir::Value fold_terms(Fold fold, const ir::Value& a, const ir::Value& b);

}  // namespace spool::detail
