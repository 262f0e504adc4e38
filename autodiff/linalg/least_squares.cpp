// qr, svd and lstsq for matrices of any shape, from the operators, which take only those that are not wide.
#include <spool/matrix.hpp>
#include <spool/ops/linalg.hpp>

#include "control/subgraphs.hpp"
#include "dispatch/placement.hpp"
#include "linalg/factorisations.hpp"
#include "linalg/matrices.hpp"

namespace spool {
namespace detail {
namespace {

// Chooses by the shape of the first argument, at run time if its sizes are named.
Vars by_shape(const Function& if_tall, const Function& if_wide, const Vars& arguments) {
  const Var& a = arguments[0];
  const Dim rows = dims(a)[a.rank() - 2], columns = dims(a).back();
  if (rows == columns || (is_known(rows) && is_known(columns))) return (rows >= columns ? if_tall : if_wide)(arguments);
  return choose(extent(a, -2) >= extent(a, -1), if_tall, if_wide, arguments, BranchShapes::free);
}

Vars tall_svd(const Var& a) { return builtin<"Svd">().apply_all({&a, 1}, {}, 3); }

// The pseudo-inverse of a tall A is S·(BᵀB)⁻¹·Bᵀ, where B = A·S, for any regular S. With a constant S = V·Σ⁻¹ the value
// of B is U, so these normal equations lose no digits, and their derivatives are those of the pseudo-inverse.
struct PseudoInverse {
  explicit PseudoInverse(const Var& a) {
    const Var fixed = stop_gradient(a);
    const Vars factors = tall_svd(fixed);
    const Var values = unsqueeze(factors[1], {-2}), move = matmul(a - fixed, factors[2]);
    const Var dropped = values <= rank_tolerance(a) * slice(values, -1, 0, 1);
    const double nan = std::numeric_limits<double>::quiet_NaN();
    scaling = where(dropped, 0, factors[2] / values);
    basis = factors[0] + op<"ChainDiv">({move, where(dropped, nan, values)});
    gram = matmul(matrix_transpose(basis), basis);
    drift = sum(where(dropped, move, 0), {-2, -1}, true);
    jump = sum(where(dropped, nan, zeros_like(values)), -1, true);
  }

  // A solution jumps when the rank rises, whatever the right-hand side.
  Var marked(const Var& x) const { return x + chain_mul(drift, expand_like(jump, x)); }

  Var scaling, basis, gram;
  /// Zero, but it moves if A moves in its null space. `jump` is NaN if there is such a space.
  Var drift, jump;
};

Var overdetermined(const Var& a, const Var& b) {
  const PseudoInverse inverse(a);
  return inverse.marked(matmul(inverse.scaling, solve(inverse.gram, matmul(matrix_transpose(inverse.basis), b))));
}

Var underdetermined(const Var& a, const Var& b) {
  const PseudoInverse inverse(matrix_transpose(a));
  return inverse.marked(matmul(inverse.basis, solve(inverse.gram, matmul(matrix_transpose(inverse.scaling), b))));
}

}  // namespace
}  // namespace detail

using namespace detail;

QrFactors qr(const Operand& a) {
  const auto tall = [](const Var& m) { return builtin<"Qr">().apply_all({&m, 1}, {}, 2); };
  const auto wide = [&](const Var& m) {
    const Vars square = tall(slice(m, -1, 0, extent(m, -2)));
    const Var rest = matmul(matrix_transpose(square[0]), slice(m, -1, extent(m, -2), extent(m, -1)));
    return Vars{square[0], concat({square[1], rest}, -1)};
  };
  const Vars factors = by_shape(tall, wide, {float_matrices("qr", a)});
  return {factors[0], factors[1]};
}

SvdFactors svd(const Operand& a) {
  const auto wide = [](const Var& m) {
    const Vars factors = tall_svd(matrix_transpose(m));
    return Vars{factors[2], factors[1], factors[0]};
  };
  const Vars factors = by_shape(tall_svd, wide, {float_matrices("svd", a)});
  return {factors[0], factors[1], factors[2]};
}

Var lstsq(const Operand& a, const Operand& b) {
  const Var matrix = float_matrices("lstsq", a), given = var_of(b);
  const DeviceScope ambient(device_of(matrix));
  const Var right = given.rank() == 1 ? unsqueeze(given, {1}) : given;
  const auto batch_of = [](const Var& x) { return part(dims(x), 0, x.rank() - 2); };
  if (right.rank() < 2 || right.dtype() != matrix.dtype() || !broadcast(batch_of(matrix), batch_of(right)) ||
      !may_equal(dims(right)[right.rank() - 2], dims(matrix)[matrix.rank() - 2])) {
    fail("lstsq: cannot solve {} against {}", describe(matrix.dtype(), dims(matrix)),
         describe(given.dtype(), dims(given)));
  }
  const Var x = by_shape(overdetermined, underdetermined, {matrix, right})[0];
  return given.rank() == 1 ? squeeze(x, {-1}) : x;
}

}  // namespace spool
