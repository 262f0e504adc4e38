// A little of each kind of kernel, checked against plain loops. It is short enough to run under an emulator.
#include <doctest/doctest.h>

#include <cmath>
#include <cstdlib>
#include <spool/spool.hpp>

using namespace spool;

namespace {

using Numbers = std::vector<double>;

// Multiples of 1/16 in [-1, 1], so that sums of their products are exact in any order.
template <class T>
Tensor sixteenths(const Shape& shape) {
  Tensor result = zeros(shape, dtype_of<T>);
  unsigned state = result.size();
  for (T& element : result.edit<T>()) {
    state = state * 1664525 + 1013904223;
    element = static_cast<T>((state >> 16) % 33) / 16 - 1;
  }
  return result;
}

Numbers numbers(const Var& x) { return x.value().to_vector(); }

template <class T>
void check_close(const Var& actual, const Numbers& expected) {
  const Numbers got = numbers(actual);
  REQUIRE(got.size() == expected.size());
  const double tolerance = 32 * std::numeric_limits<T>::epsilon();
  for (std::size_t i = 0; i < got.size(); ++i) CHECK(got[i] == doctest::Approx(expected[i]).epsilon(tolerance));
}

template <class Function>
Numbers mapped(Numbers values, Function function) {
  for (double& value : values) value = function(value);
  return values;
}

Numbers plain_product(const Tensor& a, const Tensor& b) {
  const std::int64_t m = a.shape()[0], k = a.shape()[1], n = b.shape()[1];
  const Numbers left = a.to_vector(), right = b.to_vector();
  Numbers product(m * n);
  for (std::int64_t i = 0; i < m * n; ++i) {
    for (std::int64_t p = 0; p < k; ++p) product[i] += left[i / n * k + p] * right[p * n + i % n];
  }
  return product;
}

}  // namespace

TEST_CASE("the processor gets the kernels that EXPECTED_ISA names") {
  const char* expected = std::getenv("EXPECTED_ISA");
  REQUIRE(expected != nullptr);
  CHECK(std::string(instruction_set()) == expected);
}

TEST_CASE_TEMPLATE("products with whole and partial tiles", T, float, double) {
  const Tensor a = sixteenths<T>({17, 70}), b = sixteenths<T>({70, 43});
  CHECK(numbers(matmul(a, b)) == plain_product(a, b));
  const Tensor turned = b.transposed({1, 0});
  CHECK(numbers(matmul(turned, b)) == plain_product(turned, b));
}

TEST_CASE_TEMPLATE("a convolution", T, float, double) {
  constexpr int kChannels = 2, kFilters = 19, kSide = 7, kOutSide = kSide - 2;
  const Tensor image = sixteenths<T>({1, kChannels, kSide, kSide}),
               filters = sixteenths<T>({kFilters, kChannels, 3, 3});
  const Numbers pixels = image.to_vector(), weights = filters.to_vector();
  Numbers expected(std::size_t{kFilters} * kOutSide * kOutSide);
  for (int i = 0; i < std::ssize(expected); ++i) {
    const int filter = i / (kOutSide * kOutSide), row = i / kOutSide % kOutSide, column = i % kOutSide;
    for (int tap = 0; tap < kChannels * 9; ++tap) {
      expected[i] += weights[filter * kChannels * 9 + tap] *
                     pixels[(tap / 9 * kSide + row + tap / 3 % 3) * kSide + column + tap % 3];
    }
  }
  CHECK(numbers(conv(image, filters)) == expected);
}

TEST_CASE_TEMPLATE("vector maths", T, float, double) {
  const Var x = 8 * Var(sixteenths<T>({101}));
  const Numbers values = numbers(x);
  check_close<T>(exp(x), mapped(values, [](double v) { return std::exp(v); }));
  check_close<T>(tanh(x), mapped(values, [](double v) { return std::tanh(v); }));
  check_close<T>(erf(x), mapped(values, [](double v) { return std::erf(v); }));
  check_close<T>(sin(4096 * x), mapped(values, [](double v) { return std::sin(4096 * v); }));
  check_close<T>(log(x + 9), mapped(values, [](double v) { return std::log(v + 9); }));
  check_close<T>(sqrt(x + 8), mapped(values, [](double v) { return std::sqrt(v + 8); }));
  CHECK(numbers(floor(x)) == mapped(values, [](double v) { return std::floor(v); }));
  CHECK(numbers(round(x)) == mapped(values, [](double v) { return std::nearbyint(v); }));
  CHECK(numbers(where(x > 1, x, -x)) == mapped(values, [](double v) { return v > 1 ? v : -v; }));

  double total = 0;
  for (const double value : values) total += std::exp(value);
  check_close<T>(log_softmax(x), mapped(values, [&](double v) { return v - std::log(total); }));
}

TEST_CASE("Cholesky recovers the factor that a matrix was made from") {
  constexpr int kSize = 12;
  Numbers lower = sixteenths<double>({kSize, kSize}).to_vector();
  for (int i = 0; i < kSize; ++i) {
    for (int j = i; j < kSize; ++j) lower[i * kSize + j] = i == j ? 3 : 0;
  }
  const Tensor factor = tensor(lower, {kSize, kSize});
  check_close<double>(cholesky(tensor(plain_product(factor, factor.transposed({1, 0})), {kSize, kSize})), lower);
}

TEST_CASE_TEMPLATE("a gradient, on the tape and from a plan", T, float, double) {
  const Tensor x = sixteenths<T>({9, 7}), w = sixteenths<T>({7, 21});
  const auto gradient = [&](const Var& weights) {
    Tape tape;
    const Var watched = tape.watch(weights);
    return tape.gradient(sum(tanh(matmul(x, watched))), watched);
  };
  const Numbers slopes = mapped(plain_product(x, w), [](double v) { return 1 - std::tanh(v) * std::tanh(v); });
  const Numbers expected = plain_product(x.transposed({1, 0}), tensor(slopes, {9, 21}));
  check_close<T>(gradient(w), expected);
  check_close<T>(compile(gradient)(w), expected);
}
