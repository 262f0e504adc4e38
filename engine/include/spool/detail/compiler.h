/* What spool asks of a compiler beyond the standard. The library is built by GCC or Clang, and its vector code in
 * ops/cpu/simd/ uses more of their extensions. The public headers use only what is here, which MSVC has too. This file
 * is valid C and C++. */
#pragma once

#ifdef __GNUC__

/* The library is built with hidden visibility. It exports what a public header declares between these two, which go
 * after the header's includes. */
#define SPOOL_API_BEGIN _Pragma("GCC visibility push(default)")
#define SPOOL_API_END _Pragma("GCC visibility pop")

#define SPOOL_ALWAYS_INLINE [[gnu::always_inline]]
#define SPOOL_NOINLINE [[gnu::noinline]]
#define SPOOL_COLD [[gnu::cold, gnu::noinline]]
#define SPOOL_CONSTANT_RESULT [[gnu::const]]
#define SPOOL_UNROLL _Pragma("GCC unroll 16")

#define SPOOL_ALLOW_DEPRECATED_BEGIN \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wdeprecated-declarations\"")
#define SPOOL_ALLOW_DEPRECATED_END _Pragma("GCC diagnostic pop")

/* The size of the widest vector to use, and the attribute that makes a type one. On Windows, GCC does not align the
 * stack for a wider one that it spills. */
#if defined(__AVX__) && !defined(_WIN32)
#define SPOOL_VECTOR_BYTES 32
#else
#define SPOOL_VECTOR_BYTES 16
#endif
#define SPOOL_VECTOR_OF(bytes) [[gnu::vector_size(bytes)]]

/* The rest of this branch is for the library's own sources. The first two store the result modulo 2^n, and return
 * whether it overflowed. */
#define SPOOL_MUL_OVERFLOWS(a, b, result) __builtin_mul_overflow(a, b, result)
#define SPOOL_SUB_OVERFLOWS(a, b, result) __builtin_sub_overflow(a, b, result)
#define SPOOL_PREFETCH(address) __builtin_prefetch(address)
/* For x86 only. It also works before the program's constructors have run. */
#define SPOOL_CPU_SUPPORTS(feature) (__builtin_cpu_init(), __builtin_cpu_supports(feature))

#else

#define SPOOL_API_BEGIN
#define SPOOL_API_END
#define SPOOL_ALWAYS_INLINE
#define SPOOL_NOINLINE
#define SPOOL_COLD
#define SPOOL_CONSTANT_RESULT
#define SPOOL_UNROLL
#define SPOOL_ALLOW_DEPRECATED_BEGIN
#define SPOOL_ALLOW_DEPRECATED_END
#define SPOOL_VECTOR_BYTES 0
#define SPOOL_VECTOR_OF(bytes)

#endif

/* Marks a function that the library's GPU kernels call too. There nvcc refuses a call of any that lacks the mark. */
#if defined(__CUDACC__) && defined(SPOOL_DEVICE_CODE)
#define SPOOL_GPU __device__
#else
#define SPOOL_GPU
#endif

/* As default arguments, these give the place of the call. */
#define SPOOL_CALLER_FILE __builtin_FILE()
#define SPOOL_CALLER_FUNCTION __builtin_FUNCTION()
#define SPOOL_CALLER_LINE __builtin_LINE()

/* These declare and define `name()`, which gives a thread-local variable of the library's to code in its headers. A DLL
 * cannot export such a variable, so on Windows it takes a call. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be in parentheses */
#ifdef _WIN32
#define SPOOL_DECLARE_THREAD_LOCAL(Type, name) SPOOL_CONSTANT_RESULT Type& name() noexcept
#define SPOOL_DEFINE_THREAD_LOCAL(Type, name)           \
  static constinit thread_local Type name##_variable{}; \
  Type& name() noexcept { return name##_variable; }     \
  static_assert(true)
#else
#define SPOOL_DECLARE_THREAD_LOCAL(Type, name)                                 \
  extern constinit thread_local Type name##_variable;                          \
  SPOOL_ALWAYS_INLINE inline Type& name() noexcept { return name##_variable; } \
  static_assert(true)
#define SPOOL_DEFINE_THREAD_LOCAL(Type, name) \
  constinit thread_local Type name##_variable {}
#endif
/* NOLINTEND(bugprone-macro-parentheses) */
