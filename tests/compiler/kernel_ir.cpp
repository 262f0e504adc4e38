// The kernel IR: what its builder simplifies and what it must not, its verifier, and the interpreter.
#include "agreement.hpp"
#include "engine/expect.hpp"
#include "kernel/grid.hpp"
#include "kernel/loops.hpp"
#include "vm/interpreter.hpp"

namespace spool::test {
namespace {

namespace ir = detail::ir;
using Doubles = std::vector<double>;

// From one array of doubles to another.
ir::Function built(const std::function<void(ir::Builder&, const ir::Array& x, const ir::Array& y)>& body) {
  ir::Builder code({.widens = true, .in_process = true});
  const ir::Array x = code.input(0, float64), y = code.output(0, float64);
  body(code, x, y);
  return std::move(code).finish("test");
}

Doubles interpreted(const ir::Function& function, Doubles x, std::size_t outputs) {
  const detail::Kernel kernel = detail::vm::interpret(function);
  Doubles y(outputs);
  std::vector<std::byte> scratch(kernel.scratch, std::byte{0xff});
  void *input = x.data(), *output = y.data();
  REQUIRE_FALSE(kernel.run({&input, &output, scratch.data()}));
  return y;
}

}  // namespace

TEST_CASE("the builder merges equal values, folds constants and drops dead code") {
  const ir::Function function = built([](ir::Builder& code, const ir::Array& x, const ir::Array& y) {
    const ir::Value a = x[0], b = x[1], two = code.typed(float64, 2);
    static_cast<void>(exp(a));
    y[0] = a;
    const ir::Value product = a * b;
    y[0] = product * 1 + -(b * a) * (two * two);
  });
  CHECK(to_string(function) ==
        "%0: float64 = load in0[0]\n"
        "%1: float64 = load in0[1]\n"
        "%2: float64 = multiply %0, %1\n"
        "%3: float64 = negate %2\n"
        "%4: float64 = multiply %3, 4\n"
        "%5: float64 = add %2, %4\n"
        "store out0[0], %5\n");
}

TEST_CASE("the builder uses no identity that NaN, infinity or a signed zero would break") {
  const ir::Function function = built([](ir::Builder& code, const ir::Array& x, const ir::Array& y) {
    const ir::Value zero = x[0], infinity = x[1], nan = x[2];
    const ir::Value results[] = {1 / (zero + 0.0),
                                 1 / (0.0 - -zero),
                                 infinity * 0,
                                 infinity - infinity,
                                 cast(nan == nan, float64),
                                 chain_mul(code.typed(float64, 0), nan),
                                 chain_mul(nan, zero),
                                 cast(cast(x[3], float32), float64)};
    for (int j = 0; j < 8; ++j) y[j] = results[j];
  });
  const Doubles y = interpreted(function, {-0.0, INFINITY, NAN, 0.1}, 8);
  CHECK((y[0] == INFINITY && y[1] == INFINITY && std::isnan(y[2]) && std::isnan(y[3])));
  CHECK((y[4] == 0 && y[5] == 0 && std::isnan(y[6]) && y[7] == 0.1F));
}

TEST_CASE("unrolled loops over a local array leave only scalars") {
  const auto reversed_sums = [](std::int64_t budget) {
    return built([budget](ir::Builder& code, const ir::Array& x, const ir::Array& y) {
      code.allow_unrolling(budget);
      const ir::Array work = code.local("work", float64, 3);
      code.loop("i", 3, [&](const ir::Value& i) { work[2 - i] = x[i]; });
      code.loop("i", 1, 3, [&](const ir::Value& i) { work[i] += work[i - 1]; });
      copy(work, y, 3);
    });
  };
  CHECK(occurrences(to_string(reversed_sums(8)), "work") == 0);
  CHECK(occurrences(to_string(reversed_sums(0)), "for") == 3);
  for (const int budget : {0, 3, 5, 8})
    CHECK(interpreted(reversed_sums(budget), {1, 10, 100}, 3) == Doubles{100, 110, 111});
}

TEST_CASE("what is known of memory ends where a loop, a branch or an index could change it") {
  const ir::Function function = built([](ir::Builder& code, const ir::Array& x, const ir::Array& y) {
    const ir::Reference total = code.variable("total", float64, 1);
    const ir::Value before = total;
    code.loop("i", 3, [&](const ir::Value&) { total *= 2; });
    const ir::Value doubled = total;
    code.when(x[0] > 0, [&] { total = 5; });
    const ir::Array pair = code.local("pair", float64, 2);
    fill(pair, 1, 7);
    pair[cast(cast(x[1], int64), ir::kIndex)] = 9;
    const ir::Reference halved = code.variable("halved", float64, 40);
    code.while_loop([&] { return halved > doubled; }, [&] { halved /= 2; });
    const ir::Value results[] = {before, doubled, total, pair[0], halved};
    for (int j = 0; j < 5; ++j) y[j] = results[j];
  });
  CHECK(interpreted(function, {1, 0}, 5) == Doubles{1, 8, 5, 9, 5});
  CHECK(interpreted(function, {-1, 1}, 5) == Doubles{1, 8, 8, 7, 5});
}

TEST_CASE("the verifier names what is wrong") {
  const ir::Function good = built([](ir::Builder& code, const ir::Array& x, const ir::Array& y) {
    code.when(x[0] > 0, [&] { y[0] = x[1]; });
    y[1] = x[0];
  });
  const auto broken = [&](ir::Opcode opcode, const std::function<void(ir::Instruction&)>& damage) {
    ir::Function function = good;
    damage(*std::ranges::find(function.instructions.rbegin(), function.instructions.rend(), opcode,
                              &ir::Instruction::opcode));
    verify(function);
  };
  const auto inner_load = static_cast<ir::Id>(
      std::ranges::find(good.instructions, ir::Opcode::if_, &ir::Instruction::opcode) - good.instructions.begin() + 1);
  REQUIRE(good[inner_load].opcode == ir::Opcode::load);
  using enum ir::Opcode;
  CHECK_REFUSES(broken(store, [&](ir::Instruction& last) { last.operands[0] = inner_load; }), "not in scope");
  CHECK_REFUSES(broken(store, [](ir::Instruction& last) { last.address.buffer = 0; }), "read-only");
  CHECK_REFUSES(broken(load, [](ir::Instruction& last) { last.type = int32; }), "wrong type");
  CHECK_REFUSES(broken(less, [](ir::Instruction& last) { last.opcode = add; }), "does not take");
  CHECK_REFUSES(broken(end, [](ir::Instruction& last) { last.opcode = while_; }), "has no end");
}

TEST_CASE("a grid is the parallel loops that hold every effect") {
  const auto size = [](bool stores_outside) {
    return grid_size(built([=](ir::Builder& code, const ir::Array& x, const ir::Array& y) {
      code.parallel_loop("i", 5, [&](const ir::Value& i) {
        if (stores_outside) y[15 + i] = 0;
        code.parallel_loop("j", 3, [&](const ir::Value& j) { y[3 * i + j] = x[i]; });
      });
    }));
  };
  CHECK(size(false) == 15);
  CHECK(size(true) == 5);
}

TEST_CASE("a filter's whole scan, with its products, its solve and its branch, is one kernel") {
  const auto filter = [](const Var& a, const Var& start, const Var& readings) {
    const auto step = [&](const Var& p, const Var& reading) {
      const Var spread = matmul(matmul(a, p), transpose(a)) + eye(2, float64);
      const auto correct = [](const Var& s) { return s - matmul(s, solve(s + eye(2, float64), s)); };
      return cond(reading > 0, correct, [](const Var& s) { return s; }, {spread});
    };
    return sum(scan(step, {matmul(start, transpose(start))}, {readings}).state[0]);
  };
  const Vars arguments = {0.5 * noise(1, {2, 2}), noise(2, {2, 2}), noise(3, {500})};
  check_plan(filter, arguments);
  const Plan plan = compile(trace_on(filter, arguments));
  CHECK(plan.describe().starts_with("steps: 1,"));
  const std::string listing = plan.describe(Plan::Detail::ir);
  for (const char* words : {" in 0..500", "else", "is singular"}) CHECK(occurrences(listing, words) >= 1);
  CHECK(occurrences(plan.describe(), "0..500") == 0);
}

TEST_CASE("a fault inside scalar code names the user's node and the bad index") {
  const auto f = [](const Var& table, const Var& indices) {
    return scan([&](const Var& total, const Var& i) { return total + gather(table, i); }, {table[0]}, {indices}).state;
  };
  const std::vector<Tensor> inputs = tensors_of({noise(1, {5}), tensor<std::int64_t>({0, -5, 17})});
  const Plan plan = compile_for(trace_on(f, {inputs.begin(), inputs.end()}), inputs);
  REQUIRE(plan.describe().starts_with("steps: 1,"));
  Workspace workspace(plan);
  std::vector<Tensor> outputs = plan.make_outputs();
  const std::string message = plan.run(workspace, inputs, outputs).message();
  for (const char* words : {"Gather", "index 17", "size 5"}) CHECK(occurrences(message, words) == 1);
}

TEST_CASE("a constant index that is out of range fails when the plan runs") {
  const auto f = [](const Var& x) { return gather(sin(x), tensor<std::int64_t>({1, 3})) * 2; };
  const Var x = noise(1, {3});
  const Plan plan = compile(trace_on(f, {x}));
  Workspace workspace(plan);
  std::vector<Tensor> outputs = plan.make_outputs();
  CHECK(occurrences(plan.run(workspace, tensors_of({x}), outputs).message(), "index 3") == 1);
}

}  // namespace spool::test
