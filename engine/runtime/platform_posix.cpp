#include <pthread.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <spool/threads.hpp>
#include <string_view>
#include <thread>

#include "runtime/platform.hpp"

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

void detail::prepare_for_workers() {}

void detail::sleep_while_zero(std::atomic<int>& word) { word.wait(0); }

void detail::wake_all(std::atomic<int>& word) { word.notify_all(); }

double detail::reentrant_lgamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

int detail::terminal_columns(std::FILE* stream) {
  constexpr int kDefaultColumns = 80;
  const char* kind = std::getenv("TERM");
  if (isatty(fileno(stream)) == 0 || (kind && std::string_view(kind) == "dumb")) return 0;
  winsize size{};
  return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : kDefaultColumns;
}

}  // namespace spool
