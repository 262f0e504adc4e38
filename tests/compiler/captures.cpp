// compile(f) gives what `f` would, whatever `f` captures.
#include <spool/spool.hpp>

#include "engine/expect.hpp"

namespace spool::testing {
namespace {

// Checks that two calls agree with `f`, and that the second replays a plan.
void check_follows(const Function& compiled, const Function& f) {
  for (int call = 0; call < 2; ++call) CHECK(near(compiled(number(1)), f(number(1))));
  const CompiledCall last = last_compiled_call();
  CHECK(last.ran_as_plan);
  CHECK_FALSE(last.traced);
}

TEST_CASE("compile notices a write to a captured tensor, however it was read") {
  std::vector<std::int64_t> memory = {1, 2};
  for (Tensor data : {tensor<std::int64_t>({1, 2}), wrap(std::span(memory))}) {
    const std::vector<Function> functions = {
        [&](const Var& x) { return x * cast(data, float64); },
        [&](const Var& x) { return x * data.at({1}); },
        [&](const Var& x) { return x * data.data<std::int64_t>()[1]; },
        [&](const Var& x) { return x * data.sliced(0, 1, 2).item(); },
        [&](const Var& x) { return x * data.cast(float64); },
        [&](const Var& x) { return x * Var(data).to_vector()[1]; },
        [&](const Var& x) { return x * data.clone().at({1}); },
        [&](const Var& x) { return x * pack(unpack(data)[1]); },
        [&](const Var& x) { return expand(x, Var(data)); },
        [&](const Var& x) { return checkpoint([&] { return x * cast(data, float64); })(); }};
    for (std::size_t k = 0; k < functions.size(); ++k) {
      CAPTURE(k);
      const Function compiled = compile(functions[k]);
      check_follows(compiled, functions[k]);
      if (data.address() == memory.data()) {
        ++memory[1];
      } else {
        ++data.edit<std::int64_t>()[1];
      }
      check_follows(compiled, functions[k]);
    }
  }
}

TEST_CASE("compile notices a captured handle that is rebound") {
  Var weight = number(2), spare = number(3), mask;
  Tensor offset = scalar(1.0);
  Vars list = {number(1)};
  auto held = std::make_unique<Var>(parameter(number(1)));
  const Function f = [&](const Var& x) {
    const Var y = x * weight + offset.item() + sum(stack(list)) * *held;
    return mask.defined() ? y * mask : y;
  };
  const Function compiled = compile(f);
  Vars history;
  const std::vector<std::function<void()>> changes = {[] {},
                                                      [&] { weight *= 0.5; },
                                                      [&] { history.push_back(weight), weight = weight + 1; },
                                                      [&] { std::swap(weight, spare); },
                                                      [&] { offset = scalar(7.0); },
                                                      [&] {
                                                        list = {number(2), number(3)};
                                                      },
                                                      [&] { held = std::make_unique<Var>(parameter(number(5))); },
                                                      [&] { mask = number(-1); }};
  for (const auto& change : changes) {
    change();
    check_follows(compiled, f);
  }
}

TEST_CASE("compile does not trace again for what cannot change its results") {
  const Var w = parameter(number(1));
  Var weight = number(2);
  Tensor buffer = scalar(1.0), scratch = scalar(0.0);
  Sgd sgd({w}, {.rate = 0.1});
  const auto train = [&](const Var& x) {
    scratch.edit<double>()[0] = 3;
    Tape tape;
    tape.backward(square(w * x - weight) * buffer.size() * scratch);
    sgd.step();
  };
  const Function compiled = compile(train), other = compile([&] { return w * weight; });
  for (int round = 0; round < 3; ++round) {
    compiled({buffer});
    CHECK(last_compiled_call().traced == (round == 0));
    other();
    CHECK(last_compiled_call().traced == (round == 0));
    Var copy = weight;
    copy = copy * 2;
    buffer.edit<double>()[0] += 1;
    Tape tape;
    tape.backward(w * weight);
    sgd.step();
  }
}

TEST_CASE("a function that wraps its caller's memory is called each time") {
  std::vector<double> memory = {1};
  const Function compiled = compile([&](const Var& x) { return sum(x * wrap(std::span(memory))); });
  compiled(number(1));
  memory[0] = 4;
  CHECK(near(compiled(number(1)), 4));
  CHECK(last_compiled_call().reason.find("wraps") != std::string::npos);
}

TEST_CASE("a compiled function replays under NoGrad, and says when it does not") {
  const Var w = parameter(number(3));
  const Function compiled = compile([&](const Var& x) { return x * w; });
  const auto stopped = [&](const Var& x) {
    const NoGrad inference;
    return compiled(x);
  };
  check_follows(stopped, [](const Var& x) { return x * 3; });
  CHECK(near(vmap(stopped)(numbers({1, 2})), numbers({3, 6})));
  CHECK_FALSE(last_compiled_call().ran_as_plan);
  Tape tape;
  CHECK(near(tape.gradient(stopped(w * 2) * w, w), 18));
  CHECK(last_compiled_call().ran_as_plan);
  CHECK(near(tape.gradient(compiled(number(2)), w), 2));
  CHECK(last_compiled_call().reason.find("tape") != std::string::npos);
}

TEST_CASE("a kernel runs as often in a plan as it does eagerly, unless it is declared pure") {
  static double calls = 0;
  const auto counter = [](const char* name, bool pure) {
    return define_operator(
        {.name = name,
         .kernel = [](const std::vector<Tensor>&, std::vector<Tensor>& out) { out[0].edit<double>()[0] = ++calls; },
         .pure = pure});
  };
  static const Function next = counter("test.Next", false), declared = counter("test.DeclaredPure", true);
  const auto noisy_step = [](const Var& total) { return total * next(number(0)) / 8 + total; };
  const auto looped = [&](const Var& x) { return scan(noisy_step, {x}, {}, {.length = 12}).state[0]; };
  const auto noisy = [](const Var& x) { return x * next(number(0)); };
  const std::vector<Function> functions = {[](const Var& x) {
                                             return stack({next(x), next(x)});
                                           },
                                           [](const Var& x) { return next(x), next(x); },
                                           noisy,
                                           looped,
                                           grad(looped),
                                           grad(checkpoint(noisy))};
  for (std::size_t k = 0; k < functions.size(); ++k) {
    CAPTURE(k);
    const auto two_calls = [](const Function& f) {
      calls = 0;
      return Vars{f(number(1)), f(number(1)), number(calls)};
    };
    CHECK(all_near(two_calls(compile(functions[k])), two_calls(functions[k])));
  }
  // Each of these is its argument times the counts, so a gradient that ran a kernel again would not be its value at 1.
  static const Function scaled = define_operator(
      {.name = "test.Scaled",
       .kernel = [](const std::vector<Tensor>& in,
                    std::vector<Tensor>& out) { out[0].edit<double>()[0] = in[0].item() * ++calls; },
       .vjp = [](const Vars& in, const Vars& out, const Vars& g) { return Vars{g[0] * out[0] / in[0]}; }});
  static const Function composite =
      define_operator({.name = "test.Noisy", .body = [](const Vars& in) { return Vars{scaled(in[0])}; }});
  for (const Function& linear : {Function(noisy), Function(looped), checkpoint(noisy), scaled, composite}) {
    const auto branching = [&](const Var& x) { return cond(x > 0, linear, [](const Var& v) { return v; }, {x})[0]; };
    const auto batched = [&](const Var& x) { return sum(vmap(branching)(stack({x, -x, 2 * x}))); };
    for (const Function& f : {linear, Function(branching), Function(batched)}) {
      for (const Function& both : {Function(value_and_grad(f)), compile(value_and_grad(f))}) {
        const Vars results = both({number(1)});
        CHECK(near(results[1], results[0]));
      }
    }
  }
  const auto over = [&](const Var& xs) {
    return scan([](const Var& y, const Var& x) { return scaled(x * y); }, {number(1)}, {xs}).state;
  };
  CHECK_REFUSES(trace(grad(over), {{"xs", float64, {"steps"}}}), "pure");

  const Function merged = compile([](const Var& x) { return declared(x) - declared(x); });
  CHECK(near(merged(number(0)), 0));
}

}  // namespace
}  // namespace spool::testing
