// Orthogonal factorisations, least squares and functions of matrices, on the last two axes of a float tensor. Any axes
// before those are a batch. docs/linear-algebra.md says which derivatives exist where values repeat or the rank drops.
#pragma once

#include <spool/function.hpp>
#include <spool/operand.hpp>

SPOOL_API_BEGIN
namespace spool {

/// What qr() gives for A [..., m, n], with k = min(m, n).
struct QrFactors {
  /// Orthonormal columns, [..., m, k].
  Var q;
  /// Upper triangular, [..., k, n]. Its diagonal is not negative.
  Var r;
};
/// A = Q·R, without pivoting. From the first column that depends on earlier ones, derivatives are NaN.
QrFactors qr(const Operand& a);

/// What svd() gives for A [..., m, n], with k = min(m, n).
struct SvdFactors {
  /// Orthonormal columns, [..., m, k].
  Var u;
  /// Descending, [..., k]. Those that only rounding would separate from each other, or from zero, are equal.
  Var s;
  /// Orthonormal columns, [..., n, k]. In `v`, or in `u` if m < n, each has its largest component positive.
  Var v;
};
/// A = U·diag(s)·Vᵀ. A gradient throws if it uses a repeated or zero singular value together with its vectors.
SvdFactors svd(const Operand& a);

/// The shortest x that minimises |A·x - b|, for A [..., m, n] of any shape and rank. `b` is a vector [m] or a batch of
/// matrices [..., m, k], and batches broadcast. Singular values that rounding could explain count as zero, and the
/// derivative in A is then NaN.
Var lstsq(const Operand& a, const Operand& b);

/// The exponential of a square matrix of any norm.
Var expm(const Operand& a);

/// The positive semidefinite square root of (A + Aᵀ) / 2, which is NaN if that has a negative eigenvalue. Derivatives
/// of every order are right where eigenvalues repeat.
Var symmetric_sqrt(const Operand& a);
/// The logarithm of (A + Aᵀ) / 2, with the same rules as symmetric_sqrt().
Var symmetric_log(const Operand& a);

/// V·f(λ)·Vᵀ for the eigensystem of (A + Aᵀ) / 2. `f` maps one number to another and is traced, and gradients reach
/// whatever it captures. Where eigenvalues repeat, or nearly do, two orders of derivative are right and higher ones may
/// not be finite.
Var symmetric_function(const Function& f, const Operand& a);

}  // namespace spool
SPOOL_API_END
