// Operators that rearrange, select and join elements. A negative axis counts from the end, and one that is out of range
// is an error.
#pragma once

#include <limits>
#include <spool/operand.hpp>

SPOOL_API_BEGIN
namespace spool {

/// A shape as an argument: a Shape, an int64 vector, or numbers and int64 Vars in braces, which are joined, as in
/// `{shape_of(x, 0, 1), -1}`.
class Sizes {
 public:
  /// The shape of a scalar.
  Sizes() : Sizes(Shape()) {}
  /// Sizes that are known now.
  Sizes(const Shape& shape);
  /// An int64 vector, such as shape_of() gives.
  Sizes(Var vector) : vector_(std::move(vector)) {}
  /// Numbers, and int64 scalars and vectors, one after another.
  Sizes(std::initializer_list<Operand> parts);

  /// The sizes as an int64 vector.
  const Var& vector() const { return vector_; }

 private:
  Var vector_;
};

/// The sizes of axes [start, end) as an int64 vector. Unlike Var::shape(), it works on named sizes.
Var shape_of(const Operand& x, int start = 0, int end = std::numeric_limits<int>::max());

/// Zeros with the type and shape of `x`.
Var zeros_like(const Operand& x);
/// Ones with the type and shape of `x`.
Var ones_like(const Operand& x);
/// The int64 vector start, start + step, … that stops before `end`.
Var arange(const Operand& start, const Operand& end, const Operand& step = 1);
/// The same from 0.
inline Var arange(const Operand& end) { return arange(0, end); }
/// The n × n identity matrix.
Var eye(const Operand& n, DType dtype = float32);

/// The same elements, in row-major order, under another shape. One size may be -1, to be inferred. Throws unless the
/// number of elements stays the same.
Var reshape(const Operand& x, const Sizes& shape);
/// A matrix whose rows run over the axes before `axis`, and whose columns run over the rest.
Var flatten(const Operand& x, int axis = 1);
/// Drops the given axes, and throws unless they have size 1. With none given, it drops every axis of size 1.
Var squeeze(const Operand& x, const Axes& axes = {});
/// Adds axes of size 1, at these positions of the result.
Var unsqueeze(const Operand& x, const Axes& axes);
/// Axis i of the result is axis `order[i]` of `x`. With no order, reverses the axes.
Var transpose(const Operand& x, const Axes& order = {});
/// Exchanges two axes.
Var swap_axes(const Operand& x, int a, int b);
/// Broadcasts `x` against `shape`, both ways. A size of -1 keeps that of `x`.
Var expand(const Operand& x, const Sizes& shape);
/// Repeats `x` along each axis, `repeats[i]` times along axis i.
Var tile(const Operand& x, const Sizes& repeats);

/// Positions start, start + step, … before `end` along an axis. Negative bounds count from the end, and bounds
/// beyond the axis are clamped. The bounds may be int64 Vars.
Var slice(const Operand& x, int axis, const Operand& start, const Operand& end, std::int64_t step = 1);
/// Joins values along an axis that they have: [2, 3] and [4, 3] give [6, 3]. Throws unless they have one type, and the
/// same sizes along the other axes.
Var concat(const Operands& values, int axis = 0);
/// Joins values along a new axis: two of [4, 3] give [2, 4, 3]. Throws unless they have one type and one shape.
Var stack(const Operands& values, int axis = 0);
/// Cuts an axis into `count` equal parts, of which the last may be shorter.
Vars split(const Operand& x, int count, int axis = 0);
/// Cuts an axis into parts of the given sizes, which must add up to its own.
Vars split(const Operand& x, std::initializer_list<std::int64_t> sizes, int axis = 0);
/// The same with the sizes in a Shape.
Vars split(const Operand& x, const Shape& sizes, int axis = 0);

/// What pad() adds: one value, the nearest element, a mirror image without that element, or the far end.
enum class Padding { constant, edge, reflect, wrap };

/// Extends each axis by `before` and `after` elements. Negative amounts crop, and the margins repeat what is left.
/// `value` is for Padding::constant.
Var pad(const Operand& x, const Shape& before, const Shape& after, Padding mode = Padding::constant,
        const Operand& value = 0);

/// The slices of `x` at the integer `indices` along an axis, as in NumPy's take. The axes of `indices` replace that
/// axis, so rows [5] of `x` [100, 3] give [5, 3]. A negative index counts from the end, and one that is out of range is
/// an error.
Var gather(const Operand& x, const Operand& indices, int axis = 0);
/// One element for each index, as in NumPy's take_along_axis. `indices` has the rank of `x`, and the result has the
/// shape of `indices`. For a matrix and axis 0, `y[i][j]` is `x[indices[i][j]][j]`. An index that is out of range is an
/// error.
Var gather_elements(const Operand& x, const Operand& indices, int axis = 0);
/// A copy of `x` with `updates` written where gather_elements() would read. `indices` and `updates` have one shape, and
/// the rank of `x`. For a matrix and axis 0, `y[indices[i][j]][j]` is `updates[i][j]`. Of repeated indices the last
/// wins, and one that is out of range is an error.
Var scatter(const Operand& x, const Operand& indices, const Operand& updates, int axis = 0);
/// The same as scatter(), but it adds the updates to `x`, so those of repeated indices add up.
Var scatter_add(const Operand& x, const Operand& indices, const Operand& updates, int axis = 0);

/// The lower triangle of the last two axes, with zeros elsewhere. A positive `diagonal` moves the boundary up.
Var tril(const Operand& x, std::int64_t diagonal = 0);
/// The upper triangle of the last two axes, with zeros elsewhere. A positive `diagonal` moves the boundary up.
Var triu(const Operand& x, std::int64_t diagonal = 0);

}  // namespace spool
SPOOL_API_END
