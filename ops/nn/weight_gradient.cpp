// The gradient of a convolution's weights, from images with their channels last.
#include <cstring>

#include "cpu/dispatch.hpp"
#include "nn/channels_last.hpp"
#include "nn/depthwise.hpp"
#include "nn/taps.hpp"
#include "runtime/buffer_pool.hpp"
#include "runtime/parallel.hpp"

namespace spool::detail {
namespace {

// A gathered product whose rows are the weights of one filter, whose columns are the filters, and whose depth is the
// positions of all the images. Each piece of work is a block of channels by a panel of filters, which stays in the
// cache.
class DenseWeightGradient : PackedConvolution {
 public:
  DenseWeightGradient(const PackedConvolution& convolution, const Taps& taps)
      : PackedConvolution(convolution),
        kernels_(image_kernels(dtype)),
        width_(static_cast<std::int64_t>(size_of(dtype))),
        taps_(product(window.kernel)),
        panel_(panel_width(dtype, out_channels)),
        panels_((out_channels + panel_ - 1) / panel_),
        pad_(dtype, taps, window.input, groups * in_channels, is_planar, staggered_step(groups * in_channels)),
        positions_(outer_sums(counting(images), pad_.image_step, taps.phases[0].corners, pad_.position_step)),
        tasks_(task_count(std::ssize(positions_) * groups * out_channels * in_channels * taps_ / 8,
                          groups * panels_ * in_channels)) {
    const std::int64_t wanted =
        std::max((in_channels * taps_ - 1) / kMaxRows + 1, (tasks_ - 1) / (groups * panels_) + 1);
    block_ = (in_channels - 1) / wanted + 1;
    blocks_ = (in_channels - 1) / block_ + 1;
    // Neighbouring rows read neighbouring channels, and go to their places in the filter.
    for (const std::int64_t channels : {block_, (in_channels - 1) % block_ + 1}) {
      rows_.push_back(outer_sums(taps.phases[0].offsets, pad_.position_step, counting(channels), pad_.channel_step));
      targets_.push_back(outer_sums(counting(taps_), 1, counting(channels), taps_));
    }
  }

  std::size_t scratch() const { return align_up(images * pad_.bytes()) + tasks_ * task_bytes(); }

  Fault operator()(const Buffers& buffers) const {
    std::memset(buffers.scratch, 0, scratch());
    const std::byte* x = pad_(buffers.inputs[1], images, buffers.scratch);
    parallel_for(tasks_, [&](int task) {
      std::byte* room = buffers.scratch + align_up(images * pad_.bytes()) + task * task_bytes();
      const Share mine = share(groups * panels_ * blocks_, tasks_, task);
      for (std::int64_t piece = mine.begin; piece < mine.end; ++piece)
        multiply(buffers, x, piece / blocks_ / panels_, piece / blocks_ % panels_ * panel_, piece % blocks_, room);
    });
    return {};
  }

 private:
  static constexpr std::int64_t kMaxRows = 576, kBand = 256;

  std::size_t task_bytes() const { return align_up((kBand + block_ * taps_) * panel_ * width_); }

  void multiply(const Buffers& buffers, const std::byte* x, std::int64_t group, std::int64_t first_filter,
                std::int64_t block, std::byte* room) const {
    const std::size_t kind = block + 1 == blocks_ ? 1 : 0;
    const std::int64_t filters = std::min(panel_, out_channels - first_filter),
                       filter = group * out_channels + first_filter, rows = std::ssize(rows_[kind]),
                       all_filters = groups * out_channels;
    std::byte* sums = room + kBand * panel_ * width_;
    for (std::int64_t first = 0; first < std::ssize(positions_); first += kBand) {
      const std::int64_t count = std::min(kBand, std::ssize(positions_) - first);
      const std::byte* cotangents = buffers.in<std::byte>(0) + (first * all_filters + filter) * width_;
      const bool is_a_panel = all_filters == panel_ && groups == 1;
      if (!is_a_panel) copy_block(width_, count, filters, cotangents, all_filters, 1, room, panel_, 1);
      kernels_.gathered_product({.a = x + (group * in_channels + block * block_) * pad_.channel_step * width_,
                                 .rows = rows_[kind].data(),
                                 .m = rows,
                                 .depths = positions_.data() + first,
                                 .k = count,
                                 .n = filters,
                                 .b = is_a_panel ? cotangents : room,
                                 .c = sums,
                                 .row_step = panel_,
                                 .targets = targets_[kind].data(),
                                 .accumulate = first > 0});
    }
    kernels_.transpose(sums, rows, filters, panel_,
                       buffers.out<std::byte>() + (filter * in_channels + block * block_) * taps_ * width_,
                       in_channels * taps_);
  }

  const ImageKernels& kernels_;
  std::int64_t width_, taps_, panel_, panels_;
  ImagePadding pad_;
  Offsets positions_;
  int tasks_;
  /// The channels in a block, and the blocks in a group.
  std::int64_t block_, blocks_;
  /// For a whole block, and for the last one.
  std::vector<Offsets> rows_, targets_;
};

// Tasks share the channels. The sums have their channels last too, until they are complete.
Kernel bind_depthwise_sums(const PackedConvolution& c) {
  const std::int64_t taps = product(c.window.kernel),
                     position_bytes = c.groups * static_cast<std::int64_t>(size_of(c.dtype));
  const std::int64_t inputs = product(c.window.input), outputs = product(c.window.output);
  const ImageKernels& tuned = image_kernels(c.dtype);
  const int tasks = task_count(c.images * outputs * c.groups * taps, c.groups / tuned.lanes);
  const auto run = [=, &tuned, runs = WindowRuns(c.window, /*is_adjoint=*/false)](const Buffers& buffers) {
    std::memset(buffers.scratch, 0, taps * position_bytes);
    parallel_for(tasks, [&](int task) {
      const Share mine = share(c.groups, tasks, task, tuned.lanes);
      Depthwise d = runs.part(0, std::ssize(runs.runs), c.groups);
      d.weights = buffers.scratch;
      for (std::int64_t image = 0; image < c.images; ++image) {
        d.y = static_cast<std::byte*>(buffers.inputs[0]) + image * outputs * position_bytes;
        d.x = static_cast<std::byte*>(buffers.inputs[1]) + image * inputs * position_bytes;
        tuned.depthwise_weight_gradient(d, mine.begin, mine.end);
      }
    });
    tuned.transpose(buffers.scratch, taps, c.groups, c.groups, buffers.outputs[0], taps);
    return Fault();
  };
  return {run, static_cast<std::size_t>(taps * position_bytes)};
}

}  // namespace

Kernel bind_weight_gradient_channels_last(const PackedConvolution& convolution) {
  if (is_depthwise(convolution)) return bind_depthwise_sums(convolution);
  DenseWeightGradient gradient(convolution, Taps(convolution.window, /*is_adjoint=*/false));
  const std::size_t scratch = gradient.scratch();
  return {std::move(gradient), scratch};
}

}  // namespace spool::detail
