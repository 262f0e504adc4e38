// One SIMD register of floats or doubles, at the width that this translation unit is compiled for.
// What is particular to a compiler or an instruction set is here, but for a few uses of neon.hpp.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#ifdef __SSE2__
#include <immintrin.h>
#elif defined(__AARCH64EL__) && defined(__ARM_NEON)
#define SPOOL_NEON
#include "cpu/simd/neon.hpp"
#endif

#define SPOOL_INLINE inline __attribute__((always_inline))

namespace spool::detail::SPOOL_ISA {

#if defined(__AVX512F__)
inline constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32;
#else
inline constexpr int kVectorBytes = 16;
#endif

#if defined(__AVX512F__) || defined(SPOOL_NEON)
inline constexpr int kVectorRegisters = 32;
#else
inline constexpr int kVectorRegisters = 16;
#endif

using Index = std::int64_t;

/// The standard library's inline functions must not be instantiated here: see cpu/kernel_table.hpp.
constexpr std::int64_t smaller(std::int64_t a, std::int64_t b) { return a < b ? a : b; }

template <class T>
struct Native {
  static constexpr int kCount = kVectorBytes / static_cast<int>(sizeof(T));
  using Integer = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
  using Values [[gnu::vector_size(kVectorBytes)]] = T;
  using Integers [[gnu::vector_size(kVectorBytes)]] = Integer;
  using Bits [[gnu::vector_size(kVectorBytes)]] = std::make_unsigned_t<Integer>;
  using Bytes [[gnu::vector_size(kVectorBytes)]] = std::uint8_t;
  using Flags [[gnu::vector_size(kCount)]] = std::uint8_t;
};

/// A condition for each lane: all ones or all zeros.
template <class T>
struct Mask {
  using Integers = typename Native<T>::Integers;
  static constexpr int kCount = Native<T>::kCount;
  Integers v;

  static SPOOL_INLINE Mask first(std::int64_t count) {
    Integers index{};
    for (int i = 0; i < kCount; ++i) index[i] = i;
    return {index < static_cast<typename Native<T>::Integer>(count)};
  }

  static SPOOL_INLINE Mask load(const bool* source) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    std::int64_t packed = 0;
    __builtin_memcpy(&packed, source, kCount);
    const __m128i flags = _mm_cvtsi64_si128(packed);
    return {Integers(sizeof(T) == 4 ? _mm256_cvtepu8_epi32(flags) : _mm256_cvtepu8_epi64(flags)) > 0};
#elif defined(SPOOL_NEON)
    std::uint32_t packed = 0;
    __builtin_memcpy(&packed, source, kCount);
    return {(own_bytes(0xff) & packed) != 0};
#else
    typename Native<T>::Flags flags;
    __builtin_memcpy(&flags, source, kCount);
    return {__builtin_convertvector(flags, Integers) > 0};
#endif
  }

  SPOOL_INLINE void store(bool* target) const {
#if defined(__AVX2__) && !defined(__AVX512F__)
    // Multiplying copies the sign bits into every byte; each byte then keeps its own.
    const std::uint64_t spread = signs() * 0x0101010101010101U & 0x8040201008040201U;
    const std::uint64_t flags = (spread + 0x7f7f7f7f7f7f7f7fU) >> 7 & 0x0101010101010101U;
#elif defined(SPOOL_NEON)
    const std::uint32_t flags = vaddvq_u32(uint32x4_t(v) & uint32x4_t(own_bytes(1)));
#else
    const auto flags = __builtin_convertvector(v & 1, typename Native<T>::Flags);
#endif
    __builtin_memcpy(target, &flags, kCount);
  }

  SPOOL_INLINE bool any() const {
#if defined(__AVX2__) && !defined(__AVX512F__)
    return signs() != 0;
#elif defined(SPOOL_NEON)
    return vmaxvq_u32(uint32x4_t(v)) != 0;
#else
    typename Native<T>::Integer all = 0;
    for (int i = 0; i < kCount; ++i) all |= v[i];
    return all != 0;
#endif
  }

