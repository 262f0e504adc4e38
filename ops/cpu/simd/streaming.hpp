// A product of a few rows with a large matrix, which is as fast as that matrix can be read.
//
// The matrix is read once, a few of its rows or columns side by side, whichever are contiguous. Each step takes one
// cache line from each of those.
#pragma once

#include "cpu/kernel_table.hpp"
#include "cpu/simd/fold.hpp"
#include "cpu/simd/widening.hpp"

namespace spool::detail::SPOOL_ISA {

/// `Stored` is the type of b's elements. The rows of a are contiguous.
template <class T, class Stored>
class Streaming {
 public:
  static void multiply(const Product& product, const Scales& scales) {
    for (Index i = 0; i < product.m; ++i) {
      const T* addend = product.addend ? static_cast<const T*>(product.addend) + i * product.addend_row_step : nullptr;
      for_each_register<T>(product.n, [&](Index j, Index count) {
        (addend ? L::load(addend + j, count) : L(0)).store(row_of_c(product, i) + j, count);
      });
    }
    product.b.column_step == 1 ? add_rows(product, scales) : add_columns(product, scales);
    for (Index i = 0; product.relu && i < product.m; ++i) {
      T* c = row_of_c(product, i);
      for_each_register<T>(
          product.n, [&](Index j, Index count) { pointwise::Relu::value(L::load(c + j, count)).store(c + j, count); });
    }
  }

 private:
  using L = Lanes<T>;
  static constexpr Index kLanes = L::kCount;
  static constexpr Index kLine = 64 / sizeof(Stored);
  static constexpr bool kIsNarrow = !std::is_same_v<T, Stored>;
  static constexpr bool kHasZeros = std::is_same_v<Stored, std::uint8_t>;

  static T* row_of_c(const Product& product, Index i) { return static_cast<T*>(product.c) + i * product.c_row_step; }
  static const T* row_of_a(const Product& product, Index i) {
    return static_cast<const T*>(product.a.data) + i * product.a.row_step;
  }

  // Narrow rows end too soon for the processor's own prefetcher, so each step asks for as many lines of the next few.
  // If no gaps part those, it asks in the order of memory, which is much faster. Unless this is inlined early, GCC
  // takes it for a function with no effect and drops it.
  template <int Streams>
  static SPOOL_INLINE void prefetch_next(const Stored* b, Index step, Index length, Index j) {
    if constexpr (kIsNarrow) {
      const Stored* next = b + Streams * step + (step == length ? j * Streams : j);
#pragma GCC unroll 8
      for (int s = 0; s < Streams; ++s) __builtin_prefetch(next + s * (step == length ? kLine : step));
    }
  }

  // Calls `body(first, count)` for each register of [begin, end), in streams of `length` elements that are `step`
  // apart.
  template <int Streams, class Body>
  static SPOOL_INLINE void walk(const Stored* b, Index step, Index length, Index begin, Index end, const Body& body) {
    Index j = begin;
    for (; j + kLine <= end; j += kLine) {
      prefetch_next<Streams>(b, step, length, j);
#pragma GCC unroll 4
      for (Index part = 0; part < kLine; part += kLanes) body(j + part, kLanes);
    }
    if (j < end) prefetch_next<Streams>(b, step, length, j);
    for (; j + kLanes <= end; j += kLanes) body(j, kLanes);
    if (j < end) body(j, end - j);
  }

