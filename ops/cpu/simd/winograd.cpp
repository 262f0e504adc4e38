// The transforms of Winograd's F(2 × 2, 3 × 3) and F(4 × 4, 3 × 3), for float32. Lanes run across channels.
//
// The polynomials are evaluated at 0, ±1, ±2 for the larger tile, and infinity.
#include "cpu/simd/finish.hpp"
#include "cpu/simd/parts.hpp"

namespace spool::detail::SPOOL_ISA {
namespace {

using Floats = Lanes<float>;

// Each of these works on one line of a tile.
template <int Side, class Read, class Write>
SPOOL_INLINE void evaluate_line(const Read& d, const Write& put) {
  const Floats d1 = d(1), d2 = d(2), d3 = d(3);
  if constexpr (Side == 2) {
    put(0, d(0) - d2);
    put(1, d1 + d2);
    put(2, d2 - d1);
    put(3, d1 - d3);
  } else {
    const Floats d4 = d(4), even_at_one = d4 - 4 * d2, odd_at_one = d3 - 4 * d1, even_at_two = d4 - d2,
                 odd_at_two = d3 - d1;
    put(0, 4 * d(0) + (d4 - 5 * d2));
    put(1, even_at_one + odd_at_one);
    put(2, even_at_one - odd_at_one);
    put(3, even_at_two + 2 * odd_at_two);
    put(4, even_at_two - 2 * odd_at_two);
    put(5, 4 * d1 + (d(5) - 5 * d3));
  }
}

template <int Side, class Read, class Write>
SPOOL_INLINE void interpolate_line(const Read& m, const Write& put) {
  const Floats even = m(1) + m(2), odd = m(1) - m(2);
  if constexpr (Side == 2) {
    put(0, m(0) + even);
    put(1, odd - m(3));
  } else {
    const Floats far_even = m(3) + m(4), far_odd = m(3) - m(4);
    put(0, m(0) + even + far_even);
    put(1, odd + 2 * far_odd);
    put(2, even + 4 * far_even);
    put(3, odd + 8 * far_odd + m(5));
  }
}

// This is scaled as the other two need.
template <int Side, class Write>
SPOOL_INLINE void evaluate_filter_line(Floats a, Floats b, Floats c, const Write& put) {
  constexpr float kNear = Side == 2 ? 0.5F : -1.0F / 6;
  put(0, Side == 2 ? a : a * 0.25F);
  put(1, (a + c + b) * kNear);
  put(2, (a + c - b) * kNear);
  put(Side + 1, c);
  if constexpr (Side == 4) {
    put(3, (a + 4 * c + 2 * b) * (1.0F / 24));
    put(4, (a + 4 * c - 2 * b) * (1.0F / 24));
  }
}

template <int Side>
[[gnu::flatten]] void transform_filters(const float* taps, Index tap_step, Index columns, float* points,
                                        Index point_step) {
  constexpr int kPoints = Side + 2;
  for (Index column = 0; column < columns; column += Floats::kCount) {
    const auto tap = [&](int t) { return Floats::load(taps + t * tap_step + column); };
    Floats half[kPoints][3];
    for (int j = 0; j < 3; ++j)
      evaluate_filter_line<Side>(tap(j), tap(3 + j), tap(6 + j), [&](int i, Floats value) { half[i][j] = value; });
    for (int i = 0; i < kPoints; ++i) {
      evaluate_filter_line<Side>(half[i][0], half[i][1], half[i][2], [&](int j, Floats value) {
        value.store(points + (i * kPoints + j) * point_step + column);
      });
    }
  }
}

template <int Side>
[[gnu::flatten]] void transform_input(const WinogradTile& given) {
  constexpr int kPoints = Side + 2;
  const WinogradTile tile = given;
  for (Index channel = 0; channel < tile.channels; channel += Floats::kCount) {
    Floats half[kPoints][kPoints];
    for (int j = 0; j < kPoints; ++j) {
      const Index column = tile.column + j;
      const auto read = [&](int i) -> Floats {
        const Index row = tile.row + i;
        if (row < 0 || row >= tile.height || column < 0 || column >= tile.width) return 0;
        return Floats::load(tile.image + (row * tile.width + column) * tile.channels + channel);
      };
      evaluate_line<Side>(read, [&](int i, Floats value) { half[i][j] = value; });
    }
    for (int i = 0; i < kPoints; ++i) {
      float* points = tile.points + i * kPoints * tile.point_step + channel;
      evaluate_line<Side>([&](int j) { return half[i][j]; },
                          [&](int j, Floats value) { value.store(points + j * tile.point_step); });
    }
  }
}

template <int Side>
[[gnu::flatten]] bool transform_output(const WinogradTile& given) {
  constexpr int kPoints = Side + 2;
  const WinogradTile tile = given;
  const Finisher<float> finish(tile.finish);
  Floats zero_if_finite = 0;
  for (Index channel = 0; channel < tile.channels; channel += Floats::kCount) {
    Floats half[Side][kPoints];
    for (int j = 0; j < kPoints; ++j) {
      const float* points = tile.points + j * tile.point_step + channel;
      interpolate_line<Side>([&](int i) { return Floats::load(points + i * kPoints * tile.point_step); },
                             [&](int i, Floats value) { half[i][j] = value; });
    }
    for (int i = 0; i < Side && tile.row + i < tile.height; ++i) {
      Floats total = 0;
      const auto write = [&](int j, Floats value) {
        total = total + value;
        const Index offset = ((tile.row + i) * tile.width + tile.column + j) * tile.channels + channel;
        if (tile.column + j < tile.width) finish(value, channel, offset).store(tile.image + offset);
      };
      interpolate_line<Side>([&](int j) { return half[i][j]; }, write);
      zero_if_finite = zero_if_finite + total * 0;
    }
  }
  return !(zero_if_finite != 0).any();
}

}  // namespace

void fill_winograd(ByFloatType<ImageKernels>& table) {
  table.float32.winograd[0] = {transform_filters<2>, transform_input<2>, transform_output<2>};
  table.float32.winograd[1] = {transform_filters<4>, transform_input<4>, transform_output<4>};
}

}  // namespace spool::detail::SPOOL_ISA