  friend SPOOL_INLINE Mask operator&&(Mask a, Mask b) { return {a.v & b.v}; }
  friend SPOOL_INLINE Mask operator||(Mask a, Mask b) { return {a.v | b.v}; }
  friend SPOOL_INLINE Mask operator!(Mask a) { return {~a.v}; }

#if defined(__AVX2__) && !defined(__AVX512F__)
 private:
  SPOOL_INLINE std::uint64_t signs() const {
    return static_cast<unsigned>(sizeof(T) == 4 ? _mm256_movemask_ps(__m256(v)) : _mm256_movemask_pd(__m256d(v)));
  }
#elif defined(SPOOL_NEON)
 private:
  /// Lane i has `byte` as its byte i, which is where its flag lies in a word of bools.
  static SPOOL_INLINE auto own_bytes(std::uint32_t byte) {
    typename Native<T>::Bits bytes{};
    for (int i = 0; i < kCount; ++i) bytes[i] = byte << 8 * i;
    return bytes;
  }
#endif
};

template <class T>
struct Lanes {
  using Element = T;
  using Condition = Mask<T>;
  using Values = typename Native<T>::Values;
  using Bits = typename Native<T>::Bits;
  static constexpr int kCount = Native<T>::kCount;
  static constexpr std::make_unsigned_t<typename Native<T>::Integer> kSignBit = 1ULL << (8 * sizeof(T) - 1);
  Values v;

  Lanes() = default;
  SPOOL_INLINE Lanes(Values values) : v(values) {}
  /// Subtracting zero broadcasts without changing any value, -0 included.
  template <class Number>
  requires std::is_arithmetic_v<Number> SPOOL_INLINE Lanes(Number number) : v(static_cast<T>(number) - Values{}) {}

  static SPOOL_INLINE Lanes from_bits(Bits bits) { return Values(bits); }
  SPOOL_INLINE Bits bits() const { return Bits(v); }

#ifdef SPOOL_NEON
  static SPOOL_INLINE Lanes load(const T* source) { return Values(neon::load(source)); }
  SPOOL_INLINE void store(T* target) const { neon::store(target, v); }
#else
  static SPOOL_INLINE Lanes load(const T* source) {
    Values values;
    __builtin_memcpy(&values, source, sizeof values);
    return values;
  }
  SPOOL_INLINE void store(T* target) const { __builtin_memcpy(target, &v, sizeof v); }
#endif

  /// Touches only the first `count` elements, which are at most kCount. The other lanes are zero.
  static SPOOL_INLINE Lanes load(const T* source, std::int64_t count) {
    if (count == kCount) return load(source);
#if defined(__AVX512F__)
    if constexpr (sizeof(T) == 4)
      return Values(_mm512_maskz_loadu_ps((1U << count) - 1, source));
    else
      return Values(_mm512_maskz_loadu_pd((1U << count) - 1, source));
#elif defined(__AVX2__)
    if constexpr (sizeof(T) == 4)
      return Values(_mm256_maskload_ps(source, __m256i(Mask<T>::first(count).v)));
    else if (count <= 0)
      return Values{};
    else  // In the pieces that store() writes, because a wider load would wait for those to reach the cache.
      return Values(_mm256_set_m128d(count == 3 ? _mm_load_sd(source + 2) : _mm_setzero_pd(),
                                     count == 1 ? _mm_load_sd(source) : _mm_loadu_pd(source)));
#else
    Values values{};
    for (int i = 0; i < kCount; ++i) values[i] = i < count ? source[i] : 0;
    return values;
#endif
  }
  SPOOL_INLINE void store(T* target, std::int64_t count) const {
    if (count == kCount) return store(target);
#if defined(__AVX512F__)
    if constexpr (sizeof(T) == 4)
      _mm512_mask_storeu_ps(target, (1U << count) - 1, __m512(v));
    else
      _mm512_mask_storeu_pd(target, (1U << count) - 1, __m512d(v));
#elif defined(SPOOL_NEON)
#pragma GCC unroll 4
    for (int i = 0; i < kCount - 1; ++i) {
      if (i < count) target[i] = v[i];
    }
#else
    // AVX2's masked store is slower than this on AMD's processors.
    T spilled[kCount];
    store(spilled);
    std::int64_t done = 0;
#pragma GCC unroll 4
    for (int piece = kCount / 2; piece > 0; piece /= 2) {
      if ((count & piece) == 0) continue;
      __builtin_memcpy(target + done, spilled + done, piece * sizeof(T));
      done += piece;
    }
#endif
  }

