// A seeded random function of scalars, and arguments that are hard on it.
#pragma once

#include <cmath>
#include <random>
#include <spool/spool.hpp>

namespace spool::test {

/// From a vector to five numbers. No constant in it is zero, so no derivative of it depends on structural zeros.
inline Function random_scalar_function(unsigned seed, int steps) {
  return [=](const Var& x) {
    std::mt19937 random(seed);
    Vars values;
    for (std::int64_t i = 0; i < x.shape()[0]; ++i) values.push_back(x[i]);
    const auto pick = [&] {
      const std::size_t reach = std::min<std::size_t>(values.size(), random() % 2 == 0 ? 6 : 999);
      return values[values.size() - 1 - random() % reach];
    };
    const auto next = [&](const Var& a, const Var& b, const Var& c) -> Var {
      switch (random() % 16) {
        case 0: return 0.5 * a + 0.25 * b;
        case 1: return 0.5 * (a * b - c);
        case 2: return 0.5 * (c - a * b);
        case 3: return a / (1.5 + square(b));
        case 4: return sin(a) * cos(a);
        case 5: return sqrt(abs(a) + 0.125);
        case 6: return where(a < b + 0.001, c, -a);
        case 7: return max(a, b + 0.003);
        case 8: return tanh(a * b);
        case 9: return exp(-square(a));
        case 10: return log1p(square(a));
        case 11: return where(abs(a) < INFINITY, a, 0.75);
        case 12: return atan(a) - 0.125 * floor(b + 0.3);
        case 13: return a * cast(b >= 0.2 || c == 0, a.dtype());
        case 14: return -a;
        default: return where(a == a, cos(c), b);
      }
    };
    for (int step = 0; step < steps; ++step) {
      const Var a = pick(), b = pick(), c = pick();
      values.push_back(next(a, b, c));
    }
    Var total = values.back();
    for (std::size_t i = 0; i < values.size(); i += 3) total += where(abs(values[i]) < INFINITY, values[i], 1) * 0.125;
    return stack({total, values.back(), pick(), pick(), pick()});
  };
}

/// About one in three is NaN, infinite or a zero.
inline Var awkward_numbers(unsigned seed, const Shape& shape, DType dtype) {
  constexpr double kAwkward[] = {0.0, -0.0, 0.0, INFINITY, -INFINITY, NAN};
  std::mt19937 random(seed);
  Tensor numbers = random_normal(seed, shape, float64).value().clone();
  for (double& number : numbers.edit<double>()) {
    if (random() % 3 == 0) number = kAwkward[random() % std::size(kAwkward)];
  }
  return numbers.cast(dtype);
}

}  // namespace spool::test
