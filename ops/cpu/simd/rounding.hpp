#pragma once

#include "cpu/simd/lanes.hpp"

#if !defined(__SSE2__) && !defined(SPOOL_NEON)
#include <cfenv>
#endif

namespace spool::detail::SPOOL_ISA {

/// Rounds to nearest while it lives, whatever mode the caller has set. math.hpp needs that, because it finds whole
/// numbers by adding a large constant. In the default mode this costs one read of the control register.
class RoundToNearest {
 public:
  SPOOL_INLINE RoundToNearest() : mode_(read() & kModeBits) {
    if (mode_ != kNearest) [[unlikely]]
      set(kNearest);
  }
  RoundToNearest(const RoundToNearest&) = delete;
  RoundToNearest& operator=(const RoundToNearest&) = delete;
  SPOOL_INLINE ~RoundToNearest() {
    if (mode_ != kNearest) [[unlikely]]
      set(mode_);
  }

 private:
  // The clobbers keep the loop's loads and stores, and so its arithmetic, between the two writes.
#ifdef __SSE2__
  using Control = std::uint32_t;
  static constexpr Control kModeBits = 3U << 13, kNearest = 0;
  static SPOOL_INLINE Control read() { return _mm_getcsr(); }
  static SPOOL_INLINE void write(Control control) { asm volatile("ldmxcsr %0" : : "m"(control) : "memory"); }
#elif defined(SPOOL_NEON)
  using Control = std::uint64_t;
  static constexpr Control kModeBits = 3U << 22, kNearest = 0;
  static SPOOL_INLINE Control read() {
    Control control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    return control;
  }
  static SPOOL_INLINE void write(Control control) { asm volatile("msr fpcr, %0" : : "r"(control) : "memory"); }
#else
  using Control = int;
  static constexpr Control kModeBits = ~0, kNearest = FE_TONEAREST;
  static SPOOL_INLINE Control read() { return std::fegetround(); }
  static SPOOL_INLINE void write(Control control) { std::fesetround(control); }
#endif

  static SPOOL_INLINE void set(Control mode) { write((read() & ~kModeBits) | mode); }

  Control mode_;
};

}  // namespace spool::detail::SPOOL_ISA
