// Pooling. A thread makes one element of the result, from terms in the CPU's order, so the gradients need no atomics.
#include "kernels/long_sum.hpp"
#include "kernels/pooling.hpp"

namespace spool::detail::cuda {
namespace {

struct PoolPlace {
  std::int64_t plane;
  std::int64_t along[kPoolAxes];
};

// `size` chooses between the image and the grid of windows.
using PoolSize = std::int64_t PoolAxis::*;

__device__ std::int64_t plane_size(const PoolArguments& p, PoolSize size) {
  return p.axes[0].*size * p.axes[1].*size * p.axes[2].*size;
}

__device__ PoolPlace place_at(const PoolArguments& p, PoolSize size, std::int64_t index) {
  PoolPlace place{};
  for (int k = kPoolAxes; k-- > 0; index /= p.axes[k].*size) place.along[k] = index % p.axes[k].*size;
  place.plane = index;
  return place;
}

__device__ std::int64_t index_at(const PoolArguments& p, PoolSize size, const PoolPlace& place) {
  std::int64_t index = place.plane;
  for (int k = 0; k < kPoolAxes; ++k) index = index * p.axes[k].*size + place.along[k];
  return index;
}

__device__ std::int64_t tap_position(const PoolAxis& axis, std::int64_t window, std::int64_t tap) {
  return window * axis.stride - axis.before + tap * axis.dilation;
}

// How many of a window's taps lie before position `end`.
__device__ std::int64_t taps_before(const PoolAxis& axis, std::int64_t window, std::int64_t end) {
  const std::int64_t room = end - tap_position(axis, window, 0);
  if (room <= 0) return 0;
  return room > (axis.taps - 1) * axis.dilation ? axis.taps : (room + axis.dilation - 1) / axis.dilation;
}

// Gives `body` the index of each element of the image that a window reads.
template <class Body>
__device__ void for_each_tap(const PoolArguments& p, const PoolPlace& window, const Body& body) {
  std::int64_t first[kPoolAxes], end[kPoolAxes];
  for (int k = 0; k < kPoolAxes; ++k) {
    const PoolAxis& axis = p.axes[k];
    first[k] = tap_position(axis, window.along[k], taps_before(axis, window.along[k], 0));
    end[k] = tap_position(axis, window.along[k], taps_before(axis, window.along[k], axis.input));
  }
  for (std::int64_t z = first[0]; z < end[0]; z += p.axes[0].dilation) {
    for (std::int64_t y = first[1]; y < end[1]; y += p.axes[1].dilation) {
      for (std::int64_t x = first[2]; x < end[2]; x += p.axes[2].dilation)
        body(index_at(p, &PoolAxis::input, {window.plane, {z, y, x}}));
    }
  }
}

template <class Body>
__device__ void for_each_reader_along(const PoolAxis& axis, std::int64_t position, const Body& body) {
  const std::int64_t padded = position + axis.before;
  const std::int64_t earliest_start = padded - (axis.taps - 1) * axis.dilation;
  std::int64_t window = earliest_start <= 0 ? 0 : (earliest_start + axis.stride - 1) / axis.stride;
  for (; window < axis.output && window * axis.stride <= padded; ++window) {
    if (axis.dilation == 1 || (padded - window * axis.stride) % axis.dilation == 0) body(window);
  }
}

// Gives `body` each window that reads an element of the image.
template <class Body>
__device__ void for_each_reader(const PoolArguments& p, const PoolPlace& element, const Body& body) {
  for_each_reader_along(p.axes[0], element.along[0], [&](std::int64_t z) {
    for_each_reader_along(p.axes[1], element.along[1], [&](std::int64_t y) {
      for_each_reader_along(p.axes[2], element.along[2], [&](std::int64_t x) {
        body(PoolPlace{element.plane, {z, y, x}});
      });
    });
  });
}

template <class T>
__device__ T window_weight(const PoolArguments& p, const PoolPlace& window) {
  double divisor = 1;
  for (int k = 0; k < kPoolAxes; ++k) {
    const PoolAxis& axis = p.axes[k];
    const std::int64_t at = window.along[k];
    divisor *= static_cast<double>(p.counts_padding ? taps_before(axis, at, axis.input + axis.after)
                                                    : taps_before(axis, at, axis.input) - taps_before(axis, at, 0));
  }
  return static_cast<T>(1 / divisor);
}

// Sets each element of `out`, which has planes of `size`, to what `value` gives for its place and index.
template <class T, class Value>
__device__ void fill_planes(const PoolArguments& p, PoolSize size, void* out, const Value& value) {
  if (is_stopped(p)) return;
  const std::int64_t count = p.planes * plane_size(p, size);
  for (std::int64_t i = thread_index(); i < count; i += thread_count())
    static_cast<T*>(out)[i] = value(place_at(p, size, i), i);
}

// The first of the largest wins, and the first NaN beats everything.
template <class T>
__device__ std::int64_t winner_of(const PoolArguments& p, const PoolPlace& window) {
  std::int64_t winner = -1;
  T best = 0;
  for_each_tap(p, window, [&](std::int64_t tap) {
    const T key = static_cast<const T*>(p.image)[tap];
    if (winner >= 0 && (key <= best || best != best)) return;
    winner = tap;
    best = key;
  });
  return winner;
}

template <class T>
__device__ void max_pool(const PoolArguments& p) {
  fill_planes<T>(p, &PoolAxis::output, p.out, [&](const PoolPlace& window, std::int64_t) {
    return static_cast<const T*>(p.values)[winner_of<T>(p, window)];
  });
}

template <class T>
__device__ void max_pool_winners(const PoolArguments& p) {
  fill_planes<std::int64_t>(p, &PoolAxis::output, p.winners,
                            [&](const PoolPlace& window, std::int64_t) { return winner_of<T>(p, window); });
}

template <class T>
__device__ void max_pool_gradient(const PoolArguments& p) {
  fill_planes<T>(p, &PoolAxis::input, p.out, [&](const PoolPlace& element, std::int64_t index) {
    LongSum<T> sum;
    for_each_reader(p, element, [&](const PoolPlace& window) {
      const std::int64_t at = index_at(p, &PoolAxis::output, window);
      if (p.winners[at] == index) sum.add(static_cast<const T*>(p.values)[at]);
    });
    return sum.total();
  });
}

template <class T>
__device__ void average_pool(const PoolArguments& p) {
  fill_planes<T>(p, &PoolAxis::output, p.out, [&](const PoolPlace& window, std::int64_t) {
    LongSum<T> sum;
    for_each_tap(p, window, [&](std::int64_t tap) { sum.add(static_cast<const T*>(p.values)[tap]); });
    return sum.total() * window_weight<T>(p, window);
  });
}

template <class T>
__device__ void average_pool_gradient(const PoolArguments& p) {
  fill_planes<T>(p, &PoolAxis::input, p.out, [&](const PoolPlace& element, std::int64_t) {
    LongSum<T> sum;
    for_each_reader(p, element, [&](const PoolPlace& window) {
      sum.add(static_cast<const T*>(p.values)[index_at(p, &PoolAxis::output, window)] * window_weight<T>(p, window));
    });
    return sum.total();
  });
}

}  // namespace

SPOOL_FLOAT_KERNELS(max_pool, PoolArguments)
SPOOL_FLOAT_KERNELS(max_pool_winners, PoolArguments)
SPOOL_FLOAT_KERNELS(max_pool_gradient, PoolArguments)
SPOOL_FLOAT_KERNELS(average_pool, PoolArguments)
SPOOL_FLOAT_KERNELS(average_pool_gradient, PoolArguments)

}  // namespace spool::detail::cuda
