// The pointwise, copying, reducing and row kernels against the CPU's, bound and run through the device's seam.
#include <doctest/doctest.h>

#include <cmath>
#include <random>
#include <spool/ops.hpp>

#include "core/builtins.hpp"
#include "devices.hpp"
#include "op/registry.hpp"
#include "rules/grid.hpp"

namespace spool::detail::kernel_tests {
namespace {

using Tensors = std::vector<Tensor>;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr DType kFloatTypes[] = {float32, float64};
constexpr DType kNumberTypes[] = {float32, float64, int32, int64};

Accelerator& gpu() { return accelerator(Device::cuda()); }

// The blocks in the largest grid, beyond which kernels go round their loops again.
std::int64_t max_blocks() { return 4 * cuda::resident_blocks(cuda::open_gpu(0)); }

// Exactly the bytes that a tensor spans, on the device.
class Mirror {
 public:
  explicit Mirror(const Tensor& tensor) : tensor_(tensor) {
    const OffsetRange range = offset_range(tensor.shape(), tensor.strides());
    before_ = -range.begin * size_of(tensor.dtype());
    bytes_ = (range.end - range.begin) * size_of(tensor.dtype());
    memory_ = {gpu().allocate(std::max<std::size_t>(bytes_, 1)),
               [bytes = std::max<std::size_t>(bytes_, 1)](std::byte* memory) { gpu().release(memory, bytes); }};
    if (bytes_ > 0) gpu().upload(memory_.get(), elements<std::byte>(tensor) - before_, bytes_);
  }

  void* address() const { return memory_.get() + before_; }
  void read_back() const { gpu().download(elements<std::byte>(tensor_) - before_, memory_.get(), bytes_); }

 private:
  Tensor tensor_;
  std::size_t before_, bytes_;
  std::shared_ptr<std::byte> memory_;
};

// A kernel with its buffers.
class Job {
 public:
  Job(Kernel kernel, const Tensors& inputs, const Tensor& output)
      : kernel_(std::move(kernel)),
        inputs_(inputs.begin(), inputs.end()),
        output_(output),
        scratch_(ones({static_cast<std::int64_t>(kernel_.scratch)}, boolean)),
        result_(output) {}

  Fault launch() const {
    std::vector<void*> inputs;
    for (const Mirror& input : inputs_) inputs.push_back(input.address());
    void* output = output_.address();
    return kernel_.run({inputs.data(), &output, static_cast<std::byte*>(scratch_.address())});
  }
  Tensor result() const {
    output_.read_back();
    return result_;
  }
  Tensor run() const {
    REQUIRE_FALSE(launch());
    return result();
  }
  bool has_second_pass() const { return kernel_.scratch > 0; }

