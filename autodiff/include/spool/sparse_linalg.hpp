// Products and solves with sparse matrices. They are differentiable in the matrix's values and in the dense operand.
//
// Each function throws if the fields of a Csr do not fit together, or if the shapes do not.
#pragma once

#include <spool/operand.hpp>
#include <spool/sparse.hpp>

SPOOL_API_BEGIN
namespace spool {

/// The matrix that has values[i] at (row_indices[i], column_indices[i]). Entries may come in any order, and those at
/// one position add up, as in finite-element assembly.
Csr sparse_matrix(std::int64_t rows, std::int64_t columns, const std::vector<std::int64_t>& row_indices,
                  const std::vector<std::int64_t>& column_indices, const Var& values);

/// Aᵀ.
Csr sparse_transpose(const Csr& a);

/// A·x, where `x` is a vector [columns] or a batch of matrices [..., columns, k].
Var sparse_matmul(const Csr& a, const Operand& x);

/// A⁻¹b for a square A, where `b` is a vector [rows] or a batch of matrices [..., rows, k]. Every entry counts, so a
/// symmetric matrix needs both triangles. It uses Cholesky's method if A is symmetric and definite, and otherwise LU
/// with pivoting, both in double. Throws if A is exactly singular.
Var sparse_solve(const Csr& a, const Operand& b);

}  // namespace spool
SPOOL_API_END
