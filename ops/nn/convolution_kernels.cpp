#include "nn/convolution_kernels.hpp"

#include <cstring>

#include "cpu/dispatch.hpp"
#include "nn/depthwise.hpp"
#include "runtime/buffer_pool.hpp"
#include "runtime/parallel.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {
namespace {

Shape scaled(Shape values, const Shape& factors) {
  for (std::size_t axis = 0; axis < values.size(); ++axis) values[axis] *= factors[axis];
  return values;
}

// The channels of one image and group, with a border of zeros.
class PaddedPlanes {
 public:
  PaddedPlanes(DType dtype, std::int64_t channels, const Shape& plane, const Shape& before, const Shape& padded)
      : strides_(contiguous_strides(padded)),
        plane_(product(padded)),
        needed_(padded != plane),
        bytes_(needed_ ? channels * plane_ * size_of(dtype) : 0),
        copy_(dtype, concatenated({channels}, plane), contiguous_strides(concatenated({channels}, plane)),
              concatenated({plane_}, strides_)) {
    for (const std::int64_t offset : scaled(before, strides_)) interior_ += offset * size_of(dtype);
  }

  const Shape& strides() const { return strides_; }
  std::int64_t plane() const { return plane_; }
  std::size_t bytes() const { return align_up(bytes_); }

  /// `room` held zeros before its first use.
  const void* fill(const void* planes, std::byte* room) const {
    if (!needed_) return planes;
    copy_(planes, room + interior_);
    return room;
  }

 private:
  Shape strides_;
  std::int64_t plane_;
  bool needed_;
  std::size_t bytes_;
  StridedCopy copy_;
  std::size_t interior_ = 0;
};

// What the three kernels share. Each task takes whole (image, group) items, and has scratch for the padded planes
// and for one matrix with channels along its rows.
template <class T>
class Common : protected Convolution {
 protected:
  Common(const Convolution& convolution, std::int64_t lane_channels, PaddedPlanes planes)
      : Convolution(convolution), kernels_(kernels(dtype)), padded_(std::move(planes)) {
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
        body(item, room, reinterpret_cast<T*>(room + padded_.bytes()));
    });
  }
  std::size_t task_bytes(std::int64_t matrix_rows) const { return padded_.bytes() + matrix_bytes(matrix_rows); }

  const FloatKernels& kernels_;
  PaddedPlanes padded_;
  std::int64_t inputs_ = product(window.input);
  std::int64_t outputs_ = product(window.output);
  std::int64_t taps_ = product(window.kernel);
  std::int64_t row_step_;
  int tasks_;
};

// The two kernels that read windows of x.
template <class T>
class OverWindows : protected Common<T> {
 protected:
  explicit OverWindows(const Convolution& c) : Common<T>(c, c.out_channels, pad_input(c)) {
    const Shape& strides = this->padded_.strides();
    windows_ = grid_offsets(c.window.output, scaled(strides, c.window.strides));
    weights_ = grid_offsets(concatenated({c.in_channels}, c.window.kernel),
                            concatenated({this->padded_.plane()}, scaled(strides, c.window.dilations)));
  }

  static PaddedPlanes pad_input(const Convolution& c) {
    Shape padded = c.window.input;
    for (std::size_t axis = 0; axis < padded.size(); ++axis)
      padded[axis] += c.window.before[axis] + c.window.after[axis];
    return {c.dtype, c.in_channels, c.window.input, c.window.before, padded};
  }

  /// Where each window starts in the padded planes, and where each weight of a filter reads from there.
  Offsets windows_;
  Offsets weights_;
};

template <class T>
class Forward : OverWindows<T> {
 public:
  explicit Forward(const Convolution& c) : OverWindows<T>(c) {}
  std::size_t scratch() const { return filter_bytes() + this->tasks_ * this->task_bytes(kBand); }

  Fault operator()(const Buffers& buffers) const {
    const std::int64_t depth = std::ssize(this->weights_), filters = this->out_channels, step = this->row_step_,
                       outputs = this->outputs_;
    std::memset(buffers.scratch, 0, filter_bytes());
    for (std::int64_t group = 0; group < this->groups; ++group) {
      this->kernels_.transpose(buffers.in<T>(1) + group * filters * depth, filters, depth, depth,
                               buffers.temporary<T>() + group * depth * step, step);
    }
    this->for_each_item(buffers.scratch + filter_bytes(), kBand, [&](std::int64_t item, std::byte* room, T* band) {
      const void* x = this->padded_.fill(buffers.in<T>(0) + item * this->in_channels * this->inputs_, room);
      for (std::int64_t first = 0; first < outputs; first += kBand) {
        const std::int64_t rows = std::min(kBand, outputs - first);
        this->kernels_.gathered_product({x, this->windows_.data() + first, rows, this->weights_.data(), depth, filters,
                                         buffers.temporary<T>() + item % this->groups * depth * step, band, step});
        this->kernels_.transpose(band, rows, filters, step, buffers.out<T>() + item * filters * outputs + first,
                                 outputs);
      }
    });
    return {};
  }

 private:
  static constexpr std::int64_t kBand = 240;
  std::size_t filter_bytes() const { return this->matrix_bytes(this->groups * std::ssize(this->weights_)); }
};

