// The narrow types: how values round to them, and the kernels that widen them.
#include <bit>
#include <cmath>

#include "fenced.hpp"
#include "table.hpp"

namespace spool::test {
namespace {

template <class Half>
Tensor every_half() {
  Tensor all = zeros({1 << 16}, dtype_of<Half>);
  std::uint16_t bits = 0;
  for (Half& element : all.edit<Half>()) element.bits = bits++;
  return all;
}

// From the definition of a format with that many bits of fraction.
double value_of_bits(unsigned bits, int fraction_bits) {
  const int top = (1 << (15 - fraction_bits)) - 1, exponent = static_cast<int>(bits & 0x7FFF) >> fraction_bits;
  const double fraction = std::ldexp(bits & ((1U << fraction_bits) - 1), -fraction_bits);
  const double magnitude = exponent == top ? (fraction == 0 ? kInf : kNaN)
                                           : std::ldexp(fraction + (exponent > 0), std::max(exponent, 1) - top / 2);
  return bits >> 15 ? -magnitude : magnitude;
}

template <class Half>
void check_format(int fraction_bits) {
  const Array values = generate({1 << 16}, [&](const Shape& i) { return value_of_bits(i[0], fraction_bits); });
  const Tensor all = every_half<Half>();
  CHECK(disparity(cast(all, float32), values, 0) == "");
  CHECK(disparity(matmul(ones({1, 1}), reshape(all, {1, -1})), values.reshaped({1, 1 << 16}), 0) == "");

  // A tie goes to the even neighbour, and anything past it to the nearer one.
  Line given, expected;
  for (unsigned bits = 0; std::isfinite(values.values[bits + 1]); ++bits) {
    const double below = values.values[bits], above = values.values[bits + 1], tie = below / 2 + above / 2;
    given.insert(given.end(), {below, std::nextafter(tie, 0), tie, -std::nextafter(tie, kInf)});
    expected.insert(expected.end(), {below, below, bits % 2 == 0 ? below : above, -above});
  }
  given.insert(given.end(), {1e300, -kInf, kNaN});
  expected.insert(expected.end(), {kInf, -kInf, kNaN});
  CHECK(disparity(cast(cast(tensor(given), dtype_of<Half>), float64), {{std::ssize(given)}, expected}, 0) == "");
}

}  // namespace

TEST_CASE("every 16-bit float widens exactly, and values round to the nearest") {
  check_format<Float16>(10);
  check_format<BFloat16>(7);
}

TEST_CASE("narrow values move but have no arithmetic, and no gradient passes a rounding") {
  const Var bytes = cast(tensor<double>({-200, -3.7, 3.7, 300}, {2, 2}), int8);
  CHECK(differs(concat({transpose(bytes), bytes}, 0)[{Range(1, 3)}], {-3, 127, -128, -3}) == "");
  CHECK(error_of([&] { bytes + bytes; }) == doctest::Contains("int8"));
  const auto through = [](const Function& rounded) {
    return error_of([&] { grad([&](X x) { return sum(cast(rounded(x), float32)); })(ones({2})); });
  };
  CHECK(through([](X x) { return cast(x, float16); }) == doctest::Contains("gradient"));
  CHECK(through([](X x) { return applied("Quantize")({x, zeros({}, int8)}); }) == doctest::Contains("gradient"));
}

// The data are small whole numbers and the scales powers of two, so every sum is exact.
TEST_CASE("products with narrow matrices are exact at odd sizes, in both layouts and with any scales") {
  std::mt19937 random(3);
  const auto among = [&](const Shape& choices) { return choices[random() % choices.size()]; };
  const auto whole = [&](const Shape& shape, int low, int high) {
    return floor(random_uniform(static_cast<std::int64_t>(random()), shape) * (high - low) + low);
  };
  for (int trial = 0; trial < 400; ++trial) {
    const DType type = std::array{int8, uint8, float16, bfloat16}[trial % 4];
    const std::int64_t m = among({1, 1, 2, 4, 5, 19}), k = among({1, 7, 64, 131, 531}), n = among({1, 5, 65, 207, 389});
    const std::int64_t block = among({3, 16, 64, 100}), layout = among({0, 1, 2});
    const auto count = [&](std::int64_t size) { return among({1, size, (size + block - 1) / block}); };
    const Shape scales = {count(k), count(n)};
    INFO(to_string(type), " ", to_string(Shape{m, k, n}), ", scales ", to_string(scales), ", block ", block,
         ", layout ", layout);

    const auto narrow = [&](const Shape& shape) {
      return fenced(cast(whole(shape, type == uint8 ? 0 : -9, 9), type).value(), Fence::after);
    };
    const Var b = layout == 0   ? narrow({k, n})
                  : layout == 1 ? transpose(narrow({n, k}))
                                : narrow({k, n, 2}).sliced(2, 0, 1).reshaped({k, n});
    Vars inputs = {fenced(whole({m, k}, -4, 4).value(), Fence::after), b};
    if (among({0, 1, 1, 1}) == 1) inputs.emplace_back(fenced(pow(2, whole(scales, -1, 2)).value(), Fence::after));
    if (inputs.size() == 3 && size_of(type) == 1 && among({0, 1}) == 1) inputs.emplace_back(narrow(scales));
    const Var wide = inputs.size() == 2
                         ? cast(b, float64)
                         : dequantize(b, cast(inputs[2], float64), block, inputs.size() == 4 ? inputs[3] : Var());
    const Threads threads(1 + trial % 3 / 2);
    const Var got = applied("NarrowMatMul", {{"block_size", block}})(inputs)[0];
    CHECK(disparity(got, array_of(matmul(cast(inputs[0], float64), wide)), 0) == "");
  }
}

}  // namespace spool::test
