#include "nn/convolution_kernels.hpp"

#include <cstring>

#include "cpu/dispatch.hpp"
#include "nn/depthwise.hpp"
#include "nn/taps.hpp"
#include "runtime/buffer_pool.hpp"
#include "runtime/parallel.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {
namespace {

// What the three kernels share. Each task takes whole (image, group) items, and has scratch for the padded planes
// and for one matrix with channels along its rows.
template <class T>
class Common : protected Convolution {
 protected:
  Common(const Convolution& convolution, bool is_adjoint)
      : Common(convolution, is_adjoint, Taps(convolution.window, is_adjoint)) {}
  Common(const Convolution& convolution, bool is_adjoint, Taps taps)
      : Convolution(convolution),
        kernels_(image_kernels(dtype)),
        pad_(dtype, taps, is_adjoint ? window.output : window.input, is_adjoint ? out_channels : in_channels,
             /*is_planar=*/true, 1),
        phases_(std::move(taps.phases)) {
    const std::int64_t lane_channels = is_adjoint ? in_channels : out_channels;
    for (Phase& phase : phases_)
      phase.offsets =
          outer_sums(counting(is_adjoint ? out_channels : in_channels), pad_.channel_step, phase.offsets, 1);
    // Rows are padded to whole registers. A stride that is a multiple of 128 is avoided, because all rows would then
    // map to a few cache sets.
    row_step_ = (lane_channels + kernels_.lanes - 1) / kernels_.lanes * kernels_.lanes;
    if (row_step_ % 128 == 0) row_step_ += 16;
    tasks_ = task_count(images * groups * in_channels * out_channels * taps_ * outputs_ / 8, images * groups);
  }

  std::size_t matrix_bytes(std::int64_t rows) const { return align_up(rows * row_step_ * sizeof(T)); }

  // Calls `body(item, room for the planes, matrix)` with its task's part of `scratch`, which starts as zeros.
  template <class Body>
  void for_each_item(std::byte* scratch, std::int64_t matrix_rows, const Body& body) const {
    parallel_for(tasks_, [&](int task) {
      std::byte* room = scratch + task * task_bytes(matrix_rows);
      std::memset(room, 0, task_bytes(matrix_rows));
      const Share mine = share(images * groups, tasks_, task);
      for (std::int64_t item = mine.begin; item < mine.end; ++item)
        body(item, room, reinterpret_cast<T*>(room + padded_bytes()));
    });
  }
  std::size_t task_bytes(std::int64_t matrix_rows) const { return padded_bytes() + matrix_bytes(matrix_rows); }
  std::size_t padded_bytes() const { return align_up(pad_.bytes()); }

  const ImageKernels& kernels_;
  ImagePadding pad_;
  /// Their offsets are for all the channels of a group.
  std::vector<Phase> phases_;
  std::int64_t inputs_ = product(window.input);
  std::int64_t outputs_ = product(window.output);
  std::int64_t taps_ = product(window.kernel);
  std::int64_t row_step_;
  int tasks_;
};

template <class T>
class Forward : Common<T> {
 public:
  explicit Forward(const Convolution& c) : Common<T>(c, /*is_adjoint=*/false) {}
  std::size_t scratch() const { return filter_bytes() + this->tasks_ * this->task_bytes(kBand); }

  Fault operator()(const Buffers& buffers) const {
    const std::int64_t depth = std::ssize(this->phases_[0].offsets), filters = this->out_channels,
                       step = this->row_step_, outputs = this->outputs_;
    std::memset(buffers.scratch, 0, filter_bytes());
    for (std::int64_t group = 0; group < this->groups; ++group) {
      this->kernels_.transpose(buffers.in<T>(1) + group * filters * depth, filters, depth, depth,
                               buffers.temporary<T>() + group * depth * step, step);
    }
    this->for_each_item(buffers.scratch + filter_bytes(), kBand, [&](std::int64_t item, std::byte* room, T* band) {
      const void* x = this->pad_(buffers.in<T>(0) + item * this->in_channels * this->inputs_, 1, room);
      for (std::int64_t first = 0; first < outputs; first += kBand) {
        const std::int64_t rows = std::min(kBand, outputs - first);
        this->kernels_.gathered_product({x, this->phases_[0].corners.data() + first, rows,
                                         this->phases_[0].offsets.data(), depth, filters,
                                         buffers.temporary<T>() + item % this->groups * depth * step, band, step});
        this->kernels_.transpose(band, rows, filters, step, buffers.out<T>() + item * filters * outputs + first,
                                 outputs);
      }
    });
    return {};
  }

 private:
  static constexpr std::int64_t kBand = 240;
  std::size_t filter_bytes() const { return this->matrix_bytes(this->groups * std::ssize(this->phases_[0].offsets)); }
};

template <class T>
class WeightGradient : Common<T> {
 public:
  explicit WeightGradient(const Convolution& c) : Common<T>(c, /*is_adjoint=*/false) {}
  std::size_t scratch() const { return this->tasks_ * this->task_bytes(rows()); }

