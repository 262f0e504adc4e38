// Binds copies between layouts.
#include "kernels/copy.hpp"

#include "rules/grid.hpp"
#include "rules/rules.hpp"

namespace spool::detail::cuda {
namespace {

template <class Arguments>
Kernel copying_kernel(const Launcher& launch, const Arguments& bound) {
  return {[launch, bound](const Buffers& buffers) {
    Arguments arguments = bound;
    arguments.from = buffers.inputs[0];
    arguments.to = buffers.outputs[0];
    return launch(arguments);
  }};
}

}  // namespace

Kernel bind_copy(Gpu& gpu, DType dtype, const Shape& shape, const Shape& from, const Shape& to) {
  const Axes order = by_falling_stride(to);
  Shape sizes = permuted(shape, order);
  std::array<Shape, 2> strides = {permuted(from, order), permuted(to, order)};
  merge_axes(sizes, strides, 1);

  // A tiled transpose is faster if source and target are contiguous along different axes, and each of those axes is at
  // least half a warp long.
  const std::size_t across = sizes.size() - 1;
  const std::size_t down = std::find(strides[0].begin(), strides[0].end(), 1) - strides[0].begin();
  if (down >= across || strides[1][across] != 1 || std::min(sizes[down], sizes[across]) < kTileSide / 2) {
    CopyArguments bound{};
    bound.walk = make_walk<2>(sizes, strides);
    return copying_kernel(over_elements(gpu, kernel_name("copy_strided", dtype), bound.walk.count), bound);
  }

  TransposeArguments bound{};
  bound.rows = std::exchange(sizes[down], 1);
  bound.columns = std::exchange(sizes[across], 1);
  bound.from_column_step = strides[0][across];
  bound.to_row_step = strides[1][down];
  bound.tiles_down = divide_up(bound.rows, kTileSide);
  bound.tiles_across = divide_up(bound.columns, kTileSide);
  bound.walk = make_walk<2>(sizes, strides);
  const std::int64_t tiles = bound.walk.count * bound.tiles_down * bound.tiles_across;
  return copying_kernel(over_blocks(gpu, kernel_name("copy_transposed", dtype), tiles), bound);
}

}  // namespace spool::detail::cuda
