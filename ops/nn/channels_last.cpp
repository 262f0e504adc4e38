#include "nn/channels_last.hpp"

#include <cstring>

#include "cpu/dispatch.hpp"
#include "nn/depthwise.hpp"
#include "nn/taps.hpp"
#include "nn/winograd.hpp"
#include "runtime/buffer_pool.hpp"
#include "runtime/parallel.hpp"

namespace spool::detail {
namespace {

std::int64_t depth_of(const PackedConvolution& c) { return c.source_channels() * product(c.window.kernel); }

// A gathered product for each group and phase. Several small images are done at a time, so that the tiles are full.
class Direct : PackedConvolution {
 public:
  Direct(const PackedConvolution& convolution, const Taps& taps)
      : PackedConvolution(convolution),
        kernels_(image_kernels(dtype)),
        width_(static_cast<std::int64_t>(size_of(dtype))),
        panel_(panel_width(dtype, result_channels())),
        results_(product(result_plane())),
        // With one tap, a tile reads so few positions that a staggered copy would not pay for itself.
        pad_(dtype, taps, source_plane(), groups * source_channels(), is_planar,
             product(window.kernel) > 1 ? staggered_step(groups * source_channels()) : groups * source_channels()) {
    constexpr std::int64_t kChunkBytes = 320 << 10;
    const std::int64_t most = std::clamp<std::int64_t>(kChunkBytes / (pad_.image_step * width_), 1, images);
    chunk_ = (images - 1) / ((images - 1) / most + 1) + 1;
    for (const Phase& phase : taps.phases) {
      phases_.push_back(
          {.corners = outer_sums(counting(chunk_), pad_.image_step, phase.corners, pad_.position_step),
           .targets = outer_sums(counting(chunk_), results_, phase.targets, 1),
           .offsets = outer_sums(counting(source_channels()), pad_.channel_step, phase.offsets, pad_.position_step)});
    }
    tasks_ = task_count(chunk_ * product(window.output) * groups * result_channels() * depth_of(*this) / 8,
                        std::max({std::ssize(phases_[0].corners) / kMinRows, result_channels() / panel_, groups}));
  }

  std::size_t scratch() const { return align_up(chunk_ * pad_.bytes()); }

  Fault operator()(const Buffers& buffers) const {
    const std::int64_t image_bytes = groups * source_channels() * product(source_plane()) * width_;
    if (scratch() > 0) std::memset(buffers.scratch, 0, scratch());
    for (std::int64_t first = 0; first < images; first += chunk_) {
      const std::int64_t count = std::min(chunk_, images - first);
      const std::byte* x = pad_(buffers.in<std::byte>(0) + first * image_bytes, count, buffers.scratch);
      parallel_for(tasks_, [&](int task) {
        const std::byte* filters = buffers.in<std::byte>(1);
        for (const Phase& phase : phases_) {
          multiply(buffers, phase, x, filters, first, part_for(task, std::ssize(phase.corners) / chunk_ * count));
          filters += groups * in_whole_registers(dtype, result_channels()) * std::ssize(phase.offsets) * width_;
        }
      });
    }
    return {};
  }

 private:
  static constexpr std::int64_t kMinRows = 96;

  struct Part {
    Share rows, groups, columns;
  };

  // With few rows the weights are the larger operand, so each task takes its own part of those.
  Part part_for(int task, std::int64_t rows) const {
    Part part{{0, rows}, {0, groups}, {0, result_channels()}};
    if (rows >= tasks_ * kMinRows) {
      part.rows = share(rows, tasks_, task, 6);
    } else if (groups >= tasks_) {
      part.groups = share(groups, tasks_, task);
    } else {
      part.columns = share(result_channels(), tasks_, task, panel_);
    }
    return part;
  }

