/* What spool asks of GCC and Clang beyond the standard, apart from the vector code in ops/cpu/simd/ and the spin in
 * engine/runtime/platform.hpp, and from a Dual's lanes in spool/detail/short_vectors.hpp. It is valid C and C++. */
#pragma once

/* The library is built with hidden visibility. It exports what a public header declares between these two, which go
 * after the header's includes. */
#define SPOOL_API_BEGIN _Pragma("GCC visibility push(default)")
#define SPOOL_API_END _Pragma("GCC visibility pop")

#define SPOOL_ALWAYS_INLINE [[gnu::always_inline]]
#define SPOOL_NOINLINE [[gnu::noinline]]
#define SPOOL_COLD [[gnu::cold, gnu::noinline]]

/* Marks a function that the library's GPU kernels call too. There nvcc refuses a call of any that lacks the mark. */
#if defined(__CUDACC__) && defined(SPOOL_DEVICE_CODE)
#define SPOOL_GPU __device__
#else
#define SPOOL_GPU
#endif

/* As default arguments, these give the place of the call. */
#define SPOOL_CALLER_FILE __builtin_FILE()
#define SPOOL_CALLER_LINE __builtin_LINE()

/* Each stores the result modulo 2^n, and returns whether it overflowed. */
#define SPOOL_MUL_OVERFLOWS(a, b, result) __builtin_mul_overflow(a, b, result)
#define SPOOL_SUB_OVERFLOWS(a, b, result) __builtin_sub_overflow(a, b, result)

#define SPOOL_PREFETCH(address) __builtin_prefetch(address)

/* For x86 only. It also works before the program's constructors have run. */
#define SPOOL_CPU_SUPPORTS(feature) (__builtin_cpu_init(), __builtin_cpu_supports(feature))
