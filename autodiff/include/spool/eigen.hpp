// Eigen's matrices and solvers on Real and Dual, and matrices and tensors as views of each other. This is not part of
// spool.hpp: include it in every file that puts a Real or a Dual in a matrix, and link Eigen3::Eigen.
#pragma once

#include <spool/detail/eigen/angle_axis.hpp>
#include <spool/detail/eigen/eigenvalues.hpp>
#include <spool/detail/eigen/householder.hpp>
#include <spool/detail/eigen/iterative.hpp>
#include <spool/detail/eigen/jacobi.hpp>
#include <spool/detail/eigen/lu.hpp>
#include <spool/detail/eigen/matrix_functions.hpp>
#include <spool/detail/eigen/norms.hpp>
#include <spool/detail/eigen/quaternion.hpp>
#include <spool/detail/eigen/refused.hpp>
#include <spool/detail/eigen/self_adjoint.hpp>
#include <spool/detail/eigen/sparse.hpp>
#include <spool/detail/eigen/svd.hpp>
#include <spool/detail/eigen/traceable.hpp>
#include <spool/detail/eigen/traits.hpp>
#include <spool/detail/eigen/triangular.hpp>
#include <spool/sparse.hpp>
#include <spool/wrap.hpp>

namespace spool {

namespace detail {
template <class X>
concept EigenInMemory = std::derived_from<X, Eigen::DenseBase<X>> && Element<typename X::Scalar> &&
    ((X::Flags & Eigen::DirectAccessBit) != 0);

/// A matrix holds its elements, and a Ref may hold a copy of them.
template <class X>
concept EigenHolder = std::derived_from<X, Eigen::PlainObjectBase<X>> || std::derived_from<X, Eigen::RefBase<X>>;

template <class Derived>
Derived eigen_type(const Eigen::DenseBase<Derived>&);

/// Such as a Block for a VectorBlock, or a Matrix for a class that derives from it.
template <class X>
using EigenType = decltype(eigen_type(std::declval<X>()));

/// The sparse matrix type with the same elements and indices, stored by rows.
template <class Sparse>
struct ByRows;
template <template <class, int, class> class Sparse, class Scalar, int Order, class Stored>
struct ByRows<Sparse<Scalar, Order, Stored>> {
  using Type = Sparse<Scalar, Eigen::RowMajor, Stored>;
};
}  // namespace detail

/// A tensor over the elements of a matrix, array, Map, Ref, block or transpose, in either storage order. A type that is
/// a vector gives rank 1, and any other rank 2. It is read-only if they are. The elements must outlive it, unless
/// `owner` keeps them alive, so a temporary matrix does not compile.
template <class X, detail::EigenInMemory Type = detail::EigenType<X>>
requires(std::is_lvalue_reference_v<X> || !detail::EigenHolder<Type>) Tensor
    wrap(X&& x, std::shared_ptr<const void> owner = {}) {
  if constexpr (Type::IsVectorAtCompileTime) {
    return wrap(x.data(), {x.size()}, {{x.innerStride()}, std::move(owner)});
  } else {
    return wrap(x.data(), {x.rows(), x.cols()}, {{x.rowStride(), x.colStride()}, std::move(owner)});
  }
}

/// What as_matrix() gives.
template <Element T>
using MatrixMap = Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>, Eigen::Unaligned,
                             Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

/// A read-only view of a tensor of type T, with any strides and at most two axes. A vector is a column. The tensor must
/// outlive it, so a temporary does not compile.
template <Element T>
MatrixMap<T> as_matrix(const Tensor& tensor) {
  if (tensor.dtype() != dtype_of<T> || tensor.rank() > 2) {
    throw Error("as_matrix: expected " + std::string(to_string(dtype_of<T>)) + " with at most two axes, but got " +
                std::string(to_string(tensor.dtype())) + to_string(tensor.shape()));
  }
  if (!tensor.device().is_cpu())
    throw Error("as_matrix: the tensor is on " + tensor.device().name() + ": move it to the CPU with to()");
  const auto along = [](const Shape& values, std::size_t axis) { return axis < values.size() ? values[axis] : 1; };
  return {static_cast<const T*>(tensor.address()),
          along(tensor.shape(), 0),
          along(tensor.shape(), 1),
          {along(tensor.strides(), 0), along(tensor.strides(), 1)}};
}
template <Element T>
void as_matrix(const Tensor&&) = delete;

/// A copy of `matrix` as an Eigen::SparseMatrix of either storage order, as in
/// `to_eigen<Eigen::SparseMatrix<double>>(matrix)`. Include <Eigen/SparseCore> to name one. Entries that are zero are
/// kept, so one symbolic factorisation serves every point, and entries of type Real keep their derivatives. Throws if
/// the parts of `matrix` do not fit together, or it is too large for the type's indices.
template <class Sparse>
Sparse to_eigen(const Csr& matrix) {
  using Scalar = typename Sparse::Scalar;
  using Stored = typename Sparse::StorageIndex;
  detail::check_convertible(matrix, std::numeric_limits<Stored>::max());
  const std::vector<Stored> starts(matrix.row_starts.begin(), matrix.row_starts.end());
  const std::vector<Stored> columns(matrix.column_indices.begin(), matrix.column_indices.end());
  std::vector<Scalar> values;
  if constexpr (std::same_as<Scalar, Real>) {
    values = unpack(matrix.values);
  } else {
    values = matrix.values.to_vector<Scalar>();
  }
  return Eigen::Map<const typename detail::ByRows<Sparse>::Type>(matrix.rows, matrix.columns, std::ssize(columns),
                                                                 starts.data(), columns.data(), values.data());
}

}  // namespace spool
