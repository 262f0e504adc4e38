#include <cmath>

#include "setting.hpp"

namespace spool::test {
namespace {

constexpr std::int64_t kCount = 200001;

// Five standard errors of the mean of kCount draws of the given variance.
double margin(double variance) { return 5 * std::sqrt(variance / kCount); }

double mean_of(const Var& x) { return mean(cast(x, float64)).item(); }

}  // namespace

TEST_SUITE("random numbers") {
  TEST_CASE("a zero key and counter give Philox4x32-10's published answer") {
    const std::vector<std::int64_t> keys = split_key(0).to_vector<std::int64_t>();
    CHECK(static_cast<std::uint64_t>(keys[0]) == 0xE169C58D'6627E8D5);
    CHECK(static_cast<std::uint64_t>(keys[1]) == 0x9B00DBD8'BC57AC4C);
  }

  TEST_CASE("a key gives the same numbers at any thread count, compiled or not") {
    for_each_setting([](const Setting& s) {
      const Function f = [&](X key) {
        return Vars{random_uniform(key, {kCount}, s.dtype), random_normal(key, {kCount}, s.dtype),
                    split_key(key, kCount)};
      };
      const Vars key = {scalar<std::int64_t>(-42)};
      const Vars expected = f(key);
      for (const int count : {2, 3}) {
        const Threads threads(count);
        const Vars results = s.call(f, key);
        for (std::size_t i = 0; i < results.size(); ++i) CHECK(mean_of(results[i] == expected[i]) == 1);
      }
    });
  }

  TEST_CASE("draws have the moments of their distribution, and are uncorrelated") {
    for (const DType dtype : {float32, float64}) {
      const Var keys = split_key(1);
      const Var u = random_uniform(keys[0], {kCount}, dtype), z = random_normal(keys[0], {kCount}, dtype);
      CHECK(mean_of(u >= 0 && u < 1) == 1);
      CHECK(std::abs(mean_of(u) - 0.5) < margin(1.0 / 12));
      CHECK(std::abs(mean_of(square(u)) - 1.0 / 3) < margin(4.0 / 45));
      CHECK(std::abs(mean_of(z)) < margin(1));
      CHECK(std::abs(mean_of(square(z)) - 1) < margin(2));
      CHECK(std::abs(mean_of(square(square(z))) - 3) < margin(96));
      CHECK(std::abs(mean_of(z[Range(1)] * z[Range(0, -1)])) < margin(1));
      CHECK(std::abs(mean_of(z * random_normal(keys[1], {kCount}, dtype))) < margin(1));
      CHECK(std::abs(mean_of(z * u)) < margin(1.0 / 3));
    }
  }

  TEST_CASE("dropout zeroes at its rate, scales the rest, and masks its gradient alike") {
    const Var x = ones({kCount});
    const Var y = dropout(x, 5, 0.75);
    CHECK(mean_of(y == 0 || y == 4) == 1);
    CHECK(std::abs(mean_of(y == 0) - 0.75) < margin(0.75 * 0.25));
    CHECK(mean_of(derivative([](X v) { return dropout(v, 5, 0.75); })(x) == y) == 1);
    CHECK(mean_of(dropout(x, 5, 0) == 1) == 1);
    CHECK(mean_of(dropout(x * kInf, 5, 1) == 0) == 1);
  }

  TEST_CASE("bad arguments are refused") {
    CHECK(error_of([] { random_uniform(0, {-1}); }) == doctest::Contains("negative"));
    CHECK(error_of([] { random_normal(0, {2}, int32); }) == doctest::Contains("int32"));
    CHECK(error_of([] { dropout(ones({2}), 0, kNaN); }) == doctest::Contains("rate"));
  }
}

}  // namespace spool::test
