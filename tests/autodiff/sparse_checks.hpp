// Sparse derivatives checked against dense ones.
#pragma once

#include "autodiff/agreement.hpp"

namespace spool::testing {

inline Var to_dense(const Csr& matrix) {
  const Numbers values = matrix.values.to_vector();
  Numbers dense(matrix.rows * matrix.columns);
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    for (auto i = matrix.row_starts[row]; i < matrix.row_starts[row + 1]; ++i)
      dense[row * matrix.columns + matrix.column_indices[i]] = values[i];
  }
  return tensor(dense, {matrix.rows, matrix.columns});
}

inline void check_sparse_jacobian(const Function& f, const Var& x) {
  const Csr matrix = SparseJacobian(f, x)(x);
  CHECK(near(to_dense(matrix), reshape(jacobian(f)(x), {matrix.rows, matrix.columns}), 1e-11));
}

inline void check_sparse_hessian(const Function& f, const Var& x) {
  const Var matrix = to_dense(sparse_hessian(f, x)(x));
  CHECK(near(matrix, reshape(hessian(f)(x), matrix.shape()), 1e-11));
  CHECK(matrix.to_vector() == transpose(matrix).to_vector());
}

}  // namespace spool::testing
