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
                  offset = (run.output + (first + t / Registers) * d.output_stride) * d.channels + own;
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

  // Either several positions or several registers give the independent sums that keep the multipliers busy.
  template <int Positions, int Registers>
  static SPOOL_INLINE void add_products(const Depthwise& d, const WindowRun& run, Index channel, Index count) {
    const Index x_step = d.stride * d.channels;
    for (const Tap* tap = d.taps + run.first_tap; tap != d.taps + run.end_tap; ++tap) {
      const T* x = static_cast<const T*>(d.x) + (run.input + tap->offset) * d.channels + channel;
      const T* y = static_cast<const T*>(d.y) + run.output * d.channels + channel;
      L sums[Positions * Registers];
#pragma GCC unroll 8
      for (L& sum : sums) sum = 0;
      const auto add = [&](int t, Index i) {
        const Index j = t % Registers * kLanes;
        sums[t] = sums[t] + L::load(x + i * x_step + j, count) * L::load(y + i * d.channels + j, count);
      };
      Index i = 0;
      for (; i + Positions <= run.count; i += Positions) {
#pragma GCC unroll 8
        for (int t = 0; t < Positions * Registers; ++t) add(t, i + t / Registers);
      }
      for (; Positions > 1 && i < run.count; ++i) add(0, i);
#pragma GCC unroll 8
      for (int t = Registers; t < Positions * Registers; ++t) sums[0] = sums[0] + sums[t];
      T* weights = static_cast<T*>(d.weights) + tap->index * d.channels + channel;
#pragma GCC unroll 4
      for (int j = 0; j < Registers; ++j)
        (L::load(weights + j * kLanes, count) + sums[j]).store(weights + j * kLanes, count);
    }
  }

  [[gnu::flatten]] static void add_weight_gradient(const Depthwise& given, Index first, Index end) {
    const Depthwise d = given;
    for (const WindowRun* each = d.runs; each != d.runs + d.run_count; ++each) {
      const WindowRun run = *each;
      Index channel = first;
      for (; channel + 4 * kLanes <= end; channel += 4 * kLanes) add_products<1, 4>(d, run, channel, kLanes);
      for (; channel + kLanes <= end; channel += kLanes) add_products<4, 1>(d, run, channel, kLanes);
      if (channel < end) add_products<1, 1>(d, run, channel, end - channel);
    }
  }

  static void fill(ImageKernels& kernels) {
    kernels.depthwise = convolve;
    kernels.depthwise_weight_gradient = add_weight_gradient;
  }
};

}  // namespace

void fill_depthwise(ByFloatType<ImageKernels>& table) {
  DepthwiseKernels<float>::fill(table.float32);
  DepthwiseKernels<double>::fill(table.float64);
}

}  // namespace spool::detail::SPOOL_ISA
