#include "tensor/layout.hpp"

#include <cstring>

#include "runtime/parallel.hpp"

namespace spool::detail {
namespace {

// Elements move as bytes, so that one loop serves every type of a width.
template <std::int64_t Width>
void copy_rows(std::int64_t rows, std::int64_t columns, const std::byte* from, std::int64_t from_row_step,
               std::int64_t from_step, std::byte* to, std::int64_t to_row_step, std::int64_t to_step) {
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::byte* source = from + row * from_row_step * Width;
    std::byte* target = to + row * to_row_step * Width;
    if (from_step == 1 && to_step == 1) {
      std::memcpy(target, source, static_cast<std::size_t>(columns * Width));
    } else if (from_step == 0 && to_step == 1) {
      std::byte value[Width];
      std::memcpy(value, source, Width);
      for (std::int64_t i = 0; i < columns; ++i) std::memcpy(target + i * Width, value, Width);
    } else {
      for (std::int64_t i = 0; i < columns; ++i) {
        std::memcpy(target + i * to_step * Width, source + i * from_step * Width, Width);
      }
    }
  }
}

}  // namespace

Shape contiguous_strides(const Shape& shape) {
  Shape strides(shape.size());
  std::int64_t step = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = step;
    step *= std::max<Dim>(shape[axis], 1);
  }
  return strides;
}

bool is_contiguous(const Shape& shape, const Shape& strides) {
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return true;
  std::int64_t step = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; step *= shape[axis]) {
    if (shape[axis] != 1 && strides[axis] != step) return false;
  }
  return true;
}

Shape broadcast_strides(const Shape& shape, const Shape& strides, const Shape& target) {
  Shape result(target.size() - shape.size(), 0);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) result.push_back(shape[axis] == 1 ? 0 : strides[axis]);
  return result;
}

std::optional<Shape> reshape_strides(const Shape& shape, const Shape& strides, const Shape& target) {
  if (is_contiguous(shape, strides)) return contiguous_strides(target);
  // After merging, each axis is a run of evenly spaced elements. A new axis may cover part of a run, but not span two.
  Shape runs = shape;
  Shape steps = strides;
  merge_axes(runs, {&steps, 1}, 1);
  Shape result(target.size(), 0);
  for (std::size_t axis = target.size(); axis-- > 0;) {
    if (target[axis] == 1) continue;
    if (runs.back() == 1) {
      runs.pop_back();
      steps.pop_back();
    }
    if (runs.back() % target[axis] != 0) return std::nullopt;
    result[axis] = steps.back();
    runs.back() /= target[axis];
    steps.back() *= target[axis];
  }
  return result;
}

Shape permuted(const Shape& values, const Axes& order) {
  Shape result;
  for (const std::int64_t axis : order) result.push_back(values[axis]);
  return result;
}

std::optional<Axes> as_permutation(Axes order, std::size_t rank) {
  const Axes all = axis_range(0, static_cast<std::int64_t>(rank));
  for (std::int64_t& axis : order) axis += axis < 0 ? std::ssize(all) : 0;
  if (!std::is_permutation(order.begin(), order.end(), all.begin(), all.end())) return std::nullopt;
  return order;
}

void merge_axes(Shape& shape, std::span<Shape> strides, std::size_t min_rank) {
  std::size_t kept = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool merges = kept > 0 && std::all_of(strides.begin(), strides.end(), [&](const Shape& steps) {
                          return steps[kept - 1] == steps[axis] * shape[axis];
                        });
    if (merges) {
      shape[kept - 1] *= shape[axis];
    } else {
      shape[kept++] = shape[axis];
    }
    for (Shape& steps : strides) steps[kept - 1] = steps[axis];
  }
  const auto finish = [&](Shape& values, std::int64_t filler) {
    values.resize(kept);
    while (values.size() < min_rank) values.insert(values.begin(), filler);
  };
  finish(shape, 1);
  for (Shape& steps : strides) finish(steps, 0);
}

OffsetRange offset_range(const Shape& shape, const Shape& strides) {
  OffsetRange range{0, 1};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return {0, 0};
    (strides[axis] < 0 ? range.begin : range.end) += (shape[axis] - 1) * strides[axis];
  }
  return range;
}

void copy_block(std::size_t width, std::int64_t rows, std::int64_t columns, const void* from,
                std::int64_t from_row_step, std::int64_t from_step, void* to, std::int64_t to_row_step,
                std::int64_t to_step) {
  const auto copy = width == 4 ? copy_rows<4> : width == 8 ? copy_rows<8> : width == 2 ? copy_rows<2> : copy_rows<1>;
  copy(rows, columns, static_cast<const std::byte*>(from), from_row_step, from_step, static_cast<std::byte*>(to),
       to_row_step, to_step);
}

StridedCopy::StridedCopy(DType dtype, Shape shape, const Shape& from, const Shape& to)
    : width_(static_cast<std::int64_t>(size_of(dtype))), shape_(std::move(shape)), strides_{from, to} {
  merge_axes(shape_, strides_, 2);
  const std::int64_t size = product(shape_);
  blocks_ = size == 0 ? 0 : product(shape_, 0, shape_.size() - 2);
  tasks_ = task_count(size, blocks_);
}

void StridedCopy::operator()(const void* from, void* to) const {
  const std::size_t row = shape_.size() - 2;
  parallel_for(tasks_, [&](int task) {
    const Share mine = share(blocks_, tasks_, task);
    for (std::int64_t block = mine.begin; block < mine.end; ++block) {
      copy_block(width_, shape_[row], shape_.back(),
                 static_cast<const std::byte*>(from) + width_ * offset_at(block, shape_, strides_[0], row),
                 strides_[0][row], strides_[0].back(),
                 static_cast<std::byte*>(to) + width_ * offset_at(block, shape_, strides_[1], row), strides_[1][row],
                 strides_[1].back());
    }
  });
}

}  // namespace spool::detail
