// Linear algebra on the last two axes. Any axes before those are a batch.
#pragma once

#include <spool/detail/builtin.hpp>

SPOOL_API_BEGIN
namespace spool {

/// NumPy's matmul: batches broadcast, and a vector acts as a row on the left and a column on the right. `b` may
/// also be one matrix of a narrow type, which is widened as it is read.
Var matmul(const Operand& a, const Operand& b);
/// `(x - zero_point) * scale` in the type of `scale`, for `x` of a narrow type or int32. The scale broadcasts, except
/// that it may have one element for each run of `block_size` along an axis. Plans multiply by such a matrix without
/// widening it first.
Var dequantize(const Operand& x, const Operand& scale, std::int64_t block_size = 0, const Var& zero_point = {});
/// NumPy's einsum, as in `einsum("bij,bjk->bik", {a, b})`. It contracts from left to right.
Var einsum(std::string_view equation, const Operands& values);

/// The determinant. Its derivatives of every order are exact for singular matrices too.
inline Var det(const Operand& a) { return detail::call<"Det">(a); }
/// The logarithm of the determinant's magnitude.
inline Var logdet(const Operand& a) { return detail::call<"LogDet">(a); }
/// A⁻¹B, where `b` is a vector or a batch of matrices. Throws if `a` is exactly singular.
inline Var solve(const Operand& a, const Operand& b) { return detail::call<"Solve">(a, b); }
/// The same, reading only the lower or the upper triangle of `a`.
Var solve_triangular(const Operand& a, const Operand& b, bool lower = true);
/// A⁻¹. Throws if `a` is exactly singular.
inline Var inverse(const Operand& a) { return detail::call<"Inverse">(a); }
/// The lower factor L, with L·Lᵀ = (A + Aᵀ) / 2. Throws unless that is positive definite.
inline Var cholesky(const Operand& a) { return detail::call<"Cholesky">(a); }

/// What eigh() gives.
struct Eigensystem {
  /// Ascending. Those that only rounding would separate are equal.
  Var values;
  /// Unit columns, each with its largest component positive.
  Var vectors;
};
/// The eigendecomposition of (A + Aᵀ) / 2.
Eigensystem eigh(const Operand& a);

}  // namespace spool
SPOOL_API_END
