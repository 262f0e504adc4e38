// odeint() on doubles, Reals and Duals, against closed forms and against itself on Vars.
#include <spool/dual.hpp>

#include "autodiff/agreement.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

const OdeOptions kFineRk4 = {.steps = 200};
const OdeOptions kFineAdaptive = {.rtol = 1e-10, .atol = 1e-12};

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

// The height of a ball after its second bounce, from its first height, its gravity and its bounciness.
template <class T>
T height_of_ball(const std::vector<T>& x) {
  using State = std::vector<T>;
  const auto fall = [&](const T& /*t*/, const State& y) { return State{y[1], -x[1]}; };
  const ScalarOdeEvent<T> bounce = {[](const T& /*t*/, const State& y) { return y[0]; },
                                    [&](const T& /*t*/, const State& y) {
                                      return State{y[0], -x[2] * y[1]};
                                    },
                                    Crossing::falling};
  return solve_ode(fall, State{x[0], 0}, {0, 1.4}, {bounce}, kFineAdaptive).y[1][0];
}

template <class T>
T exact_height_of_ball(const std::vector<T>& x) {
  const T landing = sqrt(2 * x[0] / x[1]), since = 1.4 - landing * (1 + 2 * x[2]);
  return x[1] * since * (x[2] * x[2] * landing - since / 2);
}

