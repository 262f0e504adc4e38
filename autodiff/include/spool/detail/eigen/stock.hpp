// Lets a specialisation of one of Eigen's factorisations derive from Eigen's own code.
#pragma once

#include <spool/detail/eigen/values.hpp>

namespace spool::detail::eigen {

/// The same matrix under a name that the specialisations leave alone, so that they can derive from Eigen's code.
template <class Matrix>
struct Stock : Matrix {
  using Nested = const Stock&;
  using Matrix::Matrix;
  using Matrix::operator=;
  using Matrix::diagonal;

  Stock() = default;
  explicit Stock(Matrix& a) : Matrix(a) {}
  /// Eigen would bind views to the temporary that this makes. The members below spare it the conversion.
  Stock(const Matrix&) = delete;

  Eigen::Diagonal<const Stock> diagonal() const { return Eigen::Diagonal<const Stock>(*this); }
  template <bool Conjugate>
  const Stock& conjugateIf() const {
    return *this;
  }
};

template <class Matrix>
inline constexpr bool kIsStock = false;
template <class Matrix>
inline constexpr bool kIsStock<Stock<Matrix>> = true;

template <class Matrix>
concept NeedsAmending = !kIsStock<Matrix> && HoldsActive<Matrix>;

}  // namespace spool::detail::eigen

namespace Eigen::internal {

template <class Matrix>
struct traits<spool::detail::eigen::Stock<Matrix>> : traits<Matrix> {};

template <class Matrix>
struct evaluator<spool::detail::eigen::Stock<Matrix>> : evaluator<Matrix> {
  using evaluator<Matrix>::evaluator;
};

}  // namespace Eigen::internal
