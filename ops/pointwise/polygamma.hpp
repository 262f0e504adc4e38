// The derivatives of the digamma function, which the C library lacks.
//
// The CPU and GPU kernels run this code on doubles, and exported C gets it by running it on the values of the kernel
// IR. So it branches and loops only through `control`.
#pragma once

#include <cmath>
#include <limits>
#include <numbers>
#include <spool/detail/pointwise/library_functions.hpp>

namespace spool::detail::polygammas {

using std::abs, std::exp, std::floor, std::fmod, std::isinf, std::isnan, std::log, std::log1p, std::pow, std::round,
    std::tan, std::tgamma;

inline constexpr int kMaxPolynomialOrder = 100;
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kMinNormal = std::numeric_limits<double>::min();
inline constexpr double kPi = std::numbers::pi;

/// Control flow that runs at once.
struct DirectControl {
  using Number = double;
  template <int Size>
  struct Numbers {
    double at[Size];
    SPOOL_GPU double& operator[](int i) { return at[i]; }
  };

  // clang-format off
  SPOOL_GPU static double variable(const char*, double initial) { return initial; }
  template <int Size> SPOOL_GPU static Numbers<Size> zeros(const char*) { return {}; }
  SPOOL_GPU static double number(int counter) { return counter; }
  SPOOL_GPU static int counter(double number) { return static_cast<int>(number); }
  template <class Body> SPOOL_GPU static void loop(int count, Body body) { for (int k = 0; k < count; ++k) body(k); }
  template <class Test, class Body> SPOOL_GPU static void while_loop(Test test, Body body) { while (test()) body(); }
  template <class Body> SPOOL_GPU static void when(bool condition, Body body) { if (condition) body(); }
  template <class A, class B> SPOOL_GPU static double choose(bool condition, A a, B b) { return condition ? a() : b(); }
  // clang-format on
};

SPOOL_GPU inline double where(bool condition, double a, double b) { return condition ? a : b; }

/// The n-th derivative of π·cot(πx). Each derivative of cot is a polynomial in cot, since cot′ = -(1 + cot²).
template <class Control, class T = typename Control::Number>
SPOOL_GPU T cotangent_derivative(const Control& control, const T& n, const T& x) {
  const auto order = control.counter(n);
  auto terms = control.template zeros<kMaxPolynomialOrder + 3>("terms");
  terms[1] = 1;
  control.loop(order, [&](const auto& step) {
    auto below = control.variable("below", 0);
    control.loop(step + 3, [&](const auto& k) {
      const T own = terms[k];
      terms[k] = -((control.number(k) - 1) * below + (control.number(k) + 1) * terms[k + 1]);
      below = own;
    });
  });
  const T fraction = x - round(x), cot = where(abs(fraction) == 0.5, 0, 1 / tan(kPi * fraction));
  auto sum = control.variable("sum", 0);
  control.loop(order + 2, [&](const auto& k) { sum = sum * cot + terms[order + 1 - k]; });
  return pow(T(kPi), n + 1) * sum;
}

/// n! / |x|ⁿ⁺¹ times `factor`, which may be in range where its parts are not.
template <class Control, class T = typename Control::Number>
SPOOL_GPU T pole_term(const Control& control, const T& n, const T& x, const T& factor) {
  const T power = pow(abs(x), -(n + 1));
  return control.choose(
      n <= 170 && power >= T(kMinNormal), [&]() -> T { return tgamma(n + 1) * (power * factor); },
      [&]() -> T { return exp(log_gamma(n + 1) - (n + 1) * log(abs(x)) + log(factor)); });
}

/// For a finite start ≥ 0: the magnitude, but for the digamma function its negative. It steps up by the recurrence
/// until the terms vanish, or the asymptotic series in Bernoulli numbers has converged.
template <class Control, class T = typename Control::Number>
SPOOL_GPU T series(const Control& control, const T& n, const T& start) {
  // The sum and its terms are in units of the first term, which is n! / startⁿ⁺¹.
  auto sum = control.variable("sum", 0), term = control.variable("term", 1);
  auto x = control.variable("at", start), steps = control.variable("steps", 0);
  control.while_loop([&] { return x < 15 + 2 * n && term > 1e-20; },
                     [&] {
                       sum += term;
                       steps += 1;
                       x = start + steps;
                       term = exp(-(n + 1) * log1p(steps / start));
                     });
  auto tail = control.variable("tail", where(n == 0, -log(x), 1 / n) + 0.5 / x);
  control.when(x >= 15 + 2 * n, [&] {
    constexpr double kBernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                     5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
    T factor = (n + 1) / (2 * x * x);
    for (int k = 1; k <= 8; ++k) {
      tail += kBernoulli[k - 1] * factor;
      factor = factor * ((2.0 * k + n) * (2.0 * k + n + 1) / ((2.0 * k + 1) * (2.0 * k + 2) * x * x));
    }
  });
  return control.choose(
      n == 0, [&]() -> T { return sum / start + tail; },
      [&]() -> T { return pole_term<Control, T>(control, n, start, sum + term * x * tail); });
}

/// For a negative x that is not whole, from the value at 1 - x.
template <class Control, class T = typename Control::Number>
SPOOL_GPU T reflect(const Control& control, const T& n, const T& x, const T& mirrored) {
  const auto odd = fmod(n, 2) == 1;
  const T reflected = where(odd, -mirrored, mirrored);
  // At high orders only the two nearest poles count. Half way between them, those of an even order cancel.
  const auto from_poles = [&]() -> T {
    const T fraction = x - round(x), ratio = pow(abs(fraction) / (1 - abs(fraction)), n + 1);
    const T poles = pole_term<Control, T>(control, n, fraction, where(odd, 1 + ratio, 1 - ratio));
    return where(!odd && abs(fraction) == 0.5, reflected,
                 where(odd || fraction < 0, poles, -poles) + where(isinf(poles), 0, reflected));
  };
  return control.choose(
      n <= T(kMaxPolynomialOrder), [&]() -> T { return reflected - cotangent_derivative(control, n, x); }, from_poles);
}

template <class Control, class T = typename Control::Number>
SPOOL_GPU T value(const Control& control, const T& n, const T& x) {
  auto result = control.variable("result", kNaN);
  control.when(n >= 0 && !isinf(n) && n == floor(n) && !isnan(x), [&] {
    const auto odd = fmod(n, 2) == 1;
    control.when(x < 0 && odd, [&] { result = kInfinity; });
    control.when(x >= 0 || x != floor(x), [&] {
      const T at = where(x >= 0, abs(x), 1 - x);
      const T magnitude = control.choose(
          isinf(at), [&]() -> T { return where(n == 0, -at, 0); }, [&]() -> T { return series(control, n, at); });
      const T positive = where(odd, magnitude, -magnitude);
      result = control.choose(
          x >= 0, [&]() -> T { return positive; }, [&]() -> T { return reflect(control, n, x, positive); });
    });
  });
  return result;
}

}  // namespace spool::detail::polygammas
