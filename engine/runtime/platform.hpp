// What the engine asks of the operating system and the processor.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdio>

namespace spool::detail {

#ifdef __SANITIZE_ADDRESS__
inline constexpr bool kAddressSanitizer = true;
#elif defined(__has_feature)
inline constexpr bool kAddressSanitizer = __has_feature(address_sanitizer);
#else
inline constexpr bool kAddressSanitizer = false;
#endif

/// Asks for huge pages under a large buffer, where the system has them: they spare page faults and TLB misses.
void advise_huge_pages(void* buffer, std::size_t bytes);

/// Has `handler` called in the child of every later fork.
void after_fork_in_child(void (*handler)());

/// Call it before starting threads that are joined by a static destructor.
void prepare_for_workers();

/// As std::atomic's wait(0) and notify_all(), but still usable in a static destructor. The sleep may end early.
void sleep_while_zero(std::atomic<int>& word);
void wake_all(std::atomic<int>& word);

/// The width of the terminal that `stream` writes to, or 0 if it writes to anything else.
int terminal_columns(std::FILE* stream);

/// log|Γ(x)|, from any thread. POSIX's std::lgamma writes the sign to a global.
double reentrant_lgamma(double x);

/// Tells the core that this thread is spinning.
inline void spin_pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace spool::detail
