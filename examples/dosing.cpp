// Designs a dosing regimen by gradients through events.
//
// A tablet is taken at a fixed interval, and each is a jump in the gut's content. Two loading infusions make the slope
// jump at fixed times. After the last tablet, an event stops the solver when the drug has washed out.
#include <spool/spool.hpp>

#include "expect.hpp"

using namespace spool;

namespace {

constexpr double kAbsorption = 1.1, kElimination = 0.12, kInfusion = 4, kWashedOut = 0.5;
constexpr int kTablets = 6;

// The state is the amounts in the gut and in the blood, and the number of tablets taken.
OdeSolution treat(const Var& dose, const Var& interval, const Var& hours) {
  const auto slope = [](const Var& t, const Var& y) {
    const Var absorbed = kAbsorption * y[0], infused = kInfusion * cast(t < 1 || (t > 2 && t < 2.5), float64);
    return stack({-absorbed, absorbed + infused - kElimination * y[1], scalar(0.0)});
  };
  const OdeEvent tablet = {
      .when = [&](const Var& t, const Var& y) { return where(y[2] < kTablets, t - (y[2] + 1) * interval, -1); },
      .jump =
          [&](const Var& /*t*/, const Var& y) {
            return y + stack({dose, scalar(0.0), scalar(1.0)});
          },
      .crossing = Crossing::rising};
  const OdeEvent washed_out = {.when = [](const Var& /*t*/, const Var& y) { return y[1] - kWashedOut; },
                               .crossing = Crossing::falling};
  return solve_ode(slope, zeros({3}, float64), hours, {tablet, washed_out}, {.discontinuities = {1, 2, 2.5}});
}

// The amount in the blood is a sum of exponentials, one pair for each tablet and one for each infusion.
double exact_amount(double dose, double interval, double t) {
  const auto infused_since = [&](double start) {
    return kInfusion / kElimination * -std::expm1(-kElimination * (t - start));
  };
  double amount = infused_since(0) - infused_since(1) + infused_since(2) - infused_since(2.5);
  for (int k = 1; k <= kTablets && k * interval < t; ++k) {
    const double since = t - k * interval;
    amount += dose * kAbsorption / (kAbsorption - kElimination) *
              (std::exp(-kElimination * since) - std::exp(-kAbsorption * since));
  }
  return amount;
}

}  // namespace

int main() {
  // The aims are a level of 8 just before the last tablet, and to be washed out 80 hours after the start.
  const Var dose = parameter(scalar(10.0), "dose"), interval = parameter(scalar(6.0), "interval");
  const auto course = [&] {
    return treat(dose, interval, stack({scalar(0.0), kTablets * interval - 0.25, scalar(500.0)}));
  };
  const auto misses = [&] {
    const OdeSolution solution = course();
    return stack({solution.y[{1, 1}] - 8, solution.end_time - 80});
  };
  const Fit fit = least_squares(misses, {dose, interval}, {.bounds = {{dose, 1}, {interval, 3}}});

  const OdeSolution solution = course();
  fmt::print("take {:.2f} every {:.2f} hours\n", dose.item(), interval.item());
  fmt::print("the solver took {} steps, rejected {} and met {} events\n", solution.steps, solution.rejections,
             solution.events);
  const auto exact_at = [&](double t) { return exact_amount(dose.item(), interval.item(), t); };
  expect(fit.converged(), "the search converges");
  expect(solution.events.item() == kTablets + 1, "every tablet is taken");
  expect(std::abs(exact_at(kTablets * interval.item() - 0.25) - 8) < 1e-4, "the closed form has the trough at 8");
  expect(std::abs(exact_at(80) - kWashedOut) < 1e-4, "the closed form is washed out at 80 hours");
}
