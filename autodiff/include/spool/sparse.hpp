// Sparse derivatives of functions with one result. Arguments and results are read as flat vectors.
#pragma once

#include <memory>
#include <spool/transforms.hpp>

SPOOL_API_BEGIN
namespace spool {

/// A matrix in compressed sparse rows: row r has the entries row_starts[r] up to row_starts[r + 1].
struct Csr {
  /// The number of rows.
  std::int64_t rows = 0;
  /// The number of columns.
  std::int64_t columns = 0;
  /// Where each row's entries start, and lastly the number of entries. So it has rows + 1 elements.
  std::vector<std::int64_t> row_starts;
  /// The column of each entry. They ascend within each row.
  std::vector<std::int64_t> column_indices;
  /// The value of each entry, as a float vector. Derivatives pass through it.
  Var values;
};

/// Which entries of a symmetric matrix to give. A triangle includes the diagonal.
enum class Triangle { both, lower, upper };

/// The Jacobian of `f`, from as few sweeps as a colouring of its sparsity pattern allows.
///
/// The pattern comes from tracing `f`, so it holds for any values of the arguments and of parameters. An entry may be
/// present and always zero. Zeros and indices in whatever else `f` captures count as structure. If those change, the
/// next call finds the pattern again. Copies share the pattern, and any number of threads may call them.
class SparseJacobian {
 public:
  /// Only the type, shape and device of `like` matter. Throws unless it is a float, and `f` gives one float result.
  SparseJacobian(Function f, const Var& like);
  /// For several arguments. The columns are the elements of the arguments `wrt`, in that order, which have one float
  /// type. The other arguments may have any type.
  SparseJacobian(Function f, const Vars& like, Arguments wrt = {0});

  /// The Jacobian at these arguments, whose types and shapes must be those of `like`. Its values are differentiable.
  Csr operator()(const Vars& arguments) const;
  /// The same, as in `slopes(x)` or `slopes(x, p)`.
  template <std::convertible_to<Var>... Values>
  Csr operator()(const Values&... arguments) const {
    return (*this)(Vars{Var(arguments)...});
  }

  /// The entries as of the last call, with no values.
  Csr pattern() const;
  /// The forward and reverse sweeps that one evaluation takes.
  std::int64_t sweeps() const;

 private:
  friend SparseJacobian sparse_hessian(Function, const Vars&, Arguments, Triangle);
  class State;
  explicit SparseJacobian(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// The same for the Hessian of a function with a one-element result. It is exactly symmetric, and its colouring uses
/// that to save sweeps.
SparseJacobian sparse_hessian(Function f, const Var& like, Triangle triangle = Triangle::both);
/// For several arguments. The rows and the columns are the elements of the arguments `wrt`, in that order.
SparseJacobian sparse_hessian(Function f, const Vars& like, Arguments wrt = {0}, Triangle triangle = Triangle::both);

namespace detail {
/// Throws unless the parts of `matrix` fit together, and its sizes are at most `max_index`.
void check_convertible(const Csr& matrix, std::int64_t max_index);
}  // namespace detail

}  // namespace spool
SPOOL_API_END
