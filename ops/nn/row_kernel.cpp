#include "nn/row_kernel.hpp"

#include "cpu/dispatch.hpp"
#include "runtime/parallel.hpp"

namespace spool::detail {

Kernel bind_rows(const Call& call, RowLoop RowKernels::*loop, double epsilon) {
  const std::int64_t length = call.shape().back();
  const std::int64_t count = product(call.shape()) / length;
  return {[=, run = row_kernels(call.dtype()).*loop, tasks = task_count(4 * count * length, count),
           last = call.size() - 1,
           row_bytes = length * static_cast<std::int64_t>(size_of(call.dtype()))](const Buffers& buffers) {
    parallel_for(tasks, [&](int task) {
      const Share mine = share(count, tasks, task);
      const std::int64_t skipped = mine.begin * row_bytes;
      run({mine.end - mine.begin, length, buffers.in<std::byte>(last) + skipped, buffers.in<std::byte>(0) + skipped,
           buffers.out<std::byte>() + skipped, epsilon});
    });
    return Fault();
  }};
}

Types infer_rows(const Call& call) {
  const Shape& last = call.shape(call.size() - 1);
  call.require(!last.empty(), "a scalar has no axis to work along");
  call.require(may_equal(call.shape(), last), "shapes {} and {} differ", call.shape(), last);
  return {call.type(call.size() - 1)};
}

}  // namespace spool::detail
