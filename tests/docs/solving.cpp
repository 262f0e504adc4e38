// The pages on fits and constraints.
#include "page.hpp"

#ifdef SPOOL_TEST_CHOLMOD
#include <spool/cholmod.hpp>
#endif
#ifdef SPOOL_TEST_IPOPT
#include <spool/ipopt.hpp>
#endif

using namespace spool;
using namespace spool::testing;

TEST_CASE_FIXTURE(Page, "fitting.md") {
  SUBCASE("1") {
    write("decay.csv", "t,y\n0,3\n1,1.6\n2,0.7\n3,0.4\n");
#include "fitting/1.inc"
    CHECK(fit.converged());
    CHECK(band.value.shape() == Shape{3});
  }
  SUBCASE("2") {
    const Var size = parameter(scalar(1.0)), rate = parameter(scalar(0.1));
    const auto residuals = [&] { return size * exp(-rate * numbers({0, 1, 2})) - numbers({4, 2, 1}); };
#include "fitting/2.inc"
    CHECK(fit.values[0] == doctest::Approx(4));
  }
  SUBCASE("3") {
    const Var turn = numbers({0.1, 0.2, 0.3}), points = eye(3, float64), seen = so3::rotate(so3::exp(turn), points);
#include "fitting/3.inc"
    CHECK(near(v, turn, 1e-6));
  }
  SUBCASE("4") {
    const Var features = ones({3, 1}, float64), labels = numbers({1, 1, -1}), w = parameter(numbers({0}));
#include "fitting/4.inc"
    CHECK(minimum.converged());
    CHECK(w.item() == doctest::Approx(std::log(2)));
  }
}

TEST_CASE_FIXTURE(Page, "large-fits.md") {
  const Var start = zeros({20, 3}, float64), from = arange(19), to = from + 1;
  const Var measured = expand(numbers({0.05, 0, 0}), {19, 3});
#include "large-fits/1.inc"
  CHECK(poses[{10, 0}].item() == doctest::Approx(0.5));
  CHECK(errors.size() == 3);
#ifdef SPOOL_TEST_CHOLMOD
#include "large-fits/2.inc"
#endif
}

#ifdef SPOOL_TEST_IPOPT
TEST_CASE_FIXTURE(Page, "constraints.md") {
  SUBCASE("2") {
#include "constraints/2.inc"
    CHECK(x[0] == doctest::Approx(-1));
  }
  SUBCASE("3") {
#include "constraints/3.inc"
    CHECK(options.ipopt.size() == 2);
  }
}
#endif
