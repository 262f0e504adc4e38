// Makes Real and Dual scalars of Eigen, alone and beside plain numbers.
#pragma once

#include <Eigen/Core>
#include <spool/dual.hpp>

namespace spool::detail {

/// For a static_assert that fails only if its template is used.
template <class...>
inline constexpr bool kNever = false;

template <class S, class Beneath>
struct EigenTraits : Eigen::GenericNumTraits<S> {
  // Dearer than a double's, so that Eigen evaluates a shared subexpression once, and unrolls less.
  enum { ReadCost = 2, AddCost = 8, MulCost = 8 };

  static S dummy_precision() { return Eigen::NumTraits<Beneath>::dummy_precision(); }

  // Only blueNorm() asks for this. It squares magnitudes, which loses the curvature in an entry that is zero.
  template <class Unused = void>
  static constexpr int min_exponent() {
    static_assert(kNever<Unused>, "spool cannot differentiate blueNorm(): use norm() or stableNorm()");
    return std::numeric_limits<S>::min_exponent;
  }
};

template <class T>
concept EigenScalar = Differentiable<T> || std::floating_point<T>;

/// Two different scalars that one expression can hold. Eigen converts integers itself.
template <class A, class B>
concept EigenMixed = EigenScalar<A> && EigenScalar<B> && !std::same_as<A, B> && Mixed<A, B>;

template <class Lhs, class Rhs>
concept MixedProduct = EigenMixed < typename Eigen::internal::traits<Lhs>::Scalar,
typename Eigen::internal::traits<Rhs>::Scalar > ;

template <class Lhs, class Rhs>
using ProductByCoefficients =
    Eigen::internal::generic_product_impl<Lhs, Rhs, Eigen::DenseShape, Eigen::DenseShape, Eigen::CoeffBasedProductMode>;

}  // namespace spool::detail

namespace Eigen {

template <>
struct NumTraits<spool::Real> : spool::detail::EigenTraits<spool::Real, double> {};

template <class T, std::size_t Lanes>
struct NumTraits<spool::Dual<T, Lanes>> : spool::detail::EigenTraits<spool::Dual<T, Lanes>, T> {};

template <class A, class B, class Op>
requires spool::detail::EigenMixed<A, B>
struct ScalarBinaryOpTraits<A, B, Op> {
  using ReturnType = spool::detail::Common<A, B>;
};

namespace internal {

// The kernels for large products keep factors and partial results in the type of one side, which may be the plain one.
template <class Lhs, class Rhs>
requires spool::detail::MixedProduct<Lhs, Rhs>
struct generic_product_impl<Lhs, Rhs, DenseShape, DenseShape, GemmProduct>
    : spool::detail::ProductByCoefficients<Lhs, Rhs> {
};

template <class Lhs, class Rhs>
requires spool::detail::MixedProduct<Lhs, Rhs>
struct generic_product_impl<Lhs, Rhs, DenseShape, DenseShape, GemvProduct>
    : spool::detail::ProductByCoefficients<Lhs, Rhs> {
};

// Self-adjoint views still reach such a kernel, whose cast of a factor would drop its derivative.
template <class From, class To>
requires spool::detail::EigenMixed<From, To>
struct get_factor<From, To> {
  static_assert(spool::detail::Absorbs<To, From>, "spool cannot mix scalars in this product: cast() the plain side");
  static To run(const From& factor) { return factor; }
};

}  // namespace internal
}  // namespace Eigen
