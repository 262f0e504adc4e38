// Elementary functions on Lanes, valid for every input. A lane's result never depends on its neighbours.
// They must run under a RoundToNearest. bench/accuracy.cpp measures their errors.
#pragma once

#include "cpu/simd/lanes.hpp"

namespace spool::detail::SPOOL_ISA {

inline constexpr double kInfinity = __builtin_inf();

template <class T, std::size_t N>
struct Polynomial {
  /// From the constant term up.
  T coefficients[N];

  /// Horner's rule on the even and the odd terms side by side, which halves the chain of dependent steps.
  SPOOL_INLINE Lanes<T> operator()(Lanes<T> x) const {
    const Lanes<T> square = x * x;
    Lanes<T> sums[2] = {coefficients[(N - 1) / 2 * 2], coefficients[N / 2 * 2 - 1]};
#pragma GCC unroll 32
    for (int i = static_cast<int>(N) - 3; i >= 0; --i) sums[i % 2] = sums[i % 2] * square + coefficients[i];
    return sums[1] * x + sums[0];
  }
};

template <class T, std::size_t N, class Term>
consteval Polynomial<T, N> series(Term term) {
  Polynomial<T, N> polynomial{};
  for (std::size_t i = 0; i < N; ++i) polynomial.coefficients[i] = static_cast<T>(term(static_cast<int>(i)));
  return polynomial;
}

constexpr double factorial(int n) { return n <= 1 ? 1 : n * factorial(n - 1); }

// Constants split into parts have short leading parts, so that multiples of those are exact even without FMA.
// kErf and kErfc are Chebyshev interpolants, made at 60 digits, of erf(√s)/√s on [0, 1] and of
// erfc(x)·exp(x²)/t in t - ½, where t = 1/(1 + x/2), from x = 0 to where erfc underflows.
template <class T>
struct Format;

template <>
struct Format<float> {
  static constexpr int kFractionBits = 23, kBias = 127;
  static constexpr int kExpTerms = 6, kLogTerms = 4, kSinTerms = 4, kCosTerms = 5;
  static constexpr float kExpLeast = -104, kExpMost = 88.8F, kErfcMost = 10.1F;
  static constexpr float kLn2[] = {0x1.62ep-1F, 0x1.0bfbe8p-15F};
  static constexpr float kHalfPi[] = {0x1.922p+0F, -0x1.2aep-18F, -0x1.de973ep-31F};
  static constexpr float kReducible = 4096, kCancelled = 0x1p-21F;
  static constexpr Polynomial<float, 7> kErf{
      {1.12837917F, -0.376126267F, 0.112835947F, -0.026854212F, 0.00518908742F, -0.000801686429F, 7.87587506e-5F}};
  static constexpr Polynomial<float, 11> kErfc{{0.510791354F, 0.687160719F, 0.558943548F, 0.145765F, -0.172045718F,
                                                -0.10355603F, 0.0979740342F, 0.052649689F, -0.0752636647F,
                                                -0.00986757179F, 0.0326255561F}};
  /// The fourth root of erfc(1 + t) on [0, 3], fitted for the least absolute error in erfc itself.
  static constexpr Polynomial<float, 9> kErfcRoot{{0.629769504F, -0.415486455F, 0.00433650007F, 0.0507522896F,
                                                   -0.00359582249F, -0.00565573247F, 0.00143706601F, -1.49847892e-5F,
                                                   -2.00892482e-5F}};
};

template <>
struct Format<double> {
  static constexpr int kFractionBits = 52, kBias = 1023;
  static constexpr int kExpTerms = 12, kLogTerms = 10, kSinTerms = 8, kCosTerms = 8;
  static constexpr double kExpLeast = -745.2, kExpMost = 709.8, kErfcMost = 27.3;
  static constexpr double kLn2[] = {0x1.62e42ffp-1, -0x1.718432a1b0e26p-35};
  static constexpr double kHalfPi[] = {0x1.921fb548p+0, -0x1.de973dc8p-31, -0x1.9d9cceba3f91fp-62};
  static constexpr double kReducible = 0x1p22, kCancelled = 0x1p-50;
  static constexpr Polynomial<double, 12> kErf{
      {1.1283791670955126, -0.3761263890318354, 0.11283791670945006, -0.02686617064323777, 0.0052239776071164227,
       -0.00085483259753896921, 0.00012055294904839708, -1.492473690741966e-5, 1.6447424703317362e-6,
       -1.6208483801871706e-7, 1.3720064546777686e-8, -7.7958988270021422e-10}};
  static constexpr Polynomial<double, 24> kErfc{
      {0.51079135262101148,   0.687160684413814,      0.55894418511212365,    0.14576892602598648,
       -0.17208529511821564,  -0.10366696088044826,   0.0988995860051564,     0.053586935458037865,
       -0.084873408510608698, -0.0087986559003639991, 0.073968847759955077,   -0.034977592678954818,
       -0.044427292740351192, 0.066155480061876284,   -0.0093443106804105409, -0.060809467967518815,
       0.067001252000276402,  0.0063052922568543893,  -0.084876701322503319,  0.061940889931577263,
       0.042897715224640338,  -0.071368483559556609,  0.0033810536503500238,  0.020454292765963652}};
};

/// From this magnitude up, every value is a whole number.
template <class T>
inline constexpr T kWhole = static_cast<T>(1ULL << Format<T>::kFractionBits);

/// Adding this rounds a small value to a whole number, and leaves that number in the low bits.
template <class T>
inline constexpr T kRounder = kWhole<T>* T(1.5);

#ifdef SPOOL_NEON
template <class T>
SPOOL_INLINE Lanes<T> at_most(Lanes<T> x, Lanes<T> bound) {
  return neon::min(x.v, bound.v);
}
template <class T>
SPOOL_INLINE Lanes<T> at_least(Lanes<T> x, Lanes<T> bound) {
  return neon::max(x.v, bound.v);
}
template <class T>
SPOOL_INLINE Lanes<T> round(Lanes<T> x) {
  return neon::round(x.v);
}
template <class T>
SPOOL_INLINE Lanes<T> floor(Lanes<T> x) {
  return neon::floor(x.v);
}
#else
/// Bounds that let NaN through.
template <class T>
SPOOL_INLINE Lanes<T> at_most(Lanes<T> x, Lanes<T> bound) {
  return bound.v < x.v ? bound.v : x.v;
}
template <class T>
SPOOL_INLINE Lanes<T> at_least(Lanes<T> x, Lanes<T> bound) {
  return bound.v > x.v ? bound.v : x.v;
}

/// To the nearest whole number, with ties to even.
template <class T>
SPOOL_INLINE Lanes<T> round(Lanes<T> x) {
  return where(abs(x) < kWhole<T>, with_sign_of(x, (abs(x) + kWhole<T>)-kWhole<T>), x);
}

template <class T>
SPOOL_INLINE Lanes<T> floor(Lanes<T> x) {
  const Lanes<T> nearest = round(x);
  return where(nearest > x, nearest - 1, nearest);
}
#endif

/// exp(high + low) = 2ⁿ · (1 + fraction).
template <class T>
struct Exponential {
  using L = Lanes<T>;
  using F = Format<T>;
  L shifted;  // n + kRounder
  L fraction;

