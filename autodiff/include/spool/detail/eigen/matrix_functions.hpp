// exp(), sqrt(), log() and pow() of unsupported/Eigen/MatrixFunctions. Eigen takes a Schur form for scalars that it
// does not know, and that has no derivative at repeated eigenvalues. These use only products and inverses.
#pragma once

#include <spool/detail/eigen/lu.hpp>

namespace spool::detail::eigen {

template <class S>
Plain<S> one_norm(const Dense<S>& a) {
  return a.size() == 0 ? 0 : values_of(a).cwiseAbs().colwise().sum().template maxCoeff<Eigen::PropagateNaN>();
}

template <class S>
Dense<S> identity_like(const Dense<S>& a) {
  return Dense<S>::Identity(a.rows(), a.cols());
}

template <class S>
Dense<S> scaled(Dense<S> a, const std::type_identity_t<S>& factor) {
  for (Index i = 0; i < a.size(); ++i) a(i) *= factor;
  return a;
}

template <class S>
Dense<S> left_divide(const Dense<S>& a, const Dense<S>& b) {
  return Eigen::PartialPivLU<Dense<S>>(a).solve(b);
}

/// Scaling and squaring, with the Padé approximant of degree 13. Eigen would lower the degree for a small matrix, which
/// suits the value but not the higher derivatives.
template <class S>
Dense<S> matrix_exp(const Dense<S>& a) {
  constexpr int kDegree = 13;
  const Plain<S> norm = one_norm(a);
  const int squarings = std::isfinite(norm) && norm >= 4 ? std::ilogb(norm) - 1 : 0;
  const Dense<S> x = scaled(a, std::ldexp(1.0, -squarings)), x_squared = multiply(x, x);
  Dense<S> power = identity_like(a), even(a.rows(), a.cols()), odd(a.rows(), a.cols());
  double coefficient = 1;
  for (int k = 0; k <= kDegree; ++k) {
    if (k > 0 && k % 2 == 0) power = multiply(power, x_squared);
    add_scaled(k % 2 == 0 ? even : odd, power, coefficient);
    coefficient *= (kDegree - k) / ((2.0 * kDegree - k) * (k + 1));
  }
  odd = multiply(x, odd);
  Dense<S> result = even;
  add_scaled(result, odd);
  add_scaled(even, odd, -1);
  result = left_divide(even, result);
  for (int i = 0; i < squarings; ++i) result = multiply(result, result);
  return result;
}

/// The iteration of Denman and Beavers. It converges quadratically, so a few steps after the values have settled, the
/// derivatives have too.
template <class S>
Dense<S> matrix_sqrt(const Dense<S>& a) {
  constexpr int kMaxSteps = 100;
  const Plain<S> norm = one_norm(a);
  const Dense<S> identity = identity_like(a);
  Dense<S> root = scaled(a, 1 / norm), inverse_root = identity;
  for (int step = 0, steps_left = 1 + max_order<S>(); step < kMaxSteps; ++step) {
    const Dense<S> other = left_divide(root, identity);
    Dense<S> change = other;
    add_scaled(change, inverse_root, -1);
    const Plain<S> error = one_norm(change) / one_norm(other);
    if (a.size() > 0 && !std::isfinite(error)) break;
    if (!(error > std::sqrt(kEpsilon<S>)) && steps_left-- == 0) return scaled(root, std::sqrt(norm));
    add_scaled(root, left_divide(inverse_root, identity));
    add_scaled(inverse_root, change, 0.5);
    root = scaled(root, 0.5);
  }
  throw Error(
      "a matrix's sqrt(), log() or fractional pow() is real and differentiable only if the matrix is finite and no "
      "eigenvalue is zero or negative: add a multiple of the identity");
}

/// Takes roots until the matrix is near the identity, and then sums the series of 2 atanh((A - I) / (A + I)).
template <class S>
Dense<S> matrix_log(Dense<S> a) {
  const Dense<S> identity = identity_like(a);
  double factor = 2;
  for (; !(one_norm(Dense<S>(a - identity)) <= 0.25); factor *= 2) a = matrix_sqrt(a);
  Dense<S> power = left_divide<S>(a + identity, a - identity), sum(a.rows(), a.cols());
  const Dense<S> ratio = multiply(power, power);
  for (int terms = 10 + max_order<S>(), k = 0; k < terms; ++k) {
    if (k > 0) power = multiply(power, ratio);
    add_scaled(sum, power, factor / (2 * k + 1));
  }
  return sum;
}

template <class S>
Dense<S> matrix_pow(Dense<S> a, const S& exponent) {
  const Plain<S> number = value_of(exponent);
  if (varies(exponent) || std::fmod(number, 1) != 0) return matrix_exp(scaled(matrix_log(a), exponent));
  Dense<S> result = identity_like(a);
  if (number < 0) a = left_divide(a, result);
  for (Plain<S> bits = std::abs(number); bits > 0; bits = std::floor(bits / 2)) {
    if (std::fmod(bits, 2) != 0) result = multiply(result, a);
    if (bits > 1) a = multiply(a, a);
  }
  return result;
}

/// The expression that MatrixBase's members return.
template <class Derived, class Argument>
class MatrixFunctionResult : public Eigen::ReturnByValue<Derived> {
 public:
  explicit MatrixFunctionResult(const Argument& a) : argument_(a) {}

  Index rows() const { return argument_.rows(); }
  Index cols() const { return argument_.cols(); }

 protected:
  Dense<RealScalarOf<Argument>> argument_;
};

}  // namespace spool::detail::eigen

namespace Eigen {

template <spool::detail::eigen::HoldsActive A>
struct MatrixExponentialReturnValue<A>
    : spool::detail::eigen::MatrixFunctionResult<MatrixExponentialReturnValue<A>, A> {
  using MatrixExponentialReturnValue::MatrixFunctionResult::MatrixFunctionResult;

  template <class Target>
  void evalTo(Target& target) const {
    target = spool::detail::eigen::matrix_exp(this->argument_);
  }
};

template <spool::detail::eigen::HoldsActive A>
class MatrixSquareRootReturnValue<A>
    : public spool::detail::eigen::MatrixFunctionResult<MatrixSquareRootReturnValue<A>, A> {
 public:
  using MatrixSquareRootReturnValue::MatrixFunctionResult::MatrixFunctionResult;

  template <class Target>
  void evalTo(Target& target) const {
    target = spool::detail::eigen::matrix_sqrt(this->argument_);
  }
};

template <spool::detail::eigen::HoldsActive A>
class MatrixLogarithmReturnValue<A>
    : public spool::detail::eigen::MatrixFunctionResult<MatrixLogarithmReturnValue<A>, A> {
 public:
  using MatrixLogarithmReturnValue::MatrixFunctionResult::MatrixFunctionResult;

  template <class Target>
  void evalTo(Target& target) const {
    target = spool::detail::eigen::matrix_log(this->argument_);
  }
};

template <spool::detail::eigen::HoldsActive A>
class MatrixPowerReturnValue<A> : public spool::detail::eigen::MatrixFunctionResult<MatrixPowerReturnValue<A>, A> {
 public:
  MatrixPowerReturnValue(const A& a, const typename A::RealScalar& exponent)
      : MatrixPowerReturnValue::MatrixFunctionResult(a), exponent_(exponent) {}

  template <class Target>
  void evalTo(Target& target) const {
    target = spool::detail::eigen::matrix_pow(this->argument_, exponent_);
  }

 private:
  typename A::RealScalar exponent_;
};

}  // namespace Eigen
