// What the engine asks of the operating system and the processor.
#pragma once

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

/// The width of the terminal that `stream` writes to, or 0 if it writes to anything else.
int terminal_columns(std::FILE* stream);

/// Tells the core that this thread is spinning.
inline void spin_pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace spool::detail
