// The matrix exponential, by scaling and squaring a Taylor polynomial. It needs only products, so it is differentiated
// step by step, and runs wherever they do.
#include <cmath>
#include <spool/control.hpp>
#include <spool/matrix.hpp>
#include <spool/ops/linalg.hpp>

#include "dispatch/placement.hpp"
#include "linalg/factorisations.hpp"
#include "linalg/matrices.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

// How often each matrix must be halved for its norm to be at most 1, as [..., 1, 1]. It is 0 for one that is not
// finite.
Var halvings_of(const Var& a) {
  constexpr double kHeadroom = 32;  // So that the sums cannot overflow.
  const Var sums = sum(abs(cast(stop_gradient(a), float64)) * std::exp2(-kHeadroom), -1, true);
  const Var one = filled(std::exp2(-kHeadroom), float64, {shape_of(a, 0, -2), 1, 1});
  const Var halvings = ceil(log2(reduce_max(concat({sums, one}, -2), -2, true)) + kHeadroom);
  return where(halvings < std::numeric_limits<double>::infinity(), halvings, 0);
}

// Not std::tgamma, which is inexact, and differently so in each C library.
double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

// exp(X) - I to degree `width`², by the method of Paterson and Stockmeyer. For a norm up to 1 that has terms to spare,
// of which each order of derivative uses up one.
Var taylor_polynomial(const Var& x, int width) {
  Vars powers = {x};
  while (std::ssize(powers) < width) powers.push_back(matmul(powers.back(), x));
  Var total;
  for (int first = width * (width - 1); first >= 0; first -= width) {
    if (total.defined()) total = matmul(total, powers.back());
    for (int k = width; k > 0; --k) {
      const Var term = powers[k - 1] / factorial(first + k);
      total = total.defined() ? total + term : term;
    }
  }
  return total;
}

}  // namespace
}  // namespace detail

using namespace detail;

// The result is kept as rest + diag(offsets), with offsets of 1 or 0. An element of the diagonal that is near 1 then
// keeps the digits that the squarings magnify, and one that decays gives up its offset and keeps its own.
Var expm(const Operand& a) {
  const Var matrix = square_float_matrices("expm", a);
  const DeviceScope ambient(device_of(matrix));
  const Var halvings = halvings_of(matrix), diagonal = diagonal_mask(matrix);
  // One factor could be too small for the type.
  const Var half = floor(halvings / 2);
  const Var scaled = matrix * cast(exp2(-half), matrix.dtype()) * cast(exp2(half - halvings), matrix.dtype());

  const auto unfinished = [](const Var&, const Var&, const Var& left) { return sum(cast(left > 0, int64)) > 0; };
  const auto square_once = [&](const Var& given, const Var& given_offsets, const Var& left) {
    const Var offsets = where(sum(where(diagonal, given, 0), -1, true) < -0.5, 0, given_offsets);
    const Var rest = given + where(diagonal, given_offsets - offsets, 0);
    const Var squared = matmul(rest, rest) + (offsets + matrix_transpose(offsets)) * rest;
    return Vars{where(left > 0, squared, rest), offsets, left - 1};
  };
  const Var start = taylor_polynomial(scaled, by_float_type(matrix.dtype(), 4, 5));
  const Var ones = filled(1, matrix.dtype(), {shape_of(matrix, 0, -1), 1});
  const Vars last = while_loop(unfinished, square_once, {start, ones, cast(halvings, int64)}, {.max_steps = 1100});
  return last[0] + where(diagonal, last[1], 0);
}

}  // namespace spool