  SPOOL_INLINE explicit Exponential(L high, L low = -0.0) : shifted(high * 1.4426950408889634 + kRounder<T>) {
    static constexpr auto kTail = series<T, F::kExpTerms>([](int i) { return 1 / factorial(i + 2); });
    const L n = shifted - kRounder<T>;
    const L r = (high - n * F::kLn2[0]) - n * F::kLn2[1] + low;
    fraction = r + r * r * kTail(r);
  }

  /// 2 to the power of the low bits of `exponent`.
  static SPOOL_INLINE L power_of_two(typename L::Bits exponent) {
    return L::from_bits((exponent + F::kBias) << F::kFractionBits);
  }

  /// Scales in two steps, so that results overflow and go subnormal where they should.
  SPOOL_INLINE L value() const {
    const auto half = shifted.bits() >> 1;
    const L first = power_of_two(half);
    return (fraction * first + first) * power_of_two(shifted.bits() - half);
  }
};

template <class T>
SPOOL_INLINE Lanes<T> exp(Lanes<T> x) {
  // Arithmetic that underflows is slow on some processors, so lanes that end as zero compute exp(0).
  const Mask<T> vanishes = x < Format<T>::kExpLeast;
  return where(vanishes, 0, Exponential<T>(at_most<T>(where(vanishes, 0, x), Format<T>::kExpMost)).value());
}

template <class T>
SPOOL_INLINE Lanes<T> expm1(Lanes<T> x) {
  const Exponential<T> e(at_least<T>(at_most<T>(x, Format<T>::kExpMost), -50));
  const Lanes<T> half_scale = e.power_of_two(e.shifted.bits() - 1);
  return where(abs(x) < 0x1p-60, x, 2 * (half_scale * e.fraction + (half_scale - 0.5)));
}

template <class T>
SPOOL_INLINE Lanes<T> tanh(Lanes<T> x) {
  const Lanes<T> e = expm1(2 * at_most<T>(abs(x), 20));
  return with_sign_of(x, e / (e + 2));
}

/// log(m · 2ᵉ) = e · ln 2 + 2 atanh((m - 1) / (m + 1)), with m between √½ and √2.
template <class T>
SPOOL_INLINE Lanes<T> log(Lanes<T> x) {
  using L = Lanes<T>;
  using F = Format<T>;
  static constexpr auto kTail = series<T, F::kLogTerms>([](int i) { return 2.0 / (2 * i + 3); });
  const Mask<T> tiny = x < 0x1p-100;
  const auto normal = where(tiny, x * kWhole<T>, x).bits();
  const auto biased = (normal + (L(1).bits() - L(0.7071067811865476).bits())) >> F::kFractionBits;
  const L f = L::from_bits(normal - ((biased - F::kBias) << F::kFractionBits)) - 1;
  const L e = L::from_bits(biased | L(kWhole<T>).bits()) -
              where(tiny, L(kWhole<T> + F::kBias + F::kFractionBits), kWhole<T> + F::kBias);
  const L s = f / (2 + f);
  const L result = e * F::kLn2[0] + (f - (s * (f - s * s * kTail(s * s)) - e * F::kLn2[1]));
  const L special = where(x == 0, L(-kInfinity), where(x < 0, L(__builtin_nan("")), x));
  return where(x > 0 && x < kInfinity, result, special);
}

/// The second term restores what rounding 1 + x lost.
template <class T>
SPOOL_INLINE Lanes<T> log1p(Lanes<T> x) {
  const Lanes<T> sum = 1 + x;
  return where(sum == 1, x, log(sum) + where(sum > 0 && sum < kInfinity, (x - (sum - 1)) / sum, 0));
}

// Inlined, its calls would be most of each loop's code.
template <int QuarterTurns, class T>
[[gnu::cold, gnu::noinline]] Lanes<T> with_library_sines(Lanes<T> x, Mask<T> hard, Lanes<T> result) {
  for (int i = 0; i < Lanes<T>::kCount; ++i) {
    if (hard.v[i]) result.v[i] = static_cast<T>(QuarterTurns ? __builtin_cos(x.v[i]) : __builtin_sin(x.v[i]));
  }
  return result;
}

/// sin(x + QuarterTurns · π/2). Lanes that are too large, or too near a multiple of π/2, go to the C library.
template <int QuarterTurns, class T>
SPOOL_INLINE Lanes<T> turned_sine(Lanes<T> x) {
  using L = Lanes<T>;
  using F = Format<T>;
  static constexpr auto kSin = series<T, F::kSinTerms>([](int i) { return (i % 2 ? 1 : -1) / factorial(2 * i + 3); });
  static constexpr auto kCos = series<T, F::kCosTerms>([](int i) { return (i % 2 ? 1 : -1) / factorial(2 * i + 2); });
  const L shifted = x * 0.6366197723675814 + kRounder<T>;
  const L n = shifted - kRounder<T>;
  const L r = x - n * F::kHalfPi[0] - n * F::kHalfPi[1] - n * F::kHalfPi[2];
  const L square = r * r;
  const auto quadrant = shifted.bits() + QuarterTurns;
  const L sine = where(x == 0, x, r + r * square * kSin(square));
  const L magnitude = where(Mask<T>{(quadrant & 1) == 0}, sine, 1 + square * kCos(square));
  L result = L::from_bits(magnitude.bits() ^ ((quadrant & 2) << (8 * sizeof(T) - 2)));
  const Mask<T> hard = abs(x) > F::kReducible || abs(r) < abs(x) * F::kCancelled;
  if (hard.any()) [[unlikely]]
    return with_library_sines<QuarterTurns>(x, hard, result);
  return result;
}

template <class T>
SPOOL_INLINE Lanes<T> sin(Lanes<T> x) {
  return turned_sine<0>(x);
}

template <class T>
SPOOL_INLINE Lanes<T> cos(Lanes<T> x) {
  return turned_sine<1>(x);
}

/// erfc(a) · exp(a²), for a from 0 to where erfc underflows. Beyond that it is merely finite.
template <class T>
SPOOL_INLINE Lanes<T> scaled_erfc(Lanes<T> a) {
  const Lanes<T> t = 2 / (2 + a);
  return t * Format<T>::kErfc(t - 0.5);
}

template <class T>
SPOOL_INLINE Lanes<T> erfc(Lanes<T> x) {
  using L = Lanes<T>;
  using F = Format<T>;
  const Mask<T> vanishes = abs(x) > F::kErfcMost;
  const L a = where(vanishes, 0, abs(x));
  // exp magnifies any rounding in a², so the leading half of a is squared exactly, and the rest kept apart.
  constexpr int kDropped = F::kFractionBits / 2 + 1;
  const L head = L::from_bits(a.bits() >> kDropped << kDropped);
  const L gaussian = Exponential<T>(-head * head, (head - a) * (head + a)).value();
  const L tail = where(vanishes, 0, scaled_erfc(a) * gaussian);
  return where(x < 0, 2 - tail, tail);
}

template <class T>
SPOOL_INLINE Lanes<T> erf(Lanes<T> x) {
  Lanes<T> tail;
  if constexpr (sizeof(T) == 4) {
    // The tail is subtracted from 1 and so needs few digits. A short polynomial then avoids erfc's division and
    // exponential.
    const Lanes<T> root = Format<T>::kErfcRoot(at_most<T>(abs(x), 4) - 1);
    tail = (root * root) * (root * root);
  } else {
    tail = erfc(abs(x));
  }
  return where(abs(x) < 1, x * Format<T>::kErf(x * x), with_sign_of(x, 1 - tail));
}

/// Its exponential is that of the normal density, so a loop that needs both computes it once.
template <class T>
SPOOL_INLINE Lanes<T> normal_distribution(Lanes<T> x) {
  const Lanes<T> tail = 0.5 * scaled_erfc(0.7071067811865476 * abs(x)) * exp(-0.5 * x * x);
  return where(x < 0, tail, 1 - tail);
}

}  // namespace spool::detail::SPOOL_ISA
