// C for the derivatives of log |Gamma|, which libm lacks. It follows ops/pointwise/polygamma.hpp, and a test
// holds the two together.
#include "helpers/helpers.hpp"

namespace spool::detail::c99 {
namespace {

constexpr Helper kGammaHelpers[] = {
    {"pole_term", R"(
/* n! / |x|^(n + 1) times `factor`, which may be in range where its parts are not. */
static double @pole_term(double n, double x, double factor) {
  const double power = pow(fabs(x), -(n + 1));
  if (n <= 170 && power >= 0x1p-1022) return tgamma(n + 1) * (power * factor);
  return exp(lgamma(n + 1) - (n + 1) * log(fabs(x)) + log(factor));
})"},
    {"positive_polygamma", R"(
/* Steps up by the recurrence until the terms vanish, or the asymptotic series in Bernoulli numbers has converged. */
static double @positive_polygamma(double n, double x) {
  static const double bernoulli[8] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                      5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
  const double sign = fmod(n, 2) == 0 ? -1 : 1, start = x;
  double sum = 0, term = 1;
  if (isinf(x)) return n == 0 ? x : sign * 0;
  for (int k = 1; x < 15 + 2 * n && term > 1e-20; ++k) {
    sum += term;
    x = start + k;
    term = exp(-(n + 1) * log1p(k / start));
  }
  double tail = (n == 0 ? -log(x) : 1 / n) + 0.5 / x, factor = (n + 1) / (2 * x * x);
  for (int k = 1; k <= 8 && x >= 15 + 2 * n; ++k) {
    tail += bernoulli[k - 1] * factor;
    factor *= (2.0 * k + n) * (2.0 * k + n + 1) / ((2.0 * k + 1) * (2.0 * k + 2) * x * x);
  }
  return sign * (n == 0 ? sum / start + tail : @pole_term(n, start, sum + term * x * tail));
})"},
    {"cotangent_derivative", R"(
/* The n-th derivative of pi cot(pi x), which is a polynomial in the cotangent. */
static double @cotangent_derivative(int n, double x) {
  const double pi = 3.141592653589793, fraction = x - round(x);
  const double cot = fabs(fraction) == 0.5 ? 0 : 1 / tan(pi * fraction);
  double terms[103] = {0, 1}, sum = 0;
  for (int step = 0; step < n; ++step) {
    double below = 0;
    for (int k = 0; k <= step + 2; ++k) {
      const double own = terms[k];
      terms[k] = -((k - 1) * below + (k + 1) * terms[k + 1]);
      below = own;
    }
  }
  for (int k = n + 1; k >= 0; --k) sum = sum * cot + terms[k];
  return pow(pi, n + 1) * sum;
})"},
    {"polygamma", R"(
static $T @polygamma_$S($T order, $T x) {
  const double n = (double)order, fraction = (double)x - round((double)x);
  const bool odd = fmod(n, 2) == 1;
  if (!(n >= 0) || isinf(n) || n != floor(n) || isnan(x)) return ($T)NAN;
  if (x >= 0) return ($T)@positive_polygamma(n, fabs((double)x));
  if (x == floor$F(x)) return ($T)(odd ? INFINITY : NAN);
  const double reflected = (odd ? -1 : 1) * @positive_polygamma(n, 1 - (double)x);
  if (n <= 100) return ($T)(reflected - @cotangent_derivative((int)n, (double)x));
  /* At higher orders only the two nearest poles count. Half way between them, those of an even order cancel. */
  if (!odd && fabs(fraction) == 0.5) return ($T)reflected;
  const double ratio = pow(fabs(fraction) / (1 - fabs(fraction)), n + 1);
  const double poles = @pole_term(n, fraction, odd ? 1 + ratio : 1 - ratio);
  return ($T)((odd || fraction < 0 ? poles : -poles) + (isinf(poles) ? 0 : reflected));
})"},
};

}  // namespace

Helpers gamma_helpers() { return kGammaHelpers; }

}  // namespace spool::detail::c99
