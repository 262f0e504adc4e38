// Real and Dual as numbers: their values, and their derivatives in every mode.
#include <algorithm>
#include <numeric>
#include <spool/spool.hpp>
#include <sstream>

#include "engine/expect.hpp"

// Inside spool's namespace, the operators on tensors would hide those of <cmath>.
namespace scalar_tests {
namespace {

using namespace spool;
using namespace spool::testing;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

static_assert(std::is_trivially_copyable_v<Real> && sizeof(Real) == 16);
static_assert(std::is_trivially_copyable_v<Dual<double, 4>> && sizeof(Dual<double, 4>) == 40);
static_assert(std::totally_ordered<Real> && !std::is_convertible_v<Real, double>);

bool same_number(double a, double b) { return a == b ? std::signbit(a) == std::signbit(b) : a != a && b != b; }

// A function of two scalars in each of the ways that it can run.
struct Instances {
  const char* name;
  double (*plain)(double, double);
  Real (*real)(Real, Real);
  Dual<double, 2> (*dual)(Dual<double, 2>, Dual<double, 2>);

  Var operator()(const Var& x) const {
    const std::vector<Real> v = unpack(x);
    return pack(real(v[0], v[1]));
  }

  Numbers reverse(double a, double b) const {
    Tape tape;
    const std::vector<Real> x = tape.watch({a, b});
    const std::vector<Real> gradient = tape.gradient(real(x[0], x[1]), x);
    return {gradient[0].value(), gradient[1].value()};
  }

  Numbers forward(double a, double b) const {
    const auto y = dual(Dual<double, 2>::variable(a, 0), Dual<double, 2>::variable(b, 1));
    return {y.tangent(0), y.tangent(1)};
  }

