#include "windows.hpp"

namespace spool::test {
namespace {

Shape space_of(const Shape& shape) { return {shape.begin() + 2, shape.end()}; }

std::int64_t plane_size(const Shape& shape) { return std::ssize(filled_with(space_of(shape), 0).values); }

// For each window, the place within a plane of the image that each tap reads, or -1 in the padding.
std::vector<std::vector<std::int64_t>> taps_of(const Shape& image, const Shape& output, const Shape& kernel,
                                               const WindowOptions& options) {
  std::vector<std::vector<std::int64_t>> windows;
  for_each_index(space_of(output), [&](const Shape& window) {
    windows.emplace_back();
    for_each_index(kernel, [&](const Shape& tap) {
      std::int64_t place = 0;
      for (std::size_t axis = 0; axis < kernel.size() && place >= 0; ++axis) {
        const std::int64_t at =
            window[axis] * options.strides[axis] + tap[axis] * options.dilations[axis] - options.pads[axis];
        place = at < 0 || at >= image[axis + 2] ? -1 : place * image[axis + 2] + at;
      }
      windows.back().push_back(place);
    });
  });
  return windows;
}

}  // namespace

Shape windowed_shape(const Shape& image, std::int64_t channels, const Shape& kernel, const WindowOptions& options) {
  Shape shape = {image[0], channels};
  for (std::size_t axis = 0; axis < kernel.size(); ++axis) {
    const std::int64_t padded = image[axis + 2] + options.pads[axis] + options.pads[axis + kernel.size()];
    shape.push_back((padded - (kernel[axis] - 1) * options.dilations[axis] - 1) / options.strides[axis] + 1);
  }
  return shape;
}

Shape convolved_shape(const Shape& x, const Shape& w, const WindowOptions& options) {
  return windowed_shape(x, w[0], space_of(w), options);
}

Convolved convolve(const Array& x, const Array& w, const Array& dy, const WindowOptions& options) {
  Convolved result{filled_with(dy.shape, 0), filled_with(x.shape, 0), filled_with(w.shape, 0)};
  const auto windows = taps_of(x.shape, dy.shape, space_of(w.shape), options);
  const std::int64_t plane = plane_size(x.shape), taps = plane_size(w.shape), filters = w.shape[0], depth = w.shape[1];
  for_each_index({x.shape[0], filters, depth}, [&](const Shape& i) {
    const std::int64_t channel = i[1] / (filters / options.groups) * depth + i[2];
    const std::int64_t image = (i[0] * x.shape[1] + channel) * plane, filter = (i[1] * depth + i[2]) * taps;
    std::int64_t output = (i[0] * filters + i[1]) * std::ssize(windows);
    for (const auto& places : windows) {
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        if (places[tap] < 0) continue;
        const std::int64_t input = image + places[tap];
        result.y.values[output] += x.values[input] * w.values[filter + tap];
        result.dx.values[input] += dy.values[output] * w.values[filter + tap];
        result.dw.values[filter + tap] += dy.values[output] * x.values[input];
      }
      ++output;
    }
  });
  return result;
}

Pooled pool(Pool kind, const Array& values, const Array& x, const Array& dy, const Shape& kernel,
            const WindowOptions& options) {
  Pooled result{filled_with(dy.shape, 0), filled_with(x.shape, 0)};
  const auto windows = taps_of(x.shape, dy.shape, kernel, options);
  const std::int64_t plane = plane_size(x.shape);
  for (std::size_t output = 0; output < dy.values.size(); ++output) {
    const auto& places = windows[output % windows.size()];
    std::vector<std::size_t> read;
    for (const std::int64_t place : places) {
      if (place >= 0) read.push_back(output / windows.size() * plane + place);
    }
    if (kind == Pool::max) {
      read = {*std::max_element(read.begin(), read.end(),
                                [&](std::size_t a, std::size_t b) { return x.values[a] < x.values[b]; })};
    }
    const auto count = static_cast<double>(kind == Pool::average_with_padding ? places.size() : read.size());
    for (const std::size_t input : read) {
      result.y.values[output] += values.values[input] / count;
      result.dx.values[input] += dy.values[output] / count;
    }
  }
  return result;
}

}  // namespace spool::test
