// Fused kernels against the CPU.
#include <bit>
#include <thread>

#include "against_cpu.hpp"
#include "compiler/random_program.hpp"
#include "fusion/tiling.hpp"
#include "fusion_plans.hpp"
#include "workloads.hpp"

namespace spool::test {
namespace {

Vars replayed(const Plan& plan, const Vars& on_gpu) {
  Workspace workspace(plan);
  std::vector<Tensor> outputs = plan.make_outputs();
  const Status status = plan.run(workspace, tensors_of(on_gpu), outputs);
  if (!status.ok()) throw Error(status.message());
  return {outputs.begin(), outputs.end()};
}

/// The simulator compiles all the kernels that are waiting at once, so many plans are made before any runs.
class FusedPlans {
 public:
  void add(std::string label, const Function& f, const Vars& arguments, double tolerance = 0) {
    INFO(label);
    cases_.push_back({std::move(label), plan_on_gpu(f, arguments), arguments, f(arguments), tolerance});
  }

  void check_all() const {
    for (const Case& each : cases_) {
      INFO(each.label, "\n", each.plan.describe());
      const Vars got = replayed(each.plan, moved(each.arguments, gpu()));
      if (each.tolerance == 0) check_from_gpu(got, each.expected, 0);
      CHECK(disparity(moved(got, Device()), each.expected, each.tolerance) == "");
    }
  }

