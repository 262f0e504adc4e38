#include "nn/winograd.hpp"

#include <atomic>

#include "cpu/dispatch.hpp"
#include "runtime/buffer_pool.hpp"
#include "runtime/parallel.hpp"

namespace spool::detail {
namespace {

std::int64_t tiles_along(const PackedConvolution& c, std::size_t axis, std::int64_t side) {
  return (c.result_plane()[axis] + side - 1) / side;
}

// A further cache line keeps the points from sharing one set of the cache.
std::int64_t filter_point_step(const Convolution& c) { return c.in_channels * c.out_channels + 16; }

// Tiles are taken a band at a time, so that their points are still in the cache for the products.
class Winograd : PackedConvolution {
 public:
  explicit Winograd(const PackedConvolution& convolution)
      : PackedConvolution(convolution),
        kernels_(image_kernels(float32)),
        points_((winograd_side + 2) * (winograd_side + 2)),
        across_(tiles_along(*this, 1, winograd_side)),
        per_image_(tiles_along(*this, 0, winograd_side) * across_),
        tiles_(images * per_image_),
        tasks_(task_count(tiles_ * points_ * source_channels() * result_channels() / 8, tiles_ / 6)) {
    // Each band reads all the filters, so large ones call for long bands.
    const std::int64_t most = points_ * source_channels() * result_channels() > (1 << 18) ? 60 : 18;
    const std::int64_t each = (tiles_ + tasks_ - 1) / tasks_, bands = (each + most - 1) / most;
    band_ = (each + bands - 1) / bands;
    rows_ = grid_offsets({band_}, {source_channels()});
    depths_ = grid_offsets({source_channels()}, {1});
  }

  std::size_t scratch() const { return tasks_ * task_bytes(); }

  /// Returns whether all the sums were finite.
  bool operator()(const Buffers& buffers) const {
    std::atomic<bool> is_finite = true;
    parallel_for(tasks_, [&](int task) {
      const Share mine = share(tiles_, tasks_, task);
      for (std::int64_t first = mine.begin; first < mine.end; first += band_) {
        if (!convolve(buffers, first, std::min(band_, mine.end - first), buffers.temporary<float>(task * task_bytes())))
          is_finite = false;
      }
    });
    return is_finite;
  }

 private:
  std::int64_t point_step(std::int64_t channels) const { return band_ * channels + 16; }
  std::size_t task_bytes() const {
    return align_up(points_ * (point_step(source_channels()) + point_step(result_channels())) * sizeof(float));
  }

  WinogradTile tile_at(std::int64_t tile, void* all, const Shape& plane, std::int64_t channels, float* points) const {
    const std::int64_t own = tile % per_image_;
    return {static_cast<float*>(all) + tile / per_image_ * product(plane) * channels,
            plane[0],
            plane[1],
            channels,
            own / across_ * winograd_side,
            own % across_ * winograd_side,
            points,
            point_step(channels)};
  }

  bool convolve(const Buffers& buffers, std::int64_t first, std::int64_t count, float* inputs) const {
    const WinogradLoops& loops = kernels_.winograd[winograd_side / 4];
    float* products = inputs + points_ * point_step(source_channels());
    for (std::int64_t t = 0; t < count; ++t) {
      WinogradTile tile =
          tile_at(first + t, buffers.inputs[0], source_plane(), source_channels(), inputs + t * source_channels());
      tile.row -= is_adjoint ? 2 - window.before[0] : window.before[0];
      tile.column -= is_adjoint ? 2 - window.before[1] : window.before[1];
      loops.from_image(tile);
    }
    for (std::int64_t point = 0; point < points_; ++point) {
      kernels_.gathered_product({.a = inputs + point * point_step(source_channels()),
                                 .rows = rows_.data(),
                                 .m = count,
                                 .depths = depths_.data(),
                                 .k = source_channels(),
                                 .n = result_channels(),
                                 .b = buffers.in<float>(1) + point * filter_point_step(*this),
                                 .c = products + point * point_step(result_channels()),
                                 .row_step = result_channels(),
                                 .panel_width = panel_});
    }
    bool is_finite = true;
    for (std::int64_t t = 0; t < count; ++t) {
      WinogradTile tile =
          tile_at(first + t, buffers.outputs[0], result_plane(), result_channels(), products + t * result_channels());
      tile.finish = finish(buffers, tile.image - buffers.out<float>());
      is_finite &= loops.to_image(tile);
    }
    return is_finite;
  }

