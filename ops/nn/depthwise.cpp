#include "nn/depthwise.hpp"

#include <cstring>
#include <map>
#include <numeric>

#include "cpu/dispatch.hpp"
#include "runtime/buffer_pool.hpp"
#include "runtime/parallel.hpp"

namespace spool::detail {
namespace {

// What one result reads along one axis: `count` taps from `first_tap` on, the first of them at the position `corner`.
struct AxisReads {
  Dim first_tap = 0, count = 0, corner = 0;
};

// From one of those taps to the next: the step in the filter, and in the source.
std::pair<Dim, Dim> tap_steps(const Window& w, std::size_t axis, bool is_adjoint) {
  const Dim common = std::gcd(w.strides[axis], w.dilations[axis]);
  return is_adjoint ? std::pair(w.strides[axis] / common, -w.dilations[axis] / common)
                    : std::pair(Dim{1}, w.dilations[axis]);
}

AllocatedVector<AxisReads> reads_along(const Window& w, std::size_t axis, bool is_adjoint) {
  AllocatedVector<AxisReads> reads(is_adjoint ? w.input[axis] : w.output[axis]);
  for (Dim tap = 0; tap < w.kernel[axis]; ++tap) {
    for (Dim output = 0; output < w.output[axis]; ++output) {
      const Dim input = output * w.strides[axis] - w.before[axis] + tap * w.dilations[axis];
      if (input < 0 || input >= w.input[axis]) continue;
      AxisReads& own = reads[is_adjoint ? input : output];
      if (own.count++ == 0) own = {tap, 1, is_adjoint ? output : input};
    }
  }
  return reads;
}

// A band is one register's worth of an image's planes, turned so that each position is one register. Each task has
// room for the bands of x, y and the weights.
class Bands : Convolution {
 public:
  Bands(const Convolution& convolution, bool is_adjoint)
      : Convolution(convolution),
        kernels_(image_kernels(dtype)),
        runs_(window, is_adjoint),
        sizes_{product(is_adjoint ? window.output : window.input), product(is_adjoint ? window.input : window.output),
               product(window.kernel)},
        bands_((groups + kernels_.lanes - 1) / kernels_.lanes),
        tasks_(task_count(images * groups * sizes_[kY] * sizes_[kWeights], bands_)) {}

  std::size_t scratch() const { return tasks_ * task_bytes(); }

  void convolve(const Buffers& buffers) const {
    for_each_band(buffers, [&](const Band& band) {
      band.read(kWeights, buffers.inputs[1], 0);
      for (std::int64_t image = 0; image < images; ++image) {
        band.read(kX, buffers.inputs[0], image);
        kernels_.depthwise(band.arguments());
        band.write(kY, buffers.outputs[0], image);
      }
    });
  }

  void pull_to_weights(const Buffers& buffers) const {
    for_each_band(buffers, [&](const Band& band) {
      band.clear(kWeights);
      for (std::int64_t image = 0; image < images; ++image) {
        band.read(kY, buffers.inputs[0], image);
        band.read(kX, buffers.inputs[1], image);
        kernels_.depthwise_weight_gradient(band.arguments(), 0, kernels_.lanes);
      }
      band.write(kWeights, buffers.outputs[0], 0);
    });
  }

 private:
  enum Part : std::uint8_t { kX, kY, kWeights };

  struct Band {
    void clear(Part part) const { std::memset(room(part), 0, all.bytes(part)); }
    void read(Part part, const void* planes, std::int64_t image) const {
      if (count < all.kernels_.lanes) clear(part);
      all.kernels_.transpose(static_cast<const std::byte*>(planes) + offset(part, image), count, all.sizes_[part],
                             all.sizes_[part], room(part), all.kernels_.lanes);
    }
    void write(Part part, void* planes, std::int64_t image) const {
      all.kernels_.transpose(room(part), all.sizes_[part], count, all.kernels_.lanes,
                             static_cast<std::byte*>(planes) + offset(part, image), all.sizes_[part]);
    }
    Depthwise arguments() const {
      Depthwise d = all.runs_.part(0, std::ssize(all.runs_.runs), all.kernels_.lanes);
      d.x = room(kX);
      d.y = room(kY);
      d.weights = room(kWeights);
      return d;
    }

    std::size_t offset(Part part, std::int64_t image) const {
      return (image * all.groups + first) * all.sizes_[part] * size_of(all.dtype);
    }
    std::byte* room(Part part) const {
      return scratch + (part > kX ? all.bytes(kX) : 0) + (part > kY ? all.bytes(kY) : 0);
    }

    const Bands& all;
    std::int64_t first, count;
    std::byte* scratch;
  };

  std::size_t bytes(Part part) const { return align_up(sizes_[part] * kernels_.lanes * size_of(dtype)); }
  std::size_t task_bytes() const { return bytes(kX) + bytes(kY) + bytes(kWeights); }

