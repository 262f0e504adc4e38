// while_loop() and checked().
#include "autodiff/agreement.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

// The number of steps depends on `start`, and differs between the examples that check_agreement() makes.
Vars climb(const Var& start, const Var& v, const Var& w, std::int64_t max_steps) {
  const auto is_low = [](const Var& height, const Var&) { return height < 1; };
  const auto step = [&](const Var& height, const Var& x) { return Vars{height + 0.0625, sin(x * w) + height}; };
  return while_loop(is_low, step, {start, v}, {max_steps});
}

Vars climb_unrolled(const Var& start, const Var& v, const Var& w) {
  Var height = start, x = v;
  for (int i = 0; i < 9; ++i) {
    const Var is_low = height < 1;
    x = where(is_low, sin(x * w) + height, x);
    height = where(is_low, height + 0.0625, height);
  }
  return {height, x};
}

Var doubled_past(const Var& x, const Var& limit, std::int64_t max_steps) {
  return while_loop([&](const Var& v) { return v < limit; }, [](const Var& v) { return 2 * v; }, {x}, {max_steps})[0];
}

}  // namespace

TEST_CASE("while_loop agrees with the unrolled steps under every transform") {
  const auto looped = [](const Var& start, const Var& v, const Var& w) { return climb(start, v, w, 20); };
  check_agreement(looped, climb_unrolled, {number(0.755), numbers({0.3, -0.4}), number(0.9)});
}

TEST_CASE("a gradient through checkpoints is the same, whatever the limit and the size of the state") {
  for (const std::int64_t size : {2, 5000}) {
    for (const std::int64_t max_steps : {std::int64_t{100000}, std::numeric_limits<std::int64_t>::max()}) {
      if (size > 2 && max_steps > 100000) continue;
      const auto looped = [&](const Var& start, const Var& v, const Var& w) { return climb(start, v, w, max_steps); };
      const Vars arguments = {number(0.5), noise(1, {size}), number(0.9)};
      CHECK(all_near(pulled(looped)(arguments), pulled(climb_unrolled)(arguments), 1e-11));
      CHECK(all_near(compile(pulled(looped))(arguments), pulled(climb_unrolled)(arguments), 1e-11));
    }
  }
  const auto looped = [](const Var& start, const Var& v, const Var& w) { return climb(start, v, w, 2000); };
  const Vars arguments = {number(0.5), numbers({0.3, -0.4}), number(0.9)};
  CHECK(all_near(pulled(pulled(looped))(arguments), pulled(pulled(climb_unrolled))(arguments), 1e-11));
  CHECK(all_near(compile(batched(pulled(looped)))(arguments), batched(pulled(climb_unrolled))(arguments), 1e-11));
}

TEST_CASE("a long loop's gradient keeps few states") {
  // Exactly `count` steps of x ← r·x, where the last level's chunks do not divide the limit.
  const auto power = [](const Var& r, const Var& count) {
    const auto goes_on = [&](const Var& i, const Var&) { return i < count; };
    const auto step = [&](const Var& i, const Var& x) { return Vars{i + 1, x * r}; };
    return sum(while_loop(goes_on, step, {zeros({}, int64), ones({100}, float64)}, {.max_steps = 20001})[1]);
  };
  const Graph graph = trace(grad(power), {{"r", float64, {}}, {"count", int64, {}}});
  CHECK(compile(graph).workspace_bytes() < 20001 * 800 / 20);
  const Function slope = compile(grad(power));
  for (const std::int64_t count : {0, 1, 142, 143, 20001}) {
    const auto n = static_cast<double>(count);
    CHECK(near(slope(number(1.0001), scalar(count)), 100 * n * std::pow(1.0001, n - 1), 1e-10));
  }
  CHECK_REFUSES(slope(number(1.0001), scalar<std::int64_t>(20002)), "max_steps = 20001");
}

