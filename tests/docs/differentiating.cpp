// The pages on tensors, tapes, transforms and scalars.
#include <thread>

#include "guide/1.inc"
#include "page.hpp"

using namespace spool::testing;

namespace {

#include "scalars/1.inc"
#include "scalars/7.inc"

}  // namespace

TEST_CASE_FIXTURE(Page, "guide.md") {
  SUBCASE("2"){
#include "guide/2.inc"
  } SUBCASE("3"){
#include "guide/3.inc"
  } SUBCASE("4"){
#include "guide/4.inc"
  } SUBCASE("5"){
#include "guide/5.inc"
  } SUBCASE("6"){
#include "guide/6.inc"
  } SUBCASE("7"){
#include "guide/7.inc"
  } SUBCASE("8"){
#include "guide/8.inc"
  } SUBCASE("9") {
#include "guide/9.inc"
  }
}

TEST_CASE_FIXTURE(Page, "transforms.md") {
  SUBCASE("1"){
#include "transforms/1.inc"
  } SUBCASE("2"){
#include "transforms/2.inc"
  } SUBCASE("3"){
#include "transforms/3.inc"
  } SUBCASE("4"){
#include "transforms/4.inc"
  } SUBCASE("5"){
#include "transforms/5.inc"
  } SUBCASE("6") {
#include "transforms/6.inc"
  }
}

TEST_CASE_FIXTURE(Page, "extending.md") {
  SUBCASE("1"){
#include "extending/1.inc"
  } SUBCASE("2"){
#include "extending/2.inc"
  } SUBCASE("3") {
#include "extending/3.inc"
  }
}

TEST_CASE_FIXTURE(Page, "ode.md") {
  SUBCASE("1"){
#include "ode/1.inc"
  } SUBCASE("2"){
#include "ode/2.inc"
  } SUBCASE("3"){
#include "ode/3.inc"
  } SUBCASE("4") {
#include "ode/4.inc"
  }
}

TEST_CASE_FIXTURE(Page, "architecture.md") {
#include "architecture/1.inc"
  CHECK(plan.outputs().size() == 2);
}

TEST_CASE_FIXTURE(Page, "scalars.md") {
  SUBCASE("2") {
#include "scalars/2.inc"
    CHECK(first == doctest::Approx(std::sin(2) + 3 * std::cos(1)));
  }
  SUBCASE("3") {
#include "scalars/3.inc"
    CHECK(first == doctest::Approx(std::sin(2) + 3 * std::cos(1)));
  }
  SUBCASE("4") {
#include "scalars/4.inc"
    CHECK(Numbers{forward_twice, reverse_of_forward.value(), reverse_twice.value()} == Numbers{12, 12, 12});
  }
  SUBCASE("5") {
#include "scalars/5.inc"
    CHECK(network.parameter("layer.weight").grad().defined());
  }
  SUBCASE("6") {
#include "scalars/6.inc"
    CHECK(curvature.shape() == Shape{3, 3});
    CHECK(slopes.shape() == Shape{1000, 3});
  }
  SUBCASE("8") {
#include "scalars/8.inc"
    CHECK(fit.converged());
    CHECK(half_life.value.item() == doctest::Approx(1).epsilon(0.1));
    CHECK(x[0] == doctest::Approx(1));
  }
}

TEST_CASE_FIXTURE(Page, "linear-algebra.md") {
  SUBCASE("1"){
#include "linear-algebra/1.inc"
  } SUBCASE("2"){
#include "linear-algebra/2.inc"
#include "linear-algebra/3.inc"
  } SUBCASE("4") {
#include "linear-algebra/4.inc"
    CHECK(near(nearest_semidefinite(-eye(2)), zeros({2, 2})));
  }
  SUBCASE("5") {
#include "linear-algebra/5.inc"
  }
}

TEST_CASE_FIXTURE(Page, "sparse.md") {
#include "sparse/1.inc"
#include "sparse/2.inc"
  CHECK(near(values(u), matrix.values));
#include "sparse/3.inc"
  CHECK(lower.row_starts.back() == 10000);
}

TEST_CASE_FIXTURE(Page, "numerics.md") {
  SUBCASE("1") {
    const Var a = ones({2}), b = ones({2}), x = tensor<float>({1, 3});
#include "numerics/1.inc"
    CHECK(near(y, a));
    CHECK(peak.item() == 3);
  }
  SUBCASE("2") {
#include "numerics/2.inc"
  }
}
