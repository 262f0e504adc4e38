// Monte Carlo sensitivities of a call option. One path is scalar code; vmap runs it across paths, and compile fuses it.
#include <array>
#include <numbers>
#include <spool/spool.hpp>

#include "expect.hpp"

using namespace spool;

namespace {

constexpr std::int64_t kPaths = 100'000;
constexpr int kSteps = 12;
constexpr double kStrike = 105;
constexpr double kSpot = 100, kVolatility = 0.2, kRate = 0.03, kYears = 1.5;

/// The discounted payoff of one path, for `market` = [spot, volatility, rate, years] and a normal shock for each step.
template <class T>
T payoff(const T* market, const T* shocks) {
  const T volatility = market[1], rate = market[2], years = market[3];
  const T step = years / kSteps;
  T price = market[0];
  for (int i = 0; i < kSteps; ++i)
    price *= exp((rate - volatility * volatility / 2) * step + volatility * sqrt(step) * shocks[i]);
  // Paths end on both sides of the strike, so an `if` here would throw.
  return exp(-rate * years) * where(price > kStrike, price - kStrike, 0);
}

struct Quantity {
  const char* name;
  double exact;
};

/// The price, and its derivatives in the order of `market`.
std::array<Quantity, 5> black_scholes() {
  const auto below = [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; };
  const double spread = kVolatility * std::sqrt(kYears);
  const double d1 = (std::log(kSpot / kStrike) + kRate * kYears) / spread + spread / 2;
  const double owed = kStrike * std::exp(-kRate * kYears) * below(d1 - spread);
  const double vega = kSpot * std::exp(-d1 * d1 / 2) * std::sqrt(kYears / (2 * std::numbers::pi));
  return {{{"price", kSpot * below(d1) - owed},
           {"delta", below(d1)},
           {"vega", vega},
           {"rho", kYears * owed},
           {"-theta", vega * kVolatility / (2 * kYears) + kRate * owed}}};
}

}  // namespace

int main() {
  const auto path = [](const Var& market, const Var& shocks) {
    return pack(payoff(unpack(market).data(), unpack(shocks).data()));
  };
  const auto path_with_greeks = [&](const Var& market, const Var& shocks) {
    const auto [value, greeks] = value_and_grad(path)(market, shocks);
    return concat({reshape(value, {1}), greeks}, 0);
  };
  const Function estimate = compile([&](const Var& market, const Var& shocks) {
    const Var samples = vmap(path_with_greeks, {unmapped, 0})(market, shocks);
    const Var means = mean(samples, 0);
    const Var errors = sqrt(mean(square(samples - means), 0) / (kPaths - 1));
    return Vars{means, errors};
  });

  const Vars results =
      estimate(Vars{tensor<double>({kSpot, kVolatility, kRate, kYears}), random_normal(1, {kPaths, kSteps}, float64)});

  std::int64_t row = 0;
  for (const Quantity& quantity : black_scholes()) {
    const double value = results[0][row].item(), error = results[1][row].item();
    ++row;
    std::cout << quantity.name << ": " << value << " ± " << error << ", Black-Scholes " << quantity.exact << '\n';
    expect(std::abs(value - quantity.exact) < 4 * error && error < 0.01 * quantity.exact,
           "within 4 standard errors, each under 1%");
  }
}
