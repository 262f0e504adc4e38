// What AArch64 does in one instruction, and vector extensions have no way to say. V is a register of floats or doubles.
#pragma once

#include <arm_neon.h>

namespace spool::detail::SPOOL_ISA::neon {

#define SPOOL_NEON_FUNCTION(name, intrinsic)                             \
  template <class V, class... Others>                                    \
  [[gnu::always_inline]] inline V name(V x, Others... others) {          \
    if constexpr (sizeof(x[0]) == 4)                                     \
      return V(intrinsic##_f32(float32x4_t(x), float32x4_t(others)...)); \
    else                                                                 \
      return V(intrinsic##_f64(float64x2_t(x), float64x2_t(others)...)); \
  }

SPOOL_NEON_FUNCTION(abs, vabsq)
SPOOL_NEON_FUNCTION(sqrt, vsqrtq)
SPOOL_NEON_FUNCTION(round, vrndnq)
SPOOL_NEON_FUNCTION(floor, vrndmq)
// NaN wins in these two. They put -0 below 0, so they cannot serve the operators Min and Max.
SPOOL_NEON_FUNCTION(min, vminq)
SPOOL_NEON_FUNCTION(max, vmaxq)

#undef SPOOL_NEON_FUNCTION

// GCC takes a memcpy of 16 bytes for an integer, and may route it through the general registers and the stack.
[[gnu::always_inline]] inline float32x4_t load(const float* source) { return vld1q_f32(source); }
[[gnu::always_inline]] inline float64x2_t load(const double* source) { return vld1q_f64(source); }
[[gnu::always_inline]] inline void store(float* target, float32x4_t x) { vst1q_f32(target, x); }
[[gnu::always_inline]] inline void store(double* target, float64x2_t x) { vst1q_f64(target, x); }

/// sum + factor · x, with the factor read from a lane. Given the intrinsic, GCC broadcasts a factor that is used twice.
template <class V, class T>
[[gnu::always_inline]] inline V add_scaled(V sum, T factor, V x) {
  if constexpr (sizeof(T) == 4)
    asm("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum) : "w"(x), "w"(factor));
  else
    asm("fmla %0.2d, %1.2d, %2.d[0]" : "+w"(sum) : "w"(x), "w"(factor));
  return sum;
}

}  // namespace spool::detail::SPOOL_ISA::neon
