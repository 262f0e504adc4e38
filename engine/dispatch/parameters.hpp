// Writing to parameters.
//
// A parameter's tensor is a view of storage that it shares with its snapshots and views, which never see the
// parameter's own header. A write goes to that storage only if nothing else holds it. Otherwise the parameter moves to
// new storage, and every copy of its Var, and every plan, follows it there.
#pragma once

#include <span>

#include "op/var_access.hpp"

namespace spool::detail {

/// Throws if `var` is not a parameter. The error names `method`.
ParameterCell& parameter_cell(const Var& var, std::string_view method);

/// A parameter that takes over `elements`.
Var parameter_owning(const Tensor& elements, std::string name);

/// Gets a parameter's tensor ready to be written in place. It allocates only if the storage is shared.
void unshare(const Tensor& parameter);

/// A parameter and its new value.
using Assignment = std::pair<Var, Var>;

/// Var::assign() for each, in order. If memory runs out, no parameter has changed.
void assign_all(std::span<const Assignment> assignments);

/// `var`, unless it is a parameter: then its present value, through which gradients still reach it. A function that
/// would otherwise give its argument back calls this.
Var present_value(Var var);

}  // namespace spool::detail
