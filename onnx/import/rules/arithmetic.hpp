// Arithmetic that several rules need and that spool has no operator for.
#pragma once

#include "core/shapes.hpp"

namespace spool::detail::onnx {

/// What is left of an integer after division, with the sign of the dividend or else of the divisor.
Var truncated_remainder(const Var& a, const Var& b);
Var floored_remainder(const Var& a, const Var& b);

/// The bits that two integers share.
Var common_bits(const Var& a, const Var& b);

/// Running products of any numeric type, along an axis of fixed size. They start afresh wherever `runs`, which has
/// the same shape and is sorted along the axis, changes.
Var products_within_runs(Var values, const Var& runs, int axis);

}  // namespace spool::detail::onnx
