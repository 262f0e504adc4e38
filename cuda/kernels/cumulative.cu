// Operators that carry a value along an axis.
#include "kernels/cumulative.hpp"

namespace spool::detail::cuda {
namespace {

// From a step along a line, in the direction of travel, to an offset.
struct Line {
  __device__ Line(const LineArguments& p, std::int64_t line)
      : first((line / p.inner * p.length + (p.reverse ? p.length - 1 : 0)) * p.inner + line % p.inner),
        step(p.reverse ? -p.inner : p.inner) {}

  __device__ std::int64_t operator[](std::int64_t k) const { return first + k * step; }

  std::int64_t first, step;
};

template <class T>
__device__ void running_sum(const CumSumArguments& p) {
  using Total = TotalOf<T>;
  if (is_stopped(p)) return;
  const T* x = static_cast<const T*>(p.input);
  auto* totals = static_cast<Total*>(p.totals);
  for (std::int64_t i = thread_index(); i < p.pieces * p.lines; i += thread_count()) {
    const Line line(p, i % p.lines);
    const std::int64_t begin = i / p.lines * p.piece_length;
    const std::int64_t end = begin + p.piece_length < p.length ? begin + p.piece_length : p.length;
    Total total = 0;
    if (!p.output) {
      for (std::int64_t k = begin; k < end; ++k) total = wrapping_add<Total>(total, x[line[k]]);
      totals[i] = total;
      continue;
    }
    for (std::int64_t earlier = i % p.lines; earlier < i; earlier += p.lines)
      total = wrapping_add(total, totals[earlier]);
    for (std::int64_t k = begin; k < end; ++k) {
      const Total before = total;
      total = wrapping_add<Total>(total, x[line[k]]);
      static_cast<T*>(p.output)[line[k]] = static_cast<T>(p.exclusive ? before : total);
    }
  }
}

// One thread takes a whole line. A parallel scan would multiply the coefficients of a piece together, which can
// overflow and give NaN where the sequential recurrence does not.
template <class T>
__device__ void recurrence(const RecurrenceArguments& p) {
  if (is_stopped(p)) return;
  const T *a = static_cast<const T*>(p.factors), *b = static_cast<const T*>(p.addends);
  for (std::int64_t i = thread_index(); i < p.lines; i += thread_count()) {
    const Line line(p, i);
    double y = p.initial;
    for (std::int64_t k = 0; k < p.length; ++k) {
      static_cast<T*>(p.output)[line[k]] = static_cast<T>(y);
      // With an initial value of zero this is a gradient, in which a zero cotangent must stay zero even against an
      // infinity.
      y = (p.initial == 0 && y == 0 ? 0 : a[line[k]] * y) + b[line[k]];
    }
  }
}

}  // namespace

SPOOL_NUMERIC_KERNELS(running_sum, CumSumArguments)
SPOOL_FLOAT_KERNELS(recurrence, RecurrenceArguments)

}  // namespace spool::detail::cuda
