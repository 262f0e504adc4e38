// The forward transform of one length. Eigen computes lengths whose factors are 2, 3 and 5. It is quadratic in other
// primes, so Bluestein's algorithm turns those lengths into a convolution of a length that it is good at.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <vector>

namespace spool::detail {

using ComplexNumber = std::complex<double>;

/// With jk = (j² + k² - (k - j)²) / 2, the transform of x is weights · ((weights · x) ∗ conj(weights)).
struct Chirp {
  /// `padded` is at least 2 · length - 1, and has no factors but 2, 3 and 5.
  Chirp(std::int64_t length, std::int64_t padded);

  /// exp(-πi·j² / length).
  std::vector<ComplexNumber> weights;
  /// The transform of the conjugate weights, wrapped around `padded` samples and divided by that number.
  std::vector<ComplexNumber> spectrum;
};

class FourierPlan {
 public:
  /// The length is positive, and at most kMaxLength.
  explicit FourierPlan(std::int64_t length);
  ~FourierPlan();
  /// As the constructor, but the last few short plans are kept, because making one takes longer than using it.
  static std::shared_ptr<const FourierPlan> shared(std::int64_t length);

  static constexpr std::int64_t kMaxLength = 1 << 28;

  /// The numbers that each of the arrays below must hold.
  std::int64_t padded() const { return padded_; }
  /// Overwrites `x`. It does not allocate, and threads may share the plan.
  void transform(ComplexNumber* x, ComplexNumber* y) const;

 private:
  struct Transformer;

  std::int64_t length_, padded_;
  std::unique_ptr<Transformer> transformer_;
  std::unique_ptr<Chirp> chirp_;
};

}  // namespace spool::detail
