// C for factorising row-major square matrices.
#include "helpers/helpers.hpp"

namespace spool::detail::c99 {
namespace {

constexpr Helper kMatrixHelpers[] = {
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
    {"subtract_line", R"(
static void @subtract_line_$S($T *target, $T factor, const $T *source, int32_t count, int32_t step) {
  for (int32_t i = 0; i < count; ++i) target[i * step] -= factor * source[i * step];
})"},
    {"eliminate_fully", R"(
/* Makes a diagonal by complete pivoting, and keeps each step's multipliers below and beside its pivot. The `order`
   matrices that follow a go through the same steps. Gives the sign of the swaps. */
static int @eliminate_fully_$S($T *a, int32_t n, int32_t order, int32_t *pivots) {
  int sign = 1;
  for (int32_t k = 0; k < n; ++k) {
    int32_t best = k * n + k;
    for (int32_t i = k * n; i < n * n; ++i) {
      if (i % n >= k && (fabs$F(a[i]) > fabs$F(a[best]) || isnan(a[i]))) best = i;
    }
    pivots[k] = best;
    if ((best / n != k) != (best % n != k)) sign = -sign;
    @swap_$S(a + k * n + k, a + best / n * n + k, n - k, 1);
    @swap_$S(a + k * n + k, a + k * n + best % n, n - k, n);
    const $T pivot = a[k * n + k];
    for (int32_t i = k + 1; pivot != 0 && i < n; ++i) {
      a[i * n + k] /= pivot;
      @subtract_line_$S(a + i * n + k + 1, a[i * n + k], a + k * n + k + 1, n - k - 1, 1);
    }
    for (int32_t j = k + 1; pivot != 0 && j < n; ++j) a[k * n + j] /= pivot;
    for (int32_t d = 1; d <= order; ++d) {
      $T *e = a + d * n * n;
      @swap_$S(e + k * n, e + best / n * n, n, 1);
      @swap_$S(e + k, e + best % n, n, n);
      for (int32_t i = k + 1; i < n; ++i) @subtract_line_$S(e + i * n, a[i * n + k], e + k * n, n, 1);
      for (int32_t j = k + 1; j < n; ++j) @subtract_line_$S(e + j, a[k * n + j], e + k, n, n);
    }
  }
  return sign;
})"},
    {"cofactor_term", R"(
/* For one choice of rows, adds the product of the other pivots times the determinant that those rows of the result and
   the directions make in the same columns. Rows that repeat add nothing. */
static void @cofactor_term_$S(const $T *a, int32_t n, int32_t order, const int32_t *rows, int sign, $T *y, $T *work) {
  for (int32_t d = 0; d <= order; ++d) {
    for (int32_t j = 0; j < d; ++j) {
      if (rows[j] == rows[d]) return;
    }
  }
  for (int32_t i = 0; i < n; ++i) work[i * n + i] = a[i * n + i];
  for (int32_t d = 0; d <= order; ++d) work[rows[d] * n + rows[d]] = 1;
  const $T others = @diagonal_product_$S(work, n);
  for (int32_t column = 0; column <= order; ++column, sign = -sign) {
    int32_t filled = 0;
    for (int32_t d = 1; d <= order; ++d) {
      for (int32_t j = 0; j <= order; ++j) {
        if (j != column) work[filled++] = a[(d * n + rows[d]) * n + rows[j]];
      }
    }
    y[rows[0] * n + rows[column]] += ($T)sign * others * @determinant_$S(work, order);
  }
})"},
    {"cofactors", R"(
/* The cofactors of a, differentiated along the `order` matrices that follow it. Destroys those, and uses the room of
   one more. `indices` has room for n + order + 1. */
static void @cofactors_$S($T *a, int32_t n, int32_t order, $T *y, int32_t *indices) {
  const int sign = @eliminate_fully_$S(a, n, order, indices);
  int32_t *rows = indices + n;
  @clear_$S(y, n * n);
  for (int32_t d = 0; d <= order; ++d) rows[d] = 0;
  for (int32_t d = 0; order < n && d <= order;) {
    @cofactor_term_$S(a, n, order, rows, sign, y, a + (order + 1) * n * n);
    for (d = 0; d <= order && ++rows[d] == n; ++d) rows[d] = 0;
  }
  for (int32_t k = n - 1; k >= 0; --k) {
    for (int32_t j = k + 1; j < n; ++j) @subtract_line_$S(y + k, a[k * n + j], y + j, n, n);
    for (int32_t i = k + 1; i < n; ++i) @subtract_line_$S(y + k * n, a[i * n + k], y + i * n, n, 1);
    @swap_$S(y + k * n, y + indices[k] / n * n, n, 1);
    @swap_$S(y + k, y + indices[k] % n, n, n);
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
  /* Values that only rounding separates become equal, because the gradient would divide by that noise. */
  for (int32_t j = 1; j < n; ++j) {
    if (values[j] - values[j - 1] <= 8 * $L_EPSILON * fabs$F(values[j])) values[j] = values[j - 1];
  }
  return true;
})"},
};

}  // namespace

Helpers matrix_helpers() { return kMatrixHelpers; }

}  // namespace spool::detail::c99