 private:
  struct Case {
    std::string label;
    Plan plan;
    Vars arguments, expected;
    double tolerance;
  };
  std::vector<Case> cases_;
};

/// From -8 to 8. Their sums are exact in any order, so a lost or repeated term always shows.
Var small_whole_numbers(std::int64_t key, const Shape& shape, DType dtype = float32) {
  return cast(floor(17 * random_uniform(key, shape, float64)) - 8, dtype);
}

Over axes_in(unsigned mask) {
  Axes axes;
  for (; mask != 0; mask &= mask - 1) axes.push_back(std::countr_zero(mask));
  return axes;
}

std::int64_t kernels_of(const Plan& plan, const Vars& arguments) {
  const std::vector<Tensor> inputs = tensors_of(moved(arguments, gpu()));
  std::vector<Tensor> outputs = plan.make_outputs();
  Workspace workspace(plan);
  gpu().synchronize();
  const Simulation simulation;
  CHECK(plan.run(workspace, inputs, outputs).ok());
  return simulation.count(&Counters::kernels_run);
}

}  // namespace

TEST_SUITE("fusion") {
  TEST_CASE_FIXTURE(FusedPlans, "a batch of small factorisations runs on a grid, from the operators' own emit") {
    const auto factorise = [](const Var& x) {
      const Var a = matmul(x, transpose(x, {0, 2, 1})) + eye(3, x.dtype());
      return Vars{solve(a, x), cholesky(a), eigh(a).values, det(x), grad([](const Var& v) { return sum(det(v)); })(x)};
    };
    for (const DType dtype : {float32, float64}) {
      const Vars many = {random_normal(1, {70, 3, 3}, dtype)}, few = {random_normal(1, {2, 3, 3}, dtype)};
      CHECK(plan_on_gpu(factorise, many).describe().find("on the host") == std::string::npos);
      CHECK(plan_on_gpu(factorise, few).describe().find("on the host") != std::string::npos);
      add("factorisations", factorise, many, dtype == float32 ? 1e-4 : 1e-11);
    }
    check_all();

    const Vars singular = {concat({expand(eye(2), {41, 2, 2}), ones({1, 2, 2})})};
    const Plan plan = plan_on_gpu([](const Var& a) { return inverse(a); }, singular);
    CHECK_REFUSES(replayed(plan, moved(singular, gpu())), "matrix 41 of the batch is singular");
  }

  TEST_CASE_FIXTURE(FusedPlans, "every pointwise operator agrees in every type, on special values too") {
    const Var reals =
        tensor<double>({0, -0.0, 1, -1, 0.5, -2.5, 2, 3, 0.3, 1e-30, 40.5, 3e9, -1e30, kInf, -kInf, kNaN});
    for (const DType dtype : {float32, float64}) {
      add(fmt::format("{}", dtype), every_pointwise_operator,
          {cast(reshape(reals, {-1, 1}), dtype), cast(reals, dtype)}, 10 * tolerance_of(dtype));
    }
    const Var wide =
        tensor<std::int64_t>({0, 1, -1, 2, -7, 5, INT64_MAX, INT64_MIN + 1, INT32_MAX, INT32_MIN, INT64_MIN});
    for (const DType dtype : {int32, int64}) {
      const Var divisors = slice(wide, 0, 1, dtype == int32 ? 10 : 11);
      add(fmt::format("{}", dtype), every_pointwise_operator,
          {cast(reshape(wide, {-1, 1}), dtype), cast(divisors, dtype)});
    }
    add("bool", every_pointwise_operator, {reshape(tensor<double>({0, 1}), {2, 1}) > 0, tensor<double>({0, 1}) > 0});
    add("scalars", every_pointwise_operator, {scalar(0.25), tensor<double>({3})}, 1e-12);
    check_all();
  }

  TEST_CASE_FIXTURE(FusedPlans, "constants become literals that keep their exact values") {
    const auto reals = [](const Vars& x) {
      return Vars{x[0] * 0.1,       x[0] - -1e-40, 1 / (x[0] * -0.0),
                  max(x[0], -kInf), x[0] + kNaN,   x[0] + expand(full({}, 2, x[0].dtype()), {2, 3})};
    };
    for (const DType dtype : {float32, float64}) add("reals", reals, {noise(1, {3}, dtype)});
    const auto integers = [](const Vars& x) {
      return Vars{x[0] + tensor<std::int64_t>({INT64_MIN}), x[0] * tensor<std::int64_t>({INT64_MAX - 2}), x[0] / -1};
    };
    add("integers", integers, {small_whole_numbers(1, {5}, int64)});
    check_all();
  }

  TEST_CASE_FIXTURE(FusedPlans, "operands broadcast and stride, with and without vectors") {
    const auto f = [](const Vars& x) {
      const Var y = x[0] * x[1] + x[2] - transpose(x[3]) + reversed(x[0], 1) * reversed(x[0], 0) + x[4];
      return Vars{y, y > 0, cast(y, float64), where(x[5], y, 1)};
    };
    for (const Shape& shape :
         {Shape{3, 5}, Shape{1, 4099}, Shape{40, 108}, Shape{33, 131}, Shape{1100, 4}, Shape{1400, 3}}) {
      add(to_string(shape), f,
          {small_whole_numbers(1, shape), small_whole_numbers(2, {shape[1]}), small_whole_numbers(3, {shape[0], 1}),
           small_whole_numbers(4, {shape[1], shape[0]}), small_whole_numbers(5, {}), noise(6, shape) > 0});
    }
    add("empty", [](const Vars& x) { return Vars{sin(x[0]) + 1, sum(exp(x[0]), 0)}; }, {noise(1, {0, 3})});
    check_all();
  }

  TEST_CASE("one plan takes addresses of any alignment") {
    constexpr std::int64_t kCount = 4101;
    const auto f = [](const Vars& x) { return Vars{x[0] * x[0] - 1, sum(x[0])}; };
    for (const DType dtype : {float32, int64}) {
      const Var whole = small_whole_numbers(1, {kCount + 4}, dtype), there = whole.to(gpu());
      const Plan plan = plan_on_gpu(f, {slice(whole, 0, 0, kCount)});
      for (std::int64_t start = 0; start < 4; ++start) {
        check_from_gpu(replayed(plan, {slice(there, 0, start, start + kCount)}),
                       f({slice(whole, 0, start, start + kCount)}), 0);
      }
    }
  }

  TEST_CASE_FIXTURE(FusedPlans, "sums over every set of axes are exact, alone and together") {
    const std::vector<Shape> shapes = {{1, 1},       {7},         {70'001},     {16, 32},  {512, 24},
                                       {1100, 9},    {3, 5000},   {600, 36},    {45, 131}, {3, 5, 7},
                                       {3, 70, 132}, {40, 2, 60}, {4, 9, 5, 28}};
    for (const Shape& shape : shapes) {
      const unsigned sets = 1U << shape.size();
      const auto sums = [](unsigned first, unsigned end) {
        return [=](const Vars& x) {
          Vars results = {x[0] + x[1]};
          for (unsigned mask = first; mask < end; ++mask) results.push_back(sum(results[0], axes_in(mask)));
          return results;
        };
      };
      const Vars arguments = {small_whole_numbers(1, shape), small_whole_numbers(2, {shape.back()})};
      add(to_string(shape), sums(1, sets), arguments);
      for (unsigned mask = 1; shape.size() > 1 && mask<sets; mask += shape.size()> 3 ? 4 : 1)
        add(fmt::format("{}, axes {:b}", to_string(shape), mask), sums(mask, mask + 1), arguments);
    }
    check_all();
  }

  TEST_CASE_FIXTURE(FusedPlans, "every fold works in every type, and NaN wins") {
    const auto f = [](const Vars& x) {
      Vars results;
      for (const Over& over : {Over(), Over(0), Over(1)}) {
        for (const Var& y :
             {sum(x[0], over), prod(x[1], over), reduce_max(x[0] - 20, over), reduce_min(x[0] + 20, over)})
          results.push_back(y);
      }
      return results;
    };
    const Shape shape = {530, 12};
    for (const DType dtype : {float32, float64, int32, int64}) {
      const Var x = small_whole_numbers(1, shape, dtype), one = full({}, 1, dtype);
      // The integers' products wrap.
      add(fmt::format("{}", dtype), f, {x, where(x > 0, is_float(dtype) ? one : 3 * one, -one)});
    }
    const Var luck = random_uniform(2, shape, float32);
    const Var special = where(luck < 1e-3, kNaN, where(luck > 0.998, kInf, small_whole_numbers(1, shape)));
    add("special values", f, {special, sign(special)});
    check_all();
  }

  TEST_CASE("a long float32 sum is accurate, and the same in every run") {
    const Var x = random_uniform(1, {1 << 16, 4}, float32) + 100;
    const auto f = [](const Vars& in) { return Vars{sum(in[0]), sum(in[0], 0)}; };
    const Plan plan = plan_on_gpu(f, {x});
    const Vars first = moved(replayed(plan, {x.to(gpu())}), Device());
    check_close(first, f({cast(x, float64)}), 1e-7);
    check_from_gpu(replayed(plan, {x.to(gpu())}), first, 0);
  }

  TEST_CASE_FIXTURE(FusedPlans, "a group takes many operands") {
    for (const Shape& shape : {Shape{}, Shape{3}}) {
      Vars arguments;
      for (int i = 0; i < 600; ++i) arguments.push_back(small_whole_numbers(i, shape));
      const auto f = [](const Vars& x) {
        Vars results;
        for (std::size_t i = 0; i < x.size(); i += 2) results.push_back(x[i] - x[i + 1]);
        return results;
      };
      add(to_string(shape), f, arguments);
    }
    check_all();
  }

  TEST_CASE("a parameter is updated in place, unless an integer fault names its node") {
    const Var start = small_whole_numbers(1, {70, 64}, int32);
    const Var counts = parameter(start.value().to(gpu()), "counts");
    const auto step = [&](const Vars& x) {
      counts.assign(counts + x[0]);
      return Vars{sum(100 / x[0], 0), pow(x[1], x[0])};
    };
    const Var minus_one = full({70, 64}, -1, int32), two = full({70, 64}, 2, int32), holed = where(start == 3, 0, two);
    const Plan plan = compile(trace_on(step, {two, two}));
    CHECK_REFUSES(replayed(plan, moved({holed, two}, gpu())), "Div", "node", "division by zero");
    CHECK_REFUSES(replayed(plan, moved({minus_one, holed}, gpu())), "Pow", "node", "negative power");
    check_from_gpu({counts}, {start}, 0);
    check_from_gpu(replayed(plan, moved({two, holed}, gpu())), {sum(100 / two, 0), holed * holed}, 0);
    check_from_gpu({counts}, {start + 2}, 0);
  }

  TEST_CASE_FIXTURE(FusedPlans, "random graphs agree with the CPU") {
    const std::vector<Shape> shapes = {{3, 5}, {1, 1}, {7, 1}, {1, 9}, {33, 17}, {4, 4}, {33, 132}, {35, 129}};
    for (unsigned seed = 0; seed < (sample_seed() ? 16 : 160); ++seed) {
      const Shape& shape = shapes[seed % shapes.size()];
      const auto program = [&](const Vars& inputs) { return RandomProgram(seed, inputs).run(12); };
      add(fmt::format("seed {}", seed), with_gradient(program, 3),
          {noise(seed, shape), noise(seed + 1000, {shape[1]}), noise(seed + 2000, {})}, 1e-7);
    }
    check_all();
  }

  TEST_CASE("one pass and a small second kernel give a loss, its gradients and a column sum" * needs_simulator()) {
    const bench::Workload workload = bench::fusion(float32, 96);
    const Function f = with_gradient(workload.loss, 3);
    const Plan plan = plan_on_gpu(f, workload.weights);
    CHECK(kernels_of(plan, workload.weights) == 2);
    check_from_gpu(replayed(plan, moved(workload.weights, gpu())), f(workload.weights), 1e-6);
  }

  TEST_CASE("short sums need no second kernel" * needs_simulator()) {
    const Vars x = {noise(1, {512, 16}, float32)};
    for (const int axis : {0, 1})
      CHECK(kernels_of(plan_on_gpu([&](const Vars& in) { return Vars{sum(relu(in[0]), axis)}; }, x), x) == 1);
  }

  TEST_CASE("indices widen where 32 bits would not hold an element's offset") {
    using detail::cuda::Tiling;
    CHECK_FALSE(Tiling({2048, 2048}, {{2048, 1}}, 0, 132).wide);
    CHECK(Tiling({65536, 65536}, {{0, 1}, {0, 0}}, 1, 132).wide);
    CHECK(Tiling({3}, {{-(std::int64_t{1} << 30)}}, 0, 132).wide);
  }

  TEST_CASE("threads that compile one source share one compilation and one module" * needs_simulator()) {
    const Vars x = {noise(1, {11})};
    const Graph graph = trace_on([](const Vars& in) { return Vars{in[0] * 0.8125 + 417}; }, x).to(gpu());
    const Simulation simulation;
    const std::int64_t before = simulation->calls("nvrtcCompileProgram");
    {
      std::optional<Plan> plans[4];
      std::vector<std::jthread> threads;
      for (std::optional<Plan>& plan : plans) threads.emplace_back([&graph, &plan] { plan = compile(graph); });
      threads.clear();
      CHECK(simulation.count(&Counters::live_modules) == 1);
    }
    CHECK(simulation.count(&Counters::live_modules) == 0);
    check_from_gpu(replayed(compile(graph), moved(x, gpu())), {x[0] * 0.8125 + 417}, 0);
    CHECK(simulation->calls("nvrtcCompileProgram") == before + 1);
  }

  TEST_CASE("a failure of NVRTC is an error with its log, and is not remembered" * needs_simulator()) {
    const Vars x = {noise(1, {11})};
    const auto f = [](const Vars& in) { return Vars{in[0] * 0.4375 + 418}; };
    const Simulation simulation;
    simulation->fail("nvrtcCompileProgram", 6);
    CHECK_REFUSES(plan_on_gpu(f, x), "NVRTC cannot compile", "NVRTC_ERROR_COMPILATION", "an injected failure");
    simulation->fail("nvrtcCreateProgram", 1);
    CHECK_REFUSES(plan_on_gpu(f, x), "NVRTC cannot compile", "OUT_OF_MEMORY");
    simulation->fail("cuModuleLoadData", 222);
    CHECK_REFUSES(plan_on_gpu(f, x), "driver is older than the toolkit", "an NVRTC that knows sm_");
    check_from_gpu(replayed(plan_on_gpu(f, x), moved(x, gpu())), f(x), 0);
  }
}

}  // namespace spool::test
