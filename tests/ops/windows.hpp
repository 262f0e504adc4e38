// Convolution and pooling by their definitions. Options are given in full: `pads` has the starts, then the ends.
#pragma once

#include "array.hpp"

namespace spool::test {

/// The spatial sizes are those of a window `kernel` sliding over `image`.
Shape windowed_shape(const Shape& image, std::int64_t channels, const Shape& kernel, const WindowOptions& options);
Shape convolved_shape(const Shape& x, const Shape& w, const WindowOptions& options);

struct Convolved {
  Array y, dx, dw;
};
Convolved convolve(const Array& x, const Array& w, const Array& dy, const WindowOptions& options);

enum class Pool { max, average, average_with_padding };
struct Pooled {
  Array y, dx;
};
/// Pools `values`. For Pool::max it is `x` that says which of them is taken.
Pooled pool(Pool kind, const Array& values, const Array& x, const Array& dy, const Shape& kernel,
            const WindowOptions& options);

}  // namespace spool::test
