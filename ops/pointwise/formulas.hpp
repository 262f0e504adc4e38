// Pointwise operators in the kernel IR.
#pragma once

#include "op/emission.hpp"

namespace spool::detail {

/// The Pointwise::formula of a definition whose `value` is a template.
template <class D>
ir::Value formula_of(const Call&, const ir::Value* x) {
  if constexpr (D::info.arity == 1)
    return D::value(x[0]);
  else if constexpr (D::info.arity == 2)
    return D::value(x[0], x[1]);
  else
    return D::value(x[0], x[1], x[2]);
}

ir::Value division_formula(const Call& call, const ir::Value* x);
ir::Value power_formula(const Call& call, const ir::Value* x);
ir::Value polygamma_formula(const Call& call, const ir::Value* x);

/// A function of the C library. Where it can, it computes a float32 as a float64, as the CPU's loops do.
ir::Value library_formula(std::string_view name, const Call& call, const ir::Value* x);

/// The `emit` of every pointwise operator.
void emit_pointwise(const Emission& call);

}  // namespace spool::detail
