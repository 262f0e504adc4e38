// Reverse-mode differentiation of whatever code runs, branches and loops included.
#pragma once

#include <memory>
#include <span>
#include <spool/var.hpp>

SPOOL_API_BEGIN
namespace spool {

namespace detail {
class Recorder;
class Interpreter;
}  // namespace detail

class Real;

/// Records the operators that this thread applies while it lives, so that they can be differentiated.
///
/// It tracks every parameter, the values given to watch(), and whatever is computed from those. Anything else is a
/// constant to it, results of earlier tapes included. Tapes nest: an outer one sees the inner one's gradients.
class Tape {
 public:
  /// Starts recording on this thread.
  Tape();
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape();

  /// The same value, tracked. Compute with the result, and ask for its gradient.
  [[nodiscard]] Var watch(const Var& x);

  /// The gradient of sum(y · cotangent) for `x`, in the shape of `x`. The cotangent has the shape of `y`, and defaults
  /// to ones. The gradient is zero if `y` does not depend on `x`. A tape can be asked any number of times.
  ///
  /// Throws unless `x` is a parameter or a value that this tape tracks, and if a tensor that the gradient needs has
  /// been overwritten since it was used.
  Var gradient(const Var& y, const Var& x, const Var& cotangent = {});
  /// The gradients for several values, from one reverse pass.
  Vars gradient(const Var& y, const Vars& xs, const Var& cotangent = {});
  /// The same for values in braces.
  Vars gradient(const Var& y, std::initializer_list<Var> xs, const Var& cotangent = {}) {
    return gradient(y, Vars(xs), cotangent);
  }

  /// Adds that gradient to Var::grad() of every parameter that the tape has seen.
  void backward(const Var& y, const Var& cotangent = {});

  /// The same scalar, tracked. Real is in `<spool/real.hpp>`.
  [[nodiscard]] Real watch(const Real& x);
  /// Tracks each of several scalars.
  [[nodiscard]] std::vector<Real> watch(std::span<const Real> xs);
  /// Tracks each of several plain numbers.
  [[nodiscard]] std::vector<Real> watch(std::span<const double> xs);
  /// Tracks each of several numbers in braces.
  [[nodiscard]] std::vector<Real> watch(std::initializer_list<Real> xs);
  /// The derivative of `y` for the tracked `x`. For a scalar's gradient in Vars, or its backward(), pass `pack(y)`
  /// above.
  Real gradient(const Real& y, const Real& x);
  /// The derivatives for several scalars, from one reverse pass.
  std::vector<Real> gradient(const Real& y, std::span<const Real> xs);
  /// The same for scalars in braces.
  std::vector<Real> gradient(const Real& y, std::initializer_list<Real> xs);

 private:
  std::unique_ptr<detail::Recorder> recorder_;
};

/// While this lives, results on this thread are constants to every enclosing tape and transform.
class NoGrad {
 public:
  NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad();

 private:
  std::unique_ptr<detail::Interpreter> interpreter_;
};

}  // namespace spool
SPOOL_API_END
