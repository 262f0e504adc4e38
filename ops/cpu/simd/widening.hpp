// Loading a register from elements of a narrow type.
#pragma once

#include <spool/dtype.hpp>

#include "cpu/simd/lanes.hpp"

namespace spool::detail::SPOOL_ISA {

/// Each lane holds one integer, extended by its sign if it has one.
template <class Integer>
SPOOL_INLINE Native<float>::Integers load_extended(const void* source) {
  using Integers = Native<float>::Integers;
  [[maybe_unused]] constexpr bool kIsSigned = std::is_signed_v<Integer>;
  // GCC 12 converts a vector in several steps, where these take one.
#if defined(__AVX512F__)
  constexpr __mmask16 kAll = 0xFFFF;  // GCC 12 warns wrongly of the forms that have no mask.
  if (sizeof(Integer) == 2)
    return Integers(_mm512_maskz_cvtepu16_epi32(kAll, _mm256_loadu_si256(static_cast<const __m256i*>(source))));
  const __m128i bytes = _mm_loadu_si128(static_cast<const __m128i*>(source));
  return Integers(kIsSigned ? _mm512_maskz_cvtepi8_epi32(kAll, bytes) : _mm512_maskz_cvtepu8_epi32(kAll, bytes));
#elif defined(__AVX2__)
  if (sizeof(Integer) == 2)
    return Integers(_mm256_cvtepu16_epi32(_mm_loadu_si128(static_cast<const __m128i*>(source))));
  const __m128i bytes = _mm_loadl_epi64(static_cast<const __m128i*>(source));
  return Integers(kIsSigned ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
#elif defined(__SSE2__)
  // Each integer is repeated until it fills its lane, and then shifted down.
  long long packed = 0;
  __builtin_memcpy(&packed, source, Native<float>::kCount * sizeof(Integer));
  __m128i lanes{packed, 0};
  if (sizeof(Integer) == 1) lanes = _mm_unpacklo_epi8(lanes, lanes);
  lanes = _mm_unpacklo_epi16(lanes, lanes);
  constexpr int kShift = 32 - 8 * sizeof(Integer);
  return Integers(kIsSigned ? _mm_srai_epi32(lanes, kShift) : _mm_srli_epi32(lanes, kShift));
#else
  using Narrow [[gnu::vector_size(Native<float>::kCount * sizeof(Integer))]] = Integer;
  Narrow values;
  __builtin_memcpy(&values, source, sizeof values);
  return __builtin_convertvector(values, Integers);
#endif
}

SPOOL_INLINE Lanes<float> load_float16(const void* source) {
  using L = Lanes<float>;
#if defined(__AVX512F__)
  return L::Values(_mm512_maskz_cvtph_ps(0xFFFF, _mm256_loadu_si256(static_cast<const __m256i*>(source))));
#elif defined(__AVX2__)
  return L::Values(_mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(source))));
#else
  const auto bits = load_extended<std::uint16_t>(source), rest = bits & 0x7FFF;
  const auto small = L::Bits(__builtin_convertvector(rest, L::Values) * 0x1p-24F);
  const auto large = L::Bits(rest < 0x7C00 ? (rest << 13) + ((127 - 15) << 23) : (rest << 13) | 0x7F800000);
  return L::from_bits((rest < 0x400 ? small : large) | L::Bits(bits & 0x8000) << 16);
#endif
}

/// Copies the end of a row, and pads it with zeros. It is rare, and unrolled loops would repeat it for each stream.
template <class Stored, int Count>
[[gnu::noinline]] const Stored* pad(const Stored* source, Index count, Stored (&padded)[Count]) {
  __builtin_memset(padded, 0, sizeof padded);
  __builtin_memcpy(padded, source, count * sizeof(Stored));
  return padded;
}

/// Lanes::load(), from elements that are T itself or of a narrow type.
template <class T, class Stored>
SPOOL_INLINE Lanes<T> load_widened(const Stored* source, Index count = Lanes<T>::kCount) {
  using L = Lanes<T>;
  if constexpr (std::is_same_v<T, Stored>) {
    return L::load(source, count);
  } else {
    Stored padded[L::kCount];
    if (count < L::kCount) source = pad(source, count, padded);
    if constexpr (std::is_same_v<Stored, Float16>) {
      return load_float16(source);
    } else if constexpr (std::is_same_v<Stored, BFloat16>) {
      return L::from_bits(typename L::Bits(load_extended<std::uint16_t>(source)) << 16);
    } else {
      return __builtin_convertvector(load_extended<Stored>(source), typename L::Values);
    }
  }
}

}  // namespace spool::detail::SPOOL_ISA
