// What can be known of a call's outputs without its data.
//
// Besides types and shapes, inference follows the elements of small integer tensors, because those become shapes.
// An abstract tensor keeps them in Header::base, with symbols where they are unknown.
#pragma once

#include "op/op_def.hpp"

namespace spool::detail {

inline constexpr std::int64_t kMaxKnownElements = 64;

/// The known elements of a value, on the host, or an undefined tensor if none is known. It may wait for a device.
Tensor known_elements(const Var& var);

/// Whether some of those elements are symbols.
bool has_symbols(const Tensor& known);

/// An abstract tensor that says all that inference knows of `var`.
Tensor abstract_of(const Var& var);

/// Checks a call and describes each output by an abstract tensor.
void infer_outputs(const Call& call, Tensor* outputs);

/// Calls `f` on abstract values, inferring every operator and running none.
Vars infer_function(const std::function<Vars(const Vars&)>& f, std::span<const Var> arguments);

}  // namespace spool::detail
