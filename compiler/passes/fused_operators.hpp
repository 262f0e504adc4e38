// Operators that exist only in plans. They have schemas and kernels but no rules, and no file can name them.
#pragma once

#include "op/op_def.hpp"

namespace spool::detail {

/// activation(a · b + addend). The addend and the attribute "activation", an operator's name, are optional.
const OpDef& fused_product();

/// GatherElements(LogSoftmax(scores), indices), for one int64 index in each row: cross-entropy, but for its sign.
const OpDef& fused_log_likelihood();

/// A contiguous copy.
const OpDef& copy_operator();

}  // namespace spool::detail
