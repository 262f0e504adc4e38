// Shape arithmetic for rules and lowerings. Each function gives a constant where sizes are known, and operators
// where they are named, so one rule serves both.
#pragma once

#include "core/builtins.hpp"

namespace spool::detail {

/// The same integers as a constant if inference knows them all, or else `integers` itself.
Var settled(const Var& integers);

/// The value of a one-element integer, if it is known now.
std::optional<std::int64_t> known_integer(const Var& integer);

/// The size of one axis, as a vector of one element.
Var extent(const Var& x, std::int64_t axis);

/// The product of the sizes of axes [begin, end), as a vector of one element.
Var extent(const Var& x, std::int64_t begin, std::int64_t end);

/// The shape of `x` with one size replaced by any number of sizes.
Var shape_with(const Var& x, std::int64_t axis, const Sizes& sizes);

/// One value repeated, which takes no memory. It also stands in for inputs that only give their shape.
Var filled(double value, DType dtype, const Sizes& shape);

/// 0, 1, … along one axis of `x`, ready to broadcast against it.
Var positions(const Var& x, std::int64_t axis);

/// `x` summed down to the shape of `like`.
Var sum_like(const Var& x, const Var& like);
Var expand_like(const Var& x, const Var& like);
Var reshape_like(const Var& x, const Var& like);

/// Moves one axis to another position.
Var move_axis(const Var& x, std::int64_t from, std::int64_t to);

/// Exchanges the last two axes.
Var matrix_transpose(const Var& x);

/// A list given either as the attribute `name` or as input `index`, with symbols for what is not known yet.
std::optional<Shape> list_argument(const Call& call, std::string_view name, std::size_t index);

/// Which of `rank` axes a known list names. Throws for repeats and for axes out of range.
SmallVector<bool, 8> named_axes(const Call& call, const Axes& axes, std::int64_t rank);

/// The shape that inputs [first, end) broadcast to.
Shape broadcast_inputs(const Call& call, std::size_t first = 0);

/// An `infer` for operators whose output is like their first input.
Types same_as_input(const Call& call);

/// A contiguous tensor seen as [outer, length, inner] around one axis.
struct AxisSplit {
  AxisSplit(const Shape& shape, std::int64_t axis)
      : outer(product(shape, 0, axis)), length(shape[axis]), inner(product(shape, axis + 1, shape.size())) {}

  /// Calls `body(line, first)` for each line along the axis. Its elements are `inner` apart, from `first`.
  template <class Body>
  void for_each_line(const Body& body) const {
    for (std::int64_t o = 0; o < outer; ++o) {
      for (std::int64_t i = 0; i < inner; ++i) body(o * inner + i, o * length * inner + i);
    }
  }

  std::int64_t outer, length, inner;
};

}  // namespace spool::detail
