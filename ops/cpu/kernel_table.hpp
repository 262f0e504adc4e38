// The seam between portable code and the loops that are compiled once for each instruction set.
//
// Each build of cpu/simd/ lives in its own namespace and exports only the functions that fill these tables, so that the
// linker never chooses an AVX copy of a shared inline function.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/panel_kernels.hpp"
#include "kernel/fold.hpp"
#include "op/loop.hpp"

namespace spool::detail {

/// Folds a contiguous rows × columns block into `totals`, which are doubles for floats and int64s otherwise.
/// Element (r, c) goes to totals[r * row_step + c * column_step]; column_step is 0 or 1.
using FoldLoop = void (*)(const void* block, std::int64_t rows, std::int64_t columns, void* totals,
                          std::int64_t row_step, std::int64_t column_step);

/// Fills row r of a contiguous rows × columns block with from[r * from_step].
using SpreadLoop = void (*)(const void* from, std::int64_t from_step, std::int64_t rows, std::int64_t columns,
                            void* block);

struct MatrixView {
  const void* data = nullptr;
  std::int64_t row_step = 0;
  std::int64_t column_step = 1;
};

/// c = activation(a · b + addend), where a is m × k and b is k × n.
struct Product {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  MatrixView a;
  MatrixView b;
  void* c = nullptr;
  std::int64_t c_row_step = 0;
  /// Optional, and may be `c` itself. Its rows are contiguous; a row step of 0 makes it a bias.
  const void* addend = nullptr;
  std::int64_t addend_row_step = 0;
  bool relu = false;
  /// Any other activation, applied to each strip of c while it is still in the cache.
  Loop activation = nullptr;
};

/// The most rows of a for which a product with a large b is bound by reading b.
inline constexpr std::int64_t kMaxStreamedRows = 4;

/// Element (i, j) of a narrow matrix stands for (element - zero) · scale. Those two are at row (i + first_row) /
/// block_rows and column (j + first_column) / block_columns of their own matrices, and either may be absent.
struct Scales {
  const float* scales = nullptr;
  /// Of the narrow type, and laid out as the scales.
  const void* zeros = nullptr;
  std::int64_t row_step = 0, column_step = 0;
  std::int64_t block_rows = INT64_MAX / 2, block_columns = INT64_MAX / 2;
  std::int64_t first_row = 0, first_column = 0;
};

/// Contiguous rows for the kernels that work along the last axis. Each kernel says what x and dy are.
struct Rows {
  std::int64_t count = 0;
  std::int64_t length = 0;
  const void* x = nullptr;
  const void* dy = nullptr;
  void* out = nullptr;
  double epsilon = 0;
};
using RowLoop = void (*)(const Rows&);

/// What becomes of a convolution's sums before they are stored. Without a bias, nothing does.
struct Finish {
  /// By channel.
  const void* bias = nullptr;
  /// Optional, and laid out as the output.
  const void* addend = nullptr;
  double low = 0;
  double high = 0;
};

/// A product whose left operand is never laid out: its element (i, p) is a[rows[i] + depths[p]]. With the offsets of
/// windows and of their taps, that is a convolution. Rows of b are padded to whole registers.
struct GatheredProduct {
  const void* a = nullptr;
  const std::int64_t* rows = nullptr;
  std::int64_t m = 0;
  const std::int64_t* depths = nullptr;
  std::int64_t k = 0;
  std::int64_t n = 0;
  const void* b = nullptr;
  void* c = nullptr;
  /// The step between the rows of b, and between those of c.
  std::int64_t row_step = 0;
  /// The row of c that each row of the product goes to. Null for the same order.
  const std::int64_t* targets = nullptr;
  bool accumulate = false;
  /// If it is not 0, b is packed: one panel after another, each k rows of this many columns, or fewer in the last.
  std::int64_t panel_width = 0;
  Finish finish = {};
};

/// Neighbouring windows whose padding cuts them alike, so that they share a range of taps. `output` and `input` are the
/// positions of the first one and of its corner.
struct WindowRun {
  std::int64_t output, input, count, first_tap, end_tap;
};
/// How far a tap reads from its window's corner, and which weight it has.
struct Tap {
  std::int64_t offset, index;
};

/// One image, in which each channel has a filter of its own. x, y and the weights have their channels last.
struct Depthwise {
  const WindowRun* runs = nullptr;
  std::int64_t run_count = 0;
  const Tap* taps = nullptr;
  /// The positions from one window of a run to the next, in x and in y.
  std::int64_t stride = 0, output_stride = 0;
  std::int64_t channels = 0;
  void* x = nullptr;
  void* y = nullptr;
  void* weights = nullptr;
  Finish finish = {};
};

/// A tile of an image whose channels are last and fill whole registers. It may reach past the edges.
struct WinogradTile {
  float* image;
  std::int64_t height, width, channels;
  std::int64_t row, column;
  /// Its channels at each point.
  float* points;
  std::int64_t point_step;
  Finish finish = {};
};
struct WinogradLoops {
  /// From the nine rows of one channel's taps, each `columns` long, to a row at each point. A negative `tap_step` flips
  /// the filters.
  void (*from_filters)(const float* taps, std::int64_t tap_step, std::int64_t columns, float* points,
                       std::int64_t point_step);
  void (*from_image)(const WinogradTile&);
  /// Returns whether all the sums are finite.
  bool (*to_image)(const WinogradTile&);
};

/// Pooling over contiguous planes. Window w covers the input positions taps[starts[w]] up to taps[starts[w + 1]].
struct Pooling {
  std::int64_t planes = 0;
  std::int64_t inputs = 0;
  std::int64_t windows = 0;
  const std::int64_t* starts = nullptr;
  const std::int64_t* taps = nullptr;
  /// For averages, 1 / divisor for each window.
  const double* weights = nullptr;
  /// What is pooled, or the cotangent to spread.
  const void* values = nullptr;
  /// For maxima, the planes that decide which position wins.
  const void* keys = nullptr;
  void* out = nullptr;
  /// Whether an element of `out` may be a float32 sum of more than kMaxPlainTerms.
  bool long_sums = false;
};
/// `scratch` has room for 2 · inputs + windows registers, and `inputs` more for long sums.
using PoolLoop = void (*)(const Pooling&, void* scratch);

inline constexpr int kMaxVectorOperators = 64;

/// second(first(a, b), c) in one pass over a, b and c. It rounds as the two loops do.
struct LoopPair {
  Loop first;
  Loop second;
  /// Whether it also stands for second(c, first(a, b)).
  bool commutes;
  Loop both;
};

struct ElementKernels {
  /// In the order of VectorOperators.
  Loop values[kMaxVectorOperators];
  /// An input's cotangent in one pass, from the cotangent and then what the slope reads. Null where there is none.
  Loop vjps[kMaxVectorOperators][kMaxPointwiseInputs];

