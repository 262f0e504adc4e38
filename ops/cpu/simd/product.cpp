// Matrix products.
//
// A tile of C stays in registers while a strip of A, which stays in the first-level cache, meets a panel of B.
// A block of B is first packed into panels that stream from the second-level cache, unless it is small enough, or
// used too few times, to repay the copy. A is read where it lies unless its rows are far apart in memory.
// While large operands are in use, the next block of B and the next strip of A are on their way from memory.
#include "cpu/kernel_table.hpp"
#include "cpu/simd/fold.hpp"
#include "cpu/simd/lookahead.hpp"
#include "cpu/simd/streaming.hpp"
#include "cpu/simd/tile.hpp"

namespace spool::detail::SPOOL_ISA {
namespace {

constexpr Index kBlockBytes = Index{256} * 1024;
constexpr Index kSmallBlockBytes = Index{20} * 1024;
constexpr Index kStripStep = 8;
constexpr Index kFewRows = 24;
constexpr Index kStreamedDepth = 32;
constexpr Index kMaxShortDot = 12;

template <class T>
struct Multiplier {
  using L = Lanes<T>;
  static constexpr Index kWidth = sizeof(T);
  static constexpr Index kLanes = L::kCount;
  static constexpr Index kPanelWidth = kTileRegisters * kLanes;

  // What the tiles fetch as they go.
  struct Ahead {
    Lookahead block, strip;
    /// Whether A and C are too large to stay in the cache from one block to the next.
    bool tall = false;
  };

  // One strip of A against `panels` panels of B, of which the last register may be partial.
  struct Strip {
    Index depth;
    const T* a;
    Index a_row_step, a_step;
    const T* b;
    Index b_step, b_panel_step;
    T* c;
    Index c_row_step;
    const T* addend;
    Index addend_row_step;
    bool relu;
    Index panels;
    Index last_lanes;
    T* a_copy;
    /// Null where everything is in the cache already.
    Ahead* ahead;
  };

  // A part of B.
  struct Block {
    Index first, depth, column, width;
  };

  SPOOL_INLINE static void fetch_ahead(const Strip& strip, Index panel, int rows) {
    strip.ahead->block.take_turn();
    if (!strip.ahead->tall) return;
    strip.ahead->strip.take_turn();
    for (int i = 0; i < rows; ++i) {
      for (Index j = kPanelWidth; j > 0; j -= Lookahead::kLine / kWidth)
        __builtin_prefetch(strip.c + i * strip.c_row_step + panel * kPanelWidth + j - 1, 1);
    }
  }

  // If `Gathers`, it also leaves a packed copy of the strip at a_copy: the arithmetic then hides the slow reads.
  template <int Rows, int Registers, bool Partial, bool Gathers = false>
  [[gnu::flatten, gnu::noinline]] static void multiply_tiles(const Strip& strip) {
    const auto lanes_in = [&](int j) { return Partial && j == Registers - 1 ? strip.last_lanes : kLanes; };
    const Index a_row_step = strip.a_row_step, a_step = strip.a_step, b_step = strip.b_step;
    for (Index panel = 0; panel < strip.panels; ++panel) {
      const T* a = strip.a;
      const T* b = strip.b + panel * strip.b_panel_step;
      T* copy = strip.a_copy;
      if (strip.ahead) fetch_ahead(strip, panel, Rows);
      Tile<T, Rows, Registers> tile;
#pragma GCC unroll 2
      for (Index p = strip.depth; p > 0; --p, a += a_step, b += b_step) {
        if constexpr (Gathers) {
          __builtin_prefetch(a + 16 * a_step + kTileRows);
          __builtin_memcpy(copy, a, kStripStep * sizeof(T));
          copy += kStripStep;
        }
        tile.add_outer_product([&](int i) { return a[i * a_row_step]; }, b);
      }
      if (strip.addend) {
        const T* addend = strip.addend + panel * kPanelWidth;
        const Index row_step = strip.addend_row_step;
        tile.each([&](int i, int j, L& sum) { sum = sum + L::load(addend + i * row_step + j * kLanes, lanes_in(j)); });
      }
      if (strip.relu) tile.each([](int, int, L& sum) { sum = pointwise::Relu::value(sum); });
      T* c = strip.c + panel * kPanelWidth;
      const Index c_row_step = strip.c_row_step;
      tile.each([&](int i, int j, L& sum) { sum.store(c + i * c_row_step + j * kLanes, lanes_in(j)); });
    }
  }