  // A band of rows stays in the second-level cache while every panel passes over it.
  void multiply(const Buffers& buffers, const Phase& phase, const std::byte* x, const std::byte* filters,
                std::int64_t first_image, const Part& part) const {
    const std::int64_t depth = std::ssize(phase.offsets), channels = groups * result_channels();
    const std::int64_t band = depth * result_channels() * width_ > (256 << 10) ? 960 : 240;
    const bool scatters = !phase.targets.empty();
    for (std::int64_t row = part.rows.begin; row < part.rows.end; row += band) {
      for (std::int64_t group = part.groups.begin; group < part.groups.end; ++group) {
        const std::int64_t channel = group * result_channels() + part.columns.begin,
                           offset = (first_image * results_ + (scatters ? 0 : row)) * channels + channel;
        const std::int64_t skipped = group * in_whole_registers(dtype, result_channels()) + part.columns.begin;
        kernels_.gathered_product({.a = x + group * source_channels() * pad_.channel_step * width_,
                                   .rows = phase.corners.data() + row,
                                   .m = std::min(band, part.rows.end - row),
                                   .depths = phase.offsets.data(),
                                   .k = depth,
                                   .n = part.columns.end - part.columns.begin,
                                   .b = filters + skipped * depth * width_,
                                   .c = buffers.out<std::byte>() + offset * width_,
                                   .row_step = channels,
                                   .targets = scatters ? phase.targets.data() + row : nullptr,
                                   .panel_width = panel_,
                                   .finish = finish(buffers, offset, channel)});
      }
    }
  }

  const ImageKernels& kernels_;
  std::int64_t width_, panel_, results_;
  ImagePadding pad_;
  /// The images that are done at a time.
  std::int64_t chunk_;
  /// For that many images and all the channels of a group.
  std::vector<Phase> phases_;
  int tasks_;
};

// The packed filters are a matrix for each phase and group, in panels of columns. A row is one tap of one of the
// source's channels, and a column is one of the result's channels.
class Packer : PackedConvolution {
 public:
  explicit Packer(const PackedConvolution& convolution)
      : PackedConvolution(convolution),
        kernels_(image_kernels(dtype)),
        width_(static_cast<std::int64_t>(size_of(dtype))),
        taps_(product(window.kernel)),
        panel_(panel_width(dtype, result_channels())),
        padded_(in_whole_registers(dtype, result_channels())),
        panels_((padded_ - 1) / panel_ + 1),
        tasks_(task_count(groups * padded_ * depth_of(*this), groups * panels_)),
        task_bytes_(align_up(taps_ * panel_ * width_)) {
    if (is_adjoint) phases_ = Taps(window, is_adjoint).phases;
  }

  std::size_t scratch() const { return tasks_ * task_bytes_; }

  Fault operator()(const Buffers& buffers) const {
    if (padded_ > result_channels()) std::memset(buffers.outputs[0], 0, groups * padded_ * depth_of(*this) * width_);
    parallel_for(tasks_, [&](int task) {
      const Share mine = share(groups * panels_, tasks_, task);
      for (std::int64_t piece = mine.begin; piece < mine.end; ++piece) {
        const std::int64_t group = piece / panels_, first = piece % panels_ * panel_;
        is_adjoint ? pack_adjoint(buffers, group, first, buffers.scratch + task * task_bytes_)
                   : pack(buffers, group, first);
      }
    });
    return {};
  }

 private:
  void pack(const Buffers& buffers, std::int64_t group, std::int64_t first) const {
    const std::int64_t depth = depth_of(*this);
    kernels_.transpose(buffers.in<std::byte>(0) + (group * out_channels + first) * depth * width_,
                       std::min(panel_, out_channels - first), depth, depth,
                       buffers.out<std::byte>() + (group * padded_ + first) * depth * width_,
                       std::min(panel_, padded_ - first));
  }

  void pack_adjoint(const Buffers& buffers, std::int64_t group, std::int64_t first, std::byte* room) const {
    const std::int64_t columns = std::min(panel_, in_channels - first), step = std::min(panel_, padded_ - first);
    const auto weights_of = [&](std::int64_t filter) {
      return buffers.in<std::byte>(0) + ((group * out_channels + filter) * in_channels + first) * taps_ * width_;
    };
    const bool keeps_order = std::ssize(phases_[0].taps) == taps_;
    std::byte* const whole = buffers.out<std::byte>() + (group * padded_ + first) * out_channels * taps_ * width_;
    if (keeps_order && taps_ == 1)
      return copy_block(width_, out_channels, columns, weights_of(0), in_channels, 1, whole, step, 1);
    for (std::int64_t filter = 0; filter < out_channels; ++filter) {
      kernels_.transpose(weights_of(filter), columns, taps_, taps_,
                         keeps_order ? whole + filter * taps_ * step * width_ : room, step);
      if (keeps_order) continue;
      std::byte* matrices = buffers.out<std::byte>();
      for (const Phase& phase : phases_) {
        const std::int64_t count = std::ssize(phase.taps);
        std::byte* rows = matrices + ((group * padded_ + first) * out_channels + filter * step) * count * width_;
        for (std::int64_t t = 0; t < count; ++t)
          std::memcpy(rows + t * step * width_, room + phase.taps[t] * step * width_, columns * width_);
        matrices += groups * padded_ * out_channels * count * width_;
      }
    }
  }