  friend SPOOL_INLINE Lanes operator+(Lanes a, Lanes b) { return a.v + b.v; }
  friend SPOOL_INLINE Lanes operator-(Lanes a, Lanes b) { return a.v - b.v; }
  friend SPOOL_INLINE Lanes operator*(Lanes a, Lanes b) { return a.v * b.v; }
  friend SPOOL_INLINE Lanes operator/(Lanes a, Lanes b) { return a.v / b.v; }
  friend SPOOL_INLINE Lanes operator-(Lanes a) { return -a.v; }
  friend SPOOL_INLINE Mask<T> operator==(Lanes a, Lanes b) { return {a.v == b.v}; }
  friend SPOOL_INLINE Mask<T> operator!=(Lanes a, Lanes b) { return {a.v != b.v}; }
  friend SPOOL_INLINE Mask<T> operator<(Lanes a, Lanes b) { return {a.v < b.v}; }
  friend SPOOL_INLINE Mask<T> operator<=(Lanes a, Lanes b) { return {a.v <= b.v}; }
  friend SPOOL_INLINE Mask<T> operator>(Lanes a, Lanes b) { return {a.v > b.v}; }
  friend SPOOL_INLINE Mask<T> operator>=(Lanes a, Lanes b) { return {a.v >= b.v}; }

  friend SPOOL_INLINE Lanes where(Mask<T> condition, Lanes a, Lanes b) { return condition.v ? a.v : b.v; }
  friend SPOOL_INLINE Lanes abs(Lanes x) {
#ifdef SPOOL_NEON
    return neon::abs(x.v);
#else
    return from_bits(x.bits() & ~kSignBit);
#endif
  }
  /// `magnitude` is not negative.
  friend SPOOL_INLINE Lanes with_sign_of(Lanes x, Lanes magnitude) {
    return from_bits(magnitude.bits() | (x.bits() & kSignBit));
  }
  /// Keeps the compiler from fusing the operation that made `x` with the next.
  friend SPOOL_INLINE Lanes rounded(Lanes x) {
#ifdef __SSE2__
    asm("" : "+v"(x.v));
#elif defined(SPOOL_NEON)
    asm("" : "+w"(x.v));
#else
    asm("" : "+m"(x.v));
#endif
    return x;
  }
  friend SPOOL_INLINE Lanes sqrt(Lanes x) {
#ifdef SPOOL_NEON
    return neon::sqrt(x.v);
#else
    // Without errno, compilers turn this into the one instruction.
    for (int i = 0; i < kCount; ++i) x.v[i] = sizeof(T) == 4 ? __builtin_sqrtf(x.v[i]) : __builtin_sqrt(x.v[i]);
    return x;
#endif
  }
};

template <class T, int Distance, std::size_t... I>
SPOOL_INLINE Lanes<T> exchanged(Lanes<T> x, std::index_sequence<I...>) {
  return __builtin_shufflevector(x.v, x.v, (I ^ Distance)...);
}

/// Combines all lanes of one register pairwise.
template <class T, int Distance = Lanes<T>::kCount / 2, class Combine>
SPOOL_INLINE T fold_lanes(Lanes<T> x, Combine combine) {
  x = combine(x, exchanged<T, Distance>(x, std::make_index_sequence<Lanes<T>::kCount>()));
  if constexpr (Distance == 1)
    return x.v[0];
  else
    return fold_lanes<T, Distance / 2>(x, combine);
}

template <class T, std::size_t Distance, std::size_t... I>
SPOOL_INLINE void swap_blocks(Lanes<T>& a, Lanes<T>& b, std::index_sequence<I...>) {
  constexpr std::size_t kCount = sizeof...(I);
  const Lanes<T> low = __builtin_shufflevector(a.v, b.v, (I & Distance ? I - Distance + kCount : I)...);
  b = __builtin_shufflevector(a.v, b.v, (I & Distance ? I + kCount : I + Distance)...);
  a = low;
}

/// Transposes a square of kCount registers in place.
template <class T, int Distance = Lanes<T>::kCount / 2>
SPOOL_INLINE void transpose(Lanes<T>* rows) {
#pragma GCC unroll 16
  for (int i = 0; i < Lanes<T>::kCount; ++i) {
    if ((i & Distance) != 0) continue;
    swap_blocks<T, Distance>(rows[i], rows[i + Distance], std::make_index_sequence<Lanes<T>::kCount>());
  }
  if constexpr (Distance > 1) transpose<T, Distance / 2>(rows);
}

/// Calls `body(first, count)` for each register's worth of [0, length). Only the last can be short.
template <class T, class Body>
SPOOL_INLINE void for_each_register(std::int64_t length, Body body) {
  constexpr std::int64_t kCount = Lanes<T>::kCount;
  std::int64_t i = 0;
  for (; i + kCount <= length; i += kCount) body(i, kCount);
  if (i < length) body(i, length - i);
}

}  // namespace spool::detail::SPOOL_ISA
