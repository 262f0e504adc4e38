// ONNX computes in int8 and uint8, which spool only stores.
#pragma once

#include "import/rule.hpp"

namespace spool::detail::onnx {

/// Applies a rule. If it computes on inputs of those types, they are widened for it, and its result narrowed again.
Vars apply_rule(const Rule& rule, const NodeProto& node, Vars inputs, Scope& scope);

}  // namespace spool::detail::onnx
