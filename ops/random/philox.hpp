// Counter-based random numbers: block i of a key's stream is a pure function of the key and i, so the work splits
// over threads freely. The generator is Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
//
// nvcc reads this too, so that a key gives the same numbers on a GPU.
#pragma once

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define SPOOL_ON_ANY_DEVICE __host__ __device__
#else
#define SPOOL_ON_ANY_DEVICE
#endif

namespace spool::detail {

/// The counter's third word keeps the distributions' streams apart.
enum class Distribution : std::uint32_t { bits, uniform, normal };

inline constexpr int kPhiloxRounds = 10;
inline constexpr std::uint32_t kPhiloxFirstFactor = 0xD2511F53U, kPhiloxSecondFactor = 0xCD9E8D57U;
inline constexpr std::uint32_t kPhiloxLowKeyStep = 0x9E3779B9U, kPhiloxHighKeyStep = 0xBB67AE85U;
/// 2π.
inline constexpr double kTurn = 6.283185307179586;

struct RandomBlock {
  std::uint32_t words[4];

  SPOOL_ON_ANY_DEVICE std::uint64_t half(int i) const { return std::uint64_t{words[2 * i + 1]} << 32 | words[2 * i]; }
  /// In [0, 1).
  SPOOL_ON_ANY_DEVICE double unit(int i) const { return static_cast<double>(half(i) >> 11) * 0x1p-53; }
};

SPOOL_ON_ANY_DEVICE inline RandomBlock philox(std::uint64_t key, std::uint64_t index, Distribution stream) {
  RandomBlock c = {{static_cast<std::uint32_t>(index), static_cast<std::uint32_t>(index >> 32),
                    static_cast<std::uint32_t>(stream), 0}};
  auto low_key = static_cast<std::uint32_t>(key);
  auto high_key = static_cast<std::uint32_t>(key >> 32);
  for (int round = 0; round < kPhiloxRounds; ++round, low_key += kPhiloxLowKeyStep, high_key += kPhiloxHighKeyStep) {
    const std::uint64_t first = std::uint64_t{kPhiloxFirstFactor} * c.words[0];
    const std::uint64_t second = std::uint64_t{kPhiloxSecondFactor} * c.words[2];
    c = {{static_cast<std::uint32_t>(second >> 32) ^ c.words[1] ^ low_key, static_cast<std::uint32_t>(second),
          static_cast<std::uint32_t>(first >> 32) ^ c.words[3] ^ high_key, static_cast<std::uint32_t>(first)}};
  }
  return c;
}

/// The numbers that one block of a key's stream gives.
template <class T, Distribution From>
struct Draw {
  static constexpr std::int64_t kCount = From == Distribution::uniform && sizeof(T) == 4 ? 4 : 2;

  SPOOL_ON_ANY_DEVICE Draw(std::uint64_t key, std::uint64_t index) {
    const RandomBlock block = philox(key, index, From);
    if constexpr (From == Distribution::bits) {
      for (int i = 0; i < 2; ++i) values[i] = static_cast<T>(block.half(i));
    } else if constexpr (From == Distribution::normal) {
      const double radius = std::sqrt(-2 * std::log(1 - block.unit(0)));
      const double angle = kTurn * block.unit(1);
      values[0] = static_cast<T>(radius * std::cos(angle));
      values[1] = static_cast<T>(radius * std::sin(angle));
    } else if constexpr (kCount == 4) {
      for (int i = 0; i < 4; ++i) values[i] = static_cast<T>(block.words[i] >> 8) * 0x1p-24F;
    } else {
      for (int i = 0; i < 2; ++i) values[i] = block.unit(i);
    }
  }

  T values[kCount];
};

}  // namespace spool::detail
