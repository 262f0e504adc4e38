// LU factors of s·I - J with partial pivoting, for a real or a complex s.
#pragma once

#include "integrate/code.hpp"

namespace spool::detail::ode {

/// std::complex takes only floating-point types.
template <class Number>
struct Complex {
  Number real, imaginary;

  friend Complex operator-(const Complex& a, const Complex& b) { return {a.real - b.real, a.imaginary - b.imaginary}; }
  friend Complex operator*(const Complex& a, const Complex& b) {
    return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
  }
};

/// Views of arrays as vectors of real or of complex numbers.
template <class Code>
struct RealVector {
  using Element = typename Code::Number;
  static constexpr std::int64_t kParts = 1;

  static Element from_real(Element x) { return x; }
  static Element magnitude(Element x) { return abs(x); }
  static Element inverse(Element x) { return 1 / x; }
  Element operator[](typename Code::Index i) const { return numbers[i]; }
  void set(typename Code::Index i, Element x) const { numbers[i] = x; }

  typename Code::Array numbers;
};

template <class Code>
struct ComplexVector {
  using Number = typename Code::Number;
  using Element = Complex<Number>;
  static constexpr std::int64_t kParts = 2;

  static Element from_real(Number x) { return {x, 0 * x}; }
  static Number magnitude(const Element& z) { return abs(z.real) + abs(z.imaginary); }
  static Element inverse(const Element& z) {
    const Number factor = 1 / (z.real * z.real + z.imaginary * z.imaginary);
    return {z.real * factor, -z.imaginary * factor};
  }
  Element operator[](typename Code::Index i) const { return {numbers[2 * i], numbers[2 * i + 1]}; }
  void set(typename Code::Index i, const Element& z) const {
    numbers[2 * i] = z.real;
    numbers[2 * i + 1] = z.imaginary;
  }

  typename Code::Array numbers;
};

template <class Code, class Vector>
class ShiftedLu {
 public:
  using Index = typename Code::Index;
  using Element = typename Vector::Element;

  ShiftedLu(Code& code, std::int64_t size)
      : code_(code), n_(size), lu_{code.array(Vector::kParts * size * size)}, pivots_(code.array(size)) {}

  /// The diagonal is kept inverted. A singular matrix makes solutions that are not finite.
  void factorise(typename Code::Input jacobian, const Element& shift) {
    code_.loop(n_ * n_, [&](Index i) { lu_.set(i, Vector::from_real(-jacobian[i])); });
    code_.loop(n_, [&](Index i) { lu_.set(i * (n_ + 1), shift - Vector::from_real(jacobian[i * (n_ + 1)])); });
    code_.loop(n_, [&](Index k) {
      IndexVariable<Code> best = new_index(code_, "best", k);
      code_.loop(k + 1, n_, [&](Index i) {
        best = where(Vector::magnitude(lu_[i * n_ + k]) > Vector::magnitude(lu_[best * n_ + k]), i, best);
      });
      const Index pivot = best;
      pivots_[k] = code_.number(pivot);
      code_.when(pivot != k, [&] { code_.loop(k, n_, [&](Index j) { exchange(lu_, k * n_ + j, pivot * n_ + j); }); });
      const Element inverse = Vector::inverse(lu_[k * (n_ + 1)]);
      lu_.set(k * (n_ + 1), inverse);
      code_.loop(k + 1, n_, [&](Index i) {
        // Skipping zeros takes a banded matrix in quadratic time.
        code_.when(Vector::magnitude(lu_[i * n_ + k]) != 0, [&] {
          const Element factor = lu_[i * n_ + k] * inverse;
          lu_.set(i * n_ + k, factor);
          code_.loop(k + 1, n_, [&](Index j) { lu_.set(i * n_ + j, lu_[i * n_ + j] - factor * lu_[k * n_ + j]); });
        });
      });
    });
  }

  /// Overwrites that many vectors at the start of `x`. They are taken side by side, so that none waits for its own last
  /// result.
  void solve(const Vector& x, std::int64_t blocks) {
    if (blocks == 1) return substitute(x, [](const auto& step) { step(0); });
    substitute(x, [&](const auto& step) { code_.loop(blocks, [&](Index block) { step(block * n_); }); });
  }

 private:
  template <class EachBlock>
  void substitute(const Vector& x, const EachBlock& each_block) {
    const auto eliminate = [&](Index i, Index k) {
      const Element factor = lu_[i * n_ + k];
      each_block([&](Index first) { x.set(first + i, x[first + i] - factor * x[first + k]); });
    };
    code_.loop(n_, [&](Index k) {
      const Index pivot = code_.index(pivots_[k]);
      code_.when(pivot != k, [&] { each_block([&](Index first) { exchange(x, first + k, first + pivot); }); });
      code_.loop(k + 1, n_, [&](Index i) { eliminate(i, k); });
    });
    code_.loop(n_, [&](Index done) {
      const Index k = n_ - 1 - done;
      const Element inverse = lu_[k * (n_ + 1)];
      each_block([&](Index first) { x.set(first + k, x[first + k] * inverse); });
      code_.loop(k, [&](Index i) { eliminate(i, k); });
    });
  }

  static void exchange(const Vector& x, Index i, Index j) {
    const Element kept = x[i];
    x.set(i, x[j]);
    x.set(j, kept);
  }

  Code& code_;
  std::int64_t n_;
  Vector lu_;
  typename Code::Array pivots_;
};

}  // namespace spool::detail::ode
