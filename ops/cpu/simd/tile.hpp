// The register tile of matrix products and convolutions, and the transposition that feeds them.
#pragma once

#include "cpu/simd/lanes.hpp"

namespace spool::detail::SPOOL_ISA {

inline constexpr int kTileRows = 6;
inline constexpr int kTileRegisters = kVectorRegisters / 8;  // The sums take three quarters of the registers.
inline constexpr Index kBlockDepth = 256;

constexpr Index round_up(Index value, Index step) { return (value + step - 1) / step * step; }

/// The size of each piece when `total` is cut into as few equal pieces as possible, none larger than `most`.
constexpr Index even_piece(Index total, Index most) {
  if (total <= most) return total;
  const Index pieces = (total + most - 1) / most;
  return (total + pieces - 1) / pieces;
}

/// Two strips of four rows beat one of six and one of two, which cannot keep the multipliers busy.
constexpr Index strip_rows(Index left) {
  return left > kTileRows && left < kTileRows + 4 ? 4 : smaller(left, kTileRows);
}

template <class T, int Rows, int Registers>
class Tile {
 public:
  SPOOL_INLINE Tile() {
    each([](int, int, Lanes<T>& sum) { sum = 0; });
  }

  /// Calls `step(row, register, sum)` for every sum.
  template <class Step>
  SPOOL_INLINE void each(Step step) {
#pragma GCC unroll 24
    for (int t = 0; t < Rows * Registers; ++t) step(t / Registers, t % Registers, sums_[t]);
  }

  template <class Column>
  SPOOL_INLINE void add_outer_product(Column column, const T* row) {
    Lanes<T> loaded[Registers];
#pragma GCC unroll 4
    for (int j = 0; j < Registers; ++j) loaded[j] = Lanes<T>::load(row + j * Lanes<T>::kCount);
#ifdef SPOOL_NEON
    each([&](int i, int j, Lanes<T>& sum) { sum = neon::add_scaled(sum.v, column(i), loaded[j].v); });
#else
    each([&](int i, int j, Lanes<T>& sum) { sum = sum + Lanes<T>(column(i)) * loaded[j]; });
#endif
  }

 private:
  Lanes<T> sums_[Rows * Registers];
};

/// to[c * to_step + r] = from[r * from_step + c]. If `Padded`, zeros extend each row of `to` to a whole register.
template <class T, bool Padded>
SPOOL_INLINE void transpose_block(const T* from, Index rows, Index columns, Index from_step, T* to, Index to_step) {
  using L = Lanes<T>;
  for_each_register<T>(rows, [&](Index row, Index height) {
    for_each_register<T>(columns, [&](Index column, Index width) {
      L square[L::kCount];
#pragma GCC unroll 16
      for (Index i = 0; i < L::kCount; ++i)
        square[i] = i < height ? L::load(from + (row + i) * from_step + column, width) : L(0);
      transpose(square);
#pragma GCC unroll 16
      for (Index i = 0; i < L::kCount; ++i) {
        if (i < width) square[i].store(to + (column + i) * to_step + row, Padded ? L::kCount : height);
      }
    });
  });
}

}  // namespace spool::detail::SPOOL_ISA
