// Sizes that may be unknown until run time, and arithmetic on shapes.
//
// A Dim is a size, or a symbol from a range far below zero. Each unknown gets a symbol of its own, so equal Dims
// are provably equal sizes. Symbols also stand for unknown elements of the small integer tensors that hold shapes.
#pragma once

#include <optional>
#include <spool/dtype.hpp>
#include <spool/shape.hpp>

namespace spool::detail {

using Dim = std::int64_t;

inline constexpr Dim kFirstSymbol = -(Dim{3} << 61);

constexpr bool is_known(Dim dim) { return dim < kFirstSymbol || dim >= kFirstSymbol + (Dim{1} << 60); }

/// False only if the two are certain to differ.
constexpr bool may_equal(Dim a, Dim b) { return a == b || !is_known(a) || !is_known(b); }

/// Of two sizes that must be equal at run time, the known one if there is one.
constexpr Dim better_known(Dim a, Dim b) { return is_known(a) || !is_known(b) ? a : b; }

Dim fresh_symbol();

/// A shape of which only the rank is known.
Shape fresh_symbols(std::size_t rank);

bool is_known(const Shape& shape);
bool may_equal(const Shape& a, const Shape& b);

/// The product of the sizes in [begin, end). Throws if it overflows.
Dim product(const Shape& shape, std::size_t begin, std::size_t end);
inline Dim product(const Shape& shape) { return product(shape, 0, shape.size()); }

inline Shape part(const Shape& shape, std::size_t begin, std::size_t end) {
  return {shape.begin() + begin, shape.begin() + end};
}

inline Shape concatenated(Shape front, const Shape& back) {
  front.append(back.begin(), back.end());
  return front;
}

/// begin, begin + 1, … up to but without `end`.
Axes axis_range(std::int64_t begin, std::int64_t end);

/// NumPy's broadcast of two shapes, if there can be one.
std::optional<Shape> broadcast(const Shape& a, const Shape& b);

struct Type {
  DType dtype = float32;
  Shape shape;

  friend bool operator==(const Type&, const Type&) = default;
};

/// For example "float32[?, 3]".
std::string describe(DType dtype, const Shape& shape);

}  // namespace spool::detail
