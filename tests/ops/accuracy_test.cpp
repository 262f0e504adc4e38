// Results that are representable, though a plain formula would lose them on the way.
#include <cfenv>
#include <cfloat>
#include <cmath>
#include <spool/dual.hpp>

#include "accuracy_cases.hpp"

namespace spool::test {
namespace {

// Each way to write 1 / b, or something with its slope, for tensors, Reals and Duals alike.
constexpr int kReciprocalForms = 4;
template <class T>
T reciprocal_of(const T& b, int form) {
  return form == 0 ? 1 / b : form == 1 ? pow(b, -1) : form == 2 ? atan2(1, b) : atan(1 / b);
}

struct Rounding {
  explicit Rounding(int mode) { std::fesetround(mode); }
  ~Rounding() { std::fesetround(FE_TONEAREST); }
};

}  // namespace

TEST_SUITE("accuracy") {
  TEST_CASE("float32 scatters and pools stay accurate over many terms") {
    for (const AccuracyCase& sample : long_sum_cases()) {
      for (const bool compiled : {false, true}) {
        INFO(sample.name, ", compiled: ", compiled);
        const Var y = Setting{float32, compiled}.call(sample.f, sample.arguments)[0];
        CHECK(disparity(y, {y.shape(), sample.expected}, 5e-7) == "");
      }
    }
  }

  TEST_CASE("a long scatter_add keeps its data, and treats rare and crowded places alike") {
    const Array rows =
        generate({300}, [](const Shape& i) { return i[0] % 3 == 0 ? static_cast<double>(i[0] % 7) : -2; });
    const Array updates = generate({300, 3}, [](const Shape& i) { return static_cast<double>(i[0] % 11 + i[1]); });
    const Var shared = expand(unsqueeze(rows.var(int64), {1}), {300, 3});
    for (const Var& indices : {shared, Var(shared.value().clone())}) {
      const auto added = [&](DType dtype) { return scatter_add(full({8, 4}, 5, dtype), indices, updates.var(dtype)); };
      CHECK(disparity(added(float32), array_of(added(float64)), 0) == "");
    }
  }

  TEST_CASE("layer and batch norm hold for constants and at the ends of the range") {
    for_each_setting([](const Setting& s) {
      for (const AccuracyCase& sample : normalization_cases(s.dtype)) {
        INFO(sample.name);
        CHECK(differs(s.call(sample.f, sample.arguments)[0], sample.expected) == "");
      }
      const Function statistics = [](X x) {
        const Var one = ones({1}, x.dtype());
        const BatchNormStep step = batch_norm_training(x, one, one, one, one, 0);
        return concat({step.running_mean - x[0], step.running_variance});
      };
      CHECK(disparity(s.value(statistics, filled_with({9, 1}, 12345.678)), vector_of({0, 0}), 0) == "");
    });
  }

  TEST_CASE("quotients keep a derivative that is representable") {
    for_each_width([](const Setting& s, const Same& same) {
      const double far = s.dtype == float32 ? 60 : 400;
      for (int form = 0; form <= kReciprocalForms; ++form) {
        INFO("form ", form);
        const Function inverted = [form](X b) {
          return form == kReciprocalForms ? reciprocal(b) : reciprocal_of(b, form);
        };
        const Function likelihood = [&](X x) { return log(inverted(1 + exp(-x))); };
        CHECK(disparity(s.gradient(likelihood, same(-far)), same(1)) == "");
        CHECK(disparity(s.tangent(likelihood, same(-far)), same(1)) == "");
        if (form == 2 || form == 3) continue;
        const Function mirrored = [&](X x) { return log(inverted(exp(x))); };
        CHECK(disparity(s.gradient(mirrored, same(-far)), same(-1)) == "");
        CHECK(disparity(s.tangent(mirrored, same(-far)), same(-1)) == "");
      }
      const double size = std::exp(far), subnormal = s.tiny() * 0x1p-20;
      CHECK(disparity(s.gradient(atan, same(size), size) * size, same(1)) == "");
      CHECK(disparity(s.gradient(log, same(subnormal), s.tiny()), same(0x1p20)) == "");
      CHECK(disparity(s.gradient(log2, same(subnormal), s.tiny()), same(0x1p20 / std::log(2))) == "");
      CHECK(disparity(s.tangent(derivative([](X x) { return log(exp(x)); }), same(-far)), same(0)) == "");
    });
  }

  TEST_CASE("quotients of Reals and Duals keep a derivative that is representable") {
    for (int form = 0; form < kReciprocalForms; ++form) {
      for (const double base : {1, 0}) {
        if (base == 0 && form >= 2) continue;
        INFO("form ", form, ", base ", base);
        // The divisor is huge or tiny, and the slope is 1 or -1.
        const auto f = [&](const auto& x) { return log(reciprocal_of(base + exp(base == 1 ? -x : x), form)); };
        const doctest::Approx expected(2 * base - 1);
        Tape tape;
        const Real x = tape.watch(Real(-400));
        CHECK(tape.gradient(f(x), x).value() == expected);
        CHECK(f(Dual<>::variable(-400)).tangent() == expected);
        CHECK(f(Dual<float, 2>::variable(-60, 1)).tangent(1) == expected);
        CHECK(f(Dual<Real>::variable(x)).tangent().value() == expected);
      }
    }
    Tape tape;
    const Real a = tape.watch(Real(3e-310)), b = tape.watch(Real(1e-310)), y = a / b * 1e-300;
    CHECK(tape.gradient(y, a).value() == doctest::Approx(1e10));
    CHECK(tape.gradient(y, b).value() == doctest::Approx(-3e10));
  }

  TEST_CASE("polygamma holds at high orders, where its factorial and its powers are out of range") {
    for (const Line& point :
         {Line{100, 1e4}, Line{101, 2}, Line{110, -2.4}, Line{111, -2.6}, Line{120, -0.5}, Line{500, 200}}) {
      const double n = point[0], x = point[1];
      // The sum of (-1)ⁿ⁺¹ · n! / (x + k)ⁿ⁺¹. Those terms that cancel in pairs come first.
      double expected = 0;
      for (int k = 0; k < 6000; ++k) {
        const double sign = x + k < 0 || std::fmod(n, 2) == 1 ? 1 : -1;
        expected += sign * std::exp(std::lgamma(n + 1) - (n + 1) * std::log(std::abs(x + k)));
      }
      INFO("order ", n, " at ", x);
      CHECK(polygamma(static_cast<int>(n), scalar(x)).item() / expected == doctest::Approx(1).epsilon(1e-10));
    }
  }

  TEST_CASE("a directed rounding mode moves no whole number, and no function by more than rounding") {
    const Array x = vector_of({0.3, -0.3, 0.7, -0.7, 0.5, -1.5, 2.5, 1e-9, -1e-9, 0.69, 1.57, -3.1, 11, -20, 1e7, 0});
    for_each_setting([&](const Setting& s) {
      const Var at = x.var(s.dtype);
      for (const std::string op : {"Round", "Floor", "Ceil", "Exp", "Expm1", "Sin", "Cos", "Tanh", "Erfc", "Softmax"}) {
        const Function f = [&](X v) {
          return concat({applied(op)(v), unsqueeze(applied(op == "Softmax" ? "Round" : op)(v[0]), {0})});
        };
        const Line expected = s.call(f, {at})[0].to_vector();
        for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
          INFO(op, ", mode ", mode);
          const Rounding rounding(mode);
          const Line got = s.call(f, {at})[0].to_vector();
          CHECK(std::fegetround() == mode);
          const double allowed = s.dtype == float32 ? 3e-7 : 5e-16;
          // A number that is too small for its type rounds up to this.
          const double smallest = s.dtype == float32 ? FLT_TRUE_MIN : DBL_TRUE_MIN;
          for (std::size_t i = 0; i < got.size(); ++i) {
            CHECK((got[i] == expected[i] ||
                   std::abs(got[i] - expected[i]) <= std::max(allowed * std::abs(expected[i]), smallest)));
          }
        }
      }
    });
    const Rounding rounding(FE_UPWARD);
    CHECK((ones({9}) + 1e-10).to_vector()[0] > 1);
  }
}

}  // namespace spool::test
