// Gaussian elimination in the kernel IR, for the `emit` of the factorisations.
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
void for_each_matrix(const Emission& call, const ir::Builder::LoopBody& body);

/// Makes `a` upper triangular by partial pivoting, and does the same to the rows of `b`, if it is given. Returns the
/// sign of the swaps.
ir::Value eliminate(const EmittedMatrix& a, const EmittedMatrix* b = nullptr);

/// The product of `factor(i)` for i below `count`. Only the result can overflow or underflow.
ir::Value emit_product_in_range(ir::Builder& code, DType dtype, std::int64_t count,
                                const std::function<ir::Value(const ir::Value&)>& factor);

/// Destroys `a`.
ir::Value emit_determinant(const EmittedMatrix& a);

}  // namespace spool::detail
