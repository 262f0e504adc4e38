#include "nn/channels_last.hpp"

#include <cstring>

#include "cpu/dispatch.hpp"
#include "nn/depthwise.hpp"
#include "nn/winograd.hpp"
#include "runtime/buffer_pool.hpp"
#include "runtime/parallel.hpp"

namespace spool::detail {
namespace {

std::int64_t in_whole_registers(DType dtype, std::int64_t count) {
  const std::int64_t lanes = kernels(dtype).lanes;
  return (count + lanes - 1) / lanes * lanes;
}

std::int64_t depth_of(const Convolution& c) { return c.in_channels * product(c.window.kernel); }

// A gathered product for each group. Several small images are done at a time, so that the tiles are full.
class Direct : PackedConvolution {
 public:
  explicit Direct(const PackedConvolution& convolution)
      : PackedConvolution(convolution),
        kernels_(kernels(dtype)),
        width_(static_cast<std::int64_t>(size_of(dtype))),
        panel_(panel_width(dtype, out_channels)) {
    constexpr std::int64_t kChunkBytes = 256 << 10;
    Shape padded = window.input;
    for (std::size_t axis = 0; axis < padded.size(); ++axis) padded[axis] += window.before[axis] + window.after[axis];
    const Shape steps = image_steps(padded);
    chunk_ = std::clamp<std::int64_t>(kChunkBytes / (steps[0] * width_), 1, images);
    channel_step_ = steps[1];
    Shape window_steps = {steps[0]}, tap_steps = {steps[1]};
    for (std::size_t axis = 0; axis < padded.size(); ++axis) {
      window_steps.push_back(steps[axis + 2] * window.strides[axis]);
      tap_steps.push_back(steps[axis + 2] * window.dilations[axis]);
      interior_ += steps[axis + 2] * window.before[axis];
    }
    windows_ = grid_offsets(concatenated({chunk_}, window.output), window_steps);
    taps_ = grid_offsets(concatenated({in_channels}, window.kernel), tap_steps);
    tasks_ = task_count(std::ssize(windows_) * groups * out_channels * std::ssize(taps_) / 8,
                        std::max(std::ssize(windows_) / kFewestRows, out_channels / panel_));
    if (padded == window.input) return;
    padded_bytes_ = steps[0] * width_;
    pad_.emplace(dtype, concatenated({groups * in_channels}, window.input),
                 part(image_steps(window.input), 1, steps.size()), part(steps, 1, steps.size()));
  }

  std::size_t scratch() const { return align_up(chunk_ * padded_bytes_); }

  Fault operator()(const Buffers& buffers) const {
    const std::int64_t image_bytes = groups * in_channels * product(window.input) * width_,
                       outputs = product(window.output);
    if (pad_) std::memset(buffers.scratch, 0, scratch());
    for (std::int64_t first = 0; first < images; first += chunk_) {
      const std::int64_t count = std::min(chunk_, images - first), rows = count * outputs;
      const std::byte* x = buffers.in<std::byte>(0) + first * image_bytes;
      for (std::int64_t i = 0; pad_ && i < count; ++i)
        (*pad_)(x + i * image_bytes, buffers.scratch + i * padded_bytes_ + interior_ * width_);
      // With few rows the weights are the larger operand, so each task takes its own part of those.
      const bool by_rows = std::ssize(windows_) >= tasks_ * kFewestRows;
      parallel_for(tasks_, [&](int task) {
        multiply(buffers, pad_ ? buffers.scratch : x, first * outputs,
                 by_rows ? share(rows, tasks_, task, 6) : Share{0, rows},
                 by_rows ? Share{0, out_channels} : share(out_channels, tasks_, task, panel_));
      });
    }
    return {};
  }

 private:
  static constexpr std::int64_t kFewestRows = 96;

  // From one image, one channel and one position along each axis to the next.
  Shape image_steps(const Shape& plane) const {
    const std::int64_t channels = groups * in_channels;
    if (is_planar) return contiguous_strides(concatenated({1, channels}, plane));
    return concatenated({channels * product(plane), 1},
                        part(contiguous_strides(concatenated(plane, {channels})), 0, plane.size()));
  }

