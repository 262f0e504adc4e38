// Givens and Jacobi rotations, and so LLT::rankUpdate(), by formulas that have no special case for a zero entry.
#pragma once

#include <Eigen/Jacobi>
#include <spool/detail/eigen/undefined.hpp>

namespace Eigen {

template <spool::detail::eigen::Active S>
class JacobiRotation<S> {
  static_assert(spool::detail::Differentiable<S>,
                "spool cannot differentiate complex rotations: use the real matrix [[re, -im], [im, re]]");
  using Number = spool::detail::eigen::Plain<S>;

 public:
  using RealScalar = S;

  JacobiRotation() = default;
  JacobiRotation(const S& c, const S& s) : c_(c), s_(s) {}

  S& c() { return c_; }
  S c() const { return c_; }
  S& s() { return s_; }
  /// Eigen does not apply a rotation that is exactly the identity. So if that one varies, its sine is the least normal
  /// number instead of zero.
  S s() const {
    const bool skipped = !(c_.is_constant() && s_.is_constant()) && c_ == 1 && s_ == 0;
    return skipped ? s_ + std::numeric_limits<Number>::min() : s_;
  }

  JacobiRotation operator*(const JacobiRotation& other) const {
    return {c_ * other.c_ - s_ * other.s_, c_ * other.s_ + s_ * other.c_};
  }
  JacobiRotation transpose() const { return {c_, -s_}; }
  JacobiRotation adjoint() const { return transpose(); }

  template <class Derived>
  bool makeJacobi(const MatrixBase<Derived>& a, Index p, Index q) {
    return makeJacobi(a.coeff(p, p), a.coeff(p, q), a.coeff(q, q));
  }

  /// Diagonalises [[x, y], [y, z]]. False if there is nothing to do.
  bool makeJacobi(const S& x, const S& y, const S& z) {
    *this = {1, 0};
    if (spool::detail::eigen::is_constant_zero(y)) return false;
    const S gap = x - z;
    if (gap == 0 && y == 0) {
      undefine(y);
      return true;
    }
    const S spread = hypot(gap, 2 * y);
    const S tangent = -2 * y / (gap > 0 ? gap + spread : gap - spread);
    c_ = 1 / sqrt(1 + tangent * tangent);
    s_ = tangent * c_;
    return true;
  }

  void makeGivens(const S& p, const S& q, S* r = nullptr) {
    S length = hypot(p, q);
    if (length == 0) {
      S cause = 0;
      spool::detail::eigen::undefine(cause, p);
      spool::detail::eigen::undefine(cause, q);
      spool::detail::eigen::undefine(length, cause);
      *this = {1, 0};
      undefine(cause);
    } else {
      *this = {p / length, -q / length};
    }
    if (r) *r = length;
  }

 private:
  void undefine(const S& cause) {
    spool::detail::eigen::undefine(c_, cause);
    spool::detail::eigen::undefine(s_, cause);
  }

  S c_, s_;
};

}  // namespace Eigen
