#include "runtime/platform.hpp"

#include <pthread.h>

#include <algorithm>
#include <memory>
#include <spool/threads.hpp>
#include <thread>

#ifdef __linux__
#include <sched.h>
#include <sys/mman.h>
#endif

namespace spool {

int available_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

void detail::after_fork_in_child(void (*handler)()) {
  if (pthread_atfork(nullptr, nullptr, handler) != 0) throw std::bad_alloc();
}

void detail::advise_huge_pages([[maybe_unused]] void* buffer, [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  if (std::align(kHugePage, kHugePage, buffer, bytes)) madvise(buffer, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

}  // namespace spool
