#include <numeric>
#include <spool/sparse_linalg.hpp>

#include "core/shapes.hpp"
#include "linalg/sparse_solve.hpp"

namespace spool {
namespace detail {
namespace {

using IndexList = std::vector<std::int64_t>;

void check_entries(const char* caller, std::int64_t rows, std::int64_t columns, const IndexList& row_indices,
                   const IndexList& column_indices, const Var& values) {
  if (rows < 0 || columns < 0) fail("{}: the matrix has {} rows and {} columns", caller, rows, columns);
  if (!values.defined()) fail("{}: the matrix has no values", caller);
  if (row_indices.size() != column_indices.size() || !may_equal(dims(values), Shape{std::ssize(row_indices)})) {
    fail("{}: there are {} row indices and {} column indices for values of shape {}", caller, row_indices.size(),
         column_indices.size(), dims(values));
  }
  for (std::size_t i = 0; i < row_indices.size(); ++i) {
    if (row_indices[i] >= 0 && row_indices[i] < rows && column_indices[i] >= 0 && column_indices[i] < columns) continue;
    fail("{}: entry {} is at ({}, {}), outside a matrix of {} by {}", caller, i, row_indices[i], column_indices[i],
         rows, columns);
  }
}

// Also checks the matrix.
IndexList row_of_each_entry(const char* caller, const Csr& a) {
  if (a.rows < 0 || std::ssize(a.row_starts) - 1 != a.rows || a.row_starts.front() != 0 ||
      a.row_starts.back() != std::ssize(a.column_indices) || !std::ranges::is_sorted(a.row_starts)) {
    fail("{}: row_starts must rise from 0 to the {} entries, with one number more than the {} rows", caller,
         a.column_indices.size(), a.rows);
  }
  IndexList rows(a.column_indices.size());
  for (std::int64_t row = 0; row < a.rows; ++row)
    std::fill(rows.begin() + a.row_starts[row], rows.begin() + a.row_starts[row + 1], row);
  check_entries(caller, a.rows, a.columns, rows, a.column_indices, a.values);
  return rows;
}

// A size that is named cannot be checked yet, so a reshape checks it at run time.
Var with_axis_size(const Var& x, std::int64_t axis, std::int64_t size) {
  return is_known(dims(x)[axis]) ? x : reshape(x, shape_with(x, axis, {size}));
}

Var dense_operand(const char* caller, const Csr& a, const Operand& operand) {
  const Var x = var_of(operand);
  const int axis = std::max(x.rank() - 2, 0);
  if (x.rank() == 0 || x.dtype() != a.values.dtype() || !may_equal(dims(x)[axis], a.columns)) {
    fail("{}: a matrix of {} does not fit {}", caller, describe(a.values.dtype(), {a.rows, a.columns}),
         describe(x.dtype(), dims(x)));
  }
  return with_axis_size(x, axis, a.columns);
}

Var indices_beside(const Var& values, const IndexList& indices) { return Var(tensor(indices)).to(values.device()); }

}  // namespace
}  // namespace detail

using namespace detail;

Csr sparse_matrix(std::int64_t rows, std::int64_t columns, const IndexList& row_indices,
                  const IndexList& column_indices, const Var& values) {
  check_entries("sparse_matrix", rows, columns, row_indices, column_indices, values);
  const auto position = [&](std::int64_t entry) { return std::pair(row_indices[entry], column_indices[entry]); };
  IndexList order(row_indices.size()), places(row_indices.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, position);
  Csr a;
  a.rows = rows;
  a.columns = columns;
  a.row_starts.resize(static_cast<std::size_t>(rows) + 1);
  for (std::size_t i = 0; i < order.size(); ++i) {
    if (i == 0 || position(order[i]) != position(order[i - 1])) {
      a.column_indices.push_back(column_indices[order[i]]);
      ++a.row_starts[row_indices[order[i]] + 1];
    }
    places[order[i]] = std::ssize(a.column_indices) - 1;
  }
  std::partial_sum(a.row_starts.begin(), a.row_starts.end(), a.row_starts.begin());
  a.values = scatter_add(zeros({std::ssize(a.column_indices)}, values.dtype()).to(values.device()),
                         indices_beside(values, places), with_axis_size(values, 0, std::ssize(places)));
  return a;
}

Csr sparse_transpose(const Csr& a) {
  return sparse_matrix(a.columns, a.rows, a.column_indices, row_of_each_entry("sparse_transpose", a), a.values);
}

Var sparse_matmul(const Csr& a, const Operand& x) {
  const IndexList row_list = row_of_each_entry("sparse_matmul", a);
  const Var dense = dense_operand("sparse_matmul", a, x);
  const int axis = std::max(dense.rank() - 2, 0);
  const auto along_axis = [&](const Var& list) { return dense.rank() == 1 ? list : unsqueeze(list, {1}); };
  const Var terms = along_axis(with_axis_size(a.values, 0, std::ssize(row_list))) *
                    gather(dense, indices_beside(a.values, a.column_indices), axis);
  const Var totals = expand(zeros({}, terms.dtype()).to(terms.device()), shape_with(terms, axis, {a.rows}));
  return scatter_add(totals, expand_like(along_axis(indices_beside(a.values, row_list)), terms), terms, axis);
}

Var sparse_solve(const Csr& a, const Operand& b) {
  const IndexList row_list = row_of_each_entry("sparse_solve", a);
  if (a.rows != a.columns) fail("sparse_solve: the matrix is {} by {}, but must be square", a.rows, a.columns);
  const Var right = dense_operand("sparse_solve", a, b);
  const Var x =
      solve_coordinates(a.values, indices_beside(a.values, row_list), indices_beside(a.values, a.column_indices),
                        right.rank() == 1 ? unsqueeze(right, {1}) : right);
  return right.rank() == 1 ? squeeze(x, {1}) : x;
}

}  // namespace spool
