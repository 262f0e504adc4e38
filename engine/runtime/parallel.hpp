// Splitting a kernel over the thread pool.
//
// A kernel fixes its number of tasks when it is bound, and each task's share depends on nothing else. So results
// repeat bit for bit whichever threads run the tasks, and a caller that finds the pool busy runs them itself.
#pragma once

#include <cstdint>

namespace spool::detail {

/// How many tasks to split some work into. `cost` is roughly its number of vectorised element operations, and `pieces`
/// is the most parts that it can be divided into. Small work gets one task, and so does not use the pool.
int task_count(std::int64_t cost, std::int64_t pieces);

void run_tasks(int tasks, void (*run)(const void* body, int task) noexcept, const void* body) noexcept;

/// Calls `body(task)` for each task, and neither allocates nor locks. `body` must not throw.
template <class Body>
void parallel_for(int tasks, const Body& body) {
  if (tasks == 1) return body(0);
  run_tasks(
      tasks, [](const void* erased, int task) noexcept { (*static_cast<const Body*>(erased))(task); }, &body);
}

struct Share {
  std::int64_t begin;
  std::int64_t end;
};

/// A task's part of [0, count), cut at multiples of `step`.
inline Share share(std::int64_t count, int tasks, int task, std::int64_t step = 1) {
  if (tasks == 1) return {0, count};
  const std::int64_t steps = (count + step - 1) / step;
  const auto cut = [&](int i) { return i == tasks ? count : steps * i / tasks * step; };
  return {cut(task), cut(task + 1)};
}

}  // namespace spool::detail
