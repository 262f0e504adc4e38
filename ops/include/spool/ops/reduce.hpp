// Reductions, running totals and sorting.
#pragma once

#include <spool/ops/pointwise.hpp>

SPOOL_API_BEGIN
namespace spool {

/// The axes to reduce over: one axis, several in braces, or `{}` for all of them.
struct Over {
  Over() = default;
  Over(int axis) : axes{axis} {}
  Over(std::initializer_list<std::int64_t> list) : axes(list) {}
  Over(Axes list) : axes(std::move(list)) {}

  Axes axes;
};

/// Reductions drop the reduced axes, or keep them with size 1 if `keepdims`.
Var sum(const Operand& x, const Over& over = {}, bool keepdims = false);
Var mean(const Operand& x, const Over& over = {}, bool keepdims = false);
Var prod(const Operand& x, const Over& over = {}, bool keepdims = false);
/// The Euclidean norm. Its gradient at zero is zero.
Var norm(const Operand& x, const Over& over = {}, bool keepdims = false);
/// log(sum(exp(x))), without overflow.
Var logsumexp(const Operand& x, const Over& over = {}, bool keepdims = false);
/// The mean squared deviation, dividing by the count less `correction`: 1 gives the sample variance.
Var variance(const Operand& x, const Over& over = {}, bool keepdims = false, int correction = 0);
/// Its square root, as a norm: a smooth function of it has its second derivative where the elements are equal.
Var standard_deviation(const Operand& x, const Over& over = {}, bool keepdims = false, int correction = 0);
/// The largest or smallest element. NaN wins, and an empty axis is an error.
Var reduce_max(const Operand& x, const Over& over = {}, bool keepdims = false, Ties ties = Ties::split);
Var reduce_min(const Operand& x, const Over& over = {}, bool keepdims = false, Ties ties = Ties::split);

/// The int64 index of the first largest or smallest element along an axis, or of the first NaN.
Var argmax(const Operand& x, int axis = -1, bool keepdims = false);
Var argmin(const Operand& x, int axis = -1, bool keepdims = false);

/// Running sums and products along an axis.
Var cumsum(const Operand& x, int axis = -1);
Var cumprod(const Operand& x, int axis = -1);

/// The int64 indices that sort an axis. The sort is stable, and NaN counts as the largest value.
Var argsort(const Operand& x, int axis = -1, bool descending = false);
/// The values in that order.
Var sort(const Operand& x, int axis = -1, bool descending = false);

/// What top_k() gives. The indices are int64.
struct TopK {
  Var values;
  Var indices;
};
/// The `k` largest elements along an axis, largest first, or the smallest if not `largest`.
TopK top_k(const Operand& x, std::int64_t k, int axis = -1, bool largest = true);

}  // namespace spool
SPOOL_API_END
