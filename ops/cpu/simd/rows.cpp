// Kernels that make a few passes over each row while it is in the first-level cache.
#include "cpu/kernel_table.hpp"
#include "cpu/row_range.hpp"
#include "cpu/simd/fold.hpp"
#include "cpu/simd/rounding.hpp"

namespace spool::detail::SPOOL_ISA {
namespace {

template <class T>
struct RowLoops {
  using L = Lanes<T>;

  static const T* x_of(const Rows& rows, Index row) { return static_cast<const T*>(rows.x) + row * rows.length; }
  static const T* dy_of(const Rows& rows, Index row) { return static_cast<const T*>(rows.dy) + row * rows.length; }
  static T* out_of(const Rows& rows, Index row) { return static_cast<T*>(rows.out) + row * rows.length; }

  template <class Term>
  static void write(T* out, Index length, Term term) {
    for_each_register<T>(length, [&](Index i, Index count) { term(i, count).store(out + i, count); });
  }

  // Each stage finishes a band of rows before the next begins, so that short rows overlap in the processor.
  template <class... Stages>
  static void in_stages(const Rows& rows, Stages... stages) {
    const RoundToNearest rounding;
    constexpr Index kMaxRows = 16;
    const Index band = rows.length > 256 ? 1 : kMaxRows;
    double carried[kMaxRows][2];
    for (Index first = 0; first < rows.count; first += band) {
      const Index end = smaller(first + band, rows.count);
      const auto run = [&](auto stage) {
        for (Index row = first; row < end; ++row) stage(row, carried[row - first][0], carried[row - first][1]);
      };
      (run(stages), ...);
    }
  }

  static auto find_peak(const Rows& rows) {
    return [&](Index row, double& peak, double&) { peak = fold_row<Peaking>(x_of(rows, row), rows.length); };
  }

  template <bool Keep>
  static auto sum_exponentials(const Rows& rows) {
    return [&](Index row, const double& peak, double& total) {
      const T* x = x_of(rows, row);
      T* out = Keep ? out_of(rows, row) : nullptr;
      const L shift = peak;
      total = fold_row<T, Summing>(rows.length, [&](Index i, Index count) {
        const L term = exp(L::load(x + i, count) - shift);
        if (Keep) term.store(out + i, count);
        return term;
      });
    };
  }

  [[gnu::flatten]] static void softmax(const Rows& rows) {
    in_stages(rows, find_peak(rows), sum_exponentials<true>(rows), [&](Index row, double, double total) {
      T* out = out_of(rows, row);
      const L scale = 1 / static_cast<T>(total);
      write(out, rows.length, [&](Index i, Index count) { return L::load(out + i, count) * scale; });
    });
  }

  // The largest element contributes exactly 1, so a total near 1 has lost the digits of the other terms. They are then
  // summed again without it.
  static T log_of_total(const Rows& rows, Index row, double peak, double total) {
    if (!(total < 1.001)) return sizeof(T) == 4 ? __builtin_logf(static_cast<float>(total)) : __builtin_log(total);
    const T* x = x_of(rows, row);
    const L shift = peak;
    const double rest = fold_row<T, Summing>(rows.length, [&](Index i, Index count) {
      const L gap = L::load(x + i, count) - shift;
      return where(gap == L(0), L(0), exp(gap));
    });
    return sizeof(T) == 4 ? rest * (1 - rest * (0.5 - rest * (1.0 / 3))) : __builtin_log1p(rest);
  }

  [[gnu::flatten]] static void log_softmax(const Rows& rows) {
    in_stages(rows, find_peak(rows), sum_exponentials<false>(rows), [&](Index row, double peak, double total) {
      const T* x = x_of(rows, row);
      const L shift = peak;
      const L log_total = log_of_total(rows, row, peak, total);
      write(out_of(rows, row), rows.length,
            [&](Index i, Index count) { return (L::load(x + i, count) - shift) - log_total; });
    });
  }

  [[gnu::flatten]] static void softmax_gradient(const Rows& rows) {
    const auto weigh = [&](Index row, double& weighted, double&) {
      const T *y = x_of(rows, row), *dy = dy_of(rows, row);
      weighted = fold_row<T, Summing>(
          rows.length, [&](Index i, Index count) { return chain_mul(L::load(dy + i, count), L::load(y + i, count)); });
    };
    in_stages(rows, weigh, [&](Index row, double weighted, double) {
      const T *y = x_of(rows, row), *dy = dy_of(rows, row);
      const L shift = weighted;
      write(out_of(rows, row), rows.length,
            [&](Index i, Index count) { return chain_mul(L::load(dy + i, count) - shift, L::load(y + i, count)); });
    });
  }

  [[gnu::flatten]] static void cross_entropy(const Rows& rows, const std::int64_t* labels) {
    in_stages(rows, find_peak(rows), sum_exponentials<false>(rows), [&](Index row, double peak, double total) {
      static_cast<T*>(rows.out)[row] =
          log_of_total(rows, row, peak, total) - (x_of(rows, row)[labels[row]] - static_cast<T>(peak));
    });
  }

