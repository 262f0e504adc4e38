// Convolution and pooling. Lanes run across channels and tables give the positions, so one loop serves every rank,
// stride, dilation and padding.
#include "cpu/simd/finish.hpp"
#include "cpu/simd/math.hpp"
#include "cpu/simd/parts.hpp"
#include "cpu/simd/tile.hpp"

namespace spool::detail::SPOOL_ISA {
namespace {

template <class T>
struct WindowKernels {
  using L = Lanes<T>;
  static constexpr Index kLanes = L::kCount;

  // A part of a product that is one tile wide.
  struct Block : GatheredProduct {
    Index b_step, last_lanes;
    /// The tiles fetch what follows this part of a packed b, so many bytes for each step of depth.
    const char* ahead;
    Index ahead_step;
  };

  // `strips` strips of Rows rows from `row` on, against the first Registers registers of b's rows.
  template <int Rows, int Registers>
  [[gnu::flatten, gnu::noinline]] static void multiply_tiles(Block& product, Index row, Index strips) {
    const Index b_step = product.b_step, ahead_step = product.ahead_step, last_lanes = product.last_lanes;
    const Index* const last = product.depths + product.k;
    const auto lanes_in = [&](int j) { return j == Registers - 1 ? last_lanes : kLanes; };
    const char* ahead = product.ahead;
    for (; strips > 0; --strips, row += Rows) {
      const T* a[Rows];
      for (int i = 0; i < Rows; ++i) a[i] = static_cast<const T*>(product.a) + product.rows[row + i];
      const T* b = static_cast<const T*>(product.b);
      Tile<T, Rows, Registers> tile;
#pragma GCC unroll 2
      for (const Index* depth = product.depths; depth != last; ++depth, b += b_step) {
        if constexpr (Registers > 1) __builtin_prefetch(ahead += ahead_step, 0, 2);
        tile.add_outer_product([&, offset = *depth](int i) { return a[i][offset]; }, b);
      }
      T* const c = static_cast<T*>(product.c);
      Index offsets[Rows];
      for (int i = 0; i < Rows; ++i)
        offsets[i] = (product.targets ? product.targets[row + i] : row + i) * product.row_step;
      const auto add = [&](const T* terms) {
        tile.each([&](int i, int j, L& sum) { sum = sum + L::load(terms + offsets[i] + j * kLanes, lanes_in(j)); });
      };
      if (product.accumulate) add(c);
      if (product.finish.addend) add(static_cast<const T*>(product.finish.addend));
      if (product.finish.bias) {
        const Finisher<T> finish({product.finish.bias, nullptr, product.finish.low, product.finish.high});
        tile.each([&](int, int j, L& sum) { sum = finish(sum, j * kLanes, 0, lanes_in(j)); });
      }
      tile.each([&](int i, int j, L& sum) { sum.store(c + offsets[i] + j * kLanes, lanes_in(j)); });
    }
    product.ahead = ahead;
  }

  template <int Rows = kTileRows, int Registers = kTileRegisters>
  static void dispatch(Block& product, Index row, Index strips, Index rows, Index registers) {
    if constexpr (Rows > 1) {
      if (rows < Rows) return dispatch<Rows - 1, Registers>(product, row, strips, rows, registers);
    }
    if constexpr (Registers > 1) {
      if (registers < Registers) return dispatch<Rows, Registers - 1>(product, row, strips, rows, registers);
    }
    multiply_tiles<Rows, Registers>(product, row, strips);
  }

  static const T* advanced(const void* elements, Index count) {
    return elements ? static_cast<const T*>(elements) + count : nullptr;
  }

  static void gathered_product(const GatheredProduct& whole) {
    const bool is_packed = whole.panel_width > 0;
    const Index depth = even_piece(whole.k, kBlockDepth),
                panel = is_packed ? whole.panel_width : kTileRegisters * kLanes;
    for (Index column = 0; column < whole.n; column += panel) {
      const Index width = smaller(panel, whole.n - column), registers = round_up(width, kLanes) / kLanes;
      Index first = 0;
      do {  // Once even for no depth at all, which writes zeros.
        Block block{whole, is_packed ? registers * kLanes : whole.row_step, (width - 1) % kLanes + 1};
        block.depths += first;
        block.k = smaller(depth, whole.k - first);
        block.b = advanced(whole.b, first * block.b_step + column * (is_packed ? whole.k : 1));
        block.c = static_cast<T*>(whole.c) + column;
        block.accumulate = whole.accumulate || first > 0;
        const bool is_last = first + depth >= whole.k;
        block.finish.bias = is_last ? advanced(whole.finish.bias, column) : nullptr;
        block.finish.addend = is_last ? advanced(whole.finish.addend, column) : nullptr;
        const Index row_bytes = is_packed ? block.b_step * Index{sizeof(T)} : 0;
        block.ahead = static_cast<const char*>(block.b) + block.k * row_bytes;
        block.ahead_step = smaller(64, round_up(row_bytes * kTileRows, whole.m + 1) / (whole.m + 1));
        const Index strips = (whole.m - 4) / kTileRows;
        if (strips > 0) dispatch(block, 0, strips, kTileRows, registers);
        for (Index row = strips * kTileRows; row < whole.m; row += strip_rows(whole.m - row)) {
          dispatch(block, row, 1, strip_rows(whole.m - row), registers);
        }
        first += depth;
      } while (first < whole.k);
    }
  }

