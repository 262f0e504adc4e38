// The built-in operators, listed explicitly so that a static link keeps them all.
#pragma once

#include <spool/ops/movement.hpp>
#include <spool/ops/pointwise.hpp>
#include <spool/ops/reduce.hpp>

#include "dispatch/operands.hpp"
#include "op/op_def.hpp"

namespace spool::detail {

class Registry;
using OpList = std::vector<OpDef>;

/// The operators of this layer, and whatever has been added since.
Registry& registry();

/// Applies a built-in operator that has one output.
template <Name Op>
Var op(std::initializer_list<Var> inputs, const Attrs& attrs = {}) {
  return builtin<Op>()(inputs, attrs);
}

/// Whether `definition` is one of these built-ins. It is for matching a pattern of particular operators. An analysis of
/// all operators reads OpDef::structure.
template <Name... Ops>
bool is_builtin(const OpDef& definition) {
  return ((&definition == &builtin<Ops>()) || ...);
}

OpList vector_operators();
OpList scalar_operators();
OpList selecting_operators();
OpList reduction_operators();
OpList norm_at_zero_operators();
OpList cumulative_operators();
OpList ordering_operators();
OpList view_operators();
OpList slicing_operators();
OpList gathering_operators();
OpList arranging_operators();
OpList product_operators();
OpList narrow_operators();
OpList einsum_operators();
OpList factorisation_operators();
OpList cofactor_operators();
OpList repeated_eigenvalue_operators();
OpList orthogonal_operators();
OpList sparse_operators();
OpList fourier_operators();
OpList softmax_operators();
OpList normalization_operators();
OpList convolution_operators();
OpList pooling_operators();
OpList random_operators();

}  // namespace spool::detail
