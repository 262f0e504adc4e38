// The promises of Plan::run and compile(f).
#include <atomic>
#include <thread>

#include "../../bench/workloads.hpp"
#include "agreement.hpp"
#include "support/aligned_memory.hpp"
#include "support/sanitizers.hpp"

using namespace spool;
using namespace spool::test;

namespace {
std::atomic<long> allocations{0};
}

#if SPOOL_SANITIZER_HEAP
const int kAllocationHooks = __sanitizer_install_malloc_and_free_hooks(
    [](const volatile void*, std::size_t) { ++allocations; }, [](const volatile void*) {});
#elif !defined(__GLIBC__)
// Elsewhere only operator new can be replaced.
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  ++allocations;
  if (void* memory = testing::allocate_aligned(bytes, static_cast<std::size_t>(alignment))) return memory;
  throw std::bad_alloc();
}
void* operator new(std::size_t bytes) { return operator new(bytes, std::align_val_t(alignof(std::max_align_t))); }
void operator delete(void* memory) noexcept { testing::free_aligned(memory); }
void operator delete(void* memory, std::size_t) noexcept { testing::free_aligned(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { testing::free_aligned(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { testing::free_aligned(memory); }
#else
// Every allocator ends in one of these, and glibc lets a program replace them.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name,readability-identifier-naming)
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

void* malloc(std::size_t bytes) noexcept { return ++allocations, __libc_malloc(bytes); }
void* calloc(std::size_t count, std::size_t bytes) noexcept { return ++allocations, __libc_calloc(count, bytes); }
void* realloc(void* old, std::size_t bytes) noexcept { return ++allocations, __libc_realloc(old, bytes); }
void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  return ++allocations, __libc_memalign(alignment, bytes);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name,readability-identifier-naming)
#endif

namespace {

struct Run {
  explicit Run(const Plan& compiled) : plan(compiled), workspace(compiled), outputs(compiled.make_outputs()) {}

  Status operator()(const std::vector<Tensor>& inputs) {
    const long before = allocations;
    const Status status = plan.run(workspace, inputs, outputs);
    allocated += allocations - before;
    return status;
  }
  Vars results() const {
    Vars copies;
    for (const Tensor& output : outputs) copies.emplace_back(output.clone());
    return copies;
  }

  Plan plan;
  Workspace workspace;
  std::vector<Tensor> outputs;
  long allocated = 0;
};

}  // namespace

TEST_CASE("the counter sees allocations") {
  const long before = allocations;
  const std::vector<double> values = zeros({1000}).to_vector();
  CHECK(allocations > before);
}

TEST_CASE("the six workloads replay without allocating, bit for bit, and as the tape does") {
  for (const bench::Workload& workload : bench::workloads(float32, false)) {
    INFO(workload.name);
    Vars arguments = workload.weights;
    arguments.insert(arguments.end(), workload.data.begin(), workload.data.end());
    const Function f = with_gradient(workload.loss, workload.weights.size());
    const std::vector<Tensor> inputs = tensors_of(arguments);
    const Vars expected = f(arguments);
    for (const int count : {1, 2}) {
      set_threads(count);
      Run run(compile(trace_on(f, arguments)));
      REQUIRE(run(inputs).ok());
      const Vars first = run.results();
      REQUIRE(run(inputs).ok());
      CHECK(run.allocated == 0);
      for (std::size_t j = 0; j < first.size(); ++j) {
        CHECK(sum(cast(first[j] != run.outputs[j], int64)).item() == 0);
        CHECK(norm(first[j] - expected[j]).item() <= 2e-3 * norm(expected[j]).item());
      }
    }
    set_threads(1);
  }
}

TEST_CASE("scans, small factorisations and failures do not allocate") {
  const auto f = [](const Var& a, const Var& b, const Var& index) {
    const Var x = scan([&](const Var& v) { return solve(a, v); }, {b}, {}, {.length = 3}).state[0];
    const Var gram = matmul(a, transpose(a));
    return sum(gather(x, index)) + det(a) + sum(cholesky(gram)) + sum(eigh(gram).values);
  };
  const Vars arguments = {noise(1, {6, 6}), noise(2, {6}), scalar<std::int64_t>(2)};
  Run run(compile(trace_on(with_gradient(f, 2), arguments)));
  std::vector<Tensor> inputs = tensors_of(arguments);
  CHECK(run(inputs).ok());
  inputs[2] = scalar<std::int64_t>(17);
  const Status failure = run(inputs);
  CHECK(failure.node() >= 0);
  CHECK(occurrences(failure.message(), "Gather") == 1);
  CHECK(occurrences(failure.message(), "17") >= 1);
  inputs[1] = zeros({5}, float64);
  CHECK(run(inputs).message().starts_with("input 1"));
  CHECK(run.allocated == 0);
}

TEST_CASE("loops that stop and differential equations do not allocate, nor do their gradients") {
  const auto f = [](const Var& x) {
    const auto solve = [&](const Var& y0) {
      return odeint([&](const Var& t, const Var& y) { return 1e4 * x[0] * (sin(t) - y); }, y0, tensor<double>({0, 1}));
    };
    const Var halved = while_loop([](const Var& v) { return v > 0.01; }, [](const Var& v) { return v / 2; }, {x[1]})[0];
    return halved + sum(solve(x)) + sum(vmap(solve)(stop_gradient(x)));
  };
  const Vars arguments = {1 + noise(1, {9})};
  Run run(compile(trace_on(with_gradient(f, 1), arguments)));
  CHECK(run(tensors_of(arguments)).ok());
  CHECK(run.allocated == 0);
}

TEST_CASE("a fault inside a fused step names its own node") {
  const Graph graph =
      trace([](const Var& a, const Var& b) { return (a + 1) / (b - 1) * 2; }, {{"a", int32, {3}}, {"b", int32, {3}}});
  Run run(compile(graph));
  const Status status = run({ones({3}, int32), ones({3}, int32)});
  CHECK(status.node() == 2);
  CHECK(status.message() == "Div (node 2): integer division by zero");
}

TEST_CASE("one plan serves four threads at once") {
  set_threads(2);
  const Var w = parameter(noise(1, {200, 150}));
  const auto f = [&](const Var& x) { return sum(tanh(matmul(x, w)), 0); };
  const Plan plan = compile(trace(f, {{"x", float64, {90, 200}}}));
  std::vector<std::vector<Tensor>> inputs;
  std::vector<Vars> alone;
  std::atomic<int> differences{0};
  for (int i = 0; i < 4; ++i) {
    inputs.push_back({noise(i, {90, 200}).value()});
    Run run(plan);
    REQUIRE(run(inputs.back()).ok());
    alone.push_back(run.results());
  }
  std::vector<std::thread> workers;
  workers.reserve(4);
  for (int i = 0; i < 4; ++i) {
    workers.emplace_back([&, i] {
      Run run(plan);
      for (int repeat = 0; repeat < 30; ++repeat)
        differences += run(inputs[i]).ok() && run.outputs[0].to_vector() == alone[i][0].to_vector() ? 0 : 1;
    });
  }
  for (std::thread& worker : workers) worker.join();
  CHECK(differences == 0);
  set_threads(1);
}

TEST_CASE("the caller may own the memory and the parameters") {
  const Var w = parameter(tensor<float>({1, 2}), "w");
  const Plan plan = compile(trace([&](const Var& x) { return cumsum(x * w); }, {{"x", float32, {2}}}));
  std::vector<std::byte> memory(plan.workspace_bytes() + 1);
  Workspace workspace(plan, std::span(memory).subspan(1));
  const std::vector<Tensor> inputs = {ones({2})}, others = {tensor<float>({10, 20})};
  std::vector<Tensor> outputs = plan.make_outputs();
  CHECK(plan.run(workspace, inputs, outputs, others).ok());
  CHECK(outputs[0].to_vector() == std::vector<double>{10, 30});
  outputs[0] = inputs[0];
  CHECK(plan.run(workspace, inputs, outputs).message() == "output 0 overlaps another argument");
  CHECK_THROWS_AS(Workspace(plan, std::span(memory).subspan(2)), Error);
}

TEST_CASE("updates come after every read, and only from a run that succeeds") {
  const Var a = parameter(tensor<double>({1, 2})), b = parameter(tensor<double>({3, 4})),
            c = parameter(tensor<double>({5, 6}));
  const Function step = compile([&](const Var& index) {
    const Var old_a = a * 1, old_c = c + 0;
    c.assign(c * 2 + a);
    a.assign(b[Range({}, {}, -1)]);
    b.assign(old_a);
    return gather(old_c, index);
  });
  CHECK_THROWS_AS(step(scalar<std::int64_t>(9)), Error);
  CHECK(c.to_vector() == std::vector<double>{5, 6});
  CHECK(step(scalar<std::int64_t>(1)).item() == 6);
  check_close({a, b, c}, {tensor<double>({4, 3}), tensor<double>({1, 2}), tensor<double>({11, 14})}, 0);
}

TEST_CASE("compile(f) keeps a bounded number of plans, by shapes and by shape values") {
  int traces = 0;
  Tensor offset = scalar(1.0);
  const Function f = compile(
      [&](const Var& x, const Var& shape) {
        ++traces;
        return expand(x, shape) + offset;
      },
      2);
  const auto run = [&](std::int64_t size, std::int64_t rows) {
    return f(ones({size}, float64), tensor<std::int64_t>({rows, 1}));
  };
  CHECK(run(2, 3).shape() == Shape{3, 2});
  CHECK(run(2, 4).shape() == Shape{4, 2});
  run(2, 3);
  CHECK(traces == 2);
  run(5, 3);
  run(2, 4);
  CHECK(traces == 4);
  offset.edit<double>()[0] = 7;
  CHECK(run(2, 4).to_vector()[0] == 8);
  CHECK(grad([&](const Var& x) { return sum(f(x, tensor<std::int64_t>({3}))); })(scalar(2.0)).item() == 3);
}

TEST_CASE("the plans of compile(f) share a large workspace, which grows as they need") {
  const Function f = compile([](const Var& x) { return cumsum(x)[-1]; });
  for (const std::int64_t size : {9'000'000, 12'000'000, 9'000'000, 5})
    CHECK(f(ones({size}, float64)).item() == static_cast<double>(size));
}

TEST_CASE("a loop whose shapes vary is refused as a plan, and still runs under compile(f)") {
  const auto f = [](const Var& x) {
    return scan([&](const Var& i) { return sum(slice(x, 0, 0, i)); }, {}, {arange(4)}).stacked;
  };
  CHECK_THROWS_AS(compile(trace(f, {{"x", float64, {3}}})), NotCompilable);
  CHECK(compile(f)(tensor<double>({1, 2, 3})).to_vector() == std::vector<double>{0, 1, 3, 6});
}

TEST_CASE("writing to a result of compile(f) changes no later one, even where there is no plan") {
  const Function f = compile([](const Var& x) {
    const auto step = [&](const Var& i) { return sum(slice(x, 0, 0, i)); };
    return Vars{scan(step, {}, {arange(2)}).stacked[0], zeros({2}, float64)};
  });
  f({ones({3}, float64)})[1].value().edit<double>()[0] = 7;
  CHECK(f({ones({3}, float64)})[1].to_vector() == std::vector<double>{0, 0});
}

TEST_CASE("compile(f) sees a write to a tensor that only a loop's body captures") {
  Tensor factor = scalar(2.0);
  const auto step = [&](const Var& v) { return v * factor; };
  const Function f = compile([&](const Var& x) { return scan(checkpoint(step), {x}, {}, {.length = 2}).state; });
  CHECK(f(scalar(1.0)).item() == 4);
  factor.edit<double>()[0] = 5;
  CHECK(f(scalar(1.0)).item() == 25);
}

TEST_CASE("an argument of compile(f) may be a view of a parameter that it updates") {
  const Var w = parameter(tensor<double>({1, 2}));
  compile([&](const Var& x) { return w.assign(w + x), x; })(w[0]);
  CHECK(w.to_vector() == std::vector<double>{2, 3});
}
