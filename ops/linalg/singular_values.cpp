// The derivatives of Svd, from those of an eigensystem.
//
// With the factors U₀, Σ and V₀ held constant, B = A·V₀ has the value U₀·Σ and BᵀB the value Σ², both without rounding.
// The eigenvectors W of BᵀB give V = V₀·W and U = B·W / σ, and repeated_eigenvalues.cpp takes care of ties. A singular
// value of zero is the norm of its column of B·W, which reduce/norm_at_zero.cpp takes care of.
#include <spool/ops/linalg.hpp>

#include "dispatch/placement.hpp"
#include "linalg/factorisations.hpp"
#include "linalg/orthogonal.hpp"
#include "reduce/norm_at_zero.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {
namespace {

// Beside the largest singular value, a smaller one than this has no square.
constexpr double kSmallestRatio = 1e-150;

// `value`, with the derivatives of `moving`.
Var moving_like(const Var& value, const Var& moving) {
  return value + cast(moving - stop_gradient(moving), value.dtype());
}

// NaN where the condition holds, and otherwise zero.
Var nan_where(const Var& condition, DType dtype) {
  return where(condition, std::numeric_limits<double>::quiet_NaN(), zeros({}, dtype));
}

bool is_square(const Call& call) { return call.shape().back() == call.shape()[call.rank() - 2]; }

}  // namespace

std::optional<Vars> unfold_svd(const Call& call) {
  const DeviceScope ambient(device_of(call[0]));
  const Var fixed = stop_gradient(call[0]);
  const Vars plain = call.with_inputs({&fixed, 1});
  const Var u = cast(plain[0], float64), values = cast(plain[1], float64), v = cast(plain[2], float64);
  const Var largest = slice(values, -1, 0, 1), scale = where(largest == 0, 1, largest);
  const Var is_zero = values / scale < kSmallestRatio, sigma = where(is_zero, 0, values / scale);
  const Var move = matmul(cast(call[0] - fixed, float64), v) / unsqueeze(scale, {-1});
  const Var b = u * unsqueeze(sigma, {-2}) + move;

  // The negated squares ascend, as eigenvalues must.
  const Var identity = on_diagonal(ones_like(sigma), v);
  const auto spectrum_of_gram = [&](const Var& factor) {
    return spectrum_through_blocks(-matmul(matrix_transpose(factor), factor), -square(sigma), identity);
  };
  const Spectrum right = spectrum_of_gram(b);
  const Var columns = matmul(b, right.basis);
  const Var lengths = unsqueeze(where(is_zero, 0, sqrt(where(is_zero, 1, -right.values))), {-2});

  // Several zeros split at second order in the Gram matrix, which so does not show that their vectors jump.
  const Var null = unsqueeze(is_zero, {-2}), several = null && sum(cast(null, int64), -1, true) > 1;
  const auto marked = [&](const Var& vectors, const Var& jumps) {
    const Var drift = where(jumps, sum(columns, -2, true), 0);
    return vectors + chain_mul(drift, expand_like(nan_where(jumps, float64), vectors));
  };
  // A square matrix has all its left vectors, so even that of a simple zero has a derivative.
  Var left;
  if (is_square(call)) {
    const Spectrum own = spectrum_of_gram(matrix_transpose(on_diagonal(sigma, v) + matmul(matrix_transpose(u), move)));
    left = marked(matmul(u, own.basis + own.turn), several);
  } else {
    left = marked(columns / sqrt(where(null, 1, sum(square(columns), -2, true))) + matmul(u, right.turn), null);
  }
  return Vars{moving_like(plain[0], left),
              moving_like(plain[1], squeeze(with_curvature_at_zero(lengths, {columns}), {-2}) * scale),
              moving_like(plain[2], marked(matmul(v, right.basis + right.turn), several))};
}

Verdict vet_svd(const Backward& call, std::span<const Var> read) {
  if (!read[1].defined()) return {};
  const Var values = stop_gradient(call.results[1]), g = stop_gradient(call.cotangents[1]);
  const Var equal = gaps_between(values) == 0, repeated = sum(cast(equal, int64), -1) > 1;

  // A smooth function treats equal values alike, and is flat at zero.
  const Var noise = by_float_type(call.dtype(), 1e-4, 1e-9) * sum(abs(g), -1, true);
  const Var uneven = sum(cast(equal && abs(gaps_between(g)) > unsqueeze(noise, {-1}), int64), -1) > 0;
  const Var kinks = sum(cast(uneven || (values == 0 && abs(g) > noise), int64), -1, true);
  // As a factor, it also reaches the derivatives of the gradient.
  Verdict verdict{.mark = call[0] * nan_where(unsqueeze(kinks > 0, {-1}), call.dtype())};

  for (const std::size_t j : {0, 2}) {
    if (!read[j].defined()) continue;
    const Var both =
        is_read_with_its_vector(j == 0 && !is_square(call) ? repeated || values == 0 : repeated, read[1], read[j]);
    verdict.misleads = verdict.misleads.defined() ? verdict.misleads || both : both;
  }
  verdict.reason =
      "a singular value is repeated or zero, and is used with its vectors, which have no derivative there. For "
      "U·f(s)·Vᵀ, write A·symmetric_function(g, AᵀA) with g(s²) = f(s) / s, or use lstsq";
  return verdict;
}

}  // namespace spool::detail