 private:
  Kernel kernel_;
  std::vector<Mirror> inputs_;
  Mirror output_, scratch_;
  Tensor result_;
};

constexpr double kUnwritten = 77;

Job job(std::string_view name, const Tensors& inputs, const Attrs& attrs = {}) {
  const Vars vars(inputs.begin(), inputs.end());
  const Call call{*registry().find(name), vars, attrs};
  const Types types = call.op.infer(call);
  const Kernel kernel = gpu().bind(call, types).value_or(Kernel());
  REQUIRE(kernel.run);
  return {kernel, inputs, full(types[0].shape, kUnwritten, types[0].dtype)};
}

Tensor on_cpu(std::string_view name, const Tensors& inputs, const Attrs& attrs = {}) {
  return (*registry().find(name))(Vars(inputs.begin(), inputs.end()), attrs).value();
}

// Errors are relative to the larger of the element and `floor`. With no floor, zeros must also agree in sign.
void expect_close(const Tensor& actual, const Tensor& expected, double floor = 0) {
  REQUIRE(actual.dtype() == expected.dtype());
  REQUIRE(actual.shape() == expected.shape());
  if (!is_float(actual.dtype())) {
    CHECK((actual.to_vector<std::int64_t>() == expected.to_vector<std::int64_t>()));
    return;
  }
  const double tolerance = actual.dtype() == float32 ? 1e-5 : 1e-12;
  const std::vector<double> got = actual.to_vector(), wanted = expected.to_vector();
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double a = got[i], b = wanted[i];
    const bool close = std::isnan(b)   ? std::isnan(a)
                       : std::isinf(b) ? a == b
                                       : std::abs(a - b) <= tolerance * std::max(std::abs(b), floor) &&
                                             (floor > 0 || std::signbit(a) == std::signbit(b));
    if (!close) FAIL("element ", i, " is ", a, ", but should be ", b);
  }
}

// Tells whether the kernel took two passes.
bool expect_as_on_cpu(std::string_view name, const Tensors& inputs, const Attrs& attrs = {}, double floor = 0) {
  INFO(text("{} of {}", name, describe(inputs.back().dtype(), inputs[0].shape())));
  const Job bound = job(name, inputs, attrs);
  expect_close(bound.run(), on_cpu(name, inputs, attrs), floor);
  return bound.has_second_pass();
}

// Whole numbers, whose sums are exact in any order.
Tensor whole(const Shape& shape, DType dtype, int low = -9, int high = 9) {
  std::minstd_rand random(static_cast<unsigned>(product(shape) + shape.size() + high));
  std::vector<std::int64_t> values(product(shape));
  for (std::int64_t& value : values) value = low + static_cast<std::int64_t>(random() % (high - low + 1));
  return tensor<std::int64_t>(values, shape).cast(dtype);
}

Tensor fractions(const Shape& shape, DType dtype, int seed = 1) {
  return (4 * random_uniform(seed, shape, dtype) - 2).value();
}

Tensor with_element(const Tensor& x, std::int64_t index, double value) {
  std::vector<double> values = x.to_vector();
  values[index] = value;
  return tensor<double>(values, x.shape()).cast(x.dtype());
}

Tensor backwards(const Tensor& x) {
  Layout layout{x.strides(), offset_range(x.shape(), x.strides()).end - 1};
  for (std::int64_t& stride : layout.strides) stride = -stride;
  return make_view(x, x.shape(), layout);
}

Tensor special_values(DType dtype) {
  return tensor<double>({-kInf, -1e30, -9.5, -3, -1, -0.5, -0.0, 0, 1e-10, 0.3, 1, 2, 2.5, 7, 1e30, kInf, kNan})
      .cast(dtype);
}

}  // namespace

TEST_CASE("a walk finds the offsets that division does") {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    // The counts lie on both sides of 2³¹, where the division changes.
    Shape shape, strides;
    for (int bits = 29 + trial % 8; bits > 0;) {
      const int own = 1 + static_cast<int>(random() % bits);
      shape.push_back((std::int64_t{1} << own) - static_cast<std::int64_t>(random() % (1ULL << (own - 1))));
      strides.push_back(static_cast<std::int64_t>(random() % 2001) - 1000);
      bits -= own;
    }
    const auto walk = cuda::make_walk<1>(shape, {strides});
    for (const std::int64_t index : {walk.count - 1, shape.back(), static_cast<std::int64_t>(random() % walk.count)})
      REQUIRE(walk.at(index % walk.count).of[0] == offset_at(index % walk.count, shape, strides, shape.size()));
  }
  CHECK_THROWS_WITH_AS(cuda::make_walk<1>(Shape(33, 2), {Shape(33, 1)}), doctest::Contains("32 axes"), Error);
}

TEST_CASE("every pointwise kernel agrees with the CPU on each pair of special values") {
  for (const OpDef* op : registry().all()) {
    if (!op->pointwise || op->name == "Cast") continue;
    for (const DType dtype : kComputeTypes) {
      if (!op->types.has(dtype)) continue;
      Tensor a = special_values(dtype), b = a;
      if (!is_float(dtype) && op->name == "Div") b = where(b == 0, 5, b).value();
      if (!is_float(dtype) && op->name == "Pow") a = where(a == 0, 5, a).value();
      Tensors inputs = {a.reshaped({a.size(), 1}), b};
      if (op->inputs.min == 3) inputs.insert(inputs.begin(), tensor<bool>({true, false}).reshaped({2, 1, 1}));
      if (op->inputs.max == 1) inputs.pop_back();
      expect_as_on_cpu(op->name, inputs);
    }
  }
}

TEST_CASE("a kernel casts between all types as the CPU does") {
  const Tensor edges = tensor<double>({2147483647, 2147483648, -2147483649, 4294967298, 0x1p63, -0x1p63, 1e300});
  for (const DType from : kComputeTypes) {
    for (const DType to : kComputeTypes) {
      const Tensor x = concat({special_values(float64), edges}).value().cast(from);
      expect_as_on_cpu("Cast", {backwards(x)}, {{"to", std::string(to_string(to))}});
    }
  }
}