  // A band of rows stays in the second-level cache while every panel passes over it.
  void multiply(const Buffers& buffers, const std::byte* x, std::int64_t first_row, Share rows, Share columns) const {
    const std::int64_t depth = std::ssize(taps_), filters = groups * out_channels;
    const std::int64_t band = depth * out_channels * width_ > (256 << 10) ? 960 : 240;
    for (std::int64_t row = rows.begin; row < rows.end; row += band) {
      for (std::int64_t group = 0; group < groups; ++group) {
        const std::int64_t channel = group * out_channels + columns.begin,
                           offset = (first_row + row) * filters + channel;
        const std::int64_t skipped = group * in_whole_registers(dtype, out_channels) + columns.begin;
        kernels_.gathered_product({.a = x + group * in_channels * channel_step_ * width_,
                                   .rows = windows_.data() + row,
                                   .m = std::min(band, rows.end - row),
                                   .depths = taps_.data(),
                                   .k = depth,
                                   .n = columns.end - columns.begin,
                                   .b = buffers.in<std::byte>(1) + skipped * depth * width_,
                                   .c = buffers.out<std::byte>() + offset * width_,
                                   .row_step = filters,
                                   .panel_width = panel_,
                                   .finish = finish(buffers, offset, channel)});
      }
    }
  }

  const FloatKernels& kernels_;
  std::int64_t width_, panel_;
  /// The images that are done at a time.
  std::int64_t chunk_;
  /// These are in the padded images.
  std::int64_t channel_step_, interior_ = 0, padded_bytes_ = 0;
  Offsets windows_, taps_;
  std::optional<StridedCopy> pad_;
  int tasks_;
};

Kernel bind_packed_depthwise(const PackedConvolution& c) {
  WindowRuns runs(c.window);
  const std::int64_t count = std::ssize(runs.runs), width = static_cast<std::int64_t>(size_of(c.dtype));
  const std::int64_t inputs = c.groups * product(c.window.input), outputs = c.groups * product(c.window.output);
  const int tasks = task_count(c.images * outputs * product(c.window.kernel), c.images * count);
  return {[=, runs = std::move(runs), convolve = kernels(c.dtype).depthwise](const Buffers& buffers) {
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

// Equal panels keep a last one of a single register from running at a fraction of the speed.
std::int64_t panel_width(DType dtype, std::int64_t columns) {
  const FloatKernels& tuned = kernels(dtype);
  const std::int64_t registers = in_whole_registers(dtype, columns) / tuned.lanes;
  const std::int64_t panels = (registers + tuned.tile_registers - 1) / tuned.tile_registers;
  return (registers + panels - 1) / panels * tuned.lanes;
}

std::int64_t packed_size(const PackedConvolution& c) {
  const std::int64_t direct =
      c.groups * depth_of(c) * (is_depthwise(c) ? 1 : in_whole_registers(c.dtype, c.out_channels));
  return direct + (c.winograd_side > 0 ? winograd_size(c) : 0);
}

Kernel bind_packing(const PackedConvolution& c) {
  Kernel direct{[c, transpose = kernels(c.dtype).transpose, panel = panel_width(c.dtype, c.out_channels),
                 padded = in_whole_registers(c.dtype, c.out_channels)](const Buffers& buffers) {
    const std::int64_t depth = depth_of(c), filter_bytes = depth * static_cast<std::int64_t>(size_of(c.dtype));
    if (is_depthwise(c)) {
      transpose(buffers.inputs[0], c.groups, depth, depth, buffers.outputs[0], c.groups);
      return Fault();
    }
    if (padded > c.out_channels) std::memset(buffers.outputs[0], 0, c.groups * padded * filter_bytes);
    for (std::int64_t group = 0; group < c.groups; ++group) {
      for (std::int64_t first = 0; first < c.out_channels; first += panel) {
        transpose(buffers.in<std::byte>(0) + (group * c.out_channels + first) * filter_bytes,
                  std::min(panel, c.out_channels - first), depth, depth,
                  buffers.out<std::byte>() + (group * padded + first) * filter_bytes, std::min(panel, padded - first));
      }
    }
    return Fault();
  }};
  return c.winograd_side > 0 ? bind_winograd_packing(c, std::move(direct)) : std::move(direct);
}

Kernel bind_packed_convolution(const PackedConvolution& convolution) {
  if (is_depthwise(convolution)) return bind_packed_depthwise(convolution);
  Direct direct(convolution);
  const std::size_t scratch = direct.scratch();
  Kernel kernel{std::move(direct), scratch};
  return convolution.winograd_side > 0 ? bind_winograd(convolution, std::move(kernel)) : std::move(kernel);
}

}  // namespace spool::detail