  template <bool Partial, int Rows = kTileRows, int Registers = kTileRegisters>
  static void dispatch(const Strip& strip, Index rows, Index registers) {
    if constexpr (Rows > 1) {
      if (rows < Rows) return dispatch<Partial, Rows - 1, Registers>(strip, rows, registers);
    }
    if constexpr (Partial && Registers > 1) {
      if (registers < Registers) return dispatch<Partial, Rows, Registers - 1>(strip, rows, registers);
    }
    multiply_tiles<Rows, Registers, Partial>(strip);
  }

  // Packs depth × width elements into panels of kPanelWidth columns. Zeros fill the last register.
  [[gnu::flatten]] static void pack_panels(const T* b, Index row_step, Index step, Index depth, Index width,
                                           T* packed) {
    const auto place = [&](Index p, Index j) {
      return packed + j / kPanelWidth * kPanelWidth * depth + p * kPanelWidth + j % kPanelWidth;
    };
    if (step == 1) {
      // A few rows at a time, so that reads run along rows and writes fill whole stretches of a panel.
      for (Index first = 0; first < depth; first += 8) {
        const Index end = smaller(first + 8, depth);
        for_each_register<T>(width, [&](Index j, Index count) {
          T* target = place(0, j);
          for (Index p = first; p < end; ++p) L::load(b + p * row_step + j, count).store(target + p * kPanelWidth);
        });
      }
    } else if (row_step == 1) {
      for (Index j = 0; j < width; j += kPanelWidth) {
        transpose_block<T, true>(b + j * step, smaller(kPanelWidth, width - j), depth, step, place(0, j), kPanelWidth);
      }
    } else {
      for (Index j = 0; j < round_up(width, kLanes); ++j) {
        for (Index p = 0; p < depth; ++p) *place(p, j) = j < width ? b[p * row_step + j * step] : 0;
      }
    }
  }

  static void skip_panels(Strip& strip, Index panels) {
    strip.b += panels * strip.b_panel_step;
    strip.c += panels * kPanelWidth;
    if (strip.addend) strip.addend += panels * kPanelWidth;
    strip.panels -= panels;
  }

  // Does the first panel of a full strip whose columns are contiguous, and leaves the strip packed for the others.
  static void gather_strip(Strip& strip, T* packed) {
    Strip first = strip;
    first.panels = 1;
    first.a_copy = packed;
    multiply_tiles<kTileRows, kTileRegisters, false, true>(first);
    skip_panels(strip, 1);
    strip.a = packed;
    strip.a_step = kStripStep;
  }

  static Index block_width(Index n, Index depth) {
    const Index most = kBlockBytes / kWidth / (depth < 64 ? 64 : depth) / kPanelWidth;
    return even_piece(round_up(n, kPanelWidth) / kPanelWidth, most) * kPanelWidth;
  }

  // Enough for any product that is no wider and no deeper.
  static std::size_t scratch_bytes(Index n, Index k) {
    const Index depth = smaller(k, kBlockDepth);
    return smaller(kBlockBytes, round_up(n, kPanelWidth) * depth * sizeof(T)) + depth * kStripStep * sizeof(T) + 64;
  }

  // Whether to prefetch B. A few rows of A have too little arithmetic to hide the fetches, and the hardware
  // prefetcher handles a narrow B.
  static bool fetches(const Product& product) {
    return product.k * product.n * kWidth > kBlockBytes && product.m > kMaxStreamedRows && product.n * kWidth >= 512;
  }

  // When A has few rows, reading B is half the work. Shallow blocks then read B in memory order, without packing it.
  static bool streams(const Product& product) {
    return product.m <= kFewRows && product.b.column_step == 1 && fetches(product);
  }

  static const T* start_of(const MatrixView& b, const Block& block) {
    return static_cast<const T*>(b.data) + block.first * b.row_step + block.column * b.column_step;
  }

  // Spreads the prefetching of the next block over the tiles of the current one.
  static Lookahead look_ahead(const Product& product, const Block& current, const Block& next) {
    const MatrixView& b = product.b;
    if (next.width <= 0 || !fetches(product)) return {};
    const Index turns = round_up(product.m, kTileRows) / kTileRows * round_up(current.width, kPanelWidth) / kPanelWidth;
    if (b.column_step == 1) return {start_of(b, next), next.depth, next.width * kWidth, b.row_step * kWidth, turns};
    if (b.row_step == 1) return {start_of(b, next), next.width, next.depth * kWidth, b.column_step * kWidth, turns};
    return {};
  }

