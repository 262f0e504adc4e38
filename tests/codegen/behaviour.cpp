// What exported C computes. tests/ops/c_export_test.cpp takes it through the operator table.
#include <spool/implicit.hpp>
#include <spool/ode.hpp>

#include "batch.hpp"
#include "catalogue.hpp"
#include "compiler/random_control.hpp"
#include "compiler/random_scalars.hpp"
#include "core/builtins.hpp"
#include "op/registry.hpp"
#include "perceptron.hpp"

namespace spool::testing {
namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();
constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

template <class T>
Var integer_edges() {
  using Limits = std::numeric_limits<T>;
  return tensor<T>({Limits::min(), Limits::min() + 1, -3, -1, 1, 2, 70001, Limits::max()});
}

Var edge_values(DType dtype) {
  if (dtype == int32) return integer_edges<std::int32_t>();
  if (dtype == int64) return integer_edges<std::int64_t>();
  const double huge = dtype == float32 ? 0x1p120 : 0x1p1000;
  return cast(numbers({kNotANumber, -kInfinite, -huge, -2.5, -1, -0.0, 0, 1 / huge, 0.5, 1, 3, huge, kInfinite}),
              dtype);
}

bool same_bytes(const Tensor& a, const Tensor& b) {
  return std::memcmp(detail::elements<void>(a), detail::elements<void>(b), detail::byte_size(a)) == 0;
}

}  // namespace

TEST_CASE("every built-in operator has a C form, or is lowered before it needs one") {
  for (const detail::OpDef* op : detail::catalogue().all()) {
    const bool lowered = !op->execution.bind && !op->execution.view && !op->execution.evaluate;
    const bool folded = op->name == "Shape", users = op->name.starts_with("Users");
    // The memory for sparse factors depends on the values, and the C has no narrow types.
    const bool refused = op->name == "SparseSolve" || op->name == "NarrowMatMul";
    CHECK_MESSAGE((op->execution.emit || op->execution.view || lowered || folded || users || refused), op->name);
  }
}

TEST_CASE_FIXTURE(CBatch, "pointwise operators agree with the engine on special values") {
  for (const detail::OpDef* op : detail::catalogue().all()) {
    if (!op->pointwise || op->name == "Cast" || op->name == "Where") continue;
    for (const DType dtype : {float32, float64, int32, int64}) {
      if (!op->types.has(dtype)) continue;
      const bool unary = op->inputs.max == 1;
      const auto f = [&](const Var& x) {
        return unary ? Vars{(*op)(Vars{x})} : Vars{(*op)(Vars{unsqueeze(x, {1}), x}), (*op)(Vars{x, x})};
      };
      compare(fmt::format("{} of {}", op->name, dtype), f, {edge_values(dtype)}, 1e-5, 1e-30);
    }
  }
  for (const DType from : {float32, float64, int32, int64}) {
    const auto casts = [](const Var& x) {
      return Vars{cast(x, float32), cast(x, float64), cast(x, int32), cast(x, int64), cast(x, boolean)};
    };
    compare(fmt::format("casts of {}", from), casts, {edge_values(from)}, 0);
  }
  finish();
}

// This reaches each branch: the series with and without the recurrence, the reflection, the poles, and the orders that
// are refused.
TEST_CASE_FIXTURE(CBatch, "polygamma agrees with the engine at every kind of order and argument") {
  const Var orders = numbers({-1, 0, 0.5, 1, 2, 3, 4, 7, 20, 99, 100, 101});
  const Var x = numbers({-40.3, -7.75, -3, -2.5, -0.4, 0, 0.05, 0.5, 1, 2.7, 14.9, 15.1, 60, 400, 1e6});
  const auto f = [](const Var& n, const Var& at) {
    return detail::builtin<"Polygamma">()(Vars{unsqueeze(n, {1}), at});
  };
  compare("polygamma", f, {orders, x}, 1e-6, 1e-300);
  finish();
}