TEST_CASE("pointwise kernels cover every element, whatever the size and the strides") {
  const std::int64_t grid = max_blocks() * cuda::kBlockThreads;
  for (const std::int64_t size : Shape{1, 31, 33, 255, 256, 257, grid + 1}) {
    expect_as_on_cpu("Sub", {whole({size}, float32), backwards(whole({size}, float32, 0, 99))});
    expect_as_on_cpu("Cast", {whole({size}, int32)}, {{"to", std::string("float64")}});
  }
  expect_as_on_cpu("Sub", {scalar(3.0), scalar(5.0)});
  expect_as_on_cpu("Where", {whole({5, 1, 3}, boolean, 0, 1), whole({3, 7, 5}, int64).transposed({2, 1, 0}),
                             whole({7, 9}, int64).sliced(1, 4, 5)});
  // No two of these twelve axes merge.
  expect_as_on_cpu("Sub", {whole({2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1}, int32),
                           whole({2, 1, 2, 1, 2, 1, 2, 1, 3, 1, 2}, int32, 0, 99)});
}

TEST_CASE("copies follow both layouts, and touch nothing between the elements") {
  const auto expect_copied = [](const Tensor& from, const Axes& order = {}) {
    INFO(text("{} with strides {}", describe(from.dtype(), from.shape()), from.strides()));
    // The target has one spare element after each of its innermost runs.
    const Axes to_storage = order.empty() ? axis_range(0, from.rank()) : order;
    Shape padded = permuted(from.shape(), to_storage);
    ++padded.back();
    const Tensor actual = ones(padded, from.dtype()), expected = actual.clone();
    const auto target = [&](const Tensor& all) { return all.sliced(-1, 0, padded.back() - 1).transposed(to_storage); };
    target(expected).copy_from(from);
    const Tensor to = target(actual);
    Job(gpu().bind_copy(from.dtype(), from.shape(), from.strides(), to.strides()), {from}, to).run();
    expect_close(actual, expected);
  };
  for (const DType dtype : kComputeTypes) {
    expect_copied(backwards(whole({3, 87}, dtype, 0, 3)));
    expect_copied(whole({33, 17}, dtype, 0, 3).transposed({1, 0}));
  }
  expect_copied(whole({1}, float32));
  expect_copied(whole({20, 1}, float32).broadcast_to({3, 20, 40}));
  for (const Shape& shape : {Shape{15, 40}, Shape{16, 16}, Shape{32, 64}, Shape{65, 31}}) {
    expect_copied(whole(shape, int32, 0, 9999).transposed({1, 0}));
    expect_copied(whole(shape, int32, 0, 9999), {1, 0});
  }
  expect_copied(whole({2, 35, 3, 18}, float64, 0, 9999).transposed({3, 0, 2, 1}));
  expect_copied(whole({max_blocks() + 1, 16, 17}, float32, 0, 9999).transposed({0, 2, 1}));
  expect_copied(whole({max_blocks() + 1, cuda::kBlockThreads}, float32, 0, 9999));
  expect_copied(whole(Shape(11, 2), int64, 0, 9999).transposed({10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0}));
}

TEST_CASE("reduction kernels fold every set of axes of every type") {
  for (const char* name : {"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"}) {
    for (const DType dtype : kComputeTypes) {
      if (!registry().find(name)->types.has(dtype)) continue;
      const Tensor x =
          is_float(dtype) ? fractions({3, 5, 4}, dtype) : whole({3, 5, 4}, dtype, dtype == boolean ? 0 : 1);
      for (const Axes& axes : {Axes{0}, Axes{1}, Axes{2}, Axes{0, 2}, Axes{0, 1, 2}})
        expect_as_on_cpu(name, {x.transposed({2, 0, 1})}, {{"axes", axes}}, 1e-30);
    }
  }
  expect_as_on_cpu("ExpandGradient", {backwards(whole({6, 5, 7}, float32, 1)), zeros({5, 1})});
  expect_as_on_cpu("ReduceSum", {whole({5, 1}, int32).broadcast_to({5, 300})}, {{"axes", Axes{1}}});
  expect_as_on_cpu("ReduceSum", {whole(Shape(10, 2), int32)}, {{"axes", Axes{0, 2, 4, 6, 8}}});
  expect_as_on_cpu("ReduceSum", {scalar(2.5)});
  expect_as_on_cpu("ReduceMax", {whole({9}, int64, -9, -1)});
  for (const char* name : {"ReduceSum", "ReduceProd"}) expect_as_on_cpu(name, {zeros({3, 0})}, {{"axes", Axes{1}}});
}