  static void activate(const Product& product, T* c, Index rows, Index width) {
    const Index together = width == product.c_row_step ? rows : 1;
    for (Index row = 0; row < rows; row += together, c += product.c_row_step) {
      const void* operand = c;
      product.activation(&operand, c, together * width, 0);
    }
  }

  static void multiply_block(const Product& product, const Block& part, Ahead* ahead, T* scratch) {
    const MatrixView &a = product.a, &b = product.b;
    const auto [first, depth, column, width] = part;
    const T* block = start_of(b, part);
    const bool small = depth * b.row_step * kWidth <= kSmallBlockBytes;
    const bool in_place = b.column_step == 1 && (small || product.m <= kTileRows || streams(product));
    const Index whole = width / kPanelWidth * kPanelWidth;
    const bool rest_in_place = in_place && width % kLanes == 0;
    T* packed = scratch + round_up(depth * kStripStep, 64 / sizeof(T));
    if (!rest_in_place) {
      const Index skipped = in_place ? whole : 0;
      pack_panels(block + skipped, b.row_step, b.column_step, depth, width - skipped, packed);
    }
    const bool gathers_a = a.row_step == 1 && a.column_step > 32 && width > 2 * kPanelWidth;

    for (Index row = 0, rows = 0; row < product.m; row += rows) {
      const Index left = product.m - row;
      rows = strip_rows(left);
      Strip strip{.depth = depth,
                  .a = static_cast<const T*>(a.data) + row * a.row_step + first * a.column_step,
                  .a_row_step = a.row_step,
                  .a_step = a.column_step,
                  .b = in_place ? block : packed,
                  .b_step = in_place ? b.row_step : kPanelWidth,
                  .b_panel_step = in_place ? kPanelWidth : kPanelWidth * depth,
                  .c = static_cast<T*>(product.c) + row * product.c_row_step + column,
                  .c_row_step = product.c_row_step,
                  .relu = product.relu && first + depth == product.k,
                  .panels = whole / kPanelWidth,
                  .ahead = ahead};
      if (ahead && ahead->tall && a.column_step == 1 && left > rows) {
        ahead->strip = {strip.a + rows * a.row_step, smaller(left - rows, kTileRows), depth * kWidth,
                        a.row_step * kWidth, round_up(width, kPanelWidth) / kPanelWidth};
      }
      T* const corner = strip.c;
      if (first > 0) {
        strip.addend = strip.c;
        strip.addend_row_step = strip.c_row_step;
      } else if (product.addend) {
        strip.addend = static_cast<const T*>(product.addend) + row * product.addend_row_step + column;
        strip.addend_row_step = product.addend_row_step;
      }
      if (gathers_a && rows == kTileRows && left >= kStripStep) gather_strip(strip, scratch);
      if (whole > 0) dispatch<false>(strip, rows, kTileRegisters);
      if (whole < width) {
        skip_panels(strip, strip.panels);
        if (in_place && !rest_in_place) {
          strip.b = packed;
          strip.b_step = kPanelWidth;
        }
        strip.panels = 1;
        strip.last_lanes = (width - 1) % kLanes + 1;
        dispatch<true>(strip, rows, round_up(width - whole, kLanes) / kLanes);
      }
      if (product.activation && first + depth == product.k) activate(product, corner, rows, width);
    }
  }

  // Lines too short to fill a register. Each lane then sums a line of its own.
  [[gnu::flatten]] static void multiply_by_short_dots(const Product& product) {
    const bool by_rows = product.n == 1;
    const T* lines = static_cast<const T*>(by_rows ? product.a.data : product.b.data);
    const T* vector = static_cast<const T*>(by_rows ? product.b.data : product.a.data);
    const T* addend = static_cast<const T*>(product.addend);
    const Index line_step = by_rows ? product.a.row_step : product.b.column_step, k = product.k;
    const Index addend_step = by_rows ? product.addend_row_step : 1;
    for_each_register<T>(product.m * product.n, [&](Index first, Index count) {
      const auto across = [&](const T* start, Index step) {
        L lanes = 0;
#pragma GCC unroll 16
        for (Index i = 0; i < kLanes; ++i) lanes.v[i] = start[(first + smaller(i, count - 1)) * step];
        return lanes;
      };
      L sum = 0;
      for (Index p = 0; p < k; ++p) sum = sum + across(lines + p, line_step) * vector[p];
      if (addend) sum = sum + across(addend, addend_step);
      (product.relu ? pointwise::Relu::value(sum) : sum).store(static_cast<T*>(product.c) + first, count);
    });
    if (product.activation) activate(product, static_cast<T*>(product.c), product.m, product.n);
  }