  [[gnu::flatten, gnu::noinline]] static void transpose(const void* from, Index rows, Index columns, Index from_step,
                                                        void* to, Index to_step) {
    transpose_block<T, false>(static_cast<const T*>(from), rows, columns, from_step, static_cast<T*>(to), to_step);
  }

  // Up to kLanes planes, turned so that each position is one register.
  class Band {
   public:
    Band(Index first, Index planes, void* scratch) : first_(first), planes_(planes), next_(static_cast<L*>(scratch)) {}

    L* make(Index positions) { return (next_ += positions) - positions; }
    L* zeros(Index positions) {
      __builtin_memset(static_cast<void*>(next_), 0, positions * sizeof(L));
      return make(positions);
    }
    L* read(const void* planes, Index positions) {
      L* turned = planes_ < kLanes ? zeros(positions) : make(positions);
      transpose(static_cast<const T*>(planes) + first_ * positions, planes_, positions, positions, turned, kLanes);
      return turned;
    }
    void write(const L* turned, void* planes, Index positions) const {
      transpose(turned, positions, planes_, kLanes, static_cast<T*>(planes) + first_ * positions, positions);
    }

   private:
    Index first_;
    Index planes_;
    L* next_;
  };

  using Pool = void (*)(const Pooling&, Band);

  template <Pool Short, Pool Long = Short>
  static void in_bands(const Pooling& pooling, void* scratch) {
    if constexpr (sizeof(T) == 4) {
      if (pooling.long_sums) return each_band<Long>(pooling, scratch);
    }
    each_band<Short>(pooling, scratch);
  }

  template <Pool Body>
  static void each_band(const Pooling& pooling, void* scratch) {
    const Pooling local = pooling;  // Stores cannot alias a local copy, so its fields stay in registers.
    for (Index first = 0; first < local.planes; first += kLanes) {
      Body(local, Band(first, smaller(kLanes, local.planes - first), scratch));
    }
  }

  // Kahan's compensated addition, where `excess` is what rounding has added to the total so far.
  static SPOOL_INLINE void add_compensated(L& total, L& excess, L term) {
    const L addend = term - excess;
    const L sum = total + addend;
    const L error = (sum - total) - addend;
    excess = where(abs(error) < kInfinity, error, 0);
    total = sum;
  }

  // A sum for each position of the input.
  template <bool Long>
  struct Totals {
    Totals(Band& band, Index positions) : sums(band.zeros(positions)), excess(Long ? band.zeros(positions) : nullptr) {}

    SPOOL_INLINE void add(Index position, L term) const {
      if constexpr (Long)
        add_compensated(sums[position], excess[position], term);
      else
        sums[position] = sums[position] + term;
    }

    L* sums;
    L* excess;
  };

  // The first of the largest wins, and the first NaN beats everything.
  static SPOOL_INLINE Mask<T> beats(L key, L best) { return !(key <= best) && best == best; }

  static SPOOL_INLINE void max_pool(const Pooling& p, Band band) {
    const L* keys = band.read(p.keys, p.inputs);
    const L* values = p.values == p.keys ? keys : band.read(p.values, p.inputs);
    L* out = band.make(p.windows);
    for (Index w = 0; w < p.windows; ++w) {
      L best = keys[p.taps[p.starts[w]]];
      L chosen = values[p.taps[p.starts[w]]];
      for (Index t = p.starts[w] + 1; t < p.starts[w + 1]; ++t) {
        const Mask<T> wins = beats(keys[p.taps[t]], best);
        best = where(wins, keys[p.taps[t]], best);
        chosen = where(wins, values[p.taps[t]], chosen);
      }
      out[w] = chosen;
    }
    band.write(out, p.out, p.windows);
  }

  template <bool Long>
  static SPOOL_INLINE void max_pool_gradient(const Pooling& p, Band band) {
    const L* keys = band.read(p.keys, p.inputs);
    const L* cotangents = band.read(p.values, p.windows);
    const Totals<Long> out(band, p.inputs);
    for (Index w = 0; w < p.windows; ++w) {
      const Index begin = p.starts[w], end = p.starts[w + 1];
      L best = keys[p.taps[begin]];
      for (Index t = begin + 1; t < end; ++t) best = where(beats(keys[p.taps[t]], best), keys[p.taps[t]], best);
      L unclaimed = cotangents[w];
      for (Index t = begin; t < end; ++t) {
        const Index tap = p.taps[t];
        const Mask<T> wins = keys[tap] == best || keys[tap] != keys[tap];
        out.add(tap, where(wins, unclaimed, 0));
        unclaimed = where(wins, 0, unclaimed);
      }
    }
    band.write(out.sums, p.out, p.inputs);
  }