  template <class Body>
  void for_each_band(const Buffers& buffers, const Body& body) const {
    parallel_for(tasks_, [&](int task) {
      const Share mine = share(groups, tasks_, task, kernels_.lanes);
      for (std::int64_t first = mine.begin; first < mine.end; first += kernels_.lanes)
        body(Band{*this, first, std::min(kernels_.lanes, mine.end - first), buffers.scratch + task * task_bytes()});
    });
  }

  const ImageKernels& kernels_;
  WindowRuns runs_;
  /// The positions in a plane of each part.
  std::int64_t sizes_[3];
  std::int64_t bands_;
  int tasks_;
};

Kernel bind_in_bands(const Convolution& convolution, void (Bands::*run)(const Buffers&) const,
                     bool is_adjoint = false) {
  Bands bands(convolution, is_adjoint);
  const std::size_t scratch = bands.scratch();
  return {[bands = std::move(bands), run](const Buffers& buffers) {
            (bands.*run)(buffers);
            return Fault();
          },
          scratch};
}

}  // namespace

bool is_depthwise(const Convolution& c) {
  return c.in_channels == 1 && c.out_channels == 1 && c.groups > 1 && product(c.window.output) > 0;
}

// Windows whose taps are cut alike share one list of them.
WindowRuns::WindowRuns(const Window& w, bool is_adjoint)
    : stride(is_adjoint ? 1 : w.strides.back()), output_stride(is_adjoint ? w.strides.back() : 1) {
  // This keeps the sums of a weight's gradient short, and a run's part of x in the cache.
  constexpr std::int64_t kLongestRun = 256;
  const Shape& results = is_adjoint ? w.input : w.output;
  const Shape source_steps = contiguous_strides(is_adjoint ? w.output : w.input),
              filter_steps = contiguous_strides(w.kernel);
  std::vector<AllocatedVector<AxisReads>> reads;
  Shape index_steps, offset_steps;
  for (std::size_t axis = 0; axis < w.rank(); ++axis) {
    reads.push_back(reads_along(w, axis, is_adjoint));
    index_steps.push_back(tap_steps(w, axis, is_adjoint).first * filter_steps[axis]);
    offset_steps.push_back(tap_steps(w, axis, is_adjoint).second * source_steps[axis]);
  }

  std::map<std::pair<std::int64_t, std::vector<Dim>>, std::pair<std::int64_t, std::int64_t>> lists;
  const auto add_run = [&](WindowRun run, const Shape& index) {
    Shape counts;
    std::int64_t first_index = 0;
    for (std::size_t axis = 0; axis < w.rank(); ++axis) {
      const AxisReads& own = reads[axis][index[axis]];
      counts.push_back(own.count);
      first_index += own.first_tap * filter_steps[axis];
      run.input += own.corner * source_steps[axis];
    }
    const auto [list, is_new] = lists.try_emplace({first_index, {counts.begin(), counts.end()}});
    if (is_new) {
      const Offsets offsets = grid_offsets(counts, offset_steps),
                    indices = grid_offsets(counts, index_steps, first_index);
      for (std::size_t k = 0; k < offsets.size(); ++k) taps.push_back({offsets[k], indices[k]});
      list->second = {std::ssize(taps) - std::ssize(offsets), std::ssize(taps)};
    }
    std::tie(run.first_tap, run.end_tap) = list->second;
    runs.push_back(run);
  };

  const AllocatedVector<AxisReads>& line = reads.back();
  Shape index(w.rank());
  for (std::int64_t start = 0; start < product(results); start += results.back()) {
    for (Dim residue = 0; residue < std::min(output_stride, results.back()); ++residue) {
      for (Dim first = residue, end = first; first < results.back(); first = end) {
        WindowRun run{.output = start + first};
        for (; end < results.back() && run.count < kLongestRun && line[end].first_tap == line[first].first_tap &&
               line[end].count == line[first].count;
             end += output_stride)
          ++run.count;
        index.back() = first;
        add_run(run, index);
      }
    }
    for (std::size_t axis = w.rank() - 1; axis-- > 0 && ++index[axis] == results[axis];) index[axis] = 0;
  }
}

Depthwise WindowRuns::part(std::int64_t first, std::int64_t end, std::int64_t channels) const {
  return {runs.data() + first, end - first, taps.data(), stride, output_stride, channels};
}

Kernel bind_depthwise(const Convolution& c) { return bind_in_bands(c, &Bands::convolve); }
Kernel bind_depthwise_input_gradient(const Convolution& c) {
  return bind_in_bands(c, &Bands::convolve, /*is_adjoint=*/true);
}
Kernel bind_depthwise_weight_gradient(const Convolution& c) { return bind_in_bands(c, &Bands::pull_to_weights); }

}  // namespace spool::detail