  // Where one side is a vector and both run along k, tiles would be nearly empty.
  [[gnu::flatten]] static void multiply_by_dots(const Product& product) {
    for (Index i = 0; i < product.m; ++i) {
      const T* a = static_cast<const T*>(product.a.data) + i * product.a.row_step;
      for (Index j = 0; j < product.n; ++j) {
        const T* b = static_cast<const T*>(product.b.data) + j * product.b.column_step;
        auto sum = static_cast<T>(fold_row<T, Summing>(
            product.k, [&](Index p, Index count) { return L::load(a + p, count) * L::load(b + p, count); }));
        if (product.addend) sum += static_cast<const T*>(product.addend)[i * product.addend_row_step + j];
        static_cast<T*>(product.c)[i * product.c_row_step + j] = product.relu && sum <= 0 ? 0 : sum;
      }
    }
    if (product.activation) activate(product, static_cast<T*>(product.c), product.m, product.n);
  }

  // A very long sum is left to the other kernels, which round it less.
  static bool is_bound_by_memory(const Product& product) {
    const MatrixView& b = product.b;
    return product.m <= kMaxStreamedRows && product.k * product.n * kWidth > kBlockBytes &&
           product.a.column_step == 1 && product.k >= kLanes && product.k <= 1 << 14 && product.n >= 2 * kPanelWidth &&
           (b.row_step == 1 || b.column_step == 1);
  }

  static void multiply(const Product& product, void* scratch) {
    if (product.m == 0) return;
    const MatrixView &a = product.a, &b = product.b;
    if (is_bound_by_memory(product)) {
      Streaming<T, T>::multiply(product, {});
      if (product.activation) activate(product, static_cast<T*>(product.c), product.m, product.n);
      return;
    }
    const bool along_k = a.column_step == 1 && b.row_step == 1;
    const bool has_vector = along_k && (product.m == 1 || product.n == 1);
    const bool is_dense = product.m == 1 || product.c_row_step == 1;
    if (has_vector && is_dense && product.k <= kMaxShortDot) return multiply_by_short_dots(product);
    if (has_vector || product.k == 0) return multiply_by_dots(product);
    if (product.n == 1 && product.m > 1 && a.row_step == 1 && product.c_row_step == 1 && !product.addend) {
      return multiply({1,
                       product.m,
                       product.k,
                       {b.data, 0, b.row_step},
                       {a.data, a.column_step, 1},
                       product.c,
                       product.m,
                       nullptr,
                       0,
                       product.relu,
                       product.activation},
                      scratch);
    }
    const Index depth = even_piece(product.k, streams(product) ? kStreamedDepth : kBlockDepth);
    const Index width = block_width(product.n, depth);
    const auto block_at = [&](Index first, Index column) {
      return Block{first, smaller(depth, product.k - first), column, smaller(width, product.n - column)};
    };
    // Small tiles and short strips finish too soon for prefetching to help.
    const bool tall =
        depth >= 64 && width >= 4 * kPanelWidth && product.m * (depth + product.n) * kWidth > 2 * kBlockBytes;
    for (Block block = block_at(0, 0), next; block.width > 0; block = next) {
      next = block.first + depth < product.k ? block_at(block.first + depth, block.column)
                                             : block_at(0, block.column + width);
      Ahead ahead{.block = look_ahead(product, block, next), .tall = tall};
      multiply_block(product, block, tall || fetches(product) ? &ahead : nullptr, static_cast<T*>(scratch));
    }
  }

  static void fill(ProductKernels& kernels) {
    kernels.product = multiply;
    kernels.product_scratch = scratch_bytes;
    kernels.lanes = kLanes;
    kernels.tile_registers = kTileRegisters;
  }
};

}  // namespace

template <>
void fill(ByFloatType<ProductKernels>& table) {
  Multiplier<float>::fill(table.float32);
  Multiplier<double>::fill(table.float64);
}

}  // namespace spool::detail::SPOOL_ISA