  const ImageKernels& kernels_;
  std::int64_t width_, taps_, panel_, padded_, panels_;
  int tasks_;
  std::size_t task_bytes_;
  std::vector<Phase> phases_;
};

Kernel bind_packed_depthwise(const PackedConvolution& c) {
  WindowRuns runs(c.window, c.is_adjoint);
  const std::int64_t count = std::ssize(runs.runs), width = static_cast<std::int64_t>(size_of(c.dtype));
  const std::int64_t inputs = c.groups * product(c.source_plane()), outputs = c.groups * product(c.result_plane());
  const int tasks = task_count(c.images * outputs * product(c.window.kernel), c.images * count);
  return {[=, runs = std::move(runs), convolve = image_kernels(c.dtype).depthwise](const Buffers& buffers) {
    parallel_for(tasks, [&](int task) {
      const Share mine = share(c.images * count, tasks, task);
      for (std::int64_t image = mine.begin / count; image * count < mine.end; ++image) {
        Depthwise d = runs.part(std::max<Dim>(mine.begin - image * count, 0), std::min(mine.end - image * count, count),
                                c.groups);
        d.x = static_cast<std::byte*>(buffers.inputs[0]) + image * inputs * width;
        d.weights = buffers.inputs[1];
        d.y = buffers.out<std::byte>() + image * outputs * width;
        d.finish = c.finish(buffers, image * outputs);
        convolve(d);
      }
    });
    return Fault();
  }};
}

}  // namespace

Finish PackedConvolution::finish(const Buffers& buffers, std::int64_t offset, std::int64_t channel) const {
  return {buffers.in<std::byte>(2) + channel * size_of(dtype),
          has_addend ? buffers.in<std::byte>(3) + offset * size_of(dtype) : nullptr, low, high};
}

std::int64_t in_whole_registers(DType dtype, std::int64_t count) {
  const std::int64_t lanes = image_kernels(dtype).lanes;
  return (count + lanes - 1) / lanes * lanes;
}

// Equal panels keep a last one of a single register from running at a fraction of the speed.
std::int64_t panel_width(DType dtype, std::int64_t columns) {
  const ImageKernels& tuned = image_kernels(dtype);
  const std::int64_t registers = in_whole_registers(dtype, columns) / tuned.lanes;
  const std::int64_t panels = (registers + tuned.tile_registers - 1) / tuned.tile_registers;
  return (registers + panels - 1) / panels * tuned.lanes;
}

std::int64_t packed_size(const PackedConvolution& c) {
  const std::int64_t direct =
      c.groups * depth_of(c) * (is_depthwise(c) ? 1 : in_whole_registers(c.dtype, c.result_channels()));
  return direct + (c.winograd_side > 0 ? winograd_size(c) : 0);
}

Kernel bind_packing(const PackedConvolution& c) {
  if (is_depthwise(c)) {
    return {[channels = c.groups, taps = depth_of(c),
             transpose = image_kernels(c.dtype).transpose](const Buffers& buffers) {
      transpose(buffers.inputs[0], channels, taps, taps, buffers.outputs[0], channels);
      return Fault();
    }};
  }
  Packer packer(c);
  const std::size_t scratch = packer.scratch();
  Kernel direct{std::move(packer), scratch};
  return c.winograd_side > 0 ? bind_winograd_packing(c, std::move(direct)) : std::move(direct);
}

Kernel bind_packed_convolution(const PackedConvolution& convolution) {
  if (is_depthwise(convolution)) return bind_packed_depthwise(convolution);
  Direct direct(convolution, Taps(convolution.window, convolution.is_adjoint));
  const std::size_t scratch = direct.scratch();
  Kernel kernel{std::move(direct), scratch};
  return convolution.winograd_side > 0 ? bind_winograd(convolution, std::move(kernel)) : std::move(kernel);
}

}  // namespace spool::detail
