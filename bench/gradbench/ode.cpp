// y₀′ = x₀ and yᵢ′ = xᵢ · yᵢ₋₁, from y = 0 at t = 0 to t = 2 in s steps of the classical Runge-Kutta method.
#include <spool/spool.hpp>

#include "eval.hpp"

namespace gradbench {
namespace {

Var ode_solution(const Var& x, std::int64_t steps) {
  using namespace spool;
  const auto slope = [&](const Var& /*t*/, const Var& y) {
    return x * concat({ones({1}, float64), slice(y, 0, 0, -1)});
  };
  return odeint(slope, zeros_like(x), tensor<double>({0, 2}), {.steps = steps})[1];
}

}  // namespace

Module ode() {
  const auto primal = [](const Input& input) {
    return compiled([&](const Var& x) { return ode_solution(x, input.count("s")); }, {input.tensor("x", 1)});
  };
  const auto gradient = [](const Input& input) {
    const auto last = [&](const Var& x) { return ode_solution(x, input.count("s"))[-1]; };
    return compiled(spool::grad(last), {input.tensor("x", 1)});
  };
  return {{"primal", primal}, {"gradient", gradient}};
}

}  // namespace gradbench
