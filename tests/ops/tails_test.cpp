#include "derivatives.hpp"

namespace spool::test {
namespace {

// A value and its first three derivatives, from mpmath at 400 digits.
struct TailPoint {
  double x;
  double derivatives[4];
};

template <class F>
void check_tail(const F& f, const std::vector<TailPoint>& points) {
  const Function on_vars = [&](X x) { return f(x); };
  const Function on_reals = [&](X x) { return pack(std::vector{f(unpack(x)[0])})[0]; };
  for (const TailPoint& point : points) {
    INFO("x = ", point.x);
    const auto check = [&](double actual, int order) {
      INFO("order ", order);
      CHECK(std::abs(actual / point.derivatives[order] - 1) < 2e-13 * std::pow(20, order));
    };
    const Var x = scalar(point.x);
    for (int order = 0; order <= 3; ++order) {
      for (const Function& g : {on_vars, on_reals}) check(nested_slopes(g, order, 2)(x).item(), order);
    }
    for (const Function& g : {on_vars, on_reals}) check(compile(grad(grad(g)))(x).item(), 2);
    const auto dual = f(Dual<Dual<>>(Dual<>::variable(point.x), {Dual<>(1)}));
    check(dual.value().value(), 0);
    check(dual.tangent().value(), 1);
    check(dual.tangent().tangent(), 2);
  }
}

}  // namespace

TEST_SUITE("tails") {
  TEST_CASE("erfcx and its derivatives keep their digits") {
    const std::vector<TailPoint> points = {
        {-20.0, {1.0442939379528289e+174, -4.1771757518113154e+175, 1.6729588886004316e+177, -6.708544257408972e+178}},
        {-1.0, {5.008980080762283, -11.14633932862008, 32.31063881876472, -109.20663495200976}},
        {0.0, {1.0, -1.1283791670955126, 2.0, -4.51351666838205}},
        {3.9, {0.14031418160068973, -0.03392855061013266, 0.015985668442344725, -0.011025988590241788}},
        {4.1, {0.133834116418652, -0.03093941246256632, 0.013965050644260181, -0.009244234567331798}},
        {30.0, {0.01879588886141675, -0.0006258354105074841, 4.165309238445888e-05, -4.156098962403721e-06}},
        {100000000.0, {5.641895835477562e-09, -5.641895835477562e-17, 1.1283791670955122e-24, -3.385137501286536e-32}},
        {1e+50, {5.641895835477562e-51, -5.641895835477562e-101, 1.1283791670955123e-150, -3.385137501286537e-200}},
    };
    check_tail([](const auto& x) { return erfcx(x); }, points);
  }

  TEST_CASE("log_ndtr and its derivatives keep their digits") {
    const std::vector<TailPoint> points = {
        {-1e+50, {-5.000000000000001e+99, 1e+50, -1.0, 1.9999999999999995e-150}},
        {-100000000.0, {-5000000000000019.0, 100000000.00000001, -0.9999999999999999, 1.9999999999999976e-24}},
        {-40.0, {-804.6084420137538, 40.02496884720726, -0.9993773316214086, 3.101744039648625e-05}},
        {-5.7, {-18.933112423224742, 5.8660053935830545, -0.9737885341220751, 0.007897548659974923}},
        {-5.6, {-18.35137949590933, 5.768666604297135, -0.9729814074690829, 0.008248217613843856}},
        {-1.0, {-1.8410216450092636, 1.525135276160981, -0.8009023344296512, 0.11693119540604884}},
        {0.0, {-0.6931471805599453, 0.7978845608028654, -0.6366197723675814, 0.21801361414499015}},
        {2.0, {-0.02301290932896349, 0.055247862678989956, -0.11354805168857644, 0.1843948150324776}},
        {30.0, {-4.906713927148187e-198, 1.4736461348785476e-196, -4.420938404635642e-195, 1.3248078752558141e-193}},
    };
    check_tail([](const auto& x) { return log_ndtr(x); }, points);
  }

  TEST_CASE("both have their limits at the ends, and export") {
    const Function scaled = [](X x) { return erfcx(x); }, logarithm = [](X x) { return log_ndtr(x); };
    const Array ends = vector_of({-kInf, -1e30, 1e30, kInf, kNaN});
    for_each_setting([&](const Setting& s) {
      CHECK(differs(s.value(scaled, ends), {kInf, kInf, 0, 0, kNaN}) == "");
      CHECK(differs(s.gradient(scaled, ends), {-kInf, -kInf, 0, 0, kNaN}) == "");
      CHECK(differs(s.value(logarithm, ends), {-kInf, s.dtype == float32 ? -kInf : -5e59, 0, 0, kNaN}) == "");
      CHECK(differs(s.gradient(logarithm, ends), {kInf, 1e30, 0, 0, kNaN}) == "");
    });
    const Var x = tensor<double>({-50, -2, 0, 3, 50});
    for (const Function& f : {scaled, logarithm})
      CHECK(mismatch(from_onnx(to_onnx(trace(f, {{"x", float64, {5}}})))(x), f(x), 1e-12) == "");
    CHECK(error_of([] { erfcx(arange(2)); }) == doctest::Contains("erfcx: x is int64"));
  }
}

}  // namespace spool::test
