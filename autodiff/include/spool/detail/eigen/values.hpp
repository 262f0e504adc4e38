// What the specialisations of Eigen's classes share.
//
// Eigen skips work on entries that are zero, and stops iterating once the values have converged. Both lose derivatives.
// So a factorisation that iterates runs on plain numbers, and is then refined in the active scalar. Each step adds a
// variation(), which leaves the values alone and makes one more order of derivatives exact.
#pragma once

#include <complex>
#include <spool/detail/eigen/normalized.hpp>
#include <spool/detail/eigen/traits.hpp>
#include <spool/detail/order.hpp>

namespace spool::detail::eigen {

using Eigen::Index;

template <class S>
using Dense = Eigen::Matrix<S, Eigen::Dynamic, Eigen::Dynamic>;
template <class S>
using Column = Eigen::Matrix<S, Eigen::Dynamic, 1>;

template <class S>
concept ActiveComplex = Differentiable<typename S::value_type> && std::same_as<S, std::complex<typename S::value_type>>;

/// A scalar that may carry derivatives.
template <class S>
concept Active = Differentiable<S> || ActiveComplex<S>;

/// A matrix or an expression of such scalars.
template <class X>
concept HoldsActive = Active<typename Eigen::internal::traits<X>::Scalar>;

template <class T>
struct PlainOf {
  using Type = T;
};

/// A scalar, matrix or solver with plain numbers in place of Reals and Duals.
template <class T>
using Plain = typename PlainOf<T>::Type;

template <>
struct PlainOf<Real> : PlainOf<double> {};
template <class T, std::size_t Lanes>
struct PlainOf<Dual<T, Lanes>> : PlainOf<T> {};
template <class S, int Rows, int Columns, int Options, int MaxRows, int MaxColumns>
struct PlainOf<Eigen::Matrix<S, Rows, Columns, Options, MaxRows, MaxColumns>> {
  using Type = Eigen::Matrix<Plain<S>, Rows, Columns, Options, MaxRows, MaxColumns>;
};
template <template <class...> class Template, class... Arguments>
struct PlainOf<Template<Arguments...>> {
  using Type = Template<Plain<Arguments>...>;
};
template <template <class, int, class> class Template, class First, int Options, class Last>
struct PlainOf<Template<First, Options, Last>> {
  using Type = Template<Plain<First>, Options, Plain<Last>>;
};

/// A dynamic matrix for the values of `Matrix`. Solvers on it are compiled once for all sizes.
template <class Matrix>
using PlainDense = Dense<Plain<typename Matrix::Scalar>>;

template <class S>
inline constexpr Plain<S> kEpsilon = std::numeric_limits<Plain<S>>::epsilon();

/// `S`, in a routine whose derivatives are known only for real numbers.
template <class S>
struct RealOnly {
  static_assert(!ActiveComplex<S>,
                "spool cannot differentiate this on complex numbers: use the real matrix [[re, -im], [im, re]]");
  using Type = S;
};

template <class Matrix>
using RealScalarOf = typename RealOnly<typename Matrix::Scalar>::Type;

template <class S>
Plain<typename RealOnly<S>::Type> value_of(const S& x, SourceLine place = SourceLine::current()) {
  return read_number(x, place);
}

template <class S>
Dense<Plain<S>> values_of(const Dense<S>& a, SourceLine place = SourceLine::current()) {
  Dense<Plain<S>> values(a.rows(), a.cols());
  for (Index i = 0; i < a.size(); ++i) values(i) = value_of(a(i), place);
  return values;
}

template <Active S>
bool varies(const S& x) {
  if constexpr (ActiveComplex<S>)
    return varies(x.real()) || varies(x.imag());
  else
    return !x.is_constant();
}

/// Whether skipping `x` loses nothing. This can be traced.
template <Active S>
bool is_constant_zero(const S& x) {
  return !varies(x) && x == S(0);
}

/// Zero, with the derivatives of `x`.
template <class S>
S variation(const S& x) {
  return x - value_of(x);
}

template <class S>
Dense<S> variation(Dense<S> a) {
  for (Index i = 0; i < a.size(); ++i) a(i) = variation(a(i));
  return a;
}

/// Skips constant zeros, so that what does not depend on a variable stays constant.
template <class S>
Dense<S> multiply(const Dense<S>& a, const Dense<S>& b) {
  Dense<S> product(a.rows(), b.cols());
  for (Index j = 0; j < b.cols(); ++j) {
    for (Index k = 0; k < a.cols(); ++k) {
      const S& factor = b(k, j);
      if (is_constant_zero(factor)) continue;
      const S* source = a.data() + k * a.rows();
      S* target = product.data() + j * a.rows();
      for (Index i = 0; i < a.rows(); ++i) {
        if (!is_constant_zero(source[i])) target[i] += source[i] * factor;
      }
    }
  }
  return product;
}

template <class S>
Dense<S> transposed(const Dense<S>& a) {
  return a.transpose();
}

/// Adds `factor` times `b` to `a`.
template <class S>
void add_scaled(Dense<S>& a, const Dense<S>& b, double factor = 1) {
  for (Index i = 0; i < a.size(); ++i) a(i) += factor * b(i);
}

}  // namespace spool::detail::eigen