TEST_CASE("reduction kernels give the same results with teams of every size, in one pass or two") {
  const auto expect_folded = [](const Shape& shape, std::int64_t axis) {
    const Tensor x = whole(shape, float32, 1, 200);
    expect_as_on_cpu("ArgMax", {x}, {{"axis", axis}});
    expect_as_on_cpu("ArgMin", {x.cast(int32)}, {{"axis", axis}, {"select_last_index", true}});
    return expect_as_on_cpu("ReduceSum", {x}, {{"axes", Axes{axis}}});
  };
  for (const std::int64_t terms : {1, 4, 5, 9, 31, 33, 65, 129, 257, 513, 1025})
    CHECK_FALSE(expect_folded({3, terms}, 1));
  for (const std::int64_t results : {2, 3, 31, 33, 257}) {
    for (const std::int64_t terms : {3, 7, 70}) CHECK_FALSE(expect_folded({terms, results}, 0));
  }
  CHECK(expect_folded({12289}, 0));
  CHECK(expect_folded({2, 8193}, 1));
  CHECK(expect_folded({400, 33}, 0));
  CHECK(expect_folded({2, 2100, 3}, 1));
  CHECK(expect_as_on_cpu("ReduceMin", {whole({90, 2, 100}, float64, 1, 9999)}, {{"axes", Axes{0, 2}}}));
  CHECK(expect_as_on_cpu("ReduceMax", {with_element(zeros({9000}, boolean), 8999, 1)}));
  CHECK_FALSE(expect_folded({max_blocks() * 128 + 1, 5}, 1));
}

TEST_CASE("in reduction kernels NaN wins wherever it is, and the first is the one found") {
  for (const DType dtype : kFloatTypes) {
    for (const std::int64_t place : {0, 1, 300, 8998}) {
      const Tensor x = with_element(with_element(whole({9000}, dtype), place, kNan), 8999, kNan);
      for (const char* name : {"ReduceMax", "ReduceMin"}) CHECK(std::isnan(job(name, {x}).run().item()));
      CHECK(job("ArgMax", {x}).run().item() == place);
      CHECK(job("ArgMin", {x}, {{"select_last_index", true}}).run().item() == place);
    }
    for (const char* name : {"ReduceMax", "ReduceMin", "ArgMax", "ArgMin"}) {
      for (const double value : {-kInf, kInf}) expect_as_on_cpu(name, {full({37}, value, dtype)});
    }
  }
}

TEST_CASE("long float32 sums stay accurate on a device") {
  constexpr std::int64_t kTerms = 1 << 20;
  const Tensor tenths = full({kTerms}, 0.1);
  const double exact = static_cast<double>(0.1F) * kTerms;
  CHECK(job("ReduceSum", {tenths}).run().item() == exact);
  CHECK(job("ReduceSum", {tenths.reshaped({kTerms / 2, 2})}, {{"axes", Axes{0}}}).run().at({0, 1}) == exact / 2);
  CHECK(job("CumSum", {tenths}).run().at({-1}) == exact);
}

TEST_CASE("kernels carry sums and recurrences along any axis") {
  for (const bool reverse : {false, true}) {
    for (const std::int64_t axis : {0, 1, 2}) {
      const Attrs attrs{{"axis", axis}, {"reverse", reverse}};
      for (const DType dtype : kNumberTypes) expect_as_on_cpu("CumSum", {whole({4, 20, 15}, dtype)}, attrs);
      for (const DType dtype : kFloatTypes) {
        const Tensors inputs = {with_element(fractions({4, 6, 5}, dtype), 0, kInf), fractions({4, 6, 5}, dtype, 2)};
        for (const double initial : {0.0, 1.5})
          expect_as_on_cpu("Recurrence", inputs, attrs.with("initial", initial), 1);
      }
    }
    for (const bool exclusive : {false, true}) {
      const Attrs attrs{{"axis", 1}, {"reverse", reverse}, {"exclusive", exclusive}};
      CHECK_FALSE(expect_as_on_cpu("CumSum", {whole({1, 1023}, float32)}, attrs));
      CHECK(expect_as_on_cpu("CumSum", {whole({1, 1024}, float32)}, attrs));
      CHECK(expect_as_on_cpu("CumSum", {whole({2, 1100, 3}, int32, 1, 1 << 30)}, attrs));
    }
  }
  const Tensor many = whole({2, max_blocks() * cuda::kBlockThreads + 1}, float32, 1);
  expect_as_on_cpu("CumSum", {many}, {{"axis", 0}});
  expect_as_on_cpu("Recurrence", {many, many}, {{"axis", 0}, {"initial", 1.0}});
}