  // `at` is the place of the scale for the first column.
  template <int Rows>
  [[gnu::flatten, gnu::noinline]] static void add_some_rows(const Product& product, Index i, Index first,
                                                            const Scales& scales, Index at) {
    const Index step = product.b.row_step;
    const Stored* b = static_cast<const Stored*>(product.b.data) + first * step;
    T* c = row_of_c(product, i);
    L a[Rows];
    for (int r = 0; r < Rows; ++r) a[r] = row_of_a(product, i)[first + r];
    const bool varies = scales.scales && scales.block_columns == 1;
    const float* own_scales = varies ? scales.scales + at : nullptr;
    const Stored* own_zeros = varies && scales.zeros ? static_cast<const Stored*>(scales.zeros) + at : nullptr;
    const L shared_scale = scale_at(scales, at), shared_zero = zero_at(scales, at);
    walk<Rows>(b, step, product.n, 0, product.n, [&](Index j, Index count) {
      const L zero = kHasZeros && own_zeros ? load_widened<T>(own_zeros + j, count) : shared_zero;
      L sum = a[0] * centred(b + j, count, zero);
#pragma GCC unroll 8
      for (int r = 1; r < Rows; ++r) sum = sum + a[r] * centred(b + r * step + j, count, zero);
      if constexpr (kIsNarrow) sum = sum * (own_scales ? L::load(own_scales + j, count) : shared_scale);
      (L::load(c + j, count) + sum).store(c + j, count);
    });
  }

  static void add_rows(const Product& product, const Scales& scales) {
    constexpr int kRows = 8;
    for (Index first = 0; first < product.k;) {
      const Index block = first / scales.block_rows, end = smaller((block + 1) * scales.block_rows, product.k);
      const Index at = block * scales.row_step + scales.first_column / scales.block_columns * scales.column_step;
      const bool is_full = first + kRows <= end;
      for (Index i = 0; i < product.m; ++i)
        (is_full ? add_some_rows<kRows> : add_some_rows<1>)(product, i, first, scales, at);
      first += is_full ? kRows : 1;
    }
  }

  template <int Columns>
  [[gnu::flatten, gnu::noinline]] static void add_some_columns(const Product& product, Index i, Index first,
                                                               const Scales& scales) {
    const Index step = product.b.column_step;
    const Stored* b = static_cast<const Stored*>(product.b.data) + first * step;
    const T* a = row_of_a(product, i);
    const Index scale_step = scales.block_columns == 1 ? scales.column_step : 0;
    Index at = (scales.first_column + first) * scale_step;
    L totals[Columns];
    for (L& total : totals) total = 0;
    for (Index begin = 0; begin < product.k; begin += scales.block_rows, at += scales.row_step) {
      L sums[Columns], zeros[Columns];
      for (int s = 0; s < Columns; ++s) sums[s] = 0, zeros[s] = zero_at(scales, at + s * scale_step);
      walk<Columns>(b, step, product.k, begin, smaller(begin + scales.block_rows, product.k),
                    [&](Index p, Index count) {
                      const L x = L::load(a + p, count);
#pragma GCC unroll 8
                      for (int s = 0; s < Columns; ++s)
                        sums[s] = sums[s] + x * centred(b + s * step + p, count, zeros[s]);
                    });
      for (int s = 0; s < Columns; ++s) totals[s] = totals[s] + sums[s] * scale_at(scales, at + s * scale_step);
    }
    for (int s = 0; s < Columns; ++s) row_of_c(product, i)[first + s] += fold_lanes(totals[s], Summing());
  }

  static void add_columns(const Product& product, const Scales& scales) {
    constexpr int kColumns = 6;
    for (Index first = 0; first < product.n;) {
      const bool is_full = first + kColumns <= product.n;
      for (Index i = 0; i < product.m; ++i)
        (is_full ? add_some_columns<kColumns> : add_some_columns<1>)(product, i, first, scales);
      first += is_full ? kColumns : 1;
    }
  }

  static SPOOL_INLINE L centred(const Stored* b, Index count, L zero) {
    return kHasZeros ? load_widened<T>(b, count) - zero : load_widened<T>(b, count);
  }
  static SPOOL_INLINE T scale_at(const Scales& scales, Index at) {
    return kIsNarrow && scales.scales ? scales.scales[at] : 1;
  }
  static SPOOL_INLINE T zero_at(const Scales& scales, Index at) {
    return kHasZeros && scales.zeros ? static_cast<const std::uint8_t*>(scales.zeros)[at] : 0;
  }
};

}  // namespace spool::detail::SPOOL_ISA