TEST_CASE_FIXTURE(CBatch, "NaNs, ties and zero cotangents follow the conventions") {
  const Var x = matrix<double>({{1, kNotANumber, 3, kNotANumber},
                                {2, 2, -kInfinite, 2},
                                {-kInfinite, -kInfinite, -kInfinite, -kInfinite},
                                {0, kInfinite, -0.0, 0}});
  const std::map<std::string, Function> functions = {
      {"max", [](const Var& v) { return reduce_max(v, 1); }},
      {"min", [](const Var& v) { return reduce_min(v, 1); }},
      {"logsumexp", [](const Var& v) { return logsumexp(v, 1); }},
      {"softmax", [](const Var& v) { return softmax(v); }},
      {"log_softmax", [](const Var& v) { return log_softmax(v); }},
      {"product", [](const Var& v) { return prod(v, 1); }},
      {"pool",
       [](const Var& v) {
         return max_pool(reshape(v, {1, 4, 4}), {2});
       }},
      {"where", [](const Var& v) { return where(v > 0, sqrt(v), 0); }},
  };
  for (const auto& entry : functions) {
    const auto with_gradient = [&](const Var& v) {
      const Pullback pullback = vjp(entry.second, {v});
      return Vars{pullback.values[0], pullback.pull(ones_like(pullback.values[0])),
                  pullback.pull(zeros_like(pullback.values[0]))};
    };
    compare(entry.first, with_gradient, {x});
  }
  compare("orders", [](const Var& v) { return Vars{argmax(v), argmin(v), argsort(v), argsort(v, -1, true)}; }, {x});
  compare("long sort", [](const Var& v) { return argsort(v, 0); }, {floor(20 * noise(1, {301, 3}))});
  const Var singular = matrix<double>({{1, 2, 3}, {2, 4, 6}, {1, 0, 1}});
  compare("singular", grad([](const Var& a) { return det(a); }), {singular});
  finish();
}