  const ImageKernels& kernels_;
  std::int64_t points_, across_, per_image_, tiles_;
  int tasks_;
  std::int64_t band_, panel_ = panel_width(float32, result_channels());
  Offsets rows_, depths_;
};

}  // namespace

// Costs are in products. Reading a weight from memory, and transforming a point, each take as long as several.
std::int64_t best_winograd_side(const PackedConvolution& c, bool packs_at_each_run) {
  constexpr std::int64_t kChannelStep = 16, kReadCost = 14, kTransformCost = 20, kPackingCost = 32;
  const Window& w = c.window;
  if (c.dtype != float32 || c.groups != 1 || w.kernel != Shape{3, 3} || w.strides != Shape{1, 1} ||
      w.dilations != Shape{1, 1} || c.in_channels % kChannelStep != 0 || c.out_channels % kChannelStep != 0)
    return 0;
  const std::int64_t pairs = c.in_channels * c.out_channels;
  std::int64_t best = 0, least = 9 * pairs * std::max(c.images * product(w.output), kReadCost) * 9 / 10;
  for (const std::int64_t side : {2, 4}) {
    const std::int64_t tiles = c.images * tiles_along(c, 0, side) * tiles_along(c, 1, side);
    const std::int64_t cost = (side + 2) * (side + 2) *
                              (pairs * (tiles + kReadCost / 2 + (packs_at_each_run ? kPackingCost : 0)) +
                               kTransformCost * tiles * (c.in_channels + c.out_channels));
    if (cost >= least) continue;
    best = side;
    least = cost;
  }
  return best;
}

std::int64_t winograd_size(const PackedConvolution& c) {
  return (c.winograd_side + 2) * (c.winograd_side + 2) * filter_point_step(c);
}

// The direct method's panels have the same columns as those at each point.
Kernel bind_winograd_packing(const PackedConvolution& c, Kernel direct) {
  const std::int64_t rows = c.source_channels(), columns = c.result_channels(), panel = panel_width(float32, columns);
  const auto run = [=, pack = std::move(direct.run), skipped = winograd_size(c), flips = c.is_adjoint,
                    tasks = task_count(winograd_size(c), rows),
                    transform =
                        image_kernels(float32).winograd[c.winograd_side / 4].from_filters](const Buffers& buffers) {
    void* rest = buffers.out<float>() + skipped;
    pack({buffers.inputs, &rest, buffers.scratch});
    parallel_for(tasks, [&](int task) {
      const Share mine = share(rows, tasks, task);
      for (std::int64_t first = 0; first < columns; first += panel) {
        const std::int64_t width = std::min(panel, columns - first);
        for (std::int64_t at = first * rows + mine.begin * width; at < first * rows + mine.end * width; at += width) {
          transform(static_cast<float*>(rest) + 9 * at + (flips ? 8 * width : 0), flips ? -width : width, width,
                    buffers.out<float>() + at, filter_point_step(c));
        }
      }
    });
    return Fault();
  };
  return {run, direct.scratch};
}

Kernel bind_winograd(const PackedConvolution& c, Kernel direct) {
  Winograd winograd(c);
  const std::size_t scratch = std::max(winograd.scratch(), direct.scratch);
  const auto run = [winograd = std::move(winograd), exact = std::move(direct.run), skipped = winograd_size(c),
                    count = c.has_addend ? 4 : 3](const Buffers& buffers) {
    if (winograd(buffers)) return Fault();
    void* inputs[4];
    std::copy_n(buffers.inputs, count, inputs);
    inputs[1] = static_cast<float*>(inputs[1]) + skipped;
    return exact({inputs, buffers.outputs, buffers.scratch});
  };
  return {run, scratch};
}

}  // namespace spool::detail