Function on_reals(Real (*f)(const std::vector<Real>&)) {
  return [f](const Var& x) { return pack(f(unpack(x))); };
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

TEST_CASE("odeint on Reals is a node under trace and vmap, if f takes its time as a Real") {
  const auto solved = [](const Var& x) {
    const std::vector<Real> p = unpack(x);
    return pack(swing<Real, Real>(p[0], p[1], {0, p[2]}, kFineAdaptive));
  };
  check_agreement(
      solved, [](const Var& x) { return x[0] * cos(x[1] * x[2]); }, {numbers({3, 2, 0.5})}, 1e-7);

  const auto batch = [](const OdeOptions& options) {
    const auto end = [&](const Var& omega) { return pack(swing<Real>(1, unpack(omega)[0], {0, 1}, options)); };
    return vmap(end)(numbers({1, 2}));
  };
  CHECK(near(batch({.steps = 40}), numbers({std::cos(1.0), std::cos(2.0)}), 1e-6));
  CHECK_REFUSES(batch({}), "must take t in the state's type");
}

TEST_CASE("derivatives on scalars meet the tolerance from a state at rest") {
  const auto settled = [](const auto& u) {
    using State = std::vector<std::remove_cvref_t<decltype(u)>>;
    return odeint([&](double /*t*/, const State& y) { return State{u + u * u - y[0]}; }, State{0}, {0, 30})[1][0];
  };
  using Twice = Dual<Dual<>>;
  const Twice y = settled(Twice(Dual<>::variable(0), {1}));
  CHECK(near(numbers({y.value().tangent(), y.tangent().tangent()}), numbers({1, 2}), 1e-5));
  const Function f = [&](const Var& u) { return pack(settled(unpack(u)[0])); };
  CHECK(near(grad(f)(number(0)), 1, 1e-5));
  CHECK(near(hessian(f)(number(0)), 2, 1e-5));
  CHECK(near(grad(grad(grad(f)))(number(0)), 0, 1e-5));
  // Here rounding moves the state a little, through an f that is a staircase at that scale.
  const auto off_balance = [](double /*t*/, const std::vector<Dual<>>& x) {
    return std::vector{Dual<>::variable(0) + (0.1 * 3 - 0.3) - ((1 + x[0]) - 1)};
  };
  CHECK(near(number(odeint(off_balance, std::vector<Dual<>>(1), {0, 100})[1][0].tangent()), 1, 1e-5));
  CHECK(near(number(settled(Dual<float>::variable(0)).tangent()), 1, 1e-5));
}

TEST_CASE("a Real that only a later branch reads has its derivative, and so has one that passes through a Var") {
  Tape tape;
  const std::vector<Real> u = tape.watch({1, 2, 3});
  const auto input = [&](double t, const std::vector<Real>& /*y*/) { return std::vector{u.at(static_cast<int>(t))}; };
  const Real total = odeint(input, std::vector<Real>{0}, {0, 2.5}, {.discontinuities = {1, 2}})[1][0];
  CHECK(near(pack(tape.gradient(total, u)), numbers({1, 1, 0.5}), 1e-9));

  const auto by_vars = [&](const Real& /*t*/, const std::vector<Real>& y) { return unpack(-pack(u[1]) * pack(y)); };
  const Real left = odeint(by_vars, std::vector<Real>{1}, {0, 1})[1][0];
  CHECK(near(pack(tape.gradient(left, u[1])), -std::exp(-2), 1e-5));

  Real last = 0;
  const auto keeping = [&](double /*t*/, const std::vector<Real>& y) {
    return std::vector{std::exchange(last, y[0] * u[0])};
  };
  CHECK_REFUSES(odeint(keeping, std::vector<Real>{1}, {0, 1}), "keeps a Real");
}

TEST_CASE("events on scalars are differentiated through their times") {
  const Var x = numbers({1.5, 9.81, 0.7});
  const Function solved = on_reals(height_of_ball<Real>), exact = on_reals(exact_height_of_ball<Real>);
  CHECK(near(number(height_of_ball<double>(x.to_vector())), exact(x), 1e-9));
  CHECK(near(grad(solved)(x), grad(exact)(x), 1e-8));
  CHECK(near(hessian(solved)(x), hessian(exact)(x), 1e-8));
  CHECK(near(compile(grad(solved))(x), grad(exact)(x), 1e-8));

  using Three = Dual<double, 3>;
  const Three height =
      height_of_ball<Three>({Three::variable(1.5, 0), Three::variable(9.81, 1), Three::variable(0.7, 2)});
  CHECK(near(numbers({height.tangent(0), height.tangent(1), height.tangent(2)}), grad(exact)(x), 1e-8));

  const auto half_life = [](const Var& rate) {
    const Real k = unpack(rate)[0];
    const auto decay = [&](const Real& /*t*/, const std::vector<Real>& y) { return std::vector{-k * y[0]}; };
    const auto is_half = [](const Real& /*t*/, const std::vector<Real>& y) { return y[0] - 0.5; };
    return pack(solve_ode(decay, std::vector<Real>{1}, {0, 9}, {{is_half}}, kFineAdaptive).end_time);
  };
  CHECK(near(grad(grad(half_life))(number(2)), std::log(2) / 4, 1e-7));
}

TEST_CASE("a derivative on scalars passes a jump at a fixed time, and refuses one that may move") {
  Tape tape;
  const Real x = tape.watch(Real(1));
  using State = std::vector<Real>;
  const auto slope_of = [&](const auto& f) { return tape.gradient(odeint(f, State(1), {0, 3})[1][0], x); };
  CHECK(near(pack(slope_of([&](double t, const State&) { return State{t < 1.3 ? x : 0}; })), 1.3, 1e-5));
  CHECK_REFUSES(slope_of([&](double t, const State&) { return State{t < x ? 1.0 : 0.0}; }), "jumps at a time");
  CHECK_REFUSES(slope_of([&](double, const State& y) { return State{y[0] < 1 ? x : 2 * x + 1}; }), "where y passes");
}

TEST_CASE("odeint on scalars refuses bad arguments") {
  const auto blow_up = [](double /*t*/, const Numbers& y) { return Numbers{y[0] * y[0]}; };
  CHECK_REFUSES(odeint(blow_up, Numbers{1}, {}), "no times");
  CHECK_REFUSES(odeint(blow_up, Numbers{1}, {0, 1}, {.steps = -1}), "steps is -1");
  CHECK_REFUSES(odeint(blow_up, Numbers{1, 2}, {0, 1}, kFineRk4), "has 1 elements, but y has 2");
  CHECK_REFUSES(odeint(blow_up, Numbers{1, 2}, {0, 1}), "has 1 elements, but y has 2");
  CHECK_REFUSES(odeint(blow_up, Numbers{1}, {0, NAN}), "times[1] is not finite");
  CHECK_REFUSES(odeint(blow_up, Numbers{1}, {0, 2}), "underflowed");
}
