// What rules share: kernels' names, grids, and walks through strides.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "kernels/indexing.hpp"
#include "runtime/gpu.hpp"
#include "tensor/layout.hpp"

namespace spool::detail::cuda {

/// For example "cast_float32".
inline std::string kernel_name(std::string_view body, DType dtype) { return text("{}_{}", body, dtype); }

constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

/// The blocks that the device can hold at once.
inline std::int64_t resident_blocks(const Gpu& gpu) { return std::int64_t{8} * traits(gpu).multiprocessors; }

/// A built-in kernel on `blocks` blocks of kBlockThreads, but at least one and not many more than the device holds.
/// So the kernel must stride by its grid.
inline Launcher over_blocks(Gpu& gpu, std::string_view kernel, std::int64_t blocks) {
  const auto launched = static_cast<unsigned>(std::clamp<std::int64_t>(blocks, 1, 4 * resident_blocks(gpu)));
  return {&gpu, built_in_kernel(gpu, kernel), {launched}, {kBlockThreads}};
}

/// The same with a thread for each of `count` elements.
inline Launcher over_elements(Gpu& gpu, std::string_view kernel, std::int64_t count) {
  return over_blocks(gpu, kernel, divide_up(count, kBlockThreads));
}

/// A walk over `shape`, which may be empty, with each operand's strides. It merges what axes it can.
template <int N>
Walk<N> make_walk(Shape shape, std::array<Shape, static_cast<std::size_t>(N)> strides) {
  Walk<N> walk{.count = product(shape), .rank = 1};
  if (walk.count == 0) return walk;
  merge_axes(shape, strides, 1);
  if (shape.size() > kMaxAxes) fail("a GPU can step through {} axes, but shape {} has more", kMaxAxes, shape);
  walk.rank = static_cast<int>(shape.size());
  for (int k = 0; k < walk.rank; ++k) {
    auto& axis = walk.axes[walk.rank - 1 - k];
    axis.size = shape[k];
    for (int i = 0; i < N; ++i) axis.strides[i] = strides[i][k];
    if (axis.size > INT32_MAX) continue;
    // Granlund and Montgomery's division by an invariant integer.
    const auto size = static_cast<std::uint64_t>(axis.size);
    axis.shift = static_cast<std::uint32_t>(std::bit_width(size - 1));
    axis.magic = static_cast<std::uint32_t>(((std::bit_ceil(size) - size) << 32) / size + 1);
  }
  return walk;
}

/// The axes from the longest step to the shortest, which is the order in which memory is best read.
inline Axes by_falling_stride(const Shape& strides) {
  Axes order = axis_range(0, std::ssize(strides));
  std::stable_sort(order.begin(), order.end(),
                   [&](std::int64_t a, std::int64_t b) { return std::abs(strides[a]) > std::abs(strides[b]); });
  return order;
}

}  // namespace spool::detail::cuda
