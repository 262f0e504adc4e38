#include "cpu/folds.hpp"

#include <algorithm>

#include "cpu/dispatch.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {
namespace {

template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, std::int64_t>;

template <class T, Fold How>
void plain_fold(const void* block, std::int64_t rows, std::int64_t columns, void* totals, std::int64_t row_step,
                std::int64_t column_step) {
  const T* next = static_cast<const T*>(block);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      Total<T>& total = static_cast<Total<T>*>(totals)[row * row_step + column * column_step];
      const Total<T> value = *next++;
      total = How == Fold::sum       ? wrapping_add(total, value)
              : How == Fold::product ? wrapping_multiply(total, value)
              : How == Fold::max     ? std::max(total, value)
                                     : std::min(total, value);
    }
  }
}

}  // namespace

FoldLoop fold_loop(Fold fold, DType dtype) {
  return visit(dtype, [&]<class T>(T) -> FoldLoop {
    if (fold == Fold::product) return plain_fold<T, Fold::product>;
    if constexpr (std::is_floating_point_v<T>) {
      const ElementKernels& tuned = element_kernels(dtype);
      return fold == Fold::sum ? tuned.sum : fold == Fold::max ? tuned.max : tuned.min;
    } else {
      return fold == Fold::sum   ? plain_fold<T, Fold::sum>
             : fold == Fold::max ? plain_fold<T, Fold::max>
                                 : plain_fold<T, Fold::min>;
    }
  });
}

void clear_totals(Fold fold, DType dtype, void* totals, std::int64_t count) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr double kIdentities[] = {0, 1, -kInfinity, kInfinity};
  const double identity = kIdentities[static_cast<int>(fold)];
  if (is_float(dtype)) {
    std::fill_n(static_cast<double*>(totals), count, identity);
  } else {
    std::fill_n(static_cast<std::int64_t*>(totals), count, convert<std::int64_t>(identity));
  }
}

void narrow_totals(DType dtype, const void* totals, void* output, std::int64_t count) {
  visit(dtype, [&]<class T>(T) {
    const auto* wide = static_cast<const Total<T>*>(totals);
    std::transform(wide, wide + count, static_cast<T*>(output), convert<T, Total<T>>);
  });
}

}  // namespace spool::detail
