// The steps of tile programs that change shape: folding, and its opposite.
#include "cpu/simd/fold.hpp"
#include "cpu/simd/parts.hpp"

namespace spool::detail::SPOOL_ISA {
namespace {

template <class How, class T>
SPOOL_INLINE void fold_into(double* totals, Lanes<T> part, std::int64_t count) {
  // GCC would take a register apart, and add its lanes one by one.
  if (std::is_same_v<How, Summing> && count == Lanes<T>::kCount) {
    using Doubles [[gnu::vector_size(Lanes<T>::kCount * sizeof(double))]] = double;
    Doubles sums;
    __builtin_memcpy(&sums, totals, sizeof sums);
    sums += __builtin_convertvector(part.v, Doubles);
    __builtin_memcpy(totals, &sums, sizeof sums);
    return;
  }
  T lanes[Lanes<T>::kCount];
  part.store(lanes);
  for (std::int64_t lane = 0; lane < count; ++lane) totals[lane] = How::scalar(totals[lane], lanes[lane]);
}

template <class T, class How>
SPOOL_INLINE void fold_columns(const T* block, std::int64_t rows, std::int64_t columns, double* totals) {
  // Rows combine in registers a few at a time, so that little rounding happens before the doubles.
  constexpr std::int64_t kRun = 32;
  for (std::int64_t first = 0; first < rows; first += kRun) {
    const std::int64_t end = smaller(first + kRun, rows);
    if (end - first == 1) {
      for (std::int64_t i = 0; i < columns; ++i) totals[i] = How::scalar(totals[i], block[first * columns + i]);
      continue;
    }
    for_each_register<T>(columns, [&](std::int64_t i, std::int64_t count) {
      Lanes<T> part = Lanes<T>::load(block + first * columns + i, count);
      for (std::int64_t row = first + 1; row < end; ++row) {
        part = How()(part, Lanes<T>::load(block + row * columns + i, count));
      }
      fold_into<How>(totals + i, part, count);
    });
  }
}

// Folds as many rows as a register has lanes, side by side. One transposition then finishes them all, where each
// would otherwise wait on its own chain of shuffles.
template <class T, class How>
SPOOL_INLINE void fold_short_rows(const T* block, std::int64_t columns, double* totals, std::int64_t row_step) {
  using L = Lanes<T>;
  const How combine;
  const L identity = How::kIdentity;
  L parts[L::kCount];
#pragma GCC unroll 16
  for (L& part : parts) part = identity;
  for_each_register<T>(columns, [&](std::int64_t i, std::int64_t count) {
#pragma GCC unroll 16
    for (int row = 0; row < L::kCount; ++row) {
      const L values = L::load(block + row * columns + i, count);
      parts[row] = combine(parts[row], count == L::kCount ? values : where(Mask<T>::first(count), values, identity));
    }
  });
  transpose(parts);
#pragma GCC unroll 16
  for (int lane = 1; lane < L::kCount; ++lane) parts[0] = combine(parts[0], parts[lane]);
  for (int row = 0; row < L::kCount; ++row)
    totals[row * row_step] = How::scalar(totals[row * row_step], parts[0].v[row]);
}

template <class T, class How>
[[gnu::flatten]] void fold_block(const void* block, std::int64_t rows, std::int64_t columns, void* erased_totals,
                                 std::int64_t row_step, std::int64_t column_step) {
  const T* values = static_cast<const T*>(block);
  auto* totals = static_cast<double*>(erased_totals);
  constexpr std::int64_t kCount = Lanes<T>::kCount;
  if (column_step == 0 && row_step != 0 && columns <= 32 * kCount) {
    for (; rows >= kCount; rows -= kCount, values += kCount * columns, totals += kCount * row_step) {
      fold_short_rows<T, How>(values, columns, totals, row_step);
    }
  }
  const std::int64_t together = row_step == 0 ? rows : 1;
  for (std::int64_t row = 0; row < rows; row += together, values += columns, totals += row_step) {
    if (column_step == 0) {
      *totals = How::scalar(*totals, fold_row<How>(values, together * columns));
    } else {
      fold_columns<T, How>(values, together, columns, totals);
    }
  }
}

template <class T>
[[gnu::flatten]] void spread(const void* from, std::int64_t from_step, std::int64_t rows, std::int64_t columns,
                             void* block) {
  constexpr std::int64_t kCount = Lanes<T>::kCount;
  T* const end = static_cast<T*>(block) + rows * columns;
  for (std::int64_t row = 0; row < rows; ++row) {
    const Lanes<T> value = static_cast<const T*>(from)[row * from_step];
    T* const target = static_cast<T*>(block) + row * columns;
    // A whole register may run into the rows that follow, which are written afterwards.
    for (std::int64_t i = 0; i < columns; i += kCount) value.store(target + i, smaller(kCount, end - (target + i)));
  }
}

template <class T>
void fill_type(ElementKernels& kernels) {
  kernels.sum = fold_block<T, Summing>;
  kernels.max = fold_block<T, Maximising>;
  kernels.min = fold_block<T, Minimising>;
  kernels.spread = spread<T>;
}

}  // namespace

void fill_folds(ByFloatType<ElementKernels>& table) {
  fill_type<float>(table.float32);
  fill_type<double>(table.float64);
}

}  // namespace spool::detail::SPOOL_ISA
