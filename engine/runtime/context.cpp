#include "runtime/context.hpp"

namespace spool::detail {

constinit thread_local Context context{};

std::uint32_t this_thread() {
  static constinit std::atomic<std::uint32_t> next{0};
  while (context.thread <= kUnknownThread) context.thread = next.fetch_add(1, std::memory_order_relaxed);
  return context.thread;
}

}  // namespace spool::detail
