// Clipping by a norm that is beyond the range of the gradients' type.
#include <doctest/doctest.h>

#include <cmath>
#include <spool/spool.hpp>

namespace spool {

TEST_CASE("clipping keeps the direction of gradients whose norm is huge or infinite") {
  const double infinity = std::numeric_limits<double>::infinity();
  for (const DType dtype : {float32, float64}) {
    for (const bool compiled : {false, true}) {
      const auto check_clipped = [&](const std::vector<double>& given, double limit,
                                     const std::vector<double>& expected) {
        const Function f = [&](const Var& g) { return concat(clip_gradient_norm(split(g, {2, 0, 1}), limit)); };
        const std::vector<double> got = (compiled ? compile(f) : f)(tensor(given).cast(dtype)).to_vector();
        for (std::size_t i = 0; i < got.size(); ++i)
          CHECK((std::isnan(expected[i]) ? std::isnan(got[i]) : got[i] == doctest::Approx(expected[i]).scale(1e-9)));
      };
      const double huge = dtype == float32 ? 1.6e38 : 8e307;
      check_clipped({2 * huge, -2 * huge, huge}, 3, {2, -2, 1});
      check_clipped({2 * huge, -2 * huge, huge}, 3e-6, {2e-6, -2e-6, 1e-6});
      check_clipped({1, -infinity, 2}, 3, {0, -3, 0});
      check_clipped({2, -2, 1}, 10, {2, -2, 1});
      check_clipped({huge, 0, 1}, 2 * huge, {huge, 0, 1});
      check_clipped({2 * huge, 2 * huge, 1}, infinity, {2 * huge, 2 * huge, 1});
      check_clipped({1, NAN, 2}, 3, {NAN, NAN, NAN});
    }
  }
}

}  // namespace spool