template <class T>
class WeightGradient : OverWindows<T> {
 public:
  explicit WeightGradient(const Convolution& c) : OverWindows<T>(c) {}
  std::size_t scratch() const { return this->tasks_ * this->task_bytes(rows()); }

  Fault operator()(const Buffers& buffers) const {
    const std::int64_t depth = std::ssize(this->weights_), filters = this->out_channels, step = this->row_step_,
                       outputs = this->outputs_;
    this->for_each_item(buffers.scratch, rows(), [&](std::int64_t item, std::byte* room, T* sums) {
      T* cotangents = sums + this->groups * depth * step;
      const void* x = this->padded_.fill(buffers.in<T>(1) + item * this->in_channels * this->inputs_, room);
      for (std::int64_t first = 0; first < outputs; first += kBand) {
        const std::int64_t count = std::min(kBand, outputs - first);
        this->kernels_.transpose(buffers.in<T>(0) + item * filters * outputs + first, filters, count, outputs,
                                 cotangents, step);
        this->kernels_.gathered_product({x, this->weights_.data(), depth, this->windows_.data() + first, count, filters,
                                         cotangents, sums + item % this->groups * depth * step, step, nullptr, true});
      }
    });
    T* total = buffers.temporary<T>(this->padded_.bytes());
    for (int task = 1; task < this->tasks_; ++task) {
      const T* part = buffers.temporary<T>(task * this->task_bytes(rows()) + this->padded_.bytes());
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
  std::int64_t rows() const { return this->groups * std::ssize(this->weights_) + kBand; }
};

// Under a stride, only some taps ever land on an input position. Positions that are equal modulo the stride share
// their taps, so each such phase is a small convolution of dY with no wasted work.
template <class T>
class InputGradient : Common<T> {
 public:
  explicit InputGradient(const Convolution& c) : Common<T>(c, c.in_channels, pad_cotangent(c)) {
    const Window& w = c.window;
    Shape counts;
    for (std::size_t axis = 0; axis < w.rank(); ++axis) counts.push_back(std::min(w.strides[axis], w.input[axis]));
    const Shape steps = contiguous_strides(counts);
    for (std::int64_t index = 0; index < product(counts); ++index) {
      Shape residues;
      for (std::size_t axis = 0; axis < w.rank(); ++axis) residues.push_back(index / steps[axis] % counts[axis]);
      add_phase(residues);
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
          const void* cotangent = this->padded_.fill(buffers.in<T>(0) + item * filters * this->outputs_, room);
          const T* weights = buffers.temporary<T>() + item % this->groups * rows * step;
          for (const Phase& phase : phases_) {
            this->kernels_.gathered_product({cotangent, phase.windows.data(), std::ssize(phase.windows),
                                             phase.taps.data(), std::ssize(phase.taps), channels, weights, result, step,
                                             phase.targets.data()});
            weights += std::ssize(phase.taps) * step;
          }
          this->kernels_.transpose(result, this->inputs_, channels, step,
                                   buffers.out<T>() + item * channels * this->inputs_, this->inputs_);
        });
    return {};
  }

 private:
  struct Phase {
    Offsets windows, targets, taps;
  };

  static Dim margin(const Window& w, std::size_t axis) {
    return std::max<Dim>(0, w.reach(axis) - 1 - w.before[axis]) / w.strides[axis];
  }

  static PaddedPlanes pad_cotangent(const Convolution& c) {
    const Window& w = c.window;
    Shape before, padded;
    for (std::size_t axis = 0; axis < w.rank(); ++axis) {
      before.push_back(margin(w, axis));
      padded.push_back(before[axis] +
                       std::max(w.output[axis], (w.input[axis] - 1 + w.before[axis]) / w.strides[axis] + 1));
    }
    return {c.dtype, c.out_channels, w.output, before, padded};
  }

  void add_phase(const Shape& residues) {
    const Window& w = this->window;
    const Shape input_steps = contiguous_strides(w.input);
    const Shape tap_steps = contiguous_strides(w.kernel);
    Shape counts;
    std::int64_t first = 0;
    for (std::size_t axis = 0; axis < w.rank(); ++axis) {
      counts.push_back((w.input[axis] - residues[axis] + w.strides[axis] - 1) / w.strides[axis]);
      first += residues[axis] * input_steps[axis];
    }
    Phase phase{
        grid_offsets(counts, this->padded_.strides()), grid_offsets(counts, scaled(input_steps, w.strides), first), {}};
    for (std::int64_t tap = 0; tap < this->taps_; ++tap) {
      std::int64_t offset = 0;
      bool lands = true;
      for (std::size_t axis = 0; axis < w.rank(); ++axis) {
        const Dim shift = residues[axis] + w.before[axis] - tap / tap_steps[axis] % w.kernel[axis] * w.dilations[axis];
        lands = lands && shift % w.strides[axis] == 0;
        offset += (shift / w.strides[axis] + margin(w, axis)) * this->padded_.strides()[axis];
      }
      for (std::int64_t filter = 0; lands && filter < this->out_channels; ++filter) {
        phase.taps.push_back(filter * this->padded_.plane() + offset);
        sources_.push_back(filter * this->in_channels * this->taps_ + tap);
      }
    }
    phases_.push_back(std::move(phase));
  }

  std::size_t filter_bytes() const { return this->matrix_bytes(this->groups * std::ssize(sources_)); }

  std::vector<Phase> phases_;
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
