// Conversion between float and the two types of 16 bits.
#pragma once

#include <bit>
#include <spool/dtype.hpp>

namespace spool::detail {

template <class T>
concept Half = std::same_as<T, Float16> || std::same_as<T, BFloat16>;

constexpr float to_float(BFloat16 value) { return std::bit_cast<float>(std::uint32_t{value.bits} << 16); }

constexpr float to_float(Float16 value) {
  const std::uint32_t sign = (value.bits & 0x8000U) << 16, rest = value.bits & 0x7FFFU;
  const std::uint32_t magnitude = rest < 0x400U    ? std::bit_cast<std::uint32_t>(static_cast<float>(rest) * 0x1p-24F)
                                  : rest < 0x7C00U ? (rest << 13) + ((127U - 15U) << 23)
                                                   : (rest << 13) | 0x7F800000U;
  return std::bit_cast<float>(sign | magnitude);
}

/// `bits` without its last `count` bits, rounded to the nearest, and on a tie to even.
constexpr std::uint32_t shift_rounding(std::uint32_t bits, std::uint32_t count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1U)) >> count;
}

/// The nearest value, or on a tie the even one. A number that is too large becomes an infinity.
template <Half T>
constexpr T to_half(float value) {
  constexpr bool kIsBrainFloat = std::same_as<T, BFloat16>;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t rest = bits & 0x7FFFFFFFU, exponent = rest >> 23;
  const auto with_sign = [&](std::uint32_t own) { return T{static_cast<std::uint16_t>((bits >> 16 & 0x8000U) | own)}; };
  if (rest > 0x7F800000U) return with_sign(kIsBrainFloat ? 0x7FC0U : 0x7E00U);
  if (kIsBrainFloat) return with_sign(shift_rounding(rest, 16));
  if (exponent >= 127 + 16) return with_sign(0x7C00U);
  if (exponent >= 127 - 14) return with_sign(shift_rounding(rest - ((127U - 15U) << 23), 13));
  return with_sign(exponent < 127 - 25 ? 0 : shift_rounding((rest & 0x7FFFFFU) | 0x800000U, 126 - exponent));
}

/// Rounding twice could move a number onto a tie. So one that no float holds goes to whichever of its two neighbours is
/// odd, which is never a tie.
template <Half T, class Number>
constexpr T to_half(Number number) {
  const auto value = static_cast<double>(number);
  const auto nearest = static_cast<float>(value);
  if (nearest == value || value != value) return to_half<T>(nearest);
  const bool went_outward = value > 0 ? nearest > value : nearest < value;
  return to_half<T>(std::bit_cast<float>((std::bit_cast<std::uint32_t>(nearest) - (went_outward ? 1 : 0)) | 1U));
}

}  // namespace spool::detail