  template <bool Long>
  static SPOOL_INLINE void average_pool(const Pooling& p, Band band) {
    const L* values = band.read(p.values, p.inputs);
    L* out = band.make(p.windows);
    for (Index w = 0; w < p.windows; ++w) {
      const auto sum_of = [&](Index begin, Index end) {
        L part = 0;
        for (Index t = begin; t < end; ++t) part = part + values[p.taps[t]];
        return part;
      };
      constexpr Index kRun = 32;
      const Index begin = p.starts[w], end = p.starts[w + 1];
      L sum = Long ? L(0) : sum_of(begin, end), excess = 0;
      for (Index t = begin; Long && t < end; t += kRun) add_compensated(sum, excess, sum_of(t, smaller(t + kRun, end)));
      out[w] = sum * p.weights[w];
    }
    band.write(out, p.out, p.windows);
  }

  template <bool Long>
  static SPOOL_INLINE void average_pool_gradient(const Pooling& p, Band band) {
    const L* cotangents = band.read(p.values, p.windows);
    const Totals<Long> out(band, p.inputs);
    for (Index w = 0; w < p.windows; ++w) {
      const L share = cotangents[w] * p.weights[w];
      for (Index t = p.starts[w]; t < p.starts[w + 1]; ++t) out.add(p.taps[t], share);
    }
    band.write(out.sums, p.out, p.inputs);
  }

  [[gnu::flatten]] static void pool_channels_last(const Pooling& given) {
    const Pooling p = given;
    for (Index w = 0; w < p.windows; ++w) {
      for_each_register<T>(p.planes, [&](Index channel, Index count) {
        const auto at = [&](Index t) {
          return L::load(static_cast<const T*>(p.values) + p.taps[t] * p.planes + channel, count);
        };
        L result = at(p.starts[w]);
        for (Index t = p.starts[w] + 1; t < p.starts[w + 1]; ++t)
          result = p.keys ? where(beats(at(t), result), at(t), result) : result + at(t);
        (p.keys ? result : result * p.weights[w]).store(static_cast<T*>(p.out) + w * p.planes + channel, count);
      });
    }
  }

  static SPOOL_INLINE void spread_window(const Pooling& p, Index w, Index taps) {
    const Index* const tap = p.taps + p.starts[w];
    for_each_register<T>(p.planes, [&](Index channel, Index count) {
      const auto key = [&](Index t) {
        return L::load(static_cast<const T*>(p.keys) + tap[t] * p.planes + channel, count);
      };
      const auto add = [&](Index t, L term) {
        T* total = static_cast<T*>(p.out) + tap[t] * p.planes + channel;
        (L::load(total, count) + term).store(total, count);
      };
      L unclaimed = L::load(static_cast<const T*>(p.values) + w * p.planes + channel, count);
      if (!p.keys) {
        for (Index t = 0; t < taps; ++t) add(t, unclaimed * p.weights[w]);
        return;
      }
      L best = key(0);
      for (Index t = 1; t < taps; ++t) best = where(key(t) > best || key(t) != key(t), key(t), best);
      for (Index t = 0; t < taps; ++t) {
        const Mask<T> wins = key(t) == best || key(t) != key(t);
        add(t, where(wins, unclaimed, 0));
        unclaimed = where(wins, 0, unclaimed);
      }
    });
  }

  // The commonest window gets unrolled loops.
  [[gnu::flatten]] static void spread_channels_last(const Pooling& given) {
    const Pooling p = given;
    for (Index w = 0; w < p.windows; ++w) {
      const Index taps = p.starts[w + 1] - p.starts[w];
      taps == 4 ? spread_window(p, w, 4) : spread_window(p, w, taps);
    }
  }

  static void fill(ImageKernels& kernels) {
    kernels.lanes = kLanes;
    kernels.tile_registers = kTileRegisters;
    kernels.pool_channels_last = pool_channels_last;
    kernels.spread_channels_last = spread_channels_last;
    kernels.gathered_product = gathered_product;
    kernels.transpose = transpose;
    kernels.max_pool = in_bands<max_pool>;
    kernels.max_pool_gradient = in_bands<max_pool_gradient<false>, max_pool_gradient<true>>;
    kernels.average_pool = in_bands<average_pool<false>, average_pool<true>>;
    kernels.average_pool_gradient = in_bands<average_pool_gradient<false>, average_pool_gradient<true>>;
  }
};

}  // namespace

void fill_windows(ByFloatType<ImageKernels>& table) {
  WindowKernels<float>::fill(table.float32);
  WindowKernels<double>::fill(table.float64);
}

}  // namespace spool::detail::SPOOL_ISA
