// Linear algebra on the last two axes. Any axes before those are a batch. Each function throws if the shapes do not
// fit, and all but the first three throw unless the tensors are floats. matrix.hpp has QR, SVD and functions of
// matrices.
#pragma once

#include <spool/operand.hpp>

SPOOL_API_BEGIN
namespace spool {

/// The product of `a` [..., m, k] and `b` [..., k, n], which is [..., m, n]. As in NumPy, batches broadcast, and a
/// vector acts as a row on the left and a column on the right. `b` may also be one matrix of a narrow type, which is
/// widened as it is read.
Var matmul(const Operand& a, const Operand& b);
/// `(x - zero_point) * scale` in the type of `scale`, for `x` of a narrow type or int32. The scale broadcasts, except
/// that it may have one element for each run of `block_size` along an axis. Plans multiply by such a matrix without
/// widening it first.
Var dequantize(const Operand& x, const Operand& scale, std::int64_t block_size = 0, const Var& zero_point = {});
/// NumPy's einsum, as in `einsum("bij,bjk->bik", {a, b})`. It contracts from left to right.
Var einsum(std::string_view equation, const Operands& values);

/// The determinant of `a` [..., n, n], which is [...]. Its derivatives of every order are exact for singular matrices
/// too.
Var det(const Operand& a);
/// The logarithm of the magnitude of the determinant of `a` [..., n, n], which is [...].
Var logdet(const Operand& a);
/// The x with A·x = b, for `a` [..., n, n], by LU with pivoting. `b` is a vector [n] or a batch of matrices [..., n,
/// k], and x has the same form. Throws if `a` is exactly singular.
Var solve(const Operand& a, const Operand& b);
/// The same as solve(), but it reads only the lower or the upper triangle of `a`.
Var solve_triangular(const Operand& a, const Operand& b, bool lower = true);
/// The inverse of `a` [..., n, n]. Throws if `a` is exactly singular. To multiply by it, solve() is faster and more
/// accurate.
Var inverse(const Operand& a);
/// The lower factor L [..., n, n], with L·Lᵀ = (A + Aᵀ) / 2. Throws unless that is positive definite.
Var cholesky(const Operand& a);

/// What eigh() gives.
struct Eigensystem {
  /// The eigenvalues [..., n], ascending. Those that only rounding would separate are equal.
  Var values;
  /// The eigenvectors, as the unit columns of [..., n, n]. Each has its largest component positive.
  Var vectors;
};
/// The eigendecomposition of (A + Aᵀ) / 2, for `a` [..., n, n]. A gradient throws if it uses the vectors of a repeated
/// eigenvalue. For a function of the matrix, which is smooth there, see symmetric_function().
Eigensystem eigh(const Operand& a);

}  // namespace spool
SPOOL_API_END
