// The largest error of each vector transcendental, in units in the last place, over the whole range of each type.
#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <limits>
#include <spool/cpu.hpp>
#include <spool/ops.hpp>

namespace {

using Real = long double;

struct Subject {
  const char* name;
  spool::Var (*tuned)(const spool::Operand&);
  Real (*exact)(Real);
};

const Subject kSubjects[] = {
    {"exp", spool::exp, std::exp},
    {"expm1", spool::expm1, std::expm1},
    {"log", spool::log, std::log},
    {"log1p", spool::log1p, std::log1p},
    {"sin", spool::sin, std::sin},
    {"cos", spool::cos, std::cos},
    {"tanh", spool::tanh, std::tanh},
    {"erf", spool::erf, std::erf},
    {"erfc", spool::erfc, std::erfc},
    {"sigmoid", spool::sigmoid, [](Real x) { return 1 / (1 + std::exp(-x)); }},
    {"softplus", spool::softplus, [](Real x) { return x > 100 ? x : std::log1p(std::exp(x)); }},
    {"gelu", spool::gelu, [](Real x) { return x < -1000 ? 0 : x / 2 * std::erfc(-x / std::sqrt(2.0L)); }},
};

// Evenly spaced bit patterns from 0 to infinity, and as many again where the functions bend, with both signs.
template <class T, class Bits>
std::vector<T> sweep() {
  constexpr Bits kSteps = 1 << 17;
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  std::vector<T> points = {kInfinity, -kInfinity, std::numeric_limits<T>::quiet_NaN()};
  for (const auto& [from, to] : {std::pair<T, T>{0, kInfinity}, {T(0x1p-6), 1024}}) {
    const auto end = std::bit_cast<Bits>(to);
    // An odd stride with a busy pattern exercises the low bits too.
    const Bits stride = static_cast<Bits>((end - std::bit_cast<Bits>(from)) / (kSteps * 1.0137L)) | 1;
    for (auto bits = std::bit_cast<Bits>(from); bits < end; bits += stride) {
      points.push_back(std::bit_cast<T>(bits));
      points.push_back(-std::bit_cast<T>(bits));
    }
  }
  return points;
}

// A wrong NaN or infinity counts as an infinite error. Below the normal range, a unit is the smallest subnormal.
template <class T>
Real error_in_ulp(T computed, Real exact) {
  using Limits = std::numeric_limits<T>;
  const auto rounded = static_cast<T>(exact);
  if (!std::isfinite(rounded) || !std::isfinite(computed)) {
    return computed == rounded || (std::isnan(computed) && std::isnan(rounded)) ? 0 : Limits::infinity();
  }
  const int exponent = std::ilogb(std::max<Real>(std::abs(exact), Limits::min()));
  return std::ldexp(std::abs(computed - exact), Limits::digits - 1 - exponent);
}

template <class T>
std::string largest_error(const Subject& subject, const std::vector<T>& points) {
  const std::vector<T> computed = subject.tuned(spool::tensor(points)).template to_vector<T>();
  std::pair<Real, T> worst = {0, 0};
  for (std::size_t i = 0; i < points.size(); ++i) {
    const Real error = error_in_ulp(computed[i], subject.exact(points[i]));
    if (error > worst.first) worst = {error, points[i]};
  }
  return fmt::format("{:8.2f} at {:<12.6g}", static_cast<double>(worst.first), worst.second);
}

}  // namespace

int main() {
  const auto floats = sweep<float, std::uint32_t>();
  const auto doubles = sweep<double, std::uint64_t>();
  fmt::print("Largest error in ulp with the {} kernels, over {} float32 and {} float64 inputs\n",
             spool::instruction_set(), floats.size(), doubles.size());
  fmt::print("{:10}{:>8}{:16}{:>8}\n", "", "float32", "", "float64");
  for (const Subject& subject : kSubjects) {
    fmt::print("{:10}{}{}\n", subject.name, largest_error(subject, floats), largest_error(subject, doubles));
  }
}
