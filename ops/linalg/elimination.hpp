// Gaussian elimination and Jacobi rotations in the kernel IR, for the `emit` of the factorisations.
#pragma once

#include "op/emission.hpp"

namespace spool::detail {

/// A row-major matrix.
struct EmittedMatrix {
  ir::Array first;
  std::int64_t rows, columns;

  /// Room for one of a call's matrices, in the type in which it is factorised.
  static EmittedMatrix local(const Emission& call, const char* name, std::int64_t rows, std::int64_t columns) {
    return {call.code.local(name, call.code.wide(call.dtype()), rows * columns), rows, columns};
  }

  ir::Builder& code() const { return first.code(); }
  ir::Reference operator()(const ir::Value& i, const ir::Value& j) const { return (first + i * columns)[j]; }

  /// These copy from and to item `i` of an array of such matrices.
  void read(const ir::Array& batch, const ir::Value& i) const { copy(batch + i * size(), first, size()); }
  void write(const ir::Array& batch, const ir::Value& i) const { copy(first, batch + i * size(), size()); }
  std::int64_t size() const { return rows * columns; }

  /// Each of these leaves alone the first `skipped` elements of its rows or columns.
  void swap_rows(const ir::Value& a, const ir::Value& b, const ir::Value& skipped = 0) const;
  void swap_columns(const ir::Value& a, const ir::Value& b, const ir::Value& skipped = 0) const;
  void subtract_row(const ir::Value& target, const ir::Value& factor, const ir::Value& source,
                    const ir::Value& skipped = 0) const;
  void subtract_column(const ir::Value& target, const ir::Value& factor, const ir::Value& source) const;

  /// Whether every element is finite.
  ir::Value is_finite() const;
};

/// Calls `body` with the index of each matrix of input 0.
void for_each_matrix(const Emission& call, ir::Builder::LoopBody body);

/// Makes `a` upper triangular by partial pivoting, and does the same to the rows of `b`, if it is given. Returns the
/// sign of the swaps.
ir::Value eliminate(const EmittedMatrix& a, const EmittedMatrix* b = nullptr);

/// The product of `factor(i)` for i below `count`. Only the result can overflow or underflow.
ir::Value emit_product_in_range(ir::Builder& code, DType dtype, std::int64_t count,
                                FunctionRef<ir::Value(const ir::Value&)> factor);

/// Destroys `a`.
ir::Value emit_determinant(const EmittedMatrix& a);

void fill_identity(const EmittedMatrix& a);

/// The sign of the largest component of column `j`.
ir::Value sign_of_peak(const EmittedMatrix& a, const ir::Value& j);

/// The rotation that makes the symmetric matrix [pp pq; pq qq] diagonal.
struct JacobiRotation {
  JacobiRotation(const ir::Value& pp, const ir::Value& qq, const ir::Value& pq);
  /// Rotates two lines of `count` elements, which are `step` apart.
  void apply(const ir::Array& p, const ir::Array& q, std::int64_t count, std::int64_t step) const;

  ir::Value tangent = 0, cosine = 1, sine = 0;
};

/// Visits each pair p < q below `count`, again and again until no visit clears `done`. It fails for matrix `item` if
/// that takes too long.
void sweep_pairs(ir::Builder& code, std::int64_t count, const ir::Value& item,
                 FunctionRef<void(const ir::Value& p, const ir::Value& q, const ir::Reference& done)> visit);

}  // namespace spool::detail
