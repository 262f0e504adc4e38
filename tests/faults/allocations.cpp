// Every allocation may fail: in operators, tapes, transforms, plans and threads.
#include "sweep.hpp"

namespace spool::testing {
namespace {

Var curve(const Var& x) { return sum(tanh(matmul(x, x)) * x); }

Var corner() { return matrix<double>({{2, 0.5}, {0.25, 1}}); }

Graph curve_graph() { return trace(curve, {{"x", float64, {"n", "n"}}}); }

Var swing(const Var& start) {
  const auto step = [](const Var& y, const Var& push) { return sin(y) + push; };
  return sum(scan(step, {start}, {numbers({0.5, 0.25, 1})}).state[0]);
}

TEST_CASE("out of memory: eager operators") {
  starve([] {
    const Var x = corner(), deep = reshape(x, {1, 2, 1, 1, 1, 1, 1, 2});
    return Vars{softmax(x),
                transpose(deep) + deep,
                concat({x, x, x, x, x})[Range(1, 4)],
                inverse(x),
                einsum("ij,jk->ki", {x, x}),
                max_pool(conv(ones({1, 1, 4, 4}), ones({2, 1, 2, 2})), {2, 2}),
                as_result(to_string(x))};
  });
}

TEST_CASE("out of memory: a tape goes on recording, and gives its gradient") {
  starve_after([]() -> Attempt {
    const auto tape = std::make_shared<Tape>();
    const Var w = parameter(corner()), x = tape->watch(corner()), earlier = exp(x);
    return [=] {
      const Var y = curve(w * earlier);
      return tape->gradient(y * sin(y) + sum(tape->watch(corner())), {w, x});
    };
  });
}

TEST_CASE("out of memory: nested tapes") {
  starve_after([]() -> Attempt {
    const auto outer = std::make_shared<Tape>();
    const Var x = outer->watch(corner());
    return [=] {
      Tape inner;
      const Var watched = inner.watch(x);
      const Var slope = inner.gradient(curve(watched), watched);
      return Vars{outer->gradient(sum(square(slope)), x)};
    };
  });
}

TEST_CASE("out of memory: backward() can be repeated once the gradients are cleared") {
  starve_after([]() -> Attempt {
    const Var a = parameter(corner()), b = parameter(corner());
    const auto tape = std::make_shared<Tape>();
    const Var y = sum(a * sin(b));
    return [=] {
      a.clear_grad();
      b.clear_grad();
      tape->backward(y);
      tape->backward(y);
      return Vars{a.grad(), b.grad()};
    };
  });
}

TEST_CASE("out of memory: Reals") {
  starve_after([]() -> Attempt {
    const auto tape = std::make_shared<Tape>();
    const Real x = tape->watch(Real(0.25));
    return [=] {
      Real y = x;
      for (int step = 0; step < 1500; ++step) y = y * x + 1;  // The tape has to grow.
      const std::vector<Real> pair{y, x};
      return Vars{number(tape->gradient(unpack(sum(sin(pack(pair))))[0] * x, x).value())};
    };
  });
}

TEST_CASE("out of memory: Reals under nested tapes and transforms") {
  const auto iterate = [](const Real& x) {
    Real y = x;
    for (int step = 0; step < 500; ++step) y = sin(y) * x + 1;
    return y;
  };
  starve_after([=]() -> Attempt {
    const auto outer = std::make_shared<Tape>();
    const Real x = outer->watch(Real(0.25));
    return [=] {
      Tape inner;
      const Real z = inner.watch(x);
      return Vars{number(outer->gradient(inner.gradient(iterate(z), z), x).value())};
    };
  });
  starve([=] { return Vars{hessian([=](const Var& x) { return pack(iterate(unpack(x)[1])); })(numbers({1, 0.25}))}; });
}

TEST_CASE("out of memory: forward mode and vmap") {
  starve([] { return jvp(curve, {corner()}, {corner()}).tangents; });
  starve([] { return Vars{vmap(grad(curve))(stack({corner(), corner() / 2}))}; });
}

TEST_CASE("out of memory: tracing, and the gradient of a graph") {
  starve([] { return Vars{curve_graph()(corner())}; });
  starve([graph = curve_graph()] { return with_gradients(graph, {}, {"x"})({corner()}); });
}

TEST_CASE("out of memory: loops and branches") {
  starve([] { return Vars{grad(swing)(number(1))}; });
  const auto branch = [](const Var& x) {
    return cond(
        x > 0, [](const Var& a) { return sin(a); }, [](const Var& a) { return -a; }, {x})[0];
  };
  starve([&] { return Vars{grad(branch)(number(1))}; });
}

TEST_CASE("out of memory: compiling a graph") {
  starve([graph = with_gradients(curve_graph(), {}, {"x"})] {
    const Plan plan = compile(graph, {{"n", 2}});
    Workspace workspace(plan);
    const Tensor x = corner().value();
    std::vector<Tensor> outputs = plan.make_outputs();
    if (const Status status = plan.run(workspace, {&x, 1}, outputs); !status.ok()) throw Error(status.message());
    return Vars(outputs.begin(), outputs.end());
  });
}

TEST_CASE("out of memory: the cache of a compiled function") {
  starve_after([]() -> Attempt {
    const Function f = compile([](const Var& x) { return sum(exp(x)); }, 1);
    f(numbers({1}));
    return [=] { return Vars{f(numbers({1})), f(numbers({1, 2})), f(numbers({3, 4}))}; };
  });
  starve([] { return Vars{compile(swing)(number(1))}; });
}

TEST_CASE("out of memory: starting threads, and kernels that use them") {
  const Var x = ones({96, 96});
  starve([&] {
    set_threads(1);
    set_threads(3);
    return Vars{sum(matmul(x, x)), number(threads())};
  });
  set_threads(1);
}

// A failed attempt leaves the registry to be filled by the next, so these need a process that has not used it yet.
TEST_CASE("the first use of the operators" * doctest::skip()) {
  const auto first_success = [](const std::function<void()>& use) {
    for (std::int64_t granted = 0;; ++granted) {
      try {
        const Shortage shortage(Shortage::Of::operator_new, granted, 1);
        use();
        return granted;
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is tried again
      }
    }
  };
  const Var x = scalar(2.0);
  const std::int64_t before = live_bytes();
  CHECK(first_success([&] { return x + x; }) > 10);

  const OperatorSpec spec{.name = "FaultsTwice", .body = [](const Vars& a) { return Vars{a[0] + a[0]}; }};
  std::optional<Function> twice;
  // This is the first to need every family of operators.
  CHECK(first_success([&] { twice.emplace(define_operator(spec)); }) > 100);
  CHECK(live_bytes() - before < 1 << 20);
  CHECK(near(from_json(to_json(trace(*twice, {{"x", float64}})))(x), 4));
  CHECK(near(from_json(to_json(trace(swing, {{"x", float64}})))(x), swing(x)));
}

}  // namespace
}  // namespace spool::testing
