// Events of solve_ode(), jumps in f that are not events, and tables as inputs.
#include <spool/interpolation.hpp>

#include "autodiff/agreement.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

OdeSolution drop_ball(const Var& height, const Var& gravity, const Var& bounciness, const Var& times) {
  const auto fall = [&](const Var& /*t*/, const Var& y) { return stack({y[1], -gravity}); };
  const OdeEvent bounce = {.when = [](const Var& /*t*/, const Var& y) { return y[0]; },
                           .jump =
                               [&](const Var& /*t*/, const Var& y) {
                                 return stack({y[0], -bounciness * y[1]});
                               },
                           .crossing = Crossing::falling};
  return solve_ode(fall, stack({height, number(0)}), times, {bounce});
}

Var unchanged(const Var& /*t*/, const Var& y) { return y; }

}  // namespace

TEST_CASE("a bouncing ball has the derivatives of its closed form") {
  const auto solved = [](const Var& x) { return drop_ball(x[0], x[1], x[2], numbers({0, 1.5})).y[1]; };
  const auto exact = [](const Var& x) {
    const Var landing = sqrt(2 * x[0] / x[1]), since = 1.5 - landing * (1 + 2 * x[2]), launch = x[2] * x[2] * landing;
    return x[1] * stack({since * (launch - since / 2), launch - since});
  };
  const Var x = numbers({1.5, 9.81, 0.7});
  check_agreement(solved, exact, {x}, 1e-7);
  const auto twice_forward = [](const Function& f) {
    return jacobian(jacobian(f, {0}, Mode::forward), {0}, Mode::forward);
  };
  CHECK(near(twice_forward(solved)(x), twice_forward(exact)(x), 1e-7));
}

TEST_CASE("every bounce is found, however low, until they come infinitely fast") {
  // The ball lands at the times 3 - 2 / 2ⁿ.
  const auto until = [](double end) { return drop_ball(number(1), number(2), number(0.5), numbers({0, end})); };
  CHECK(until(3 - 1.5 / 1024).events.item() == 11);
  CHECK_REFUSES(until(4), "ever faster");
}

TEST_CASE("an event that stops the solver gives its time, and holds its state") {
  const auto solved = [](const Var& k, const Var& level, const Var& times) {
    const auto decay = [&](const Var& /*t*/, const Var& y) { return -k * y; };
    const OdeEvent never = {[](const Var& /*t*/, const Var& y) { return y[1] - 9; }, unchanged};
    const OdeEvent reached = {[&](const Var& /*t*/, const Var& y) { return y[0] - level; }};
    const OdeSolution solution = solve_ode(decay, numbers({1, 3}), times, {never, reached}, {.rtol = 1e-8});
    return Vars{solution.end_time, solution.y};
  };
  const auto exact = [](const Var& k, const Var& level, const Var& times) {
    const Var end = min(times[0] - log(level) / k, times[-1]);
    return Vars{end, unsqueeze(exp(-k * (where(times > end, end, times) - times[0])), {1}) * numbers({1, 3})};
  };
  for (const double level : {0.4, 0.01}) {
    const Vars arguments = {number(1.2), number(level), numbers({0.1, 0.3, 2})};
    CHECK(all_near(Function(solved)(arguments), Function(exact)(arguments), 1e-6));
    CHECK(all_near(pulled(solved)(arguments), pulled(exact)(arguments), 1e-6));
    CHECK(all_near(compile(pushed(pulled(solved)))(arguments), pushed(pulled(exact))(arguments), 1e-6));
  }
}

TEST_CASE("events count the crossings that they name, and all of those that fall together") {
  const auto count = [](const std::vector<OdeEvent>& events) {
    const auto oscillator = [](const Var& /*t*/, const Var& y) { return stack({y[1], -y[0]}); };
    return solve_ode(oscillator, numbers({1, 0}), numbers({0, 9}), events).events.item();
  };
  const auto position = [](const Var& /*t*/, const Var& y) { return y[0]; };
  CHECK(count({{position, unchanged}}) == 3);
  CHECK(count({{position, unchanged, Crossing::falling}}) == 2);
  CHECK(count({{position, unchanged, Crossing::rising}, {position, unchanged}}) == 4);
  CHECK(count({{[](const Var& /*t*/, const Var& y) { return y[0] + 0.9999; }, unchanged}}) == 2);
  CHECK_REFUSES(count({{[](const Var& /*t*/, const Var& y) { return y[0] > 0; }}}), "one float");
  CHECK_REFUSES(count({{position, position}}), "jump(t, y)");
}

