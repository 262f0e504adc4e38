#pragma once

#include "dispatch/operands.hpp"

namespace spool::detail {

/// The operand, after checking that it is a batch of matrices of floats.
inline Var float_matrices(const char* caller, const Operand& operand) {
  Var a = var_of(operand);
  if (a.rank() < 2 || !is_float(a.dtype()))
    fail("{}: the matrix is {}, but must be a float with at least two axes", caller, describe(a.dtype(), dims(a)));
  return a;
}

inline Var square_float_matrices(const char* caller, const Operand& operand) {
  Var a = float_matrices(caller, operand);
  if (!may_equal(dims(a).back(), dims(a)[a.rank() - 2]))
    fail("{}: the matrix has shape {}, but must end in a square", caller, dims(a));
  return a;
}

}  // namespace spool::detail
