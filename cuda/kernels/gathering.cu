// Reading and writing by index. Updates that meet in one element are applied by one thread, in the CPU's order.
#include "kernels/gathering.hpp"
#include "kernels/long_sum.hpp"

namespace spool::detail::cuda {
namespace {

// The position that an index names. For one that is out of range, this reports it and gives the axis's length.
__device__ std::int64_t chosen_position(const IndexArguments& p, std::int64_t at) {
  const std::int64_t index =
      p.narrow ? static_cast<const std::int32_t*>(p.indices)[at] : static_cast<const std::int64_t*>(p.indices)[at];
  if (index >= p.lowest && index < p.length) return index < 0 ? index + p.length : index;
  report(p, p.out_of_range, index, p.length);
  return p.length;
}

template <class T>
__device__ void gather_elements(const GatherArguments& p) {
  if (is_stopped(p)) return;
  for (std::int64_t i = thread_index(); i < p.walk.count; i += thread_count()) {
    const auto at = p.walk.at(i);
    const std::int64_t chosen = chosen_position(p, at.of[0]);
    static_cast<T*>(p.out)[i] = chosen < p.length ? static_cast<const T*>(p.data)[at.of[1] + chosen * p.step] : T{};
  }
}

template <class T>
__device__ void scatter_lines(const ScatterArguments& p) {
  if (is_stopped(p)) return;
  for (std::int64_t line = thread_index(); line < p.walk.count; line += thread_count()) {
    const auto at = p.walk.at(line);
    for (std::int64_t i = 0; i < p.line_length; ++i) {
      const std::int64_t chosen = chosen_position(p, at.of[0] + i * p.index_step);
      if (chosen == p.length) continue;
      const T update = static_cast<const T*>(p.updates)[at.of[1] + i * p.update_step];
      T& target = static_cast<T*>(p.out)[at.of[2] + chosen * p.step];
      target = p.adds ? wrapping_add(target, update) : update;
    }
  }
}

// Among threads with equal indices, the last one writes if updates replace, and the first one sums them all if they
// add.
template <class T>
__device__ void scatter_sorted(const ScatterArguments& p) {
  if (is_stopped(p)) return;
  for (std::int64_t i = thread_index(); i < p.walk.count; i += thread_count()) {
    const auto at = p.walk.at(i);
    const SortEntry* line = p.sorted + at.of[0];
    const std::int64_t slot = at.of[3], rival = p.adds ? slot - 1 : slot + 1;
    const std::uint64_t key = line[slot].key;
    const auto chosen = static_cast<std::int64_t>(key);
    if (chosen == p.length || (rival >= 0 && rival < p.line_length && line[rival].key == key)) continue;
    T& target = static_cast<T*>(p.out)[at.of[2] + chosen * p.step];
    LongSum<T> sum(p.adds ? target : T());
    for (std::int64_t j = slot; j < p.line_length && line[j].key == key; ++j) {
      const T update = static_cast<const T*>(p.updates)[at.of[1] + line[j].position * p.update_step];
      if (p.adds) {
        sum.add(update);
      } else {
        sum = LongSum<T>(update);
      }
    }
    target = sum.total();
  }
}

}  // namespace

SPOOL_ANY_TYPE_KERNELS(gather_elements, GatherArguments)
SPOOL_ANY_TYPE_KERNELS(scatter_lines, ScatterArguments)
SPOOL_ANY_TYPE_KERNELS(scatter_sorted, ScatterArguments)

SPOOL_KERNEL(scatter_keys, ScatterKeysArguments) {
  if (is_stopped(p)) return;
  for (std::int64_t i = thread_index(); i < p.walk.count; i += thread_count())
    p.entries[i] = {static_cast<std::uint64_t>(chosen_position(p, p.walk.at(i).of[0])), i % p.line_length};
}

}  // namespace spool::detail::cuda
