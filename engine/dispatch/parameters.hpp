// Writing to parameters.
//
// Parameters are copy-on-write. A parameter's tensor is a view of storage that its snapshots and views also hold,
// though never through the parameter's own header. A write goes to that storage only if nothing else holds it.
// Otherwise the header is pointed at new storage. Every copy of the Var and every plan shares that header, and so sees
// the new value.
#pragma once

#include <span>

#include "op/var_access.hpp"

namespace spool::detail {

/// Throws if `var` is not a parameter. The error names `method`.
ParameterCell& parameter_cell(const Var& var, std::string_view method);

/// A parameter that takes over `elements`.
Var parameter_owning(const Tensor& elements, std::string name);

/// A parameter's elements as a file should hold them: see ParameterCell::stored_as.
Tensor stored_form(const Var& parameter);

/// Gets a parameter's tensor ready to be written in place. It allocates only if the storage is shared.
void unshare(const Tensor& parameter);

/// A parameter and its new value.
using Assignment = std::pair<Var, Var>;

/// Var::assign() for each, in order. If memory runs out, no parameter has changed.
void assign_all(std::span<const Assignment> assignments);

/// `var` itself, or for a parameter a snapshot of its current value, through which gradients still reach it. A function
/// that would return its argument unchanged calls this, so that a later assignment does not change its result.
Var current_value(Var var);

}  // namespace spool::detail
