// Reductions, running totals and sorting. A reduction drops the axes that it runs over, or keeps them with size 1 if
// `keepdims`. So for `x` [4, 3], `sum(x, 0)` is [3] and `sum(x)` is a scalar. An axis that is out of range is an error.
#pragma once

#include <spool/ops/pointwise.hpp>

SPOOL_API_BEGIN
namespace spool {

/// The axes to reduce over: one axis, several in braces, or `{}` for all of them.
struct Over {
  /// All the axes.
  Over() = default;
  /// One axis. A negative one counts from the end.
  Over(int axis) : axes{axis} {}
  /// Several axes in braces.
  Over(std::initializer_list<std::int64_t> list) : axes(list) {}
  /// Several axes in a list.
  Over(Axes list) : axes(std::move(list)) {}

  /// The axes, or none for all of them.
  Axes axes;
};

/// The sum, which is 0 for no elements.
Var sum(const Operand& x, const Over& over = {}, bool keepdims = false);
/// The arithmetic mean.
Var mean(const Operand& x, const Over& over = {}, bool keepdims = false);
/// The product, which is 1 for no elements.
Var prod(const Operand& x, const Over& over = {}, bool keepdims = false);
/// The Euclidean norm. Its gradient at zero is zero.
Var norm(const Operand& x, const Over& over = {}, bool keepdims = false);
/// log(sum(exp(x))), without overflow.
Var logsumexp(const Operand& x, const Over& over = {}, bool keepdims = false);
/// The mean squared deviation, dividing by the count less `correction`: 1 gives the sample variance.
Var variance(const Operand& x, const Over& over = {}, bool keepdims = false, int correction = 0);
/// Its square root, as a norm: a smooth function of it has its second derivative where the elements are equal.
Var standard_deviation(const Operand& x, const Over& over = {}, bool keepdims = false, int correction = 0);
/// The largest element. NaN wins, and an empty axis is an error. By default, tied elements share the gradient.
Var reduce_max(const Operand& x, const Over& over = {}, bool keepdims = false, Ties ties = Ties::split);
/// The smallest element, with the same rules as reduce_max().
Var reduce_min(const Operand& x, const Over& over = {}, bool keepdims = false, Ties ties = Ties::split);

/// The int64 index of the first largest element along an axis, or of the first NaN.
Var argmax(const Operand& x, int axis = -1, bool keepdims = false);
/// The int64 index of the first smallest element along an axis, or of the first NaN.
Var argmin(const Operand& x, int axis = -1, bool keepdims = false);

/// The running sums along an axis, in the shape of `x`.
Var cumsum(const Operand& x, int axis = -1);
/// The running products along an axis, in the shape of `x`.
Var cumprod(const Operand& x, int axis = -1);

/// The int64 indices that sort an axis. The sort is stable, and NaN counts as the largest value.
Var argsort(const Operand& x, int axis = -1, bool descending = false);
/// The values of `x` in the order that argsort() gives.
Var sort(const Operand& x, int axis = -1, bool descending = false);

/// What top_k() gives. Both have the shape of `x`, but with `k` along the axis.
struct TopK {
  /// The elements, in order.
  Var values;
  /// Their int64 positions along the axis.
  Var indices;
};
/// The `k` largest elements along an axis, largest first, or the smallest if not `largest`. Throws if the axis has
/// fewer.
TopK top_k(const Operand& x, std::int64_t k, int axis = -1, bool largest = true);

}  // namespace spool
SPOOL_API_END
