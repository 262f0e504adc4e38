#include <thread>

#include "autodiff/agreement.hpp"
#include "support/sanitizers.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

using namespace spool;
using namespace spool::testing;

TEST_CASE("a tape gives gradients for watched values, parameters and intermediates") {
  const Var w = parameter(numbers({2, 3})), unused = parameter(number(1));
  Tape tape;
  const Var x = tape.watch(number(5));
  const Var hidden = w * x;
  const Var y = square(hidden) + stop_gradient(hidden);
  CHECK(all_near(tape.gradient(y, {x, w, hidden, unused}),
                 {number(130), numbers({100, 150}), numbers({20, 30}), number(0)}));
  CHECK(near(tape.gradient(y, w, numbers({1, -2})), numbers({100, -300})));
  CHECK(near(tape.gradient(y, y), numbers({1, 1})));
  CHECK(near(tape.gradient(w, w), numbers({1, 1})));
  CHECK(near(tape.gradient(number(1), x), 0));
  CHECK_REFUSES(tape.gradient(y, w, numbers({1, 2, 3})), "cotangent", "[3]", "[2]");
  CHECK_REFUSES(tape.gradient(y, number(5)), "watch");
  CHECK_REFUSES(tape.watch(arange(3)), "int64");
}

TEST_CASE("backward accumulates until it is cleared") {
  const Var w = parameter(number(3));
  CHECK_FALSE(w.grad().defined());
  for (const double cotangent : {1, 10}) {
    Tape tape;
    tape.backward(w * w, number(cotangent));
  }
  CHECK(near(w.grad(), 66));
  w.clear_grad();
  CHECK_FALSE(w.grad().defined());
}

TEST_CASE("NoGrad makes constants, and a tape inside it still works") {
  const Var w = parameter(number(3));
  Tape tape;
  const Var tracked = w * w;
  Var frozen;
  {
    const NoGrad paused;
    frozen = tracked * w + grad([](const Var& x) { return x * x; })(w);
  }
  CHECK(near(tape.gradient(frozen * w, w), 33));
}

TEST_CASE("nested tapes give higher derivatives") {
  const Var w = parameter(number(2));
  Tape outer;
  Var slope;
  {
    Tape inner;
    slope = inner.gradient(cube(w) * w, w);
  }
  CHECK(near(slope, 32));
  CHECK(near(outer.gradient(slope, w), 48));
}

TEST_CASE("a Var from a finished tape is a constant") {
  const Var w = parameter(number(3));
  Var old;
  {
    Tape tape;
    old = w * tape.watch(number(2));
  }
  Tape tape;
  const Var y = old * sin(w);
  CHECK(near(tape.gradient(y, w), 6 * std::cos(3)));
  CHECK_REFUSES(tape.gradient(y, old), "tape");
  const Var again = tape.watch(old);
  CHECK(near(tape.gradient(again * again, again), 12));
}

TEST_CASE("writing to a saved tensor never gives a wrong gradient") {
  const Var w = parameter(numbers({1, 2}));
  Tensor data = tensor<double>({3, 4});
  Tape tape;
  SUBCASE("edit") {
    const Var y = w * data;
    data.edit<double>()[0] = 0;
    CHECK_REFUSES(tape.gradient(y, w), "Mul", "writ");
  }
  SUBCASE("copy_from, through a view") {
    const Var y = w * data;
    data.sliced(0, 1, 2).copy_from(tensor<double>({0}));
    CHECK_REFUSES(tape.gradient(y, w), "Mul", "writ");
  }
  SUBCASE("assign") {
    const Var y = sin(w);
    w.assign(data);
    CHECK_REFUSES(tape.backward(y), "Sin", "writ");
  }
  SUBCASE("a saved output") {
    const Var y = exp(w);
    y.value().edit<double>()[0] = 0;
    CHECK_REFUSES(tape.gradient(y, w), "Exp", "writ");
  }
  SUBCASE("an Edit that was open all along") {
    const Edit<double> open = data.edit<double>();
    const Var y = w * data;
    open[0] = 0;
    CHECK(near(tape.gradient(y, w), numbers({3, 4})));
  }
  SUBCASE("an Edit of a parameter that was open all along") {
    const Edit<double> open = w.value().edit<double>();
    const Var y = sin(w);
    open[0] = 0;
    CHECK(near(tape.gradient(y, w), cos(numbers({1, 2}))));
  }
  SUBCASE("a tensor that no rule reads") {
    const Var y = w + data;
    data.edit<double>()[0] = 0;
    CHECK(near(tape.gradient(y, w), numbers({1, 1})));
  }
}

#ifdef __GLIBC__
TEST_CASE("100,000 tapes keep memory flat") {
  const Var w = parameter(numbers({1, 2, 3}));
  Var carried = number(1);
  const auto bytes_after = [&](int tapes) {
    for (int i = 0; i < tapes; ++i) {
      Tape tape;
      carried = sum(tanh(w * tape.watch(carried)));
      tape.backward(carried);
    }
#if SPOOL_SANITIZER_HEAP
    return __sanitizer_get_current_allocated_bytes();
#else
    const auto heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
#endif
  };
  const std::size_t warm = bytes_after(100);
  CHECK(bytes_after(100'000) <= warm + 4096);
}
#endif

TEST_CASE("four threads with their own tapes share parameters") {
  constexpr int kRounds = 2000;
  const Var w = parameter(numbers({1, 2}));
  std::vector<int> wrong(4);
  std::vector<std::thread> workers;
  for (int worker = 0; worker < 4; ++worker) {
    workers.emplace_back([&, worker] {
      for (int round = 0; round < kRounds; ++round) {
        Tape tape;
        const Var y = sum(w * w) * (worker + 1);
        if (!near(tape.gradient(y, w), numbers({2, 4}) * (worker + 1))) ++wrong[worker];
        tape.backward(y);
      }
    });
  }
  for (std::thread& worker : workers) worker.join();
  CHECK(wrong == std::vector<int>(4));
  CHECK(near(w.grad(), numbers({2, 4}) * 10 * kRounds));
}

TEST_CASE("a gradient graph is differentiated again, at any size") {
  const Var w = parameter(numbers({1, 2}), "w");
  const Graph graph = trace([&](const Var& x) { return sum(cube(x * w)); }, {{"x", float64, {"batch", 2}}}, {"loss"});
  const Graph first = from_json(to_json(with_gradients(graph)));
  const Graph second = with_gradients(first, "w_grad", {"w", "x"});
  CHECK(first.outputs()[1].name == "w_grad");
  for (const std::int64_t batch : {0, 1, 3}) {
    const Var x = noise(1, {batch, 2});
    const Var w_grad = 3 * w * w * sum(cube(x), 0);
    CHECK(all_near(first({x}), {sum(cube(x * w)), w_grad}));
    CHECK(all_near(second({x}), {w_grad, 6 * w * sum(cube(x), 0), 9 * square(w * x)}));
  }
  CHECK_REFUSES(with_gradients(graph, "los"), "\"los\"");
  CHECK_REFUSES(with_gradients(graph, "loss", {"v"}), "\"v\"");
}

TEST_CASE("a tape and an update inside a trace become a training step") {
  const Var w = parameter(number(0), "w");
  const auto step = [&](const Var& target) {
    Tape tape;
    Var loss = square(w - target);
    w.assign(w - 0.25 * tape.gradient(loss, w));
    return loss;
  };
  const Graph graph = trace(step, {{"target", float64, {}}});
  CHECK(near(graph(number(4)), 16));
  CHECK(near(graph(number(4)), 4));
  CHECK(near(w, 3));
}
