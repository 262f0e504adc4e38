// Convolution and pooling. Lanes run across channels and tables give the positions, so one loop serves every rank,
// stride, dilation and padding.
#include "cpu/simd/math.hpp"
#include "cpu/simd/parts.hpp"
#include "cpu/simd/tile.hpp"

namespace spool::detail::SPOOL_ISA {
namespace {

template <class T>
struct WindowKernels {
  using L = Lanes<T>;
  static constexpr Index kLanes = L::kCount;

  // `strips` strips of Rows rows from `row` on, against the first Registers registers of b's rows.
  template <int Rows, int Registers>
  [[gnu::flatten, gnu::noinline]] static void multiply_tiles(const GatheredProduct& product, Index row, Index strips) {
    const Index row_step = product.row_step;
    const Index* const last = product.depths + product.k;
    for (; strips > 0; --strips, row += Rows) {
      const T* a[Rows];
      for (int i = 0; i < Rows; ++i) a[i] = static_cast<const T*>(product.a) + product.rows[row + i];
      const T* b = static_cast<const T*>(product.b);
      Tile<T, Rows, Registers> tile;
#pragma GCC unroll 2
      for (const Index* depth = product.depths; depth != last; ++depth, b += row_step) {
        tile.add_outer_product([&, offset = *depth](int i) { return a[i][offset]; }, b);
      }
      T* c[Rows];
      for (int i = 0; i < Rows; ++i) {
        c[i] = static_cast<T*>(product.c) + (product.targets ? product.targets[row + i] : row + i) * row_step;
      }
      if (product.accumulate) tile.each([&](int i, int j, L& sum) { sum = sum + L::load(c[i] + j * kLanes); });
      tile.each([&](int i, int j, L& sum) { sum.store(c[i] + j * kLanes); });
    }
  }

  template <int Rows = kTileRows, int Registers = kTileRegisters>
  static void dispatch(const GatheredProduct& product, Index row, Index strips, Index rows, Index registers) {
    if constexpr (Rows > 1) {
      if (rows < Rows) return dispatch<Rows - 1, Registers>(product, row, strips, rows, registers);
    }
    if constexpr (Registers > 1) {
      if (registers < Registers) return dispatch<Rows, Registers - 1>(product, row, strips, rows, registers);
    }
    multiply_tiles<Rows, Registers>(product, row, strips);
  }

  static void gathered_product(const GatheredProduct& whole) {
    const Index depth = even_piece(whole.k, kBlockDepth);
    for (Index column = 0; column < whole.n; column += kTileRegisters * kLanes) {
      const Index registers = round_up(whole.n - column, kLanes) / kLanes;
      Index first = 0;
      do {  // Once even for no depth at all, which writes zeros.
        GatheredProduct block = whole;
        block.depths += first;
        block.k = smaller(depth, whole.k - first);
        block.b = static_cast<const T*>(whole.b) + first * whole.row_step + column;
        block.c = static_cast<T*>(whole.c) + column;
        block.accumulate = whole.accumulate || first > 0;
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

  static void fill(FloatKernels& kernels) {
    kernels.lanes = kLanes;
    kernels.gathered_product = gathered_product;
    kernels.transpose = transpose;
    kernels.max_pool = in_bands<max_pool>;
    kernels.max_pool_gradient = in_bands<max_pool_gradient<false>, max_pool_gradient<true>>;
    kernels.average_pool = in_bands<average_pool<false>, average_pool<true>>;
    kernels.average_pool_gradient = in_bands<average_pool_gradient<false>, average_pool_gradient<true>>;
  }
};

}  // namespace

void fill_windows(KernelTable& table) {
  WindowKernels<float>::fill(table.float32);
  WindowKernels<double>::fill(table.float64);
}

}  // namespace spool::detail::SPOOL_ISA
