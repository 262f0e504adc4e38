// Convolutions in which each channel has one filter of its own. Lanes run across channels.
#include "cpu/simd/finish.hpp"
#include "cpu/simd/parts.hpp"

namespace spool::detail::SPOOL_ISA {
namespace {

template <class T>
struct DepthwiseKernels {
  using L = Lanes<T>;
  static constexpr Index kLanes = L::kCount;

  // Some neighbouring positions of a run, by some registers of channels, of which a single one may be partial.
  template <int Positions, int Registers>
  static SPOOL_INLINE void convolve_tile(const Depthwise& d, const Finisher<T>& finish, const WindowRun& run,
                                         Index first, Index channel, Index count) {
    const T* x = static_cast<const T*>(d.x) + (run.input + first * d.stride) * d.channels + channel;
    const T* weights = static_cast<const T*>(d.weights) + channel;
    const Index next = d.stride * d.channels;
    L sums[Positions * Registers];
#pragma GCC unroll 8
    for (int t = 0; t < Positions * Registers; ++t) sums[t] = 0;
    for (const Tap* tap = d.taps + run.first_tap; tap != d.taps + run.end_tap; ++tap) {
      const T *from = x + tap->offset * d.channels, *own = weights + tap->index * d.channels;
#pragma GCC unroll 4
      for (int j = 0; j < Registers; ++j) {
        const L weight = L::load(own + j * kLanes, count);
#pragma GCC unroll 8
        for (int i = 0; i < Positions; ++i)
          sums[i * Registers + j] = sums[i * Registers + j] + L::load(from + i * next + j * kLanes, count) * weight;
      }
    }
#pragma GCC unroll 8
    for (int t = 0; t < Positions * Registers; ++t) {
      const Index own = channel + t % Registers * kLanes,
                  offset = (run.output + first + t / Registers) * d.channels + own;
      finish(sums[t], own, offset, count).store(static_cast<T*>(d.y) + offset, count);
    }
  }

  template <int Positions, int Registers>
  static SPOOL_INLINE void convolve_channels(const Depthwise& d, const Finisher<T>& finish, const WindowRun& run,
                                             Index first) {
    Index channel = 0;
    for (; channel + Registers * kLanes <= d.channels; channel += Registers * kLanes)
      convolve_tile<Positions, Registers>(d, finish, run, first, channel, kLanes);
    for (; channel + kLanes <= d.channels; channel += kLanes)
      convolve_tile<Positions, 1>(d, finish, run, first, channel, kLanes);
    if (channel < d.channels) convolve_tile<Positions, 1>(d, finish, run, first, channel, d.channels - channel);
  }

  [[gnu::flatten]] static void convolve(const Depthwise& given) {
    const Depthwise d = given;  // Stores cannot alias a local copy, so its fields stay in registers.
    const Finisher<T> finish(d.finish);
    for (const WindowRun* each = d.runs; each != d.runs + d.run_count; ++each) {
      const WindowRun run = *each;
      Index first = 0;
      for (; first + 4 <= run.count; first += 4) convolve_channels<4, 2>(d, finish, run, first);
      for (; first < run.count; ++first) convolve_channels<1, 4>(d, finish, run, first);
    }
  }

  // Calls `body(x, y, weight, count)` with the first of each for every tap of every run.
  template <class Body>
  static SPOOL_INLINE void for_each_tap(const Depthwise& d, const Body& body) {
    for (const WindowRun* run = d.runs; run != d.runs + d.run_count; ++run) {
      for (const Tap* tap = d.taps + run->first_tap; tap != d.taps + run->end_tap; ++tap) {
        body(static_cast<L*>(d.x) + run->input + tap->offset, static_cast<const L*>(d.y) + run->output,
             static_cast<L*>(d.weights)[tap->index], run->count);
      }
    }
  }

  [[gnu::flatten]] static void add_input_gradient(const Depthwise& given) {
    const Depthwise d = given;
    for_each_tap(d, [&](L* x, const L* y, L weight, Index count) {
      for (Index i = 0; i < count; ++i, x += d.stride) *x = *x + y[i] * weight;
    });
  }

  [[gnu::flatten]] static void add_weight_gradient(const Depthwise& given) {
    const Depthwise d = given;
    for_each_tap(d, [&](const L* x, const L* y, L& weight, Index count) {
      L sums[4] = {0, 0, 0, 0};
      Index i = 0;
      for (; i + 4 <= count; i += 4) {
#pragma GCC unroll 4
        for (int k = 0; k < 4; ++k) sums[k] = sums[k] + x[(i + k) * d.stride] * y[i + k];
      }
      for (; i < count; ++i) sums[0] = sums[0] + x[i * d.stride] * y[i];
      weight = weight + ((sums[0] + sums[1]) + (sums[2] + sums[3]));
    });
  }

  static void fill(FloatKernels& kernels) {
    kernels.depthwise = convolve;
    kernels.depthwise_input_gradient = add_input_gradient;
    kernels.depthwise_weight_gradient = add_weight_gradient;
  }
};

}  // namespace

void fill_depthwise(KernelTable& table) {
  DepthwiseKernels<float>::fill(table.float32);
  DepthwiseKernels<double>::fill(table.float64);
}

}  // namespace spool::detail::SPOOL_ISA
