// Work on another thread counts, or is refused. It never passes for a constant.
#include <future>
#include <spool/spool.hpp>
#include <thread>

#include "engine/expect.hpp"

namespace spool::testing {
namespace {

template <class F>
auto on_a_worker(F f) {
  return std::async(std::launch::async, f).get();
}

TEST_CASE("a tape refuses a Var that another thread computed from what it tracks") {
  const Var w = parameter(numbers({1, 2}), "w");
  const Function compiled = compile([&](const Var& v) { return v * w; });
  const Function rounded =
      custom_vjp([](const Var& v) { return round(v); }, [](const Vars&, const Vars&, const Vars& g) { return g; });
  const auto with_own_tape = [](const Var& v) {
    Tape own;
    const Var z = own.watch(numbers({3, 4}));
    return own.gradient(exp(z * v), z);
  };
  const std::vector<std::function<Var(const Var&)>> works = {
      [](const Var& v) { return 10 * v; },
      [](const Var& v) { return v[0] + 1; },
      [](const Var& v) { return on_a_worker([&] { return sin(v); }) * 2; },
      [](const Var& v) { return grad([](const Var& u) { return sum(cube(u)); })(v); },
      [](const Var& v) { return vmap([](const Var& u) { return u * u; })(v); },
      [](const Var& v) { return scan([](const Var& a, const Var& b) { return a + b; }, {number(0)}, {v}).state[0]; },
      [](const Var& v) { return pack(unpack(v)[0] * 3); },
      [](const Var& v) {
        const Tape own;
        return sum(v) * sum(v);
      },
      [](const Var& v) {
        const Tape own;
        return pack(unpack(v)[1] * 3);
      },
      with_own_tape,
      [&](const Var& v) { return compiled(v); },
      [&](const Var& v) { return rounded(v); }};
  for (std::size_t k = 0; k < works.size(); ++k) {
    CAPTURE(k);
    const auto f = [&](const Var& v) { return sum(v) + sum(on_a_worker([&] { return works[k](v); })); };
    CHECK_REFUSES(grad(f)(numbers({1, 2})), "another thread");
    CHECK_REFUSES(grad(f)(w), "another thread");
    CHECK_REFUSES(jvp(f, {numbers({1, 2})}, {numbers({1, 1})}), "another thread");
    Tape tape;
    CHECK_REFUSES(tape.gradient(f(w), w), "another thread");
    CHECK_REFUSES(tape.backward(f(w * 2)), "another thread");
    CHECK_REFUSES(tape.backward(on_a_worker([&] { return works[k](w); })), "another thread");
  }
}

TEST_CASE("a tape refuses a Real that another thread computed, by any route") {
  const Var w = parameter(number(3));
  const std::vector<std::function<Real(const Real&)>> works = {[](const Real& x) {
                                                                 return unpack(norm(pack({3 * x, 4 * x})))[0];
                                                               },
                                                               [](const Real& x) {
                                                                 Tape own;
                                                                 const Real z = own.watch(2);
                                                                 return (z * x + z) * z;
                                                               },
                                                               [](const Real& x) {
                                                                 Tape own;
                                                                 const Real z = own.watch(2);
                                                                 return own.gradient(z * z * x, z);
                                                               },
                                                               [](const Real& x) {
                                                                 Tape outer, inner;
                                                                 return inner.watch(2) * x;
                                                               },
                                                               [](const Real& x) {
                                                                 Tape own;
                                                                 return own.watch(x) + 1;
                                                               },
                                                               [&](const Real&) { return unpack(w)[0] * 2; },
                                                               [&](const Real&) {
                                                                 const Tape own;
                                                                 return unpack(w)[0] * 2;
                                                               }};
  for (const bool nested : {false, true}) {
    const auto outer = nested ? std::make_unique<Tape>() : nullptr;
    for (std::size_t k = 0; k < works.size(); ++k) {
      CAPTURE(k);
      Tape tape;
      const Real x = unpack(w)[0];
      const Real other = on_a_worker([&] { return works[k](x); });
      CHECK_REFUSES(tape.gradient(pack(x + other), w), "another thread");
      CHECK(near(tape.gradient(pack(x * other.value()), w), other.value()));
    }
  }
}

TEST_CASE("hundreds of threads do not hide a tape's Reals") {
  Tape tape;
  const Real x = tape.watch(2);
  const Real early = on_a_worker([&] { return x * x; });
  for (int i = 0; i < 1100; ++i) {
    on_a_worker([&] {
      Tape own;
      return own.watch(1) * x;
    });
  }
  CHECK_REFUSES(tape.gradient(early + x, x), "another thread");
  CHECK_REFUSES(tape.gradient(on_a_worker([&] { return x * x; }) + x, x), "another thread");
}

TEST_CASE("what another thread computes is a constant where no derivative is lost") {
  const Var w = parameter(number(3));
  Var earlier;
  {
    const Tape tape;
    earlier = on_a_worker([&] { return w * 2; });
  }
  Tape tape;
  const Var x = tape.watch(number(2));
  const Var from_w = on_a_worker([&] { return w * 2; });
  const Vars constants = {earlier,
                          stop_gradient(from_w),
                          from_w.value(),
                          on_a_worker([] { return number(2) * 3; }),
                          on_a_worker([&] { return earlier + 0; }),
                          on_a_worker([&] { return stop_gradient(w * x); }),
                          on_a_worker([] { return grad([](const Var& u) { return u * u; })(number(3)); }),
                          on_a_worker([&] {
                            const NoGrad no_grad;
                            return w * x;
                          })};
  for (const Var& six : constants) CHECK(all_near(tape.gradient(six * w * x, {w, x}), {number(12), number(18)}));
  CHECK(near(tape.gradient(from_w * x, x), 6));
  CHECK(near(grad([&](const Var& u) { return u * on_a_worker([&] { return w * 2; }); })(number(1)), 6));
}

TEST_CASE("one gradient is taken over several threads") {
  const Var w = parameter(numbers({1, 2}));
  const auto share = [](const Var& hidden, int k) { return sum(sin(hidden * k)); };
  const Var expected = grad([&](const Var& v) { return share(v * v, 1) + share(v * v, 2); })(w.value());
  Tape tape;
  const Var hidden = w * w;
  std::vector<std::future<Var>> parts;
  for (const int k : {1, 2})
    parts.push_back(
        std::async(std::launch::async, [&, k] { return grad([&](const Var& h) { return share(h, k); })(hidden); }));
  tape.backward(hidden, parts[0].get() + parts[1].get());
  CHECK(near(w.grad(), expected));
}

TEST_CASE("a parameter that another thread reads is not frozen into a graph or a plan") {
  const Var w = parameter(number(2), "w");
  Tensor data = scalar(1.0);
  const std::vector<std::function<Var()>> works = {[&] { return w * data; }, [&] { return stop_gradient(w) * data; },
                                                   [&] { return pack(unpack(w)[0] * data.item()); }};
  for (const auto& work : works) {
    const auto f = [&](const Var& x) { return x * on_a_worker(work); };
    CHECK_REFUSES(trace(f, {{"x", float64, {}}}), "another thread");
    const Function compiled = compile(f);
    for (const double value : {2, 5}) {
      w.assign(number(value));
      CHECK(near(compiled(number(1)), value));
      CHECK_FALSE(last_compiled_call().ran_as_plan);
    }
  }
  const Function compiled = compile([&](const Var& x) { return x * on_a_worker([&] { return square(data); }); });
  compiled(number(1));
  data.edit<double>()[0] = 3;
  CHECK(near(compiled(number(1)), 9));
}

TEST_CASE("a plan follows a parameter that another thread reads as a number, and not one that it merely uses") {
  const Var w = parameter(number(2));
  const Function reads = compile([&](const Var& x) { return x * on_a_worker([&] { return square(w).item(); }); });
  const Function ignores = compile([&](const Var& x) { return on_a_worker([&] { return w.item(); }), x * 2; });
  for (const double value : {2, 3, 4, 5}) {
    w.assign(number(value));
    CHECK(near(reads(number(1)), value * value));
    ignores(number(1));
    CHECK(last_compiled_call().traced == (value < 4));
  }
}

TEST_CASE("a tape or a NoGrad may be destroyed on another thread") {
  const Function compiled = compile([](const Var& x) { return x * x; });
  SUBCASE("while its own thread goes on") {
    for (int round = 0; round < 50; ++round) {
      auto tape = std::make_unique<Tape>();
      const Var x = tape->watch(number(2));
      const Real y = tape->watch(3);
      std::thread destroyer([&] { tape.reset(); });
      for (int i = 0; i < 20; ++i) CHECK((x * x).item() + (y * y).value() == 13);
      destroyer.join();
    }
    compiled(number(1));
    CHECK(last_compiled_call().ran_as_plan);
  }
  SUBCASE("inside another tape") {
    Tape outer;
    const Var x = outer.watch(number(2));
    auto paused = std::make_unique<NoGrad>();
    on_a_worker([&] { paused.reset(); });
    CHECK(near(outer.gradient(x * x, x), 4));
  }
  SUBCASE("after its own thread has ended") {
    std::unique_ptr<Tape> tape;
    std::thread([&] { tape = std::make_unique<Tape>(); }).join();
    CHECK_REFUSES(tape->watch(number(1)), "thread");
    tape.reset();
  }
}

}  // namespace
}  // namespace spool::testing