TEST_CASE_FIXTURE(CBatch, "long float32 sums stay accurate") {
  const auto sums = [](const Var& x) {
    const Var line = expand(x, {3'000'000});
    return Vars{sum(line), matmul(line, ones_like(line)), slice(cumsum(line), 0, -1, 3'000'000),
                sum(concat({line, full({1}, kInfinite), line}))};
  };
  const Vars inputs = {scalar(0.1F)};
  run(add(traced_for(sums, inputs), inputs), inputs, "sums", [](const Result& result) {
    for (int j = 0; j < 3; ++j) CHECK(result.outputs[j].item() == doctest::Approx(300'000).epsilon(1e-6));
    CHECK(result.outputs[3].item() == kInfinite);
  });
  finish();
}

TEST_CASE_FIXTURE(CBatch, "random streams are the engine's") {
  const Vars keys = {tensor<std::int64_t>({0, -1, 0x123456789abcdef})};
  const auto exact = [](const Var& key) {
    return Vars{split_key(key, 5), random_uniform(key, {7}), random_uniform(key, {7}, float64)};
  };
  compare("bits", exact, keys, 0);
  compare(
      "normal",
      [](const Var& key) {
        return Vars{random_normal(key, {999}), random_normal(key, {9}, float64)};
      },
      keys, 2e-6);
  finish();
}

TEST_CASE_FIXTURE(CBatch, "constants and parameters are exact") {
  const std::vector<Tensor> values = {
      tensor<float>({0.1F, -0.0F, 1e-45F, 3.4028235e38F, 16777216, INFINITY, -INFINITY, NAN}),
      tensor<double>({0.1, -0.0, 5e-324, 1.7976931348623157e308, 1e21, kInfinite, -kInfinite, kNotANumber}),
      integer_edges<std::int32_t>().value(),
      integer_edges<std::int64_t>().value(),
      tensor<bool>({true, false}),
      random_normal(1, {500}).value(),
      tensor<double>({-0.0})};
  for (const Tensor& value : values) {
    const Var weight = parameter(value, "w");
    run(add(trace(
                [&] {
                  return Vars{value, weight};
                },
                {}),
            {}),
        {}, to_string(value), [value](const Result& result) {
          CHECK(same_bytes(result.outputs[0], value));
          CHECK(same_bytes(result.outputs[1], value));
        });
  }
  finish();
}

TEST_CASE_FIXTURE(CBatch, "bad data gives a status, and leaves the parameters alone") {
  const auto check = [&](const Function& f, const Var& good, const Var& bad, int status) {
    const Var count = parameter(scalar(0.0), "count");
    const auto counted = [&](const Var& x) {
      count.assign(count + 1);
      return f(x);
    };
    const std::size_t model = add(traced_for(counted, {good}), {good});
    const auto expect = [](int wanted, double runs) {
      return [=](const Result& result) {
        CHECK(result.status == wanted);
        CHECK(result.parameters[0].item() == runs);
      };
    };
    run(model, {good}, "good", expect(0, 1));
    run(model, {bad}, to_string(bad.value()), expect(status, 1));
    run(model, {good}, "good again", expect(0, 2));
  };
  const Var table = numbers({1, 2, 3}), fine = tensor<std::int64_t>({1, 2});
  const Var regular = matrix<double>({{2, 1}, {1, 2}}), flat = matrix<double>({{1, 1}, {1, 1}});
  check([&](const Var& i) { return gather(table, i); }, fine, tensor<std::int64_t>({0, 3}), 1);
  check([&](const Var& i) { return gather(table, i); }, fine, tensor<std::int64_t>({0, 1LL << 32}), 1);
  check([&](const Var& i) { return scatter(table, i, numbers({4, 5})); }, fine, tensor<std::int64_t>({-4, 0}), 1);
  check([](const Var& i) { return cross_entropy(zeros({2, 3}), i); }, fine, tensor<std::int64_t>({0, -1}), 1);
  check([](const Var& i) { return 6 / i; }, fine, tensor<std::int64_t>({1, 0}), 2);
  check([](const Var& i) { return pow(i, -1); }, fine, tensor<std::int64_t>({1, 0}), 2);
  check([](const Var& i) { return scan([](const Var& v) { return 6 / v; }, {}, {i}).stacked; }, fine,
        tensor<std::int64_t>({1, 0}), 2);
  check([](const Var& a) { return inverse(a); }, regular, flat, 3);
  check([](const Var& a) { return cholesky(a); }, regular, flat, 4);
  finish();
}

TEST_CASE_FIXTURE(CBatch, "updates all read the old values") {
  const Var a = parameter(numbers({1, 2}), "a"), b = parameter(numbers({3, 4}), "b");
  const auto exchange = [&] {
    Var before = a + 0;
    a.assign(b);
    b.assign(slice(before, 0, -1, -3, -1));
    return before;
  };
  run(add(trace(exchange, {}), {}), {}, "exchange", [](const Result& result) {
    CHECK(result.outputs[0].to_vector() == Numbers{1, 2});
    CHECK(result.parameters[0].to_vector() == Numbers{3, 4});
    CHECK(result.parameters[1].to_vector() == Numbers{2, 1});
  });
  finish();
}

TEST_CASE_FIXTURE(CBatch, "nested loops and branches, with their gradients") {
  const auto loss = [](const Var& w, const Var& sequence) {
    const auto step = [&](const Var& p, const Var& q, const Var& element) {
      const auto turn = [&](const Var& v) { return tanh(matmul(w, v) + element); };
      const Var inner = scan(turn, {p}, {}, {.length = 3}).state[0];
      const auto halve = [](const Var& v) { return v / 2; };
      return Vars{q, cond(sum(element) > 0, turn, halve, {inner})[0], sum(p * q)};
    };
    const Scanned scanned = scan(step, {sum(w, 0), sum(w, 1)}, {sequence}, {.reverse = true, .checkpoint = true});
    return sum(scanned.state[0]) + sum(sin(scanned.stacked[0]));
  };
  const auto with_gradients = [&](const Var& w, const Var& sequence) {
    const Pullback pullback = vjp(loss, {w, sequence});
    const Vars gradients = pullback.pull(Vars{number(1)});
    return Vars{pullback.values[0], gradients[0], gradients[1]};
  };
  compare("nested", with_gradients, {noise(1, {3, 3}), noise(2, {11, 3})});
  finish();
}

TEST_CASE_FIXTURE(CBatch, "random graphs with loops and branches agree between eager, the interpreter and C") {
  for (unsigned seed = 0; seed < 45; ++seed) {
    const test::RandomControlCase sample(seed);
    const std::string label = fmt::format("seed {}", seed);
    compare(label, sample.f, sample.arguments, 1e-4);
    const Vars eager = sample.f(sample.arguments), planned = compile(sample.f)(sample.arguments);
    for (std::size_t j = 0; j < eager.size(); ++j)
      CHECK_MESSAGE(matches(planned[j].value(), eager[j].value(), 1e-8), label);
  }
  finish();
}

TEST_CASE_FIXTURE(CBatch, "Jacobians of random scalar code agree with the engine, also at NaN, infinity and zero") {
  for (unsigned seed = 0; seed < 12; ++seed) {
    const Function f = test::random_scalar_function(seed, 40);
    const auto both = [&](const Var& x) { return Vars{f(x), jacobian(f)(x)}; };
    compare(fmt::format("seed {}", seed), both, {test::awkward_numbers(seed, {6}, float64)});
  }
  finish();
}

TEST_CASE_FIXTURE(CBatch, "scalar code that passes on more values than C has arguments") {
  const auto f = [](const Var& x, const Var& large) {
    Vars powers = {x};
    for (int i = 0; i < 150; ++i) powers.push_back(sin(powers.back()) + 0.1);
    Var total = sum(large * powers.back());
    for (const Var& power : powers) total = total * 0.5 + power;
    return total;
  };
  const Vars arguments = {number(0.3), noise(1, {40})};
  save_c(traced_for(f, arguments), *this / "many.c");
  CHECK(contents(*this / "many.c").find("*y100") == std::string::npos);
  compare("many", f, arguments);
  finish();
}

TEST_CASE_FIXTURE(CBatch,
                  "a stiff equation with an event, its gradient and a root agree with the engine, and fail alike") {
  const auto f = [](const Var& x) {
    const auto slope = [&](const Var& t, const Var& y) { return stack({x[0] * (cos(t) - y[0]), max(y[0], 0.1)}); };
    const OdeEvent empty = {[&](const Var& /*t*/, const Var& y) { return y[1] - x[1]; },
                            [](const Var& /*t*/, const Var& y) {
                              return y * numbers({1, 0.5});
                            }};
    const Var last = solve_ode(slope, numbers({0, 0}), numbers({0, 3}), {empty}, {.discontinuities = {1}}).y[{1, 1}];
    return root([&](const Var& r) { return r * r - (last - x[2]); }, number(1));
  };
  const Function both = value_and_grad(f);
  const Vars arguments = {numbers({1e5, 0.6, 0})};
  compare("solved", both, arguments, 3e-3);
  const std::size_t model = add(traced_for(f, arguments), arguments);
  for (const Var& x : {numbers({kNotANumber, 0.6, 0}), numbers({1e5, 0.6, 9})})
    run(model, {x}, "failing", [](const Result& result) { CHECK(result.status != 0); });
  finish();
}

TEST_CASE_FIXTURE(CBatch, "a training step in C follows the engine's for 300 steps") {
  TinyPerceptron perceptron;
  const Graph step = perceptron.traced_step();
  const std::size_t model = add(step, TinyPerceptron::minibatch(0));
  const std::vector<Port> ports = compile(step).parameters();
  Numbers losses;
  for (int i = 0; i < 300; ++i) {
    const Vars batch = TinyPerceptron::minibatch(i);
    losses.push_back(step(batch)[0].item());
    run(model, batch, fmt::format("step {}", i), [&, i](const Result& result) {
      REQUIRE(result.outputs[0].item() == doctest::Approx(losses[i]).epsilon(1e-5));
      for (std::size_t p = 0; i == 299 && p < ports.size(); ++p)
        CHECK_MESSAGE(matches(result.parameters[p], step.parameter(ports[p].name).value(), 1e-5), ports[p].name);
    });
  }
  CHECK(losses.back() < losses.front() / 2);
  finish();
}

}  // namespace spool::testing
