// Reductions over any axes, and the positions of extremes. There are no atomics, so results repeat exactly.
#include <spool/detail/pointwise/definitions.hpp>
#include <spool/detail/pointwise/scalar.hpp>

#include "kernels/reduction.hpp"

namespace spool::detail::cuda {
namespace {

// A reducer converts a term to a Total, combines two Totals commutatively, and converts the final Total to the result.
template <class T, class Definition>
struct Folder {
  using Total = TotalOf<T>;
  Total identity;

  __device__ Total start(T term, std::int64_t) const { return term; }
  __device__ Total operator()(Total a, Total b) const { return of<Definition>(Scalar<Total>(a), b).v; }
  __device__ T finish(Total total) const { return static_cast<T>(total); }
};

template <class T>
struct Candidate {
  T value;
  /// Negative for none.
  std::int64_t index;

  __device__ friend Candidate from_partner(Candidate own, int distance) {
    const T value = cuda::from_partner(own.value, distance);
    return {value, cuda::from_partner(own.index, distance)};
  }
};

template <class T>
struct ExtremeFinder {
  using Total = Candidate<T>;
  bool largest, last_tie_wins;
  Total identity{0, -1};

  __device__ Total start(T term, std::int64_t index) const { return {term, index}; }
  __device__ Total operator()(Total a, Total b) const { return beats(a, b) ? a : b; }
  __device__ std::int64_t finish(Total total) const { return total.index; }

  __device__ bool beats(Total a, Total b) const {
    if (a.index < 0 || b.index < 0) return b.index < 0;
    if (b.value != b.value) return a.value != a.value && a.index < b.index;
    if (a.value == b.value) return (a.index > b.index) == last_tie_wins;
    return a.value != a.value || (a.value > b.value) == largest;
  }
};

// Folds this thread's share of one result's terms, which `load(offset, index)` reads.
template <class Reducer, class Load>
__device__ auto fold_share(const ReductionArguments& p, const Reducer& reducer, int lane, Load load) {
  const std::int64_t first = std::int64_t{blockIdx.y} * p.teams.lanes + lane;
  const std::int64_t step = std::int64_t{gridDim.y} * p.teams.lanes;
  auto total = reducer.identity;
  std::int64_t k = first;
  if (p.terms.rank == 1) {
    // The common case keeps four loads in flight.
    const auto term = [&](int ahead) {
      return load((k + ahead * step) * p.terms.axes[0].strides[0], k + ahead * step);
    };
    for (; k + 3 * step < p.terms.count; k += 4 * step)
      total = reducer(total, reducer(reducer(term(0), term(1)), reducer(term(2), term(3))));
  }
  for (; k < p.terms.count; k += step) total = reducer(total, load(p.terms.at(k).of[0], k));
  return total;
}

template <class T, class Reducer>
__device__ void reduce_with(const ReductionArguments& p, const Reducer& reducer) {
  using Total = typename Reducer::Total;
  static_assert(sizeof(Total) <= kPartialBytes);
  if (is_stopped(p)) return;
  const Member member(p.teams);
  member.for_each_result(p.results.count, [&](std::int64_t result) {
    const bool exists = result < p.results.count;
    Total total = reducer.identity;
    if (exists) {
      const std::int64_t first = p.results.at(result).of[0];
      total = fold_share(p, reducer, member.lane(), [&](std::int64_t offset, std::int64_t index) {
        return p.reads_partials ? static_cast<const Total*>(p.input)[first + offset]
                                : reducer.start(static_cast<const T*>(p.input)[first + offset], index);
      });
    }
    total = member.fold(total, reducer);
    if (!exists || member.lane() != 0) return;
    if (gridDim.y > 1) {
      static_cast<Total*>(p.output)[result * gridDim.y + blockIdx.y] = total;
    } else {
      static_cast<decltype(reducer.finish(total))*>(p.output)[result] = reducer.finish(total);
    }
  });
}

template <class T>
__device__ void fold_terms(const ReductionArguments& p) {
  constexpr double kBeyondAll = std::numeric_limits<double>::infinity();
  constexpr auto kLowest = convert<TotalOf<T>>(-kBeyondAll), kHighest = convert<TotalOf<T>>(kBeyondAll);
  switch (p.fold) {
    case Fold::sum: return reduce_with<T>(p, Folder<T, pointwise::Add>{0});
    case Fold::product: return reduce_with<T>(p, Folder<T, pointwise::Mul>{1});
    case Fold::max: return reduce_with<T>(p, Folder<T, pointwise::Max>{kLowest});
    case Fold::min: return reduce_with<T>(p, Folder<T, pointwise::Min>{kHighest});
  }
}

template <class T>
__device__ void find_extreme(const ReductionArguments& p) {
  reduce_with<T>(p, ExtremeFinder<T>{p.fold == Fold::max, p.last_tie_wins});
}

}  // namespace

SPOOL_ANY_TYPE_KERNELS(fold_terms, ReductionArguments)
SPOOL_NUMERIC_KERNELS(find_extreme, ReductionArguments)

}  // namespace spool::detail::cuda