  [[gnu::flatten]] static void cross_entropy_gradient(const Rows& rows, const std::int64_t* labels) {
    in_stages(rows, find_peak(rows), sum_exponentials<true>(rows), [&](Index row, double, double total) {
      T* out = out_of(rows, row);
      const T dy = static_cast<const T*>(rows.dy)[row];
      const T inverse = 1 / static_cast<T>(total);
      const T labelled = dy == 0 ? 0 : dy * (out[labels[row]] * inverse - 1);
      write(out, rows.length,
            [&](Index i, Index count) { return chain_mul(L(dy), L::load(out + i, count) * inverse); });
      out[labels[row]] = labelled;
    });
  }

  static auto find_mean(const Rows& rows) {
    return [&](Index row, double& mean, double&) {
      mean = fold_row<Summing>(x_of(rows, row), rows.length) / static_cast<double>(rows.length);
    };
  }

  // The scale is 0 for a row that is not ordinary.
  static auto find_scale(const Rows& rows) {
    return [&](Index row, const double& mean, double& scale) {
      const T* x = x_of(rows, row);
      const L centre = mean;
      const double squares = fold_row<T, Summing>(rows.length, [&](Index i, Index count) {
        const L deviation = L::load(x + i, count) - centre;
        return deviation * deviation;
      });
      const double padded = squares / static_cast<double>(rows.length) + rows.epsilon;
      scale = is_ordinary_row<T>(mean, padded) ? 1 / __builtin_sqrt(padded) : 0;
    };
  }

  // Works in a unit in which no square leaves the range, and subtracts the mean a second time to remove its error.
  template <class Finish>
  [[gnu::flatten, gnu::noinline]] static void standardize_carefully(const Rows& rows, Index row, Finish finish) {
    const T* x = x_of(rows, row);
    const auto mean_of = [&](auto term) {
      return fold_row<T, Summing>(rows.length, term) / static_cast<double>(rows.length);
    };
    const double unit =
        row_unit<T>(fold_row<T, Peaking>(rows.length, [&](Index i, Index count) { return abs(L::load(x + i, count)); }),
                    rows.epsilon);
    const auto scaled = [&](Index i, Index count) { return L::load(x + i, count) * unit; };
    const L mean = mean_of(scaled);
    const L residual = mean_of([&](Index i, Index count) { return scaled(i, count) - mean; });
    const auto deviation = [&](Index i, Index count) { return (scaled(i, count) - mean) - residual; };
    const double variance = mean_of([&](Index i, Index count) { return deviation(i, count) * deviation(i, count); });
    // A constant row has only epsilon to divide by, which a small unit could make zero.
    const double own = variance == 0 && unit < 1 ? 1 : unit;
    const double scale = 1 / __builtin_sqrt(variance + rows.epsilon * own * own);
    finish(
        row, [&](Index i, Index count) { return deviation(i, count) * scale; }, scale * own);
  }

  // Calls `finish(row, y, scale)`, where y gives the standardised elements and scale is 1 / √(variance + epsilon).
  template <class Finish>
  static void standardize_each(const Rows& rows, Finish finish) {
    in_stages(rows, find_mean(rows), find_scale(rows), [&](Index row, double mean, double scale) {
      if (scale == 0) [[unlikely]]
        return standardize_carefully(rows, row, finish);
      finish(
          row,
          [x = x_of(rows, row), centre = L(mean), factor = L(scale)](Index i, Index count) {
            return (L::load(x + i, count) - centre) * factor;
          },
          scale);
    });
  }

  [[gnu::flatten]] static void standardize(const Rows& rows) {
    standardize_each(rows, [&](Index row, auto y, double) { write(out_of(rows, row), rows.length, y); });
  }

  [[gnu::flatten]] static void standardize_gradient(const Rows& rows) {
    standardize_each(rows, [&](Index row, auto y, double scale) {
      const T* dy = dy_of(rows, row);
      const double share = 1 / static_cast<double>(rows.length);
      const L mean_dy = share * fold_row<Summing>(dy, rows.length);
      const L mean_dy_y = share * fold_row<T, Summing>(rows.length, [&](Index i, Index count) {
                            return chain_mul(L::load(dy + i, count), y(i, count));
                          });
      write(out_of(rows, row), rows.length, [&](Index i, Index count) {
        return chain_mul(L::load(dy + i, count) - mean_dy - chain_mul(mean_dy_y, y(i, count)), L(scale));
      });
    });
  }

  static void fill(RowKernels& kernels) {
    kernels.softmax = softmax;
    kernels.log_softmax = log_softmax;
    kernels.softmax_gradient = softmax_gradient;
    kernels.standardize = standardize;
    kernels.standardize_gradient = standardize_gradient;
    kernels.cross_entropy = cross_entropy;
    kernels.cross_entropy_gradient = cross_entropy_gradient;
  }
};

}  // namespace

template <>
void fill(ByFloatType<RowKernels>& table) {
  RowLoops<float>::fill(table.float32);
  RowLoops<double>::fill(table.float64);
}

}  // namespace spool::detail::SPOOL_ISA
