// Indexing, joining, sorting, pooling and random numbers on a GPU.
#include "against_cpu.hpp"
#include "devices.hpp"
#include "rules/grid.hpp"

namespace spool::test::indexing {
namespace {

using detail::Attrs;
using detail::kComputeTypes;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// From -limit up to but without limit.
Var whole_numbers(std::int64_t key, const Shape& shape, std::int64_t limit, DType dtype = int64) {
  return cast(floor((random_uniform(key, shape, float64) * 2 - 1) * static_cast<double>(limit)), dtype);
}

Var values(std::int64_t key, const Shape& shape, DType dtype) {
  if (dtype == boolean) return noise(key, shape) > 0.5;
  return is_float(dtype) ? noise(key, shape, dtype)
                         : whole_numbers(key, shape, std::int64_t{1} << (8 * size_of(dtype) - 2), dtype);
}

/// Full of ties, with some of every special value.
Var awkward(std::int64_t key, const Shape& shape, DType dtype) {
  const Tensor choices = tensor<double>({kNan, kInfinity, -kInfinity, -0.0, 0, 1, 1, -1, 2, -2, 0.5, -3, 1, 0, -1, 2});
  return gather(choices.cast(dtype), whole_numbers(key, shape, choices.size()));
}

Vars gather_and_scatter(const Var& data, const Var& indices, const Var& updates, int axis) {
  return {gather_elements(data, indices, axis), scatter(data, indices, updates, axis),
          scatter_add(data, indices, updates, axis)};
}

TEST_CASE("gathers and scatters give the CPU's very bits, with repeated indices") {
  for (const DType dtype : kComputeTypes) {
    // One thread takes the shorter lines, and the longer are sorted in one pass or in three.
    for (const std::int64_t length : {1, 32, 33, 150}) {
      const int axis = static_cast<int>(length % 3 + size_of(dtype)) % 3;
      INFO(to_string(dtype), ", lines of ", length, " along ", axis);
      Shape shape = {2, 3, 2};
      shape[axis] = length;
      const Vars inputs = {values(1, {4, 4, 4}, dtype), whole_numbers(2, shape, 4, length % 2 ? int32 : int64),
                           values(3, shape, dtype)};
      CHECK(has_gpu_kernel("GatherElements", {inputs[0], inputs[1]}, {{"axis", axis}}));
      CHECK(has_gpu_kernel("ScatterElements", inputs, {{"axis", axis}}));
      check_against_cpu([&](const Vars& x) { return gather_and_scatter(x[0], x[1], x[2], axis); }, inputs);
    }
  }
}

TEST_CASE("gathers and scatters read views") {
  for (const std::int64_t n : {5, 70}) {
    check_against_cpu(
        [](const Vars& x) {
          return gather_and_scatter(transpose(x[0]), reversed(transpose(x[1]), 0), reversed(x[2], 1), 0);
        },
        {noise(1, {3, 6}), whole_numbers(2, {3, n}, 6), noise(3, {n, 3})});
    // Indices that repeat across the lines, along them, and both.
    for (const Shape& shape : {Shape{n, 1}, Shape{1, 3}, Shape{1, 1}}) {
      check_against_cpu(
          [&](const Vars& x) {
            return gather_and_scatter(x[0], expand(x[1], {n, 3}), x[2], 0);
          },
          {noise(1, {6, 3}), whole_numbers(2, shape, 6), noise(3, {n, 3})});
    }
  }
  check_against_cpu([](const Vars& x) { return gather_and_scatter(x[0], x[1], x[2], 0); },
                    {noise(1, {6, 3}), zeros({0, 3}, int64), noise(3, {0, 3})});
}

TEST_CASE("the gradient of an embedding") {
  const Function loss = [](const Vars& x) { return Vars{sum(gather(x[0], x[1]) * x[2])}; };
  check_against_cpu(with_gradient(loss, 1), {noise(1, {9, 5}), whole_numbers(2, {4, 25}, 9), noise(3, {4, 25, 5})},
                    1e-12);
}

TEST_CASE("a bad index is reported with its operator, and the device goes on") {
  for (const std::int64_t n : {20, 80}) {
    for (const std::int64_t bad : {std::int64_t{4}, std::int64_t{-5}, std::numeric_limits<std::int64_t>::min()}) {
      Tensor indices = whole_numbers(1, {n}, 4).value().clone();
      indices.edit<std::int64_t>()[n - 2] = bad;
      const Vars inputs = moved({noise(2, {4}), indices, noise(3, {n})}, gpu());
      const std::string cause = "index " + std::to_string(bad) + " is out of range for an axis of size 4";
      const Function reads = [](const Vars& x) { return Vars{gather_elements(x[0], x[1])}; };
      const Function writes = [](const Vars& x) { return Vars{scatter_add(x[0], x[1], x[2])}; };
      CHECK_REFUSES(reads(inputs)[0].to(Device()), "GatherElements", cause);
      CHECK_REFUSES(writes(inputs)[0].to(Device()), "ScatterElements", cause);
      CHECK_REFUSES(compile(reads)(inputs), "GatherElements", cause);
      CHECK_REFUSES(compile(writes)(inputs), "ScatterElements", cause);
    }
  }
  const Vars nothing = moved({zeros({0}), zeros({3}, int64)}, gpu());
  CHECK_REFUSES(gather_elements(nothing[0], nothing[1]).to(Device()), "index 0 is out of range for an axis of size 0");
  CHECK_NOTHROW(gpu().synchronize());
}

TEST_CASE("Concat joins views and empty pieces of every type") {
  for (const DType dtype : kComputeTypes) {
    CHECK(has_gpu_kernel("Concat", {values(1, {3}, dtype), values(2, {5}, dtype)}, {{"axis", 0}}));
    check_against_cpu(
        [](const Vars& x) {
          return Vars{concat({x[0], transpose(x[1]), slice(x[0], 1, 0, 0), reversed(x[0], 0)}, 1),
                      concat({slice(reshape(x[0], {-1}), 0, 0, 1), reshape(x[1], {-1})}), stack({x[0], x[0]}, -1)};
        },
        {values(1, {4, 3}, dtype), values(2, {8, 4}, dtype)});
  }
}

TEST_CASE("SliceGradient") {
  const auto bounds = [](std::int64_t start, std::int64_t end, std::int64_t step) {
    return Attrs{{"starts", Shape{1, start}}, {"ends", Shape{3, end}}, {"steps", Shape{1, step}}};
  };
  for (const DType dtype : {float32, float64, int32, int64}) {
    const Var x = values(1, {4, 9}, dtype);
    check_operator("SliceGradient", {values(2, {2, 4}, dtype), x}, bounds(1, 9, 2));
    check_operator("SliceGradient", {values(2, {2, 3}, dtype), x}, bounds(7, 0, -3));
    check_operator("SliceGradient", {values(2, {2, 0}, dtype), x}, bounds(5, 5, 1));
  }
}

TEST_CASE("Range is made on the device") {
  for (const DType dtype : {int32, int64}) {
    const Vars bounds = {full({}, 900, dtype), full({}, -900, dtype), full({}, -3, dtype)};
    CHECK(has_gpu_kernel("Range", bounds));
    check_from_gpu({detail::builtin<"Range">()(moved(bounds, gpu()))}, {detail::builtin<"Range">()(bounds)}, 0);
  }
}

TEST_CASE("a key gives the CPU's streams") {
  for (const Var& keys : {Var(scalar<std::int64_t>(-7)), split_key(5, 3)}) {
    for (const std::int64_t length : {1, 6, 1027}) {
      CHECK(has_gpu_kernel("Random", {keys, tensor({length})}));
      check_against_cpu(
          [&](const Vars& x) {
            return Vars{split_key(x[0], length), random_uniform(x[0], {length}),
                        random_uniform(x[0], {length}, float64)};
          },
          {keys});
      // A GPU has its own logarithm, sine and cosine.
      check_against_cpu([&](const Vars& x) { return Vars{random_normal(x[0], {length}, float64)}; }, {keys}, 1e-14);
      check_against_cpu([&](const Vars& x) { return Vars{random_normal(x[0], {length})}; }, {keys}, 2e-7);
    }
  }
}

TEST_CASE("sorting is stable, and NaN is the largest value") {
  for (const DType dtype : {float32, float64, int32, int64}) {
    for (const std::int64_t length : {1, 64, 65, 300}) {
      INFO(to_string(dtype), ", lines of ", length);
      const bool descending = (length + size_of(dtype) / 4) % 2 == 0;
      check_operator("ArgSort", {awkward(1, {2, length, 3}, dtype)}, {{"axis", 1}, {"descending", descending}});
      check_operator("ArgSort", {values(2, {length}, dtype)}, {{"descending", !descending}});
    }
  }
  // These differ only in bits that a double lacks.
  check_operator("ArgSort", {whole_numbers(3, {40}, 9) + (std::int64_t{1} << 62)}, {});
  check_against_cpu(
      [](const Vars& x) {
        const TopK best = top_k(transpose(x[0]), 5);
        return Vars{best.values, best.indices};
      },
      {awkward(4, {90, 3}, float32)});
}

Attrs windows(const Shape& kernel, const Shape& strides, const Shape& pads, const Shape& dilations, bool rounds_up) {
  return {{"kernel_shape", kernel},
          {"strides", strides},
          {"pads", pads},
          {"dilations", dilations},
          {"ceil_mode", rounds_up}};
}

TEST_CASE("pooling follows the CPU on ties, NaN, padding and overlap") {
  const std::pair<Shape, Attrs> cases[] = {
      {{2, 2, 11}, windows({3}, {2}, {1, 2}, {2}, true)},
      {{1, 2, 9}, windows({2}, {4}, {0, 0}, {1}, false)},
      {{2, 1, 6, 7}, windows({3, 2}, {1, 2}, {2, 0, 1, 1}, {1, 3}, false)},
      {{1, 3, 7, 6}, windows({2, 3}, {2, 2}, {0, 0, 0, 0}, {1, 1}, true)},
      {{1, 2, 4, 5, 3}, windows({2, 3, 2}, {2, 1, 1}, {1, 0, 1, 0, 1, 1}, {2, 1, 1}, true)},
      {{1, 1, 5, 4}, {{"kernel_shape", Shape{2, 3}}, {"auto_pad", "SAME_LOWER"}}},
  };
  for (const auto& pool : cases) {
    for (const DType dtype : {float32, float64}) {
      const Shape& shape = pool.first;
      const Attrs& attrs = pool.second;
      INFO(to_string(dtype), to_string(shape));
      const Var x = awkward(1, shape, dtype), v = noise(2, shape, dtype);
      const Var dy = noise(3, detail::op<"MaxPool">({x}, attrs).shape(), dtype);
      check_operator("MaxPool", {x}, attrs);
      check_operator("MaxPoolSelect", {v, x}, attrs);
      check_operator("MaxPoolGradient", {dy, x}, attrs);
      for (const bool counts_padding : {false, true}) {
        const double tolerance = dtype == float32 ? 1e-6 : 1e-14;
        check_operator("AveragePool", {v}, attrs.with("count_include_pad", counts_padding), tolerance);
        check_operator("AveragePoolGradient", {dy, v}, attrs.with("count_include_pad", counts_padding), tolerance);
      }
    }
  }
}

TEST_CASE("pooling refuses a window of padding, and leaves four spatial axes to the host") {
  CHECK_REFUSES(max_pool(ones({1, 1, 4}).to(gpu()), {2}, {.pads = {2}}), "MaxPool", "holds only padding");
  const Var x = noise(1, {1, 2, 2, 3, 2, 4});
  CHECK_FALSE(has_gpu_kernel("MaxPool", {x}, {{"kernel_shape", Shape{2, 2, 2, 2}}}));
  check_against_cpu([](const Vars& in) { return Vars{max_pool(in[0], {2, 2, 2, 2})}; }, {x});
}

TEST_CASE("indexing kernels go on past the largest grid") {
  using namespace detail::cuda;
  const std::int64_t count = 4 * resident_blocks(open_gpu(0)) * kBlockThreads + 300;
  const Function f = [&](const Vars& x) {
    Vars results = gather_and_scatter(x[0], x[1], x[0], 1);
    results.push_back(scatter_add(x[0], x[1], x[0], 0));
    results.push_back(argsort(x[0]));
    results.push_back(max_pool(reshape(x[0], {1, 1, -1}), {2}, {.strides = {1}}));
    results.push_back(split_key(x[2], 2 * count));
    return results;
  };
  const Vars arguments = {noise(1, {count, 2}, float32), whole_numbers(2, {count, 2}, 2), scalar<std::int64_t>(3)};
  check_from_gpu(f(moved(arguments, gpu())), f(arguments), 0);
}

}  // namespace
}  // namespace spool::test::indexing
