// Strides: how views are laid out, and how to walk several of them together.
#pragma once

#include <span>

#include "tensor/dims.hpp"

namespace spool::detail {

/// Where a view's elements lie, in elements from the first element of what it views.
struct Layout {
  Shape strides;
  std::int64_t offset = 0;
};

Shape contiguous_strides(const Shape& shape);
bool is_contiguous(const Shape& shape, const Shape& strides);

/// Strides that read a tensor as if broadcast to `target`.
Shape broadcast_strides(const Shape& shape, const Shape& strides, const Shape& target);

/// Strides that read a tensor under `target` without moving it, if there are any.
std::optional<Shape> reshape_strides(const Shape& shape, const Shape& strides, const Shape& target);

Shape permuted(const Shape& values, const Axes& order);

/// `order` with negative axes resolved, if it names each of `rank` axes once.
std::optional<Axes> as_permutation(Axes order, std::size_t rank);

/// Drops axes of size 1 and merges neighbours that every operand steps through evenly, then adds leading axes of
/// size 1 until there are at least `min_rank`.
void merge_axes(Shape& shape, std::span<Shape> strides, std::size_t min_rank);

/// The offset of the `index`-th position, in row-major order, of the first `rank` axes.
inline std::int64_t offset_at(std::int64_t index, const Shape& shape, const Shape& strides, std::size_t rank) {
  std::int64_t offset = 0;
  for (std::size_t axis = rank; axis-- > 1; index /= shape[axis]) offset += index % shape[axis] * strides[axis];
  return rank == 0 ? 0 : offset + index * strides[0];
}

/// From the lowest offset of any element, which is at most 0, to just past the highest.
struct OffsetRange {
  std::int64_t begin;
  std::int64_t end;
};
OffsetRange offset_range(const Shape& shape, const Shape& strides);

/// Copies a rows × columns block of `width`-byte elements. Steps are in elements.
void copy_block(std::size_t width, std::int64_t rows, std::int64_t columns, const void* from,
                std::int64_t from_row_step, std::int64_t from_step, void* to, std::int64_t to_row_step,
                std::int64_t to_step);

/// A copy between two layouts of one shape, prepared once.
class StridedCopy {
 public:
  StridedCopy(DType dtype, Shape shape, const Shape& from, const Shape& to);
  void operator()(const void* from, void* to) const;

 private:
  std::int64_t width_;
  Shape shape_;
  Shape strides_[2];
  std::int64_t blocks_;
  int tasks_;
};

}  // namespace spool::detail
