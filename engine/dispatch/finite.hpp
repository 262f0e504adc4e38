#pragma once

#include "op/call.hpp"

namespace spool::detail {

enum class Pass { forward, backward };

/// Describes the first element of a value or of its tangent that is not finite. Empty if there is none.
std::string find_non_finite(const Var& var);

/// Throws if a value that `call` gave, or a tangent that it carries, holds a NaN or an infinity. On the backward
/// pass `values` are the inputs' cotangents.
void require_finite(const Call& call, std::span<const Var> values, Pass pass);

}  // namespace spool::detail
