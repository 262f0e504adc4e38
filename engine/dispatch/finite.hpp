#pragma once

#include "op/call.hpp"

namespace spool::detail {

enum class Pass { forward, backward };

/// Throws if a value that `call` gave, or a tangent that it carries, holds a NaN or an infinity. On the backward
/// pass `values` are the inputs' cotangents.
void require_finite(const Call& call, std::span<const Var> values, Pass pass);

}  // namespace spool::detail
