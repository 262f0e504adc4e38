// Reading matrices of a narrow type.
#include "cpu/kernel_table.hpp"
#include "cpu/simd/streaming.hpp"

namespace spool::detail::SPOOL_ISA {
namespace {

template <class Stored>
struct Widener {
  using L = Lanes<float>;

  static float zero_at(const Scales& scales, Index at) {
    if constexpr (std::is_integral_v<Stored>) {
      if (scales.zeros) return static_cast<const Stored*>(scales.zeros)[at];
    }
    return 0;
  }

  // Each column has a scale of its own, so a register of those serves several rows.
  static void widen_by_columns(const MatrixView& b, const Scales& scales, Index rows, Index columns, float* out) {
    constexpr Index kMaxRows = 16;
    for (Index first = 0, end = 0; first < rows; first = end) {
      const Index block = (scales.first_row + first) / scales.block_rows;
      end = smaller(smaller(first + kMaxRows, rows), (block + 1) * scales.block_rows - scales.first_row);
      for_each_register<float>(columns, [&](Index j, Index count) {
        const Index at = block * scales.row_step + (scales.first_column + j) * scales.column_step;
        float own_scales[L::kCount], own_zeros[L::kCount];
        const bool gathers = scales.column_step != 1 || scales.zeros;
        for (Index lane = 0; gathers && lane < count; ++lane) {
          own_scales[lane] = scales.scales[at + lane * scales.column_step];
          own_zeros[lane] = zero_at(scales, at + lane * scales.column_step);
        }
        const L scale = L::load(gathers ? own_scales : scales.scales + at, count),
                zero = gathers ? L::load(own_zeros, count) : L(0);
        for (Index i = first; i < end; ++i) {
          const Stored* source = static_cast<const Stored*>(b.data) + i * b.row_step + j;
          ((load_widened<float>(source, count) - zero) * scale).store(out + i * columns + j, count);
        }
      });
    }
  }

  static void widen_by_stretches(const MatrixView& b, const Scales& scales, Index rows, Index columns, float* out) {
    constexpr Index kRowsAhead = 8;
    const Index first_block = scales.first_column / scales.block_columns;
    for (Index i = 0; i < rows; ++i, out += columns) {
      const Stored* source = static_cast<const Stored*>(b.data) + i * b.row_step;
      const Index row_at = (scales.first_row + i) / scales.block_rows * scales.row_step;
      for (Index begin = 0, block = first_block; begin < columns; ++block) {
        const Index end = smaller((block + 1) * scales.block_columns - scales.first_column, columns);
        const Index at = row_at + block * scales.column_step;
        const L scale = scales.scales ? scales.scales[at] : 1, zero = zero_at(scales, at);
        for_each_register<float>(end - begin, [&](Index j, Index count) {
          __builtin_prefetch(source + kRowsAhead * b.row_step + begin + j);
          ((load_widened<float>(source + begin + j, count) - zero) * scale).store(out + begin + j, count);
        });
        begin = end;
      }
    }
  }

  static void widen(const MatrixView& b, const Scales& scales, Index rows, Index columns, float* out) {
    (scales.block_columns == 1 ? widen_by_columns : widen_by_stretches)(b, scales, rows, columns, out);
  }

  static constexpr NarrowKernels kKernels{widen, Streaming<float, Stored>::multiply};
};

}  // namespace

template <>
void fill(ByNarrowType& table) {
  table.types[0] = Widener<Float16>::kKernels;
  table.types[1] = Widener<BFloat16>::kKernels;
  table.types[2] = Widener<std::int8_t>::kKernels;
  table.types[3] = Widener<std::uint8_t>::kKernels;
}

}  // namespace spool::detail::SPOOL_ISA