  Numbers traced(double a, double b) const {
    return with_gradients(trace(*this, {{"x", float64, {2}}}), {}, {"x"})(Vars{numbers({a, b})})[1].to_vector();
  }
};

template <class F>
Instances instances(const char* name, F f) {
  return {name, f, f, f};
}

using std::fmax, std::fmin, std::max, std::min;

#define OF(expression) \
  instances(#expression, []<class T>([[maybe_unused]] T a, [[maybe_unused]] T b) -> T { return expression; })

const std::vector<Instances>& library() {
  // clang-format off
  static const std::vector<Instances> functions = {
      OF(a + b), OF(a - b), OF(a * b), OF(a / b), OF(-a), OF(2 - a), OF(3 / b), OF(a * 2.5), OF(a * a), OF(b - 1),
      OF(a *= b), OF(++a - b--), OF(fabs(a - b)), OF(floor(a) * b), OF(ceil(a)), OF(trunc(a - b)), OF(round(a)),
      OF(rint(b)), OF(fmod(b, a)), OF(remainder(b, a)), OF(copysign(a, -b)), OF(sqrt(a)), OF(cbrt(a)), OF(pow(a, b)),
      OF(pow(a, 3)), OF(pow(2, b)), OF(hypot(a, b)), OF(exp(a)), OF(exp2(a)), OF(expm1(a)), OF(log(a)), OF(log2(a)),
      OF(log10(a)), OF(log1p(a)), OF(sin(a)), OF(cos(a)), OF(tan(a)), OF(asin(a)), OF(acos(a)), OF(atan(a)),
      OF(atan2(a, b)), OF(sinh(a)), OF(cosh(a)), OF(tanh(a)), OF(asinh(a)), OF(acosh(b)), OF(atanh(a)), OF(erf(a)),
      OF(erfc(a)), OF(lgamma(a)), OF(tgamma(b)), OF(max(a, b)), OF(min(a, b)), OF(fmax(a, b)), OF(fmin(a, b)),
      OF(fdim(b, a)), OF(ldexp(a, 5)), OF(modf(b, &a)), OF(a * (b > 1)), OF(a * std::numeric_limits<T>::epsilon())};
  // clang-format on
  return functions;
}

#undef OF

TEST_CASE("scalars give the standard library's values, special ones included") {
  const double points[] = {0.0,  -0.0,   0.5,       -0.5,       1,   -2.5, 0.49999999999999994,
                           1000, 1e-310, kInfinity, -kInfinity, kNan};
  for (const Instances& f : library()) {
#ifdef __MINGW32__  // Its own round, modf and fdim depart from the standard at some of these points.
    const std::string_view name = f.name;
    if (name.starts_with("round") || name.starts_with("modf") || name.starts_with("fdim")) continue;
#endif
    for (const double a : points) {
      for (const double b : points) {
        CAPTURE(std::string(f.name));
        CAPTURE(a);
        CAPTURE(b);
        const double expected = f.plain(a, b);
        // The standard leaves the sign of fmax(0, -0) open.
        if (a == 0 && b == 0 && std::string_view(f.name).starts_with("fm")) continue;
        Tape tape;
        if (!same_number(f.real(tape.watch(a), tape.watch(b)).value(), expected)) FAIL_CHECK("Real differs");
        if (!same_number(f.dual(a, b).value(), expected)) FAIL_CHECK("Dual differs");
      }
    }
  }
  CHECK(log10(Real(1000)).value() == 3);
  CHECK(ldexp(Real(1e-300), 2000).value() == std::ldexp(1e-300, 2000));
  int exponent = 0;
  CHECK(frexp(Real(48), &exponent).value() == 0.75);
  CHECK(exponent == 6);
}

TEST_CASE("reverse, forward and traced derivatives of scalars match finite differences") {
  constexpr double a = 0.37, b = 1.83, h = 1e-6;
  for (const Instances& f : library()) {
    CAPTURE(std::string(f.name));
    const Var expected =
        numbers({(f.plain(a + h, b) - f.plain(a - h, b)) / (2 * h), (f.plain(a, b + h) - f.plain(a, b - h)) / (2 * h)});
    const Var reverse = tensor(f.reverse(a, b));
    CHECK(near(reverse, expected, 1e-8));
    CHECK(near(tensor(f.forward(a, b)), reverse));
    CHECK(near(tensor(f.traced(a, b)), reverse));
  }
}

TEST_CASE("the functions beyond <cmath> agree with those of tensors") {
  const auto check = [](const char* name, auto f) {
    for (const double at : {-1.3, 0.0, 0.4}) {
      INFO(name, " at ", at);
      const auto [value, slope] = value_and_grad([f](const Var& x) { return f(x); })(number(at));
      const Dual<> dual = f(Dual<>::variable(at));
      Tape tape;
      const Real x = tape.watch(at), y = f(x);
      const Var got = numbers({y.value(), tape.gradient(y, x).value(), dual.value(), dual.tangent()});
      CHECK(near(got, stack({value, slope, value, slope})));
    }
  };
#define CHECK_FUNCTION(name, Definition) check(#name, [](const auto& x) { return name(x); });
  SPOOL_BEYOND_CMATH(CHECK_FUNCTION)
#undef CHECK_FUNCTION
}

TEST_CASE("max and min of scalars pass the gradient to exactly the argument that they give") {
  const auto check = [](const Instances& f, double a, double b, const Numbers& expected) {
    CAPTURE(std::string(f.name));
    CHECK(f.reverse(a, b) == expected);
    CHECK(f.forward(a, b) == expected);
    CHECK(f.traced(a, b) == expected);
  };
  const Numbers first = {1, 0}, second = {0, 1};
  for (const Instances& f : library()) {
    const std::string_view name = f.name;
    const bool skips_nan = name.starts_with("fmax") || name.starts_with("fmin");
    if (!skips_nan && !name.starts_with("max") && !name.starts_with("min")) continue;
    check(f, 2, 2, first);
    check(f, 2, kNan, first);
    check(f, kNan, 2, skips_nan ? second : first);
  }
}

TEST_CASE("a zero cotangent or tangent of a scalar stays zero") {
  const auto check = [](auto f) {
    const Instances all = instances("", f);
    CHECK(all.reverse(0, 3) == Numbers{0, 1});
    CHECK(all.forward(0, 3) == Numbers{0, 1});
    CHECK(all.traced(0, 3) == Numbers{0, 1});
  };
  using scalars::where;
  check([]<class T>(T a, T b) -> T { return where(a > 0, sqrt(a), 0) + b; });
  check([]<class T>(T a, T b) -> T { return sqrt(fabs(a)) + b; });
  check([]<class T>(T a, T b) -> T { return pow(a, b) + b; });
  check([]<class T>(T a, T b) -> T { return hypot(a, a) + b; });
}

TEST_CASE("each lane of a wide Dual is what a Dual with one lane gives") {
  const auto check = []<class T, std::size_t Lanes>(Dual<T, Lanes>) {
    const auto f = [](const auto& a, const auto& b) { return -(a * b) + sqrt(a) / b - (3 - b) * fabs(a - b); };
    std::array<T, Lanes> first{}, second{};
    for (std::size_t i = 0; i < Lanes; ++i) {
      first[i] = static_cast<T>(i % 3);
      second[i] = static_cast<T>(i % 4) / 2;
    }
    for (const double at : {2.0, 0.0, -1.0, kInfinity}) {
      const T a = static_cast<T>(at), b = 4;
      const auto wide = f(Dual<T, Lanes>(a, first), Dual<T, Lanes>(b, second));
      CHECK(wide.tangent(0) == 0);
      for (std::size_t i = 0; i < Lanes; ++i) {
        INFO("lane ", i, " of ", Lanes, " at ", at);
        const T got = wide.tangent(i), expected = f(Dual<T>(a, {first[i]}), Dual<T>(b, {second[i]})).tangent();
        CHECK((got == expected || got == doctest::Approx(expected) || (got != got && expected != expected)));
      }
    }
  };
  check(Dual<double, 3>());
  check(Dual<double, 21>());
  check(Dual<float, 15>());
  check(Dual<double, 70>());
}

TEST_CASE("scalars nest in every order") {
  const auto f = [](const auto& x) { return x * sin(x) * sin(x); };
  const double at = 0.7, expected = 2 * std::sin(2 * at) + 2 * at * std::cos(2 * at);
  const auto forward = [](auto g) { return [g]<class T>(const T& x) { return g(Dual<T>::variable(x)).tangent(); }; };
  const auto reverse = [](auto g) {
    return [g](const Real& x) {
      Tape tape;
      const Real watched = tape.watch(x);
      return tape.gradient(g(watched), watched);
    };
  };
  CHECK(forward(forward(f))(at) == doctest::Approx(expected).epsilon(1e-14));
  CHECK(reverse(forward(f))(at).value() == doctest::Approx(expected).epsilon(1e-14));
  CHECK(reverse(reverse(f))(at).value() == doctest::Approx(expected).epsilon(1e-14));
  const auto slope = [&](const Var& x) { return pack(reverse(f)(unpack(x)[0])); };
  CHECK(near(jvp(slope, {number(at)}, {number(1)}).tangents[0], expected));
  CHECK(reverse(reverse(reverse(f)))(at).value() == doctest::Approx(forward(forward(forward(f)))(at)).epsilon(1e-14));

  // (sin²x)″ is 2 at zero, where the inner tangent vanishes.
  CHECK(forward(forward([](const auto& x) { return sin(x) * sin(x); }))(0.0) == 2);

  // d/dx [x · d/dy (x + y)] is 1. Confusing the two levels gives 2.
  CHECK(reverse([&](const Real& x) { return x * reverse([&](const Real& y) { return x + y; })(1); })(1).value() == 1);
  CHECK(forward([&]<class T>(const T& x) { return x * forward([&](const auto& y) { return x + y; })(T(1)); })(1.0) ==
        1);
}

TEST_CASE("scalars work where doubles do") {
  std::vector<Real> values = {3, -1.5, 2};
  std::sort(values.begin(), values.end());
  CHECK(values == std::vector<Real>{-1.5, 2, 3});
  CHECK(std::accumulate(values.begin(), values.end(), Real()).value() == 3.5);
  CHECK((Real(0) < values[0]) - (values[0] < Real(0)) == -1);
  CHECK(static_cast<int>(Real(2.9)) == 2);
  CHECK(std::clamp<Real>(5, 0, 1).value() == 1);
  CHECK(
      static_cast<bool>(isnan(Real(kNan)) && isinf(Real(-kInfinity)) && !isfinite(Real(kNan)) && signbit(Real(-0.0))));
  CHECK_FALSE(static_cast<bool>(isnormal(Real(1e-310)) || isnormal(Real(kInfinity)) || !isnormal(Real(1))));
  CHECK(fma(2, Real(3), 1).value() == 7);
  CHECK(hypot(1, 2, Real(2)).value() == 3);
  CHECK((Dual<float>::variable(3) * 2).tangent() == 2.0F);
  CHECK_REFUSES(Dual<>::variable(1, 1), "lane 1", "1 lanes");

  std::stringstream stream("2.5");
  Real read;
  stream >> read;
  CHECK(read.value() == 2.5);
  CHECK((std::ostringstream() << read << ' ' << Dual<>(4)).str() == "2.5 4");
  CHECK(fmt::format("{:.2f} {}", read, Dual<Real>(4)) == "2.50 4");
}

}  // namespace
}  // namespace scalar_tests
