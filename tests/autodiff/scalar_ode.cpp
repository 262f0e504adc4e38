// odeint() on doubles, Reals and Duals, against closed forms and against itself on Vars.
#include <spool/dual.hpp>
#include <spool/ode.hpp>
#include <spool/tape.hpp>

#include "engine/expect.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

constexpr OdeOptions kFineRk4 = {.steps = 200};
constexpr OdeOptions kFineAdaptive = {.method = OdeMethod::dormand_prince, .rtol = 1e-10, .atol = 1e-12};

// y₀ = a · cos(ωt) at the last time.
template <class T, class Time = double>
T swing(const T& amplitude, const T& omega, const std::vector<Time>& times, const OdeOptions& options) {
  const auto slope = [&](const Time& /*t*/, const std::vector<T>& y) {
    return std::vector<T>{y[1], -omega * omega * y[0]};
  };
  return odeint(slope, std::vector<T>{amplitude, 0}, times, options).back()[0];
}

// Decays at one rate down to a half, and at twice that rate from there.
template <class T>
T two_rates(const T& rate, const OdeOptions& options) {
  const auto slope = [&](double /*t*/, const std::vector<T>& y) -> std::vector<T> {
    if (y[0] > 0.5) return {-rate * y[0]};
    return {-rate * (2 * y[0] - 0.5)};
  };
  return odeint(slope, std::vector<T>{1}, {0, 2}, options)[1][0];
}

}  // namespace

TEST_CASE("odeint on doubles takes the same steps as on Vars") {
  const auto forced = [](const auto& t, const auto& y) { return t * t - y * y; };
  for (const OdeOptions& coarse : {OdeOptions{.steps = 3}, {.method = OdeMethod::dormand_prince, .rtol = 1e-2}}) {
    const auto slope = [&](double t, const Numbers& y) { return Numbers{forced(t, y[0]), forced(t, y[1])}; };
    const std::vector<Numbers> rows = odeint(slope, Numbers{1, 2}, {0, 0.5, 0.5, 2, 1.5}, coarse);
    const Var expected = odeint(forced, numbers({1, 2}), numbers({0, 0.5, 0.5, 2, 1.5}), coarse);
    REQUIRE(rows.size() == 5);
    for (std::size_t i = 0; i < rows.size(); ++i) CHECK(near(tensor(rows[i]), expected[i]));
  }
}

TEST_CASE("odeint on scalars is differentiated in the start, what f captures and the times") {
  const Var expected = numbers({std::cos(3.0), -3 * 1.5 * std::sin(3.0), -3 * 2 * std::sin(3.0)});
  for (const OdeOptions& options : {kFineRk4, kFineAdaptive}) {
    using Three = Dual<double, 3>;
    const Three forward =
        swing(Three::variable(3, 0), Three::variable(2, 1), std::vector<Three>{0, 1, Three::variable(1.5, 2)}, options);
    CHECK(near(number(forward.value()), 3 * std::cos(3.0), 1e-8));
    CHECK(near(numbers({forward.tangent(0), forward.tangent(1), forward.tangent(2)}), expected, 1e-8));

    Tape tape;
    const std::vector<Real> x = tape.watch({3, 2, 1.5});
    CHECK(near(pack(tape.gradient(swing(x[0], x[1], std::vector<Real>{0, 1, x[2]}, options), x)), expected, 1e-8));
  }
}

TEST_CASE("odeint on scalars allows branches") {
  // The slope is continuous at a half, so y = 1/4 + exp(-2 · rate · t).
  for (const OdeOptions& options : {kFineRk4, kFineAdaptive}) {
    CHECK(near(number(two_rates(1.0, options)), 0.25 + std::exp(-4.0), 1e-5));
    Tape tape;
    const Real rate = tape.watch(Real(1));
    CHECK(near(pack(tape.gradient(two_rates(rate, options), rate)), -4 * std::exp(-4.0), 1e-3));
  }
}

TEST_CASE("odeint on Reals can be mapped with rk4, and says why not with dormand_prince") {
  const auto batch = [](const OdeOptions& options) {
    const auto end = [&](const Var& omega) { return pack(swing<Real>(1, unpack(omega)[0], {0, 1}, options)); };
    return vmap(end)(numbers({1, 2}));
  };
  CHECK(near(batch({.steps = 40}), numbers({std::cos(1.0), std::cos(2.0)}), 1e-6));
  CHECK_REFUSES(batch(kFineAdaptive), "dormand_prince", "use OdeMethod::rk4");
}

TEST_CASE("odeint on scalars refuses bad arguments") {
  const auto blow_up = [](double /*t*/, const Numbers& y) { return Numbers{y[0] * y[0]}; };
  CHECK_REFUSES(odeint(blow_up, Numbers{1}, {}), "no times");
  CHECK_REFUSES(odeint(blow_up, Numbers{1}, {0, 1}, {.steps = 0}), "steps is 0");
  CHECK_REFUSES(odeint(blow_up, Numbers{1, 2}, {0, 1}), "has 1 elements, but y has 2");
  CHECK_REFUSES(odeint(blow_up, Numbers{1, 2}, {0, 1}, kFineAdaptive), "has 1 elements, but y has 2");
  CHECK_REFUSES(odeint(blow_up, Numbers{1}, {0, NAN}, kFineAdaptive), "times must be finite");
  CHECK_REFUSES(odeint(blow_up, Numbers{1}, {0, 2}, kFineAdaptive), "underflowed");
}