TEST_CASE("each example of a vmap stops by itself, and its data never meets a further step") {
  const auto shrink = [](const Var& x, const Var& w) {
    const auto step = [&](const Var& v) { return w * sqrt(checked(v - 2, v > 2, "a step too many")); };
    return while_loop([](const Var& v) { return v > 2; }, step, {x})[0];
  };
  const Var starts = numbers({1, 3, 123}), w = number(1);
  CHECK(near(vmap(shrink, {0, unmapped})(starts, w), numbers({1, 1, 1})));
  const auto total = [&](const Var& weight) { return sum(vmap(shrink, {0, unmapped})(starts, weight)); };
  // From 123 the steps give 11, 3 and 1, whose slopes in w are 11, 3 + 11/6 and 1 + 29/12.
  CHECK(near(compile(grad(total))(w), 1 + 1 + 29.0 / 12));
  CHECK(vmap(shrink, {0, unmapped})(zeros({0}, float64), w).shape() == Shape{0});
}

TEST_CASE("reaching max_steps is an error wherever the loop runs") {
  const auto f = [](const Var& x) { return doubled_past(x, number(1000), 10); };
  CHECK(near(f(number(1)), 1024));
  const auto large = [&](const Var& x) {
    return sum(while_loop([](const Var& v) { return v[0] < 1000; }, [](const Var& v) { return 2 * v; },
                          {x * ones({5000}, float64)}, {10})[0]);
  };
  for (const Function& g : {Function(f), grad(f), pushed(f), batched(f), Function(large), grad(large)}) {
    CHECK_REFUSES(g(number(0.5)), "max_steps = 10");
    CHECK_REFUSES(compile(g)(number(0.5)), "max_steps = 10");
    CHECK_REFUSES(through_json(g, {number(0.5)})(number(0.5)), "max_steps = 10");
  }
}

TEST_CASE("a small loop is one step of scalar code") {
  const Graph graph = trace([](const Var& x) { return doubled_past(x, number(1000), 100); }, {{"x", float64, {}}});
  const std::string steps = compile(graph).describe();
  CHECK(steps.starts_with("steps: 1,"));
  CHECK(steps.find("scalar code") != std::string::npos);
}

TEST_CASE("while_loop refuses functions that do not fit") {
  const auto yes = [](const Var& x) { return x == x; };
  const auto same = [](const Var& x) { return x; };
  CHECK_REFUSES(while_loop(yes, same, {}), "no state");
  CHECK_REFUSES(while_loop(same, same, {number(1)}), "condition is float64[]", "one bool");
  CHECK_REFUSES(while_loop(yes, same, {numbers({1, 2})}), "condition is bool[2]");
  CHECK_REFUSES(while_loop(yes, [](const Var& x) { return Vars{x, x}; }, {number(1)}), "2 results for 1 states");
  CHECK_REFUSES(while_loop(yes, [](const Var& x) { return stack({x, x}); }, {number(1)}), "state 0", "float64[2]");
  CHECK_REFUSES(while_loop(yes, same, {number(1)}, {.max_steps = -1}), "max_steps is -1");
}

TEST_CASE("checked passes a value on, or fails with the message as it was written") {
  const std::string message = "x must be {positive} \"here\" */ %s";
  for (const std::int64_t size : {2, 5000}) {
    const auto f = [&](const Var& x) { return sum(3 * checked(x, x > 0, message)); };
    const Var good = ones({size}, float64), bad = concat({ones({size - 1}, float64), numbers({-1})});
    CHECK(near(compile(grad(f))(good), 3 * good));
    for (const Function& g : {Function(f), grad(f), pushed(f), vmap(f)}) {
      CHECK_REFUSES(g(bad), message);
      CHECK_REFUSES(compile(g)(bad), message);
      CHECK_REFUSES(through_json(g, {bad})(bad), message);
    }
  }
  CHECK_REFUSES(checked(number(1), number(1), "no"), "condition is float64");
}
