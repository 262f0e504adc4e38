#include <numbers>

#include "derivatives.hpp"

namespace spool::test {

TEST_SUITE("Fourier transforms") {
  TEST_CASE("a transform of any length matches the sum that defines it, and has an inverse") {
    for_each_setting([](const Setting& s) {
      for (const std::int64_t n : {1, 2, 3, 7, 16, 30, 49, 97}) {
        INFO(n);
        const Var x = noise(1, {2, n, 2}), real = x[{ellipsis, 0}], imaginary = x[{ellipsis, 1}];
        const Var k = cast(arange(n), float64), angles = fmod(unsqueeze(k, {1}) * k, n) * (2 * std::numbers::pi) / n;
        const auto sums = [&](X a, X b) {
          return stack(
              {matmul(a, cos(angles)) + matmul(b, sin(angles)), matmul(b, cos(angles)) - matmul(a, sin(angles))}, -1);
        };
        const auto transforms = [n](X z) {
          const Var half = rfft(z[{ellipsis, 0}]);
          return Vars{fft(z), half, ifft(fft(z)), irfft(half, n)};
        };
        const Vars results = s.run(transforms, array_of(x));
        const Vars expected = {sums(real, imaginary), sums(real, real * 0)[{all, Range(0, n / 2 + 1)}], x, real};
        for (std::size_t i = 0; i < 4; ++i) CHECK(mismatch(results[i], expected[i], tolerance_of(s.dtype)) == "");
      }
    });
  }

  TEST_CASE("a long prime length finds a tone") {
    constexpr std::int64_t kPrime = 20011;
    const Var phase = fmod(cast(arange(kPrime), float64) * 77, kPrime) * (2 * std::numbers::pi / kPrime);
    const Var spectrum = fft(stack({cos(phase), sin(phase)}, -1)) / kPrime;
    CHECK(differs(spectrum[77], {1, 0}) == "");
    CHECK(sum(abs(spectrum)).item() == doctest::Approx(1).epsilon(1e-10));
  }

  TEST_CASE("real transforms along any axis differentiate, save, map and export") {
    const Function filter = [](X x) { return irfft(ifft(square(fft(rfft(x, 0), 1)), 1), shape_of(x, 0, 1), 0); };
    for (const std::int64_t n : {6, 7}) {
      const Var x = noise(2, {n, 3});
      CHECK(mismatch(rfft(x, 0), swap_axes(rfft(flip(x)), 0, 1), 0) == "");
      CHECK_NOTHROW(check_gradients(filter, {x}));
      check_as_graph(gradient_function(filter), {x});
      CHECK(mismatch(from_onnx(to_onnx(trace(filter, {{"x", float64, {n, 3}}})))(x), filter(x), 1e-12) == "");
    }
    CHECK(error_of([] { fft(zeros({4})); }) == doctest::Contains("fft: a signal of shape [4]"));
    CHECK(error_of([] { irfft(zeros({4, 2}), 0); }) == doctest::Contains("positive"));
  }
}

}  // namespace spool::test
