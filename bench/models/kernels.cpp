// Times the kernels that real models spend their time in, as shares of what one core can do.
#include <cstdio>
#include <spool/spool.hpp>

#include "../harness.hpp"

using namespace spool;

namespace {

using Floats4 [[gnu::vector_size(16)]] = float;
using Floats8 [[gnu::vector_size(32)]] = float;
using Floats16 [[gnu::vector_size(64)]] = float;

// Twelve independent chains keep both multiply-add units busy, and fit in the registers of every instruction set.
template <class Register>
double peak_gflops() {
  constexpr int kChains = 12, kSteps = 1 << 20;
  volatile float opaque = 0.5F;
  const double microseconds = bench::median_microseconds([&] {
    const Register half = Register{} + opaque;
    Register chains[kChains];
    for (Register& chain : chains) chain = Register{} + opaque;
    for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
      for (Register& chain : chains) chain = chain * half + half;
    }
    for (const Register& chain : chains) opaque = chain[0] * chain[sizeof(Register) / sizeof(float) - 1] / 2;
  });
  return 2e-3 * kChains * kSteps * sizeof(Register) / sizeof(float) / microseconds;
}

// The time of a plan's steps whose names start with `step`. The others only arrange its arguments and results.
double microseconds_of(const Function& f, const std::vector<Shape>& shapes, std::string_view step) {
  std::vector<Port> ports;
  std::vector<Tensor> inputs;
  for (const Shape& shape : shapes) {
    ports.push_back({"x" + std::to_string(ports.size()), float32, {shape.begin(), shape.end()}});
    inputs.push_back(random_normal(std::ssize(inputs), shape).value());
  }
  double total = 0;
  for (const Plan::StepTime& time : compile(trace(f, ports)).profile(inputs, 200))
    total += time.step.starts_with(step) ? time.microseconds : 0;
  if (total == 0) throw Error("the plan has no step " + std::string(step));
  return total;
}

class Shares {
 public:
  Shares() {
    std::printf("| Kernel | Rate | Share of peak |\n|---|--:|--:|\n");
    std::printf("| Multiply-adds on registers | %.0f GFLOP/s | |\n", peak_);
  }

  void row(const std::string& name, double multiply_adds, double microseconds) const {
    const double gflops = 2e-3 * multiply_adds / microseconds;
    std::printf("| %s | %.0f GFLOP/s | %.0f%% |\n", name.c_str(), gflops, 100 * gflops / peak_);
  }

  void product(std::int64_t m, std::int64_t k, std::int64_t n) const {
    const auto f = [](const Var& a, const Var& b) { return matmul(a, b); };
    row(fmt::format("Product of {} × {} and {} × {}", m, k, k, n), static_cast<double>(m * k * n),
        microseconds_of(f, {{m, k}, {k, n}}, "MatMul"));
  }

  // Four images, with the value and both gradients.
  void convolution(const std::string& name, std::int64_t side, const Shape& filters, std::int64_t groups) const {
    const WindowOptions options{.pads = {filters[2] / 2, filters[3] / 2}, .groups = groups};
    const auto loss = [&](const Var& x, const Var& w) { return sum(square(conv(x, w, options))); };
    const Shape images = {4, filters[1] * groups, side, side};
    row(name, 3.0 * 4 * static_cast<double>(side * side * zeros(filters).size()),
        microseconds_of(grad(loss, {0, 1}), {images, filters}, "Conv"));
  }

  // It counts the two products of the value and the four of the gradients.
  void attention(std::int64_t heads, std::int64_t tokens, std::int64_t depth) const {
    const auto loss = [](const Var& q, const Var& k, const Var& v) {
      return sum(square(matmul(softmax(matmul(q, swap_axes(k, 1, 2)) / 8), v)));
    };
    row(fmt::format("Attention on {} tokens, with its gradients", tokens),
        6.0 * static_cast<double>(heads * tokens * tokens * depth),
        microseconds_of(grad(loss, {0, 1, 2}), std::vector<Shape>(3, {heads, tokens, depth}), "Attention"));
  }

 private:
  double peak_ = instruction_set() == "avx512" ? peak_gflops<Floats16>()
                 : instruction_set() == "avx2" ? peak_gflops<Floats8>()
                                               : peak_gflops<Floats4>();
};

// Each matrix takes 256 MiB, which is more than a cache holds.
void print_streaming_rows() {
  constexpr std::int64_t kBytes = 1 << 28, kColumns = 4096;
  const Var floats = ones({kBytes / 4});
  const auto rate = [](const auto& read) { return 1e-3 * kBytes / bench::median_microseconds(read); };
  const double bandwidth = rate([&] { reduce_max(floats); });
  std::printf("| The largest element of a long vector | %.0f GB/s | |\n", bandwidth);
  for (const DType dtype : {float32, bfloat16, int8}) {
    const std::int64_t rows = kBytes / kColumns / static_cast<std::int64_t>(size_of(dtype));
    const Var row = ones({1, rows}), matrix = ones({rows, kColumns}, dtype);
    const double own = rate([&] { matmul(row, matrix); });
    std::printf("| One row times a `%s` matrix | %.0f GB/s | %.0f%% |\n", std::string(to_string(dtype)).c_str(), own,
                100 * own / bandwidth);
  }
}

}  // namespace

int main() try {
  const Shares table;
  table.product(512, 384, 1536);
  table.product(128, 768, 3072);
  table.convolution("1 × 1 convolution of 32 to 192 channels, with its gradients", 16, {192, 32, 1, 1}, 1);
  table.convolution("3 × 3 convolution of 64 channels, with its gradients", 32, {64, 64, 3, 3}, 1);
  table.convolution("3 × 3 depthwise convolution of 192 channels, with its gradients", 16, {192, 1, 3, 3}, 192);
  table.attention(96, 64, 32);
  table.attention(4, 1024, 64);
  print_streaming_rows();
} catch (const Error& error) {
  std::fprintf(stderr, "bench_kernels: %s\n", error.what());
  return 1;
}
