// C for integers that wrap, casts that saturate, and long sums.
#include "helpers/helpers.hpp"

namespace spool::detail::c99 {
namespace {

constexpr Helper kArithmeticHelpers[] = {
    {"itself", R"(
/* Compilers warn when a value is plainly compared with itself. */
static inline $T @itself_$S($T x) { return x; })"},

    {"wrap", R"(
/* Integers wrap, so their arithmetic is done unsigned, where that is defined. */
static inline $T @wrap_$S(u$T x) { return x <= (u$T)$L_MAX ? ($T)x : -($T)~x - 1; })"},
    {"add", R"(
static inline $T @add_$S($T a, $T b) { return @wrap_$S((u$T)a + (u$T)b); })"},
    {"subtract", R"(
static inline $T @subtract_$S($T a, $T b) { return @wrap_$S((u$T)a - (u$T)b); })"},
    {"multiply", R"(
static inline $T @multiply_$S($T a, $T b) { return @wrap_$S((u$T)a * (u$T)b); })"},
    {"negate", R"(
static inline $T @negate_$S($T x) { return @subtract_$S(0, x); })"},
    {"abs", R"(
static inline $T @abs_$S($T x) { return x < 0 ? @negate_$S(x) : x; })"},
    {"divide", R"(
/* b is not 0. */
static inline $T @divide_$S($T a, $T b) { return b == -1 ? @negate_$S(a) : a / b; })"},
    {"pow", R"(
/* A negative power truncates like division. */
static $T @pow_$S($T base, $T exponent) {
  $T result = 1;
  if (exponent < 0) return base != 1 && base != -1 ? 0 : exponent % 2 == 0 ? 1 : base;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = @multiply_$S(result, base);
    base = @multiply_$S(base, base);
  }
  return result;
})"},
    {"to_i32", R"(
static inline int32_t @to_i32_$S($T x) {
  return isnan(x) ? 0 : x <= -0x1p31$F ? INT32_MIN : x >= 0x1p31$F ? INT32_MAX : (int32_t)x;
})"},
    {"to_i64", R"(
static inline int64_t @to_i64_$S($T x) {
  return isnan(x) ? 0 : x <= -0x1p63$F ? INT64_MIN : x >= 0x1p63$F ? INT64_MAX : (int64_t)x;
})"},

    {"long_sum", R"(
/* A sum that stays accurate without doubles. Short parts join the total by Kahan's compensated addition. */
typedef struct {
  float total, excess, part;
  int terms;
} @long_sum;)"},
    {"add_compensated", R"(
/* `excess` is what rounding has added to the total so far. */
static inline void @add_compensated(float *total, float *excess, float x) {
  const float addend = x - *excess;
  const float sum = *total + addend;
  const float error = (sum - *total) - addend;
  *total = sum;
  *excess = isfinite(error) ? error : 0;
})"},
    {"accumulate", R"(
static inline void @accumulate(@long_sum *sum, float x) {
  sum->part += x;
  if (++sum->terms == 32) {
    @add_compensated(&sum->total, &sum->excess, sum->part);
    sum->part = 0;
    sum->terms = 0;
  }
})"},
    {"total", R"(
static inline float @total(const @long_sum *sum) { return sum->total + (sum->part - sum->excess); })"},

    {"row_unit", R"(
/* A power of two that brings a row's largest magnitude near 1, as far as epsilon can be scaled with it. */
static $T @row_unit_$S($T peak, $T epsilon) {
  $T unit = 1;
  while (peak * unit > 256 && unit > 64 * $L_MIN) unit /= 256;
  while (peak * unit < 1 && epsilon * unit * unit < 1 && unit < 1 / (64 * $L_MIN)) unit *= 256;
  return unit;
})"},
};

}  // namespace

Helpers arithmetic_helpers() { return kArithmeticHelpers; }

}  // namespace spool::detail::c99
