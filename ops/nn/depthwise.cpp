#include "nn/depthwise.hpp"

#include <cstring>
#include <map>

#include "cpu/dispatch.hpp"
#include "runtime/buffer_pool.hpp"
#include "runtime/parallel.hpp"

namespace spool::detail {
namespace {

// Along an axis: the first tap of a window that reads the input, and the first after those that does not.
std::pair<Dim, Dim> taps_inside(const Window& w, std::size_t axis, Dim position) {
  const Dim start = position * w.strides[axis] - w.before[axis], step = w.dilations[axis];
  const auto taps_before = [&](Dim end) { return std::clamp<Dim>((end - start + step - 1) / step, 0, w.kernel[axis]); };
  return {taps_before(0), taps_before(w.input[axis])};
}

// A band is one register's worth of an image's planes, turned so that each position is one register. Each task has
// room for the bands of x, y and the weights.
class Bands : Convolution {
 public:
  explicit Bands(const Convolution& convolution)
      : Convolution(convolution),
        kernels_(kernels(dtype)),
        runs_(window),
        sizes_{product(window.input), product(window.output), product(window.kernel)},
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

  void pull_to_input(const Buffers& buffers) const {
    for_each_band(buffers, [&](const Band& band) {
      band.read(kWeights, buffers.inputs[1], 0);
      for (std::int64_t image = 0; image < images; ++image) {
        band.read(kY, buffers.inputs[0], image);
        band.clear(kX);
        kernels_.depthwise_input_gradient(band.arguments());
        band.write(kX, buffers.outputs[0], image);
      }
    });
  }

  void pull_to_weights(const Buffers& buffers) const {
    for_each_band(buffers, [&](const Band& band) {
      band.clear(kWeights);
      for (std::int64_t image = 0; image < images; ++image) {
        band.read(kY, buffers.inputs[0], image);
        band.read(kX, buffers.inputs[1], image);
        kernels_.depthwise_weight_gradient(band.arguments());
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

  const FloatKernels& kernels_;
  WindowRuns runs_;
  /// The positions in a plane of each part.
  std::int64_t sizes_[3];
  std::int64_t bands_;
  int tasks_;
};

Kernel bind_in_bands(const Convolution& convolution, void (Bands::*run)(const Buffers&) const) {
  Bands bands(convolution);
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
WindowRuns::WindowRuns(const Window& w) : stride(w.strides.back()) {
  // This keeps the sums of a weight's gradient short, and a run's part of x in the cache.
  constexpr std::int64_t kLongestRun = 256;
  const Shape input_steps = contiguous_strides(w.input), tap_steps = contiguous_strides(w.kernel);
  std::map<std::vector<std::pair<Dim, Dim>>, std::pair<std::int64_t, std::int64_t>> lists;
  std::vector<std::pair<Dim, Dim>> inside(w.rank());
  const auto add_list = [&] {
    Shape counts, steps;
    std::int64_t first_offset = 0, first_index = 0;
    for (std::size_t axis = 0; axis < w.rank(); ++axis) {
      counts.push_back(inside[axis].second - inside[axis].first);
      steps.push_back(w.dilations[axis] * input_steps[axis]);
      first_offset += inside[axis].first * steps[axis];
      first_index += inside[axis].first * tap_steps[axis];
    }
    const Offsets offsets = grid_offsets(counts, steps, first_offset),
                  indices = grid_offsets(counts, tap_steps, first_index);
    for (std::size_t k = 0; k < offsets.size(); ++k) taps.push_back({offsets[k], indices[k]});
    return std::pair(std::ssize(taps) - std::ssize(offsets), std::ssize(taps));
  };

  const std::size_t last = w.rank() - 1;
  Shape index(w.rank());
  for (std::int64_t output = 0, outputs = product(w.output); output < outputs;) {
    WindowRun run{.output = output, .count = 1};
    for (std::size_t axis = 0; axis < w.rank(); ++axis) {
      inside[axis] = taps_inside(w, axis, index[axis]);
      run.input += (index[axis] * w.strides[axis] - w.before[axis]) * input_steps[axis];
    }
    const Dim most = std::min(w.output[last] - index[last], kLongestRun);
    while (run.count < most && taps_inside(w, last, index[last] + run.count) == inside[last]) ++run.count;
    const auto [list, is_new] = lists.try_emplace(inside);
    if (is_new) list->second = add_list();
    std::tie(run.first_tap, run.end_tap) = list->second;
    runs.push_back(run);
    output += run.count;
    index[last] += run.count - 1;
    for (std::size_t axis = w.rank(); axis-- > 0 && ++index[axis] == w.output[axis];) index[axis] = 0;
  }
}

Depthwise WindowRuns::part(std::int64_t first, std::int64_t end, std::int64_t channels) const {
  return {runs.data() + first, end - first, taps.data(), stride, channels};
}

Kernel bind_depthwise(const Convolution& c) { return bind_in_bands(c, &Bands::convolve); }
Kernel bind_depthwise_input_gradient(const Convolution& c) { return bind_in_bands(c, &Bands::pull_to_input); }
Kernel bind_depthwise_weight_gradient(const Convolution& c) { return bind_in_bands(c, &Bands::pull_to_weights); }

}  // namespace spool::detail
