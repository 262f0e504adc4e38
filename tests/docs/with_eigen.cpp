// The pages on Eigen and other libraries' memory.
#include <spool/dlpack.hpp>
#include <spool/eigen.hpp>

#include "guest/dlpack_types.hpp"
#include "page.hpp"

using namespace spool;
using namespace spool::testing;

TEST_CASE_FIXTURE(Page, "eigen.md") {
  SUBCASE("1") {
#include "eigen/1.inc"
    CHECK(slope.value() == doctest::Approx(-0.12));
  }
  SUBCASE("2") {
    const Eigen::Matrix<Real, 3, 3> hessian = 2 * Eigen::Matrix<Real, 3, 3>::Identity();
    const Eigen::Matrix<Real, 3, 1> gradient(4, 0, 0);
#include "eigen/2.inc"
    CHECK(step.value() == doctest::Approx(2));
  }
  SUBCASE("3") {
    const Eigen::Matrix<Real, 3, 3> a = 2 * Eigen::Matrix<Real, 3, 3>::Identity();
#include "eigen/3.inc"
    CHECK(nearest(0, 0).value() == doctest::Approx(1));
  }
}

TEST_CASE_FIXTURE(Page, "interop.md") {
  SUBCASE("1") {
#include "interop/1.inc"
    CHECK(left.address() == image.address());
    CHECK(kept.size() == 100);
  }
  SUBCASE("2") {
    const Plan plan = compile(trace(spool::jacobian([](const Var& x) { return square(x); }), {{"x", float64, {4}}}));
    Workspace workspace(plan);
    double state[] = {1, 2, 3, 4}, jacobian[16] = {};
#include "interop/2.inc"
    CHECK(status.ok());
    CHECK(jacobian[5] == 4);
  }
  SUBCASE("3") {
#include "interop/3.inc"
    CHECK(trace == doctest::Approx(a.topRows(3).trace()));
  }
  SUBCASE("4") {
#ifdef SPOOL_TEST_DLPACK
    auto* managed = to_dlpack<DLManagedTensor>(images);
#include "interop/4.inc"
    CHECK(near(from_dlpack(out), images));
#endif
  }
}
