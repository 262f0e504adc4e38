#include "text/helpers.hpp"

#include "runtime/text.hpp"
#include "tensor/elements.hpp"
#include "text/spelling.hpp"

namespace spool::detail::c99 {
namespace {

// In a source, $T is the type, $S its tag, $F what ends its libm functions, and $L what starts its limits.
struct Helper {
  std::string_view name;
  std::string_view source;
};

constexpr Helper kHelpers[] = {
    {"copy", R"(
static void @copy_$S($T *to, const $T *from, int32_t count) {
  for (int32_t i = 0; i < count; ++i) to[i] = from[i];
})"},
    {"clear", R"(
static void @clear_$S($T *x, int32_t count) {
  for (int32_t i = 0; i < count; ++i) x[i] = 0;
})"},
    {"itself", R"(
/* Compilers warn when a value is plainly compared with itself. */
static inline $T @itself_$S($T x) { return x; })"},

    // Integers.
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

    // Long sums.
    {"long_sum", R"(
/* A sum that stays accurate without doubles. Short parts join the total by Kahan's compensated addition. */
typedef struct {
  float total, excess, part;
  int terms;
} @long_sum;)"},
    {"accumulate", R"(
static inline void @accumulate(@long_sum *sum, float x) {
  sum->part += x;
  if (++sum->terms == 32) {
    const float addend = sum->part - sum->excess;
    const float total = sum->total + addend;
    const float excess = (total - sum->total) - addend;
    sum->total = total;
    sum->excess = isfinite(excess) ? excess : 0;
    sum->part = 0;
    sum->terms = 0;
  }
})"},
    {"total", R"(
static inline float @total(const @long_sum *sum) { return sum->total + (sum->part - sum->excess); })"},

    // Sorting.
    {"precedes", R"(
/* Whether position i sorts before j. NaN is the largest value, and equal values keep their order. */
static bool @precedes_$S(const $T *x, int32_t step, bool descending, int64_t i, int64_t j) {
  const $T a = x[(descending ? j : i) * step], b = x[(descending ? i : j) * step];
  const bool a_is_nan = a != @itself_$S(a), b_is_nan = b != @itself_$S(b);
  if (a_is_nan != b_is_nan) return b_is_nan;
  return a_is_nan || a == b ? i < j : a < b;
})"},
    {"argsort", R"(
/* Heapsort of the positions along a line whose elements are `step` apart, as are those of `order`. */
static void @argsort_$S(const $T *x, int32_t count, int32_t step, bool descending, int64_t *order) {
  for (int32_t i = 0; i < count; ++i) order[i * step] = i;
  for (int32_t unsifted = count / 2; count > 1;) {
    int32_t hole = unsifted > 0 ? --unsifted : --count;
    const int64_t moving = order[hole * step];
    if (hole == count) {
      order[hole * step] = order[0];
      hole = 0;
    }
    while (hole < count / 2) {
      int32_t child = 2 * hole + 1;
      if (child + 1 < count && @precedes_$S(x, step, descending, order[child * step], order[(child + 1) * step]))
        ++child;
      if (!@precedes_$S(x, step, descending, moving, order[child * step])) break;
      order[hole * step] = order[child * step];
      hole = child;
    }
    order[hole * step] = moving;
  }
})"},

    // Random numbers.
    {"philox", R"(
/* One block of Philox4x32-10, as two 64-bit words. Each distribution has a stream of its own. */
static void @philox(int64_t key, int32_t block, uint32_t stream, uint64_t words[2]) {
  uint32_t c0 = (uint32_t)block, c1 = 0, c2 = stream, c3 = 0;
  uint32_t low = (uint32_t)key, high = (uint32_t)((uint64_t)key >> 32);
  for (int turn = 0; turn < 10; ++turn) {
    const uint64_t first = UINT64_C(0xD2511F53) * c0, second = UINT64_C(0xCD9E8D57) * c2;
    c0 = (uint32_t)(second >> 32) ^ c1 ^ low;
    c1 = (uint32_t)second;
    c2 = (uint32_t)(first >> 32) ^ c3 ^ high;
    c3 = (uint32_t)first;
    low += UINT32_C(0x9E3779B9);
    high += UINT32_C(0xBB67AE85);
  }
  words[0] = (uint64_t)c1 << 32 | c0;
  words[1] = (uint64_t)c3 << 32 | c2;
})"},
    {"fraction", R"(
static inline $T @fraction_$S(uint64_t word) { return ($T)(word >> 11) * 0x1p-53$F; })"},
    {"random_bits_i64", R"(
static void @random_bits_i64(int64_t key, int64_t *y, int32_t count) {
  uint64_t words[2] = {0, 0};
  for (int32_t i = 0; i < count; ++i) {
    if (i % 2 == 0) @philox(key, i / 2, 0, words);
    y[i] = @wrap_i64(words[i % 2]);
  }
})"},
    {"random_uniform_f32", R"(
static void @random_uniform_f32(int64_t key, float *y, int32_t count) {
  uint64_t words[2] = {0, 0};
  for (int32_t i = 0; i < count; ++i) {
    if (i % 4 == 0) @philox(key, i / 4, 1, words);
    y[i] = (float)((uint32_t)(words[i % 4 / 2] >> (i % 2 * 32)) >> 8) * 0x1p-24f;
  }
})"},
    {"random_uniform_f64", R"(
static void @random_uniform_f64(int64_t key, double *y, int32_t count) {
  uint64_t words[2] = {0, 0};
  for (int32_t i = 0; i < count; ++i) {
    if (i % 2 == 0) @philox(key, i / 2, 1, words);
    y[i] = @fraction_f64(words[i % 2]);
  }
})"},
    {"random_normal", R"(
/* The Box-Muller transform. Near 1, 1 - u comes from the bits of u, so that it does not round to 0. */
static void @random_normal_$S(int64_t key, $T *y, int32_t count) {
  for (int32_t block = 0; block < count - count / 2; ++block) {
    uint64_t words[2];
    @philox(key, block, 2, words);
    const $T u = @fraction_$S(words[0]);
    const $T logarithm = u < 0.5$F ? log1p$F(-u) : log$F(@fraction_$S(~words[0]) + 0x1p-53$F);
    const $T radius = sqrt$F(-2 * logarithm), angle = 6.283185307179586$F * @fraction_$S(words[1]);
    y[2 * block] = radius * cos$F(angle);
    if (2 * block + 1 < count) y[2 * block + 1] = radius * sin$F(angle);
  }
})"},

    // The derivatives of log |Gamma|, which libm lacks.
    {"positive_polygamma", R"(
/* Steps up by the recurrence until the asymptotic series in Bernoulli numbers has converged. */
static double @positive_polygamma(int n, double x) {
  static const double bernoulli[8] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                      5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
  double sum = 0;
  for (; x < 15 + 2 * n; x += 1) sum += pow(x, -(n + 1));
  const double power = pow(x, -n);
  double factor = power * (n + 1) / (2 * x * x);
  sum += (n == 0 ? -log(x) : power / n) + power / (2 * x);
  for (int k = 1; k <= 8; ++k) {
    sum += bernoulli[k - 1] * factor;
    factor *= (2.0 * k + n) * (2.0 * k + n + 1) / ((2.0 * k + 1) * (2.0 * k + 2) * x * x);
  }
  return (n % 2 == 0 ? -1 : 1) * tgamma(n + 1) * sum;
})"},
    {"cotangent_derivative", R"(
/* The n-th derivative of pi cot(pi x), which is a polynomial in the cotangent. */
static double @cotangent_derivative(int n, double x) {
  const double pi = 3.141592653589793, fraction = x - nearbyint(x);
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
  if (!(order >= 0 && order <= 100) || order != floor$F(order) || isnan(x)) return ($T)NAN;
  const int n = (int)order;
  if (x >= 0) return ($T)@positive_polygamma(n, (double)x);
  if (x == floor$F(x)) return ($T)(n % 2 == 1 ? INFINITY : NAN);
  const double reflected = (n % 2 == 0 ? 1 : -1) * @positive_polygamma(n, 1 - (double)x);
  return ($T)(reflected - @cotangent_derivative(n, (double)x));
})"},

    // Row-major square matrices.
    {"swap", R"(
static void @swap_$S($T *a, $T *b, int32_t count, int32_t step) {
  for (int32_t i = 0; i < count; ++i) {
    const $T kept = a[i * step];
    a[i * step] = b[i * step];
    b[i * step] = kept;
  }
})"},
    {"eliminate", R"(
/* Makes a upper triangular by partial pivoting, and does the same to the rows of b. Gives the sign of the swaps. */
static int @eliminate_$S($T *a, int32_t n, $T *b, int32_t columns) {
  int sign = 1;
  for (int32_t k = 0; k < n; ++k) {
    int32_t pivot = k;
    for (int32_t i = k + 1; i < n; ++i) {
      if (fabs$F(a[i * n + k]) > fabs$F(a[pivot * n + k])) pivot = i;
    }
    if (pivot != k) {
      @swap_$S(a + k * n, a + pivot * n, n, 1);
      @swap_$S(b + k * columns, b + pivot * columns, columns, 1);
      sign = -sign;
    }
    for (int32_t i = k + 1; i < n; ++i) {
      const $T factor = a[k * n + k] == 0 ? a[i * n + k] : a[i * n + k] / a[k * n + k];
      for (int32_t j = k + 1; j < n; ++j) a[i * n + j] -= factor * a[k * n + j];
      for (int32_t j = 0; j < columns; ++j) b[i * columns + j] -= factor * b[k * columns + j];
    }
  }
  return sign;
})"},
    {"substitute", R"(
/* Overwrites b with the solution for one triangle of a. False if that is singular. */
static bool @substitute_$S(const $T *a, int32_t n, bool lower, $T *b, int32_t columns) {
  for (int32_t step = 0; step < n; ++step) {
    const int32_t i = lower ? step : n - 1 - step;
    if (a[i * n + i] == 0) return false;
    for (int32_t j = 0; j < columns; ++j) {
      $T rest = b[i * columns + j];
      for (int32_t k = lower ? 0 : i + 1; k < (lower ? i : n); ++k) rest -= a[i * n + k] * b[k * columns + j];
      b[i * columns + j] = rest / a[i * n + i];
    }
  }
  return true;
})"},
    {"diagonal_product", R"(
/* The exponent is kept apart, so that only the result can overflow. */
static $T @diagonal_product_$S(const $T *a, int32_t n) {
  $T product = 1;
  int exponent = 0;
  for (int32_t i = 0; i < n; ++i) {
    int own = 0, carried = 0;
    product = frexp$F(product * frexp$F(a[i * n + i], &own), &carried);
    if (isfinite(product)) exponent += own + carried;
  }
  return ldexp$F(product, exponent);
})"},
    {"determinant", R"(
/* Destroys a. */
static $T @determinant_$S($T *a, int32_t n) {
  const int sign = @eliminate_$S(a, n, a, 0);
  return ($T)sign * @diagonal_product_$S(a, n);
})"},
    {"log_determinant", R"(
/* Destroys a. */
static $T @log_determinant_$S($T *a, int32_t n) {
  $T sum = 0;
  (void)@eliminate_$S(a, n, a, 0);
  for (int32_t i = 0; i < n; ++i) sum += log$F(fabs$F(a[i * n + i]));
  return sum;
})"},
    {"identity", R"(
static void @identity_$S($T *a, int32_t n) {
  for (int32_t i = 0; i < n * n; ++i) a[i] = i % (n + 1) == 0 ? 1.0$F : 0.0$F;
})"},
    {"cofactors", R"(
/* The determinant times the inverse of the transpose, or minor by minor where there is no inverse. */
static void @cofactors_$S(const $T *a, int32_t n, $T *y, $T *work) {
  for (int32_t i = 0; i < n * n; ++i) work[i] = a[i % n * n + i / n];
  @identity_$S(y, n);
  const int sign = @eliminate_$S(work, n, y, n);
  if (@substitute_$S(work, n, false, y, n)) {
    const $T scale = ($T)sign * @diagonal_product_$S(work, n);
    for (int32_t i = 0; i < n * n; ++i) y[i] *= scale;
    return;
  }
  for (int32_t i = 0; i < n * n; ++i) {
    int32_t filled = 0;
    for (int32_t j = 0; j < n * n; ++j) {
      if (j / n != i / n && j % n != i % n) work[filled++] = a[j];
    }
    const $T value = @determinant_$S(work, n - 1);
    y[i] = (i / n + i % n) % 2 == 0 ? value : -value;
  }
})"},
    {"symmetrize", R"(
static void @symmetrize_$S(const $T *a, int32_t n, $T *y) {
  for (int32_t i = 0; i < n; ++i) {
    for (int32_t j = 0; j < n; ++j) y[i * n + j] = a[i * n + j] / 2 + a[j * n + i] / 2;
  }
})"},
    {"cholesky", R"(
/* Overwrites a symmetric matrix with its lower factor. False unless it is positive definite. */
static bool @cholesky_$S($T *a, int32_t n) {
  for (int32_t i = 0; i < n; ++i) {
    for (int32_t j = 0; j <= i; ++j) {
      $T rest = a[i * n + j];
      for (int32_t k = 0; k < j; ++k) rest -= a[i * n + k] * a[j * n + k];
      if (i == j && rest <= 0) return false;
      a[i * n + j] = i == j ? sqrt$F(rest) : rest / a[j * n + j];
    }
    for (int32_t j = i + 1; j < n; ++j) a[i * n + j] = 0;
  }
  return true;
})"},
    {"rotate", R"(
static void @rotate_$S($T *p, $T *q, int32_t count, int32_t step, $T cosine, $T sine) {
  for (int32_t i = 0; i < count; ++i) {
    const $T first = p[i * step], second = q[i * step];
    p[i * step] = cosine * first - sine * second;
    q[i * step] = sine * first + cosine * second;
  }
})"},
    {"diagonalize", R"(
/* Jacobi's method. The columns of `vectors` gather the rotations. False if they do not converge. */
static bool @diagonalize_$S($T *a, int32_t n, $T *vectors) {
  bool done = false;
  @identity_$S(vectors, n);
  for (int sweep = 0; sweep < 64 && !done; ++sweep) {
    done = true;
    for (int32_t p = 0; p < n; ++p) {
      for (int32_t q = p + 1; q < n; ++q) {
        const $T pp = a[p * n + p], qq = a[q * n + q], pq = a[p * n + q];
        if (fabs$F(pq) <= $L_EPSILON / 4 * sqrt$F(fabs$F(pp)) * sqrt$F(fabs$F(qq))) continue;
        const $T gap = qq / 2 - pp / 2, tangent = pq / (gap + copysign$F(hypot$F(gap, pq), gap));
        const $T cosine = 1 / hypot$F(1, tangent), sine = tangent * cosine;
        @rotate_$S(a + p, a + q, n, n, cosine, sine);
        @rotate_$S(a + p * n, a + q * n, n, 1, cosine, sine);
        @rotate_$S(vectors + p, vectors + q, n, n, cosine, sine);
        a[p * n + p] = pp - tangent * pq;
        a[q * n + q] = qq + tangent * pq;
        a[p * n + q] = a[q * n + p] = 0;
        done = false;
      }
    }
  }
  return done;
})"},
    {"eigensystem", R"(
/* Ascending eigenvalues, and eigenvectors as columns whose largest component is positive. Destroys a. */
static bool @eigensystem_$S($T *a, int32_t n, $T *values, $T *vectors) {
  for (int32_t i = 0; i < n * n; ++i) {
    if (isfinite(a[i])) continue;
    for (int32_t j = 0; j < n * n; ++j) values[j / n] = vectors[j] = ($T)NAN;
    return true;
  }
  if (!@diagonalize_$S(a, n, vectors)) return false;
  for (int32_t j = 0; j < n; ++j) values[j] = a[j * n + j];
  for (int32_t j = 0; j < n; ++j) {
    int32_t least = j, peak = 0;
    for (int32_t k = j + 1; k < n; ++k) {
      if (values[k] < values[least]) least = k;
    }
    @swap_$S(values + j, values + least, 1, 1);
    @swap_$S(vectors + j, vectors + least, n, n);
    for (int32_t i = 1; i < n; ++i) {
      if (fabs$F(vectors[i * n + j]) > fabs$F(vectors[peak * n + j])) peak = i;
    }
    const $T sign = copysign$F(1, vectors[peak * n + j]);
    for (int32_t i = 0; i < n; ++i) vectors[i * n + j] *= sign;
  }
  return true;
})"},
};

std::string for_type(std::string_view source, DType dtype) {
  constexpr const char* kLimits[kTypeCount] = {"FLT", "DBL", "INT32", "INT64", ""};
  const std::string typed =
      replace_all(replace_all(std::string(source), "$T", type_name(dtype)), "$S", type_tag(dtype));
  return replace_all(replace_all(typed, "$F", dtype == float32 ? "f" : ""), "$L", kLimits[index_of(dtype)]);
}

}  // namespace

std::string helper_source(std::string_view name) {
  for (const Helper& helper : kHelpers) {
    if (name == helper.name) return text("{}\n", helper.source);
    for (const DType dtype : kAllTypes) {
      if (name == text("{}_{}", helper.name, type_tag(dtype))) return for_type(helper.source, dtype) + '\n';
    }
  }
  fail("cannot export as C: there is no helper {}", name);
}

std::string replace_all(std::string source, std::string_view from, std::string_view to) {
  for (std::size_t at = source.find(from); at != std::string::npos; at = source.find(from, at + to.size()))
    source.replace(at, from.size(), to);
  return source;
}

}  // namespace spool::detail::c99