TEST_CASE("a derivative through a jump in f is right if that is an event, and refused otherwise") {
  // y rises at the speed `a` up to `level`, and then at the speed 3. The event's test rounds differently from f's.
  const auto end = [](bool declares) -> Function {
    return [=](const Var& a, const Var& level) {
      const auto slope = [&](const Var& /*t*/, const Var& y) { return where(y < level, a, 3); };
      const OdeEvent change = {[&](const Var& /*t*/, const Var& y) { return square(y / level) - 1; }, unchanged};
      return solve_ode(slope, number(0), numbers({0, 4}), std::vector(declares ? 1 : 0, change)).y[1];
    };
  };
  const Function exact = [](const Var& a, const Var& level) { return level + 3 * (4 - level / a); };
  const Function reverse = compile(pulled(end(true))), forward = compile(pushed(end(true)));
  for (int seed = 0; seed < 20; ++seed) {
    const Vars arguments = nudged({number(0.7), number(1.3)}, 2 * std::int64_t{seed});
    CHECK(all_near(reverse(arguments), pulled(exact)(arguments), 3e-5));
    CHECK(all_near(forward(arguments), pushed(exact)(arguments), 1e-5));
  }
  const Vars arguments = {number(0.7), number(1.3)};
  CHECK(all_near(end(false)(arguments), exact(arguments), 1e-5));
  CHECK_REFUSES(pulled(end(false))(arguments), "where y passes", "event");
  CHECK_REFUSES(compile(pushed(end(false)))(arguments), "where y passes", "event");

  const auto infused = [](const Var& rate, const Var& stop) {
    return odeint([&](const Var& t, const Var& y) { return where(t < stop, rate, 0) - y; }, number(0),
                  numbers({0, 2}))[1];
  };
  CHECK(near(grad(infused)(arguments[0], arguments[1]), std::exp(-0.7) - std::exp(-2), 1e-5));
  CHECK_REFUSES(grad(infused, {1})(arguments), "jumps at a time");
}

TEST_CASE("a kink in f has a first derivative, and its second needs an event") {
  const std::vector<Function> ramps = {[](const Var& y) { return relu(y); }, [](const Var& y) { return max(y, 0); },
                                       [](const Var& y) { return (y + abs(y)) / 2; }};
  const Function exact = [](const Var& y0) { return exp(2 + y0) - 1; };
  for (const Function& ramp : ramps) {
    const auto end = [&](bool declares) -> Function {
      return [&, declares](const Var& y0) {
        const auto slope = [&](const Var& /*t*/, const Var& y) { return 1 + ramp(y); };
        return solve_ode(slope, y0, numbers({0, 2}), std::vector(declares ? 1 : 0, OdeEvent{unchanged, unchanged}))
            .y[1];
      };
    };
    const Var start = number(-0.7);
    CHECK(near(grad(end(false))(start), grad(exact)(start), 1e-4));
    CHECK(
        near(jacobian([&](const Var& x) { return end(false)(sum(x)); }, {0}, Mode::forward)(numbers({-1, 0.1, 0.2}))[2],
             grad(exact)(start), 1e-4));
    CHECK(near(hessian(end(true))(start), hessian(exact)(start), 1e-5));
    CHECK_REFUSES(hessian(end(false))(start), "its derivative jumps");
  }
}

TEST_CASE("a table's spline reproduces a cubic, and its lines join the points") {
  const auto cubic = [](const Var& x) { return (x - 2) * x * x + 1; };
  const Var knots = numbers({-1, 0, 0.5, 2, 2.2, 4}), points = numbers({-0.7, 0.3, 1, 2.1, 3.9});
  const auto splined = [&](const Var& at, const Var& x) { return Interpolant(at, cubic(at), Interpolation::cubic)(x); };
  const auto direct = [&](const Var& at, const Var& x) { return cubic(x) + 0 * sum(at); };
  CHECK(all_near(compile(pushed(pulled(splined)))({knots, points}), pushed(pulled(direct))({knots, points}), 1e-9));
  CHECK(near(Interpolant({0, 1, 3}, {0, 1, 9}, Interpolation::cubic)(number(2)), 4));
  CHECK(near(Interpolant({0, 2}, {1, 2}, Interpolation::cubic)(number(1)), 1.5));

  const Interpolant rows(numbers({0, 1, 3}), matrix<double>({{0, 1}, {2, 1}, {0, 5}}));
  CHECK(near(rows(numbers({-INFINITY, 0.5, 2, 7})), matrix<double>({{0, 1}, {1, 1}, {1, 3}, {0, 5}})));
  CHECK(std::isnan(rows(number(NAN))[0].item()));
  CHECK_REFUSES(rows(0.5), "single numbers");
  CHECK_REFUSES(Interpolant({0, 1, 1}, {1, 2, 3}), "rise strictly");
  CHECK_REFUSES(Interpolant({0, 1, 2}, {1, 2}), "a row for each");
  CHECK_REFUSES(Interpolant(Numbers{0}, Numbers{1}), "at least 2");
}

TEST_CASE("a table serves scalars too, and an equation is differentiated in its values") {
  const Interpolant table({0, 1, 2, 4}, {0, 1, 8, 64}, Interpolation::cubic);
  CHECK(near(numbers({table(3), table(5.0), table(Dual<>::variable(3)).tangent()}), numbers({27, 64, 27})));
  const Function on_real = [&](const Var& x) { return pack(table(unpack(x)[0])); };
  CHECK(near(grad(on_real)(number(1.5)), 6.75));
  CHECK(near(compile(grad(on_real))(number(1.5)), 6.75));

  const auto area = [](const Var& values) {
    const Interpolant input(numbers({0, 1, 3}), values);
    const auto slope = [&](const Real& t, const std::vector<Real>& /*y*/) { return std::vector{input(t)}; };
    return pack(odeint(slope, std::vector<Real>{0}, {0, 3}, {.discontinuities = {1}})[1][0]);
  };
  CHECK(near(grad(area)(numbers({1, 2, 0})), numbers({0.5, 1.5, 1}), 1e-9));
}
