// Discrete Fourier transforms, in O(n log n) for every length n, with NumPy's signs and scaling.
//
// A complex tensor has a last axis of size 2, for the real and the imaginary parts. `axis` counts among the other axes,
// so by default a signal is [..., n, 2], or [..., n] if it is real. Each function throws for any other last size.
#pragma once

#include <spool/operand.hpp>

SPOOL_API_BEGIN
namespace spool {

/// y[k] = Σ x[j] · exp(-2πi·jk / n).
Var fft(const Operand& x, int axis = -1);
/// The inverse of fft(), which divides by n.
Var ifft(const Operand& x, int axis = -1);
/// The first n / 2 + 1 bins of the transform of a real signal, [..., n / 2 + 1, 2]. The others are their conjugates.
Var rfft(const Operand& x, int axis = -1);
/// The real signal of `length` samples whose rfft() is `x`. Bins beyond length / 2 are ignored, and missing ones are
/// zero. The length is a positive integer, or an int64 Var.
Var irfft(const Operand& x, const Operand& length, int axis = -1);

}  // namespace spool
SPOOL_API_END