TEST_CASE("row kernels agree with the CPU for teams of every size") {
  const auto expect_rows = [](const Tensor& x) {
    const std::int64_t count = x.shape()[0];
    const Tensor dy = with_element(fractions(x.shape(), x.dtype(), 2), 0, 0);
    const Tensor labels = whole({count}, int64, 0, static_cast<int>(x.shape()[1]) - 1);
    const Attrs epsilon{{"epsilon", 0.25}};
    expect_as_on_cpu("Softmax", {x}, {}, 1e-30);
    expect_as_on_cpu("LogSoftmax", {x}, {}, 1);
    expect_as_on_cpu("SoftmaxGradient", {dy, softmax(x).value()}, {}, 1e-2);
    expect_as_on_cpu("Standardize", {x}, epsilon, 1);
    expect_as_on_cpu("StandardizeGradient", {dy, x}, epsilon, 1);
    expect_as_on_cpu("CrossEntropy", {x, labels}, {}, 1);
    expect_as_on_cpu("CrossEntropyGradient", {whole({count}, x.dtype(), 0, 2), x, labels}, {}, 1e-2);
  };
  for (const std::int64_t length : {1, 4, 5, 10, 32, 33, 65, 129, 257, 1025})
    expect_rows(fractions({3, length}, float32));
  expect_rows(fractions({37, 20}, float64));
  expect_as_on_cpu("LogSoftmax", {fractions({max_blocks() * 128 + 1, 5}, float32)}, {}, 1);
  for (const DType dtype : kFloatTypes) {
    const Tensor x = fractions({4, 9}, dtype);
    for (const double value : {-kInf, kInf, kNan, 1e4}) expect_rows(with_element(with_element(x, 0, value), 17, value));
    expect_rows(full({2, 5}, -kInf, dtype));
  }
}

TEST_CASE("kernels report bad data with the operator's name, once") {
  const auto expect_fault = [](const char* name, const Tensors& inputs, const char* reason) {
    CHECK_THROWS_WITH_AS(job(name, inputs).run(), doctest::Contains(text("{}: {}", name, reason).c_str()), Error);
    CHECK_NOTHROW(gpu().synchronize());
  };
  for (const DType dtype : {int32, int64}) {
    const Tensor one_zero = with_element(ones({700}, dtype), 699, 0);
    expect_fault("Div", {one_zero, one_zero}, "integer division by zero");
    expect_fault("Pow", {one_zero, full({}, -1, dtype)}, "integer division by zero: 0 is raised to a negative power");
    expect_as_on_cpu("Pow", {one_zero, whole({3, 1}, dtype, 0, 1)});
  }
  const Tensor scores = zeros({5, 300}), labels = zeros({5}, int64);
  expect_fault("CrossEntropy", {scores, with_element(labels, 3, 300)}, "label 300 is out of range for 300 classes");
  expect_fault("CrossEntropy", {zeros({5, 0}), labels}, "label 0 is out of range for 0 classes");
  expect_fault("CrossEntropyGradient", {ones({5}), scores, with_element(labels, 4, -1)},
               "label -1 is out of range for 300 classes");
}

TEST_CASE("after a fault in a recording, kernels write nothing") {
  const Tensor x = ones({40, 40});
  const auto copy = [&](const Tensor& from) {
    return Job(gpu().bind_copy(float32, x.shape(), from.strides(), x.strides()), {from}, full(x.shape(), kUnwritten));
  };
  const Job bad = job("Div", {ones({1}, int32), zeros({1}, int32)});
  const std::vector<Job> later = {job("Exp", {x}),           job("Cast", {x}, {{"to", std::string("int32")}}),
                                  job("ReduceSum", {x}),     job("ArgMax", {x}),
                                  job("CumSum", {x}),        job("Recurrence", {x, x}),
                                  job("Softmax", {x}),       copy(x),
                                  copy(x.transposed({1, 0}))};
  const auto work = [&] {
    Fault fault = bad.launch();
    for (const Job& next : later) fault = fault ? fault : next.launch();
    return fault;
  };
  CHECK(gpu().record(work, nullptr)->replay());
  for (const Job& next : later) {
    const Tensor result = next.result();
    expect_close(result, full(result.shape(), kUnwritten, result.dtype()));
  }
}

}  // namespace spool::detail::kernel_tests
