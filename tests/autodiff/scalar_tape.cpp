// Reals on tapes, beside tensors, and under the transforms.
#include <spool/spool.hpp>
#include <thread>

#include "engine/expect.hpp"

namespace spool::testing {
namespace {

// Scalars, then tensors, then scalars again, with `x` and `w` used on both sides.
Var mixed_loss(const Var& x, const Var& w) {
  const std::vector<Real> v = unpack(x);
  Real state = v[0];
  for (int step = 0; step < 3; ++step) {
    const std::vector<Real> pushed = unpack(tanh(matmul(w, pack({state, v[1] * state, 0.5}))));
    state += where(pushed[0] > pushed[1], pushed[0], 2 * pushed[1]) * unpack(w)[step];
  }
  return pack(state * state) + sum(x);
}

Var tensor_loss(const Var& x, const Var& w) {
  Var state = x[0];
  for (int step = 0; step < 3; ++step) {
    const Var pushed = tanh(matmul(w, stack({state, x[1] * state, number(0.5)})));
    state += where(pushed[0] > pushed[1], pushed[0], 2 * pushed[1]) * w[{0, step}];
  }
  return state * state + sum(x);
}

TEST_CASE("one backward pass crosses scalars and tensors") {
  const Var x = noise(1, {2}), w = parameter(noise(2, {2, 3}));
  const Vars expected = grad(tensor_loss, {0, 1})({x, w});
  CHECK(all_near(grad(mixed_loss, {0, 1})({x, w}), expected));

  Tape tape;
  const Var watched = tape.watch(x), loss = mixed_loss(watched, w);
  CHECK(all_near(tape.gradient(loss, {watched, w}), expected));
  tape.backward(loss);
  CHECK(near(w.grad(), expected[1]));
}

TEST_CASE("a function on Reals works under every transform") {
  const Var x = noise(1, {2}), w = noise(2, {2, 3}), batch = noise(3, {37, 2});
  check_gradients(mixed_loss, {x, w});
  CHECK(all_near(hessian(mixed_loss, {0, 1})({x, w}), hessian(tensor_loss, {0, 1})({x, w})));
  CHECK(near(jacobian(mixed_loss, {1}, Mode::reverse)(x, w), grad(tensor_loss, {1})(x, w)));
  CHECK(near(grad(checkpoint(mixed_loss))(x, w), grad(tensor_loss)(x, w)));

  const Var expected = vmap(grad(tensor_loss), {0, unmapped})(batch, w);
  const Graph loaded = from_json(to_json(trace(mixed_loss, {{"x", float64, {2}}, {"w", float64, {2, 3}}})));
  CHECK(near(vmap(grad(mixed_loss), {0, unmapped})(batch, w), expected));
  CHECK(near(compile(vmap(grad(loaded), {0, unmapped}))(batch, w), expected));
}

TEST_CASE("a tape reaches Reals that a loop body captures") {
  Tape tape;
  const Real rate = tape.watch(3);
  const auto step = [&](const Var& state) { return pack(unpack(state)[0] * (rate + 1)); };
  const Real result = unpack(scan(step, {number(1)}, {}, {.length = 2}).state[0])[0];
  CHECK(result.value() == 16);
  CHECK(tape.gradient(result, rate).value() == 8);
}

TEST_CASE("a traced parameter stays live when it is unpacked") {
  const Var w = parameter(scalar(2.0F), "w");
  const Graph graph = trace([&] { return pack(square(unpack(w)[0]), float32); }, {});
  w.assign(scalar(5.0F));
  CHECK(near(graph(), scalar(25.0F)));
  Tape tape;
  CHECK(near(tape.gradient(pack(square(unpack(w)[0])), w), scalar(10.0F)));
}

TEST_CASE("a branch on a traced Real is refused") {
  const auto traced = [](auto f) {
    return trace([f](const Var& x) { return pack(f(unpack(x)[0])); }, {{"x", float64, {}}});
  };
  CHECK_REFUSES(traced([](Real x) { return x > 0 ? x : -x; }), "branch", "where(");
  CHECK_REFUSES(traced([](Real x) { return std::max(x, Real(0)); }), "where(");
  CHECK_REFUSES(traced([](Real x) { return Real(static_cast<int>(floor(x))); }), "where(");
  CHECK_REFUSES(traced([](Real x) { return x != 1 ? x : 0; }), "where(");

  const auto at = [](int line) { return "scalar_tape.cpp:" + std::to_string(line) + ": "; };
  CHECK_REFUSES(traced([](Real x) { return x > 0 ? x : -x; }), at(__LINE__), "cannot branch");
  CHECK_REFUSES(traced([](Real x) { return 1 != x ? x : -x; }), at(__LINE__));
  CHECK_REFUSES(traced([](Real x) { return ((x != x * x) | (x == 2)) ? x : -x; }), at(__LINE__));
  CHECK_REFUSES(traced([](Real x) { return Dual<Real>(x) >= 0 ? x : -x; }), at(__LINE__));
  CHECK_REFUSES(traced([](Real x) { return isfinite(x) ? x : -x; }), at(__LINE__));
  CHECK_REFUSES(traced([](Real x) { return Real(x.value()); }), at(__LINE__), "cannot read");
  CHECK_REFUSES(traced([](Real x) { return Real(lround(x)); }), at(__LINE__));
  CHECK_REFUSES(traced([](Real x) { return std::max(x, Real(0)); }), "without std::");
#ifdef __GLIBCXX__  // libc++ compares in a helper of its own.
  CHECK_REFUSES(traced([](Real x) { return std::max(x, Real(0)); }), "in max");
#endif
  CHECK_REFUSES(traced([](Real x) { return Real(static_cast<double>(x)); }), "cast", "value()");
  CHECK_REFUSES(vmap([](const Var& x) { return pack(unpack(x)[0].value()); })(numbers({1, 2})), "vmap");
  CHECK_REFUSES(trace([](const Var& x) { return pack(unpack(x)); }, {{"x", float64, {"n"}}}), "run time");

  const Graph band = traced([](Real x) { return where(((x > 0) & !(x > 2)) | (x < -5) | (Real(1) > 2), 1, 0); });
  CHECK(vmap(band)(numbers({-6, -1, 1, 3})).to_vector() == Numbers{1, 0, 1, 0});

  Real escaped;
  traced([&](Real x) { return escaped = x; });
  CHECK_REFUSES(escaped + 1, "has ended");
}

TEST_CASE("Reals of other tapes, other threads and NoGrad are constants") {
  Real old;
  {
    Tape tape;
    old = tape.watch(2) * 3;
  }
  Tape tape;
  const Real x = tape.watch(5), y = x * x;
  CHECK(tape.gradient(x * old, x).value() == 6);
  CHECK_REFUSES(tape.gradient(old, x), "did not record y");
  CHECK_REFUSES(tape.gradient(y, old), "does not track x 0");
  CHECK(tape.gradient(Real(1), x).value() == 0);

  double elsewhere = 0;
  std::thread([&] {
    Tape own;
    const Real z = own.watch(1);
    elsewhere = own.gradient(z * z * y, z).value();
  }).join();
  CHECK(elsewhere == 50);

  Real stopped, late;
  {
    const NoGrad no_grad;
    stopped = x * x;
    late = tape.watch(7);
    CHECK(tape.gradient(y, x).value() == 10);
    Tape inner;
    const Real z = inner.watch(2);
    CHECK(inner.gradient(z * y, z).value() == 25);
  }
  const std::vector<Real> gradients = tape.gradient(stopped * x + late * y, {x, late, y});
  CHECK(gradients == std::vector<Real>{25 + 70, 25, 7});
}

TEST_CASE("Reals of a tape that outlived its thread are constants to the next tape") {
  std::unique_ptr<Tape> left;
  Real old;
  std::thread([&] {
    left = std::make_unique<Tape>();
    old = left->watch(2) * 2 + 2;
  }).join();
  left.reset();
  Tape tape;
  const std::vector<Real> x = tape.watch({5, 5, 5});
  CHECK(tape.gradient(x[0] * old, x) == std::vector<Real>{6, 0, 0});
}

TEST_CASE("a tape refuses what another thread computed from its Reals") {
  const auto elsewhere = [](const auto& f) {
    Real result;
    std::thread([&] { result = f(); }).join();
    return result;
  };
  Real strayed;
  const auto check = [&] {
    Tape tape;
    const Real x = tape.watch(3);
    strayed = elsewhere([&] { return x * x + 1; });
    CHECK(strayed.value() == 10);
    CHECK_REFUSES(tape.gradient(strayed * x, x), "another thread");
    CHECK_REFUSES(tape.gradient(strayed, x), "another thread");
    CHECK_REFUSES(tape.backward(pack({x, strayed})), "another thread");

    const Real stopped = elsewhere([&] {
      const NoGrad no_grad;
      return x * x;
    });
    const Real copied = elsewhere([&] { return x; });
    CHECK(tape.gradient((stopped + strayed.value()) * copied, x).value() == 19);
  };
  check();
  CHECK((strayed * 2).is_constant());
  const Tape outer;
  check();
}

TEST_CASE("a scalar tape grows, is asked again, and survives one inside a kernel") {
  static const Function inner_slope = define_operator(
      {.name = "ScalarSlope", .kernel = [](const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs) {
         Tape tape;
         const Real x = tape.watch(inputs[0].item());
         outputs[0].edit<double>()[0] = tape.gradient(x * x, x).value();
       }});
  Tape tape;
  const Real x = tape.watch(2);
  Real total;
  for (int i = 0; i < 100000; ++i) total += x * x;
  CHECK(inner_slope(number(4)).item() == 8);
  CHECK(tape.gradient(total, x).value() == 400000);
  CHECK(tape.gradient(total * x, x).value() == 1200000);
  CHECK_REFUSES(tape.gradient(unpack(inner_slope(pack(x)))[0] * 2, x), "no gradient rule", "ScalarSlope");
  CHECK_REFUSES(pack(x, int32), "only floats");
}

}  // namespace
}  // namespace spool::testing