  Fault operator()(const Buffers& buffers) const {
    const std::int64_t depth = std::ssize(this->phases_[0].offsets), filters = this->out_channels,
                       step = this->row_step_, outputs = this->outputs_;
    this->for_each_item(buffers.scratch, rows(), [&](std::int64_t item, std::byte* room, T* sums) {
      T* cotangents = sums + this->groups * depth * step;
      const void* x = this->pad_(buffers.in<T>(1) + item * this->in_channels * this->inputs_, 1, room);
      for (std::int64_t first = 0; first < outputs; first += kBand) {
        const std::int64_t count = std::min(kBand, outputs - first);
        this->kernels_.transpose(buffers.in<T>(0) + item * filters * outputs + first, filters, count, outputs,
                                 cotangents, step);
        this->kernels_.gathered_product({x, this->phases_[0].offsets.data(), depth,
                                         this->phases_[0].corners.data() + first, count, filters, cotangents,
                                         sums + item % this->groups * depth * step, step, nullptr, true});
      }
    });
    T* total = buffers.temporary<T>(this->padded_bytes());
    for (int task = 1; task < this->tasks_; ++task) {
      const T* part = buffers.temporary<T>(task * this->task_bytes(rows()) + this->padded_bytes());
      for (std::int64_t i = 0; i < this->groups * depth * step; ++i) total[i] += part[i];
    }
    for (std::int64_t group = 0; group < this->groups; ++group) {
      this->kernels_.transpose(total + group * depth * step, depth, filters, step,
                               buffers.out<T>() + group * filters * depth, depth);
    }
    return {};
  }

 private:
  static constexpr std::int64_t kBand = 256;
  std::int64_t rows() const { return this->groups * std::ssize(this->phases_[0].offsets) + kBand; }
};

template <class T>
class InputGradient : Common<T> {
 public:
  explicit InputGradient(const Convolution& c) : Common<T>(c, /*is_adjoint=*/true) {
    for (const Phase& phase : this->phases_) {
      const Offsets own = outer_sums(counting(c.out_channels), c.in_channels * this->taps_, phase.taps, 1);
      sources_.insert(sources_.end(), own.begin(), own.end());
    }
  }

  std::size_t scratch() const { return filter_bytes() + this->tasks_ * this->task_bytes(this->inputs_); }

  Fault operator()(const Buffers& buffers) const {
    const std::int64_t channels = this->in_channels, filters = this->out_channels, step = this->row_step_,
                       rows = std::ssize(sources_);
    std::memset(buffers.scratch, 0, filter_bytes());
    for (std::int64_t row = 0; row < this->groups * rows; ++row) {
      const T* source = buffers.in<T>(1) + row / rows * filters * channels * this->taps_ + sources_[row % rows];
      for (std::int64_t channel = 0; channel < channels; ++channel)
        buffers.temporary<T>()[row * step + channel] = source[channel * this->taps_];
    }
    this->for_each_item(
        buffers.scratch + filter_bytes(), this->inputs_, [&](std::int64_t item, std::byte* room, T* result) {
          const void* cotangent = this->pad_(buffers.in<T>(0) + item * filters * this->outputs_, 1, room);
          const T* weights = buffers.temporary<T>() + item % this->groups * rows * step;
          for (const Phase& phase : this->phases_) {
            this->kernels_.gathered_product({cotangent, phase.corners.data(), std::ssize(phase.corners),
                                             phase.offsets.data(), std::ssize(phase.offsets), channels, weights, result,
                                             step, phase.targets.empty() ? nullptr : phase.targets.data()});
            weights += std::ssize(phase.offsets) * step;
          }
          this->kernels_.transpose(result, this->inputs_, channels, step,
                                   buffers.out<T>() + item * channels * this->inputs_, this->inputs_);
        });
    return {};
  }

 private:
  std::size_t filter_bytes() const { return this->matrix_bytes(this->groups * std::ssize(sources_)); }

  /// For each tap of each phase in turn, where its weights start within a group.
  Offsets sources_;
};

template <template <class> class Runner>
Kernel bind(const Convolution& convolution) {
  return visit_float(convolution.dtype, [&]<class T>(T) -> Kernel {
    Runner<T> runner(convolution);
    const std::size_t scratch = runner.scratch();
    return {std::move(runner), scratch};
  });
}

}  // namespace

Kernel bind_convolution(const Convolution& c) { return is_depthwise(c) ? bind_depthwise(c) : bind<Forward>(c); }

Kernel bind_input_gradient(const Convolution& c) {
  return is_depthwise(c) ? bind_depthwise_input_gradient(c) : bind<InputGradient>(c);
}

Kernel bind_weight_gradient(const Convolution& c) {
  return is_depthwise(c) ? bind_depthwise_weight_gradient(c) : bind<WeightGradient>(c);
}

}  // namespace spool::detail