  /// For a whole number of registers: writes the sines, and after them the cosines.
  Loop sines_and_cosines;

  /// For a comparison: Where(comparison(a, b), x, y) from a, b, x and y, with no booleans in between.
  Loop selects[kMaxVectorOperators];

  /// Of Add, Mul and ChainMul, which are so cheap that their loads and stores are most of their time.
  LoopPair pairs[9];

  FoldLoop sum;
  FoldLoop max;
  FoldLoop min;
  SpreadLoop spread;
};

struct ProductKernels {
  void (*product)(const Product&, void* scratch);
  std::size_t (*product_scratch)(std::int64_t n, std::int64_t k);
  /// The elements in one register, and the registers across a tile.
  std::int64_t lanes;
  std::int64_t tile_registers;
};

struct ImageKernels {
  void (*gathered_product)(const GatheredProduct&);
  /// to[c * to_step + r] = from[r * from_step + c].
  void (*transpose)(const void* from, std::int64_t rows, std::int64_t columns, std::int64_t from_step, void* to,
                    std::int64_t to_step);
  /// The elements in one register, and the registers across a product's tile.
  std::int64_t lanes;
  std::int64_t tile_registers;

  void (*depthwise)(const Depthwise&);
  /// Adds to the weights of the channels in [first, end).
  void (*depthwise_weight_gradient)(const Depthwise&, std::int64_t first, std::int64_t end);
  /// For tiles with sides of 2 and 4. Only float32 has them.
  WinogradLoops winograd[2];

  PoolLoop max_pool;
  PoolLoop max_pool_gradient;
  PoolLoop average_pool;
  PoolLoop average_pool_gradient;
  /// Of one image whose planes are its last axis. It takes maxima if there are keys. It needs no scratch.
  void (*pool_channels_last)(const Pooling&);
  /// Its gradient, which it adds to `out`.
  void (*spread_channels_last)(const Pooling&);
};

struct RowKernels {
  RowLoop softmax;
  RowLoop log_softmax;
  /// x is the softmax.
  RowLoop softmax_gradient;
  /// Zero mean and unit variance.
  RowLoop standardize;
  RowLoop standardize_gradient;
  /// One loss for each row, against labels that are in range.
  void (*cross_entropy)(const Rows&, const std::int64_t* labels);
  /// dy has one element for each row.
  void (*cross_entropy_gradient)(const Rows&, const std::int64_t* labels);
};

struct NarrowKernels {
  /// Writes b's first `rows` rows and `columns` columns as contiguous floats. Its column step is 1.
  void (*widen)(const MatrixView& b, const Scales& scales, std::int64_t rows, std::int64_t columns, float* out);
  /// A product of a few rows of floats with a narrow b, which it reads once, in the order of memory. One of b's steps
  /// is 1. Along the columns, each has a scale of its own or all share one. An int8 b has no zero points.
  void (*stream_product)(const Product&, const Scales& scales);
};

template <class Kernels>
struct ByFloatType {
  Kernels float32;
  Kernels float64;
};
/// In the order of the narrow types in DType.
struct ByNarrowType {
  NarrowKernels types[4];
};

// Each kind of kernel has a table of its own, so that a program links only the kinds that it uses.
namespace baseline {
template <class Table>
void fill(Table& table);
}
namespace avx2 {
template <class Table>
void fill(Table& table);
}
namespace avx512 {
template <class Table>
void fill(Table& table);
}

}  // namespace spool::detail
