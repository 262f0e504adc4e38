// Operators that rearrange, select and join elements.
#pragma once

#include <limits>
#include <spool/operand.hpp>

SPOOL_API_BEGIN
namespace spool {

/// A shape as an argument: a Shape, an int64 vector, or numbers and int64 Vars in braces, which are joined, as in
/// `{shape_of(x, 0, 1), -1}`.
class Sizes {
 public:
  Sizes() : Sizes(Shape()) {}
  Sizes(const Shape& shape);
  Sizes(Var vector) : vector_(std::move(vector)) {}
  Sizes(std::initializer_list<Operand> parts);

  /// The sizes as an int64 vector.
  const Var& vector() const { return vector_; }

 private:
  Var vector_;
};

/// The sizes of axes [start, end) as an int64 vector. Unlike Var::shape(), it works on named sizes.
Var shape_of(const Operand& x, int start = 0, int end = std::numeric_limits<int>::max());

/// Zeros or ones with the type and shape of `x`.
Var zeros_like(const Operand& x);
Var ones_like(const Operand& x);
/// The int64 vector start, start + step, … that stops before `end`.
Var arange(const Operand& start, const Operand& end, const Operand& step = 1);
/// The same from 0.
inline Var arange(const Operand& end) { return arange(0, end); }
/// The n × n identity matrix.
Var eye(const Operand& n, DType dtype = float32);

/// The same elements under another shape. One size may be -1, to be inferred.
Var reshape(const Operand& x, const Sizes& shape);
/// A matrix whose rows run over the axes before `axis`, and whose columns run over the rest.
Var flatten(const Operand& x, int axis = 1);
/// Drops the given axes, which have size 1. With none given, drops every axis of size 1.
Var squeeze(const Operand& x, const Axes& axes = {});
/// Adds axes of size 1, at these positions of the result.
Var unsqueeze(const Operand& x, const Axes& axes);
/// Axis i of the result is axis `order[i]` of `x`. With no order, reverses the axes.
Var transpose(const Operand& x, const Axes& order = {});
/// Exchanges two axes.
Var swap_axes(const Operand& x, int a, int b);
/// Broadcasts `x` against `shape`, both ways. A size of -1 keeps that of `x`.
Var expand(const Operand& x, const Sizes& shape);
/// Repeats `x` along each axis.
Var tile(const Operand& x, const Sizes& repeats);

/// Positions start, start + step, … before `end` along an axis. Negative bounds count from the end, and bounds
/// beyond the axis are clamped. The bounds may be int64 Vars.
Var slice(const Operand& x, int axis, const Operand& start, const Operand& end, std::int64_t step = 1);
/// Joins values along an axis that they have.
Var concat(const Operands& values, int axis = 0);
/// Joins values along a new axis.
Var stack(const Operands& values, int axis = 0);
/// Cuts an axis into `count` equal parts, of which the last may be shorter.
Vars split(const Operand& x, int count, int axis = 0);
/// Cuts an axis into parts of the given sizes.
Vars split(const Operand& x, std::initializer_list<std::int64_t> sizes, int axis = 0);
Vars split(const Operand& x, const Shape& sizes, int axis = 0);

/// What pad() adds: one value, the nearest element, a mirror image without that element, or the far end.
enum class Padding { constant, edge, reflect, wrap };

/// Extends each axis by `before` and `after` elements. Negative amounts crop, and the margins repeat what is left.
/// `value` is for Padding::constant.
Var pad(const Operand& x, const Shape& before, const Shape& after, Padding mode = Padding::constant,
        const Operand& value = 0);

/// The slices of `x` at `indices` along an axis, as in NumPy's take. A negative index counts from the end.
Var gather(const Operand& x, const Operand& indices, int axis = 0);
/// One element for each index, as in NumPy's take_along_axis. `indices` has the rank of `x`.
Var gather_elements(const Operand& x, const Operand& indices, int axis = 0);
/// A copy of `x` with `updates` written where gather_elements() would read. Of repeated indices, the last wins.
Var scatter(const Operand& x, const Operand& indices, const Operand& updates, int axis = 0);
/// The same, but adding the updates.
Var scatter_add(const Operand& x, const Operand& indices, const Operand& updates, int axis = 0);

/// The lower or upper triangle of the last two axes, with zeros elsewhere. A positive `diagonal` moves the
/// boundary up.
Var tril(const Operand& x, std::int64_t diagonal = 0);
Var triu(const Operand& x, std::int64_t diagonal = 0);

}  // namespace spool
SPOOL_API_END
