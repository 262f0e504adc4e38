// Converts the operands that users pass into the Vars that operators take.
#pragma once

#include <spool/operand.hpp>

#include "op/op_def.hpp"

namespace spool::detail {

/// A rank-0 tensor that holds `number`, an int64 or a double. Throws unless an integer type holds it exactly.
Tensor exact_scalar(const OpDef& op, const AttrValue& number, DType dtype);

/// A number keeps its C++ type, except that every integer is int64.
Var var_of(const Operand& operand);
/// Its own type, or float64 if it holds nothing.
DType dtype_of_operand(const Operand& operand);
const Vars& vars_of(const Operands& operands);

/// As invoke(), with attributes.
Var invoke(const OpDef& op, std::initializer_list<const Operand*> operands, const Attrs& attrs);
/// The same with its attributes at their defaults.
Var invoke(const OpDef& op, std::initializer_list<const Operand*> operands);

}  // namespace spool::detail
