// V·f(λ)·Vᵀ for a symmetric matrix. The values come from eigh, but the derivatives never pass through its vectors,
// which have none where eigenvalues repeat. In their basis, a direction is multiplied elementwise by the divided
// differences (f(λi) - f(λj)) / (λi - λj), which tend to f′(λ).
#include <spool/extend.hpp>
#include <spool/matrix.hpp>
#include <spool/ops/index.hpp>
#include <spool/ops/linalg.hpp>
#include <spool/transforms.hpp>

#include "batch/vmap.hpp"
#include "control/subgraphs.hpp"
#include "dispatch/placement.hpp"
#include "linalg/factorisations.hpp"
#include "linalg/linear_solve.hpp"
#include "linalg/matrices.hpp"
#include "reverse/recorder.hpp"
#include "runtime/function_ref.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

Var into_basis(const Var& basis, const Var& a) { return matmul(matmul(matrix_transpose(basis), a), basis); }
Var out_of_basis(const Var& basis, const Var& a) { return matmul(matmul(basis, a), matrix_transpose(basis)); }

Var with_eigenvalues(const Var& vectors, const Var& values) {
  return symmetric_part(matmul(vectors * unsqueeze(values, {-2}), matrix_transpose(vectors)));
}

// The X with g(X) = A, from its eigenvalues. Its derivative solves a linear equation with the derivative of g, which is
// `slope(X, direction)`. That is written in terms of X itself, so derivatives of every order follow.
Var inverse_function(const Var& a, const Var& vectors, const Var& values, const Function& slope,
                     FunctionRef<Var()> divided_differences_of_g) {
  const auto rule = [&](const Vars&, const Vars& outputs, const Vars& cotangents) {
    const auto divide = [&, divisors = divided_differences_of_g()](const Function&, const Var& right) {
      return out_of_basis(vectors, op<"ChainDiv">({into_basis(vectors, right), divisors}));
    };
    const auto multiply = [&](const Var& direction) { return slope(outputs[0], direction); };
    return Vars{symmetric_part(solve_implicitly(multiply, symmetric_part(cotangents[0]), divide, Symmetry::symmetric))};
  };
  return custom_vjp([&](const Var&) { return with_eigenvalues(vectors, values); }, rule)(a);
}

// A function of one number, with its captures made explicit, on each element of a tensor.
struct Elementwise {
  Subgraph graph;
  Vars captures;

  Var operator()(const Var& x) const {
    SmallVector<bool, 8> mapped(1 + captures.size());
    mapped[0] = true;
    const Vars inputs = joined({reshape(x, {extent(x, 0, x.rank())})}, captures);
    return reshape_like(map_over(as_function(graph), inputs, mapped)[0], x);
  }
  Var slope(const Var& x) const { return jvp(*this, {x}, {ones_like(x)}).tangents[0]; }
};

// Where x and y are close the quotient cancels, so the mean of f′ between them comes from Lobatto's five-point rule.
// That is trusted if f′ is nearly quadratic there, and if the quotient roughly agrees, which it does not across a jump.
Var divided_differences(const Elementwise& f, const Var& x, const Var& y) {
  const double inner = std::sqrt(3.0 / 7), tolerance = by_float_type(x.dtype(), 1e-2, 1e-6);
  const Var gap = x - y, middle = y + gap / 2;
  const Var d = f.slope(
      stack({expand_like(y, gap), middle - inner / 2 * gap, middle, middle + inner / 2 * gap, expand_like(x, gap)}));
  const Var mean_slope = (d[0] + d[4]) / 20 + (d[1] + d[3]) * (49.0 / 180) + d[2] * (16.0 / 45);
  const Var cubic = d[4] - d[0] - (d[3] - d[1]) / inner;
  const Var quartic = d[4] + d[0] - 2 * d[2] - (d[3] + d[1] - 2 * d[2]) / (inner * inner);
  const Var at_x = f(x), at_y = f(y), rise = at_x - at_y;
  const Var is_smooth = abs(cubic) + abs(quartic) <= tolerance * sum(abs(d), 0);
  const Var agrees =
      abs(mean_slope * gap - rise) <= tolerance * tolerance * (abs(at_x) + abs(at_y) + abs(middle * d[2]));
  const Var is_close = gap == 0 || (is_smooth && agrees);
  return where(is_close, mean_slope, rise / where(is_close, 1, gap));
}

// The divided differences between all the eigenvalues, and their slopes in the eigenvalue of each row.
struct Differences {
  Differences(const Elementwise& f, const Var& eigenvalues) {
    const Var rows = unsqueeze(eigenvalues, {-1});
    const auto from_rows = [&](const Var& x) { return divided_differences(f, x, unsqueeze(eigenvalues, {-2})); };
    const Pushforward both = jvp(from_rows, {rows}, {ones_like(rows)});
    values = both.values[0];
    slopes = both.tangents[0];
  }

  Var values, slopes;
};

// Whether each two eigenvalues are in one cluster. A second derivative needs the change in the differences from one row
// to the next, over the gap. Neighbours cluster if that quotient would lose more digits than the mean of their slopes.
Var in_one_cluster(const Elementwise& f, const Var& values) {
  const Differences differences(f, values);
  const double epsilon = epsilon_of(values.dtype());
  const Var previous = max(arange(extent(values, -1)) - 1, 0), gaps = values - gather(values, previous, -1);
  const Var change = sum(abs(differences.slopes - gather(differences.slopes, previous, -2)), -1);
  const Var is_small = gaps <= std::sqrt(std::sqrt(epsilon)) * (1 + norm(values, -1, true));
  const double flatness = by_float_type(values.dtype(), 2.4e-5, 3.7e-11);  // Epsilon to the power of 2/3.
  const Var is_flat = gaps * change <= flatness * sum(abs(differences.values), -1);
  return gaps_between(cumsum(cast(!(gaps == 0 || (is_small && is_flat)), int64))) == 0;
}

// The rule is differentiated in its turn through EigenBlocks. The vectors of a cluster are held still, so what couples
// them, N, stays in Λ. It is zero in value, and enters to first order, which makes second derivatives right.
Vars symmetric_function_vjp(const Subgraph& graph, const Eigensystem& system, const Vars& inputs,
                            const Var& cotangent) {
  const Elementwise f{graph, sublist(inputs, 1)};
  const Var coupled = in_one_cluster(f, system.values) && !diagonal_mask(cotangent);
  const Var move = symmetric_part(into_basis(system.vectors, inputs[0] - stop_gradient(inputs[0])));
  const Var apart = on_diagonal(system.values, move) + where(coupled, 0, move);
  const Vars blocks = builtin<"EigenBlocks">().apply_all(
      Vars{apart, system.values, on_diagonal(ones_like(system.values), move)}, {}, 2);
  const Var values = diagonal_of(blocks[0]), basis = matmul(system.vectors, blocks[1]);
  const Var rest = where(coupled, move + blocks[0], 0), g = into_basis(basis, symmetric_part(cotangent));

  const Differences differences(f, values);
  const Var finite_slopes =
      where(abs(differences.slopes) < std::numeric_limits<double>::infinity(), differences.slopes, 0);
  const Var bend = op<"AbsorbingMul">({matmul(rest, g), differences.slopes}) + matmul(rest, g * finite_slopes);
  // This zero has an infinite curvature, so that a third derivative which needs more of N is not finite.
  const Var beyond = sum(where(coupled, pow(rest, 1.5), 0), -1, true);
  const Var inner = chain_mul(g, differences.values) + bend + op<"AbsorbingMul">({g, beyond});
  Vars gradients(inputs.size());
  gradients[0] = symmetric_part(out_of_basis(basis, inner));

  SmallVector<bool, 8> floats;
  for (const Var& capture : f.captures) floats.push_back(is_float(capture.dtype()));
  if (std::ranges::count(floats, true) == 0) return gradients;
  const auto on_values = [&](const Vars& captures) {
    const Elementwise varied{graph, captures};
    return Vars{varied(values), varied.slope(values)};
  };
  const Vars seeds = {diagonal_of(g), sum(rest * g, -1) + squeeze(beyond, {-1})};
  distribute(vjp_of(on_values, f.captures, floats, seeds), floats, std::span(gradients).subspan(1));
  return gradients;
}

}  // namespace
}  // namespace detail

using namespace detail;

Var symmetric_sqrt(const Operand& a) {
  const Var matrix = square_float_matrices("symmetric_sqrt", a);
  const DeviceScope ambient(device_of(matrix));
  const Eigensystem system = eigh(stop_gradient(matrix));
  // Rounding may take an eigenvalue of zero just below it.
  const Var noise = 4 * rank_tolerance(matrix) * norm(system.values, -1, true);
  const Var roots = sqrt(where(system.values < 0 && system.values >= -noise, 0, system.values));
  const auto slope = [](const Var& x, const Var& direction) { return matmul(x, direction) + matmul(direction, x); };
  return inverse_function(matrix, system.vectors, roots, slope,
                          [&] { return unsqueeze(roots, {-1}) + unsqueeze(roots, {-2}); });
}

Var symmetric_log(const Operand& a) {
  const Var matrix = square_float_matrices("symmetric_log", a);
  const DeviceScope ambient(device_of(matrix));
  const Eigensystem system = eigh(stop_gradient(matrix));
  const auto slope = [](const Var& x, const Var& direction) { return jvp(expm, {x}, {direction}).tangents[0]; };
  const auto logarithmic_means = [&] {
    const Var x = unsqueeze(system.values, {-1}), y = unsqueeze(system.values, {-2});
    const Var gap = abs(x - y), low = min(x, y);
    return where(low > 0, where(gap == 0, x, gap / where(gap < low, log1p(gap / low), abs(log(x) - log(y)))),
                 std::numeric_limits<double>::quiet_NaN());
  };
  return inverse_function(matrix, system.vectors, log(system.values), slope, logarithmic_means);
}

Var symmetric_function(const Function& f, const Operand& a) {
  const Var matrix = square_float_matrices("symmetric_function", a);
  const DeviceScope ambient(device_of(matrix));
  const auto on_number = [&](const Var& x) {
    Var y = f(x);
    if (y.rank() != 0 || y.dtype() != x.dtype())
      fail("symmetric_function: f gives {} for a {}", describe(y.dtype(), dims(y)), describe(x.dtype(), dims(x)));
    return y;
  };
  const Closure closure = trace_closure(on_number, {make_abstract(matrix.dtype(), {})});
  const Eigensystem system = eigh(stop_gradient(matrix));
  const auto value = [&](const Vars& inputs) {
    return with_eigenvalues(system.vectors, Elementwise{closure.graph, sublist(inputs, 1)}(system.values));
  };
  const auto rule = [&](const Vars& inputs, const Vars&, const Vars& cotangents) {
    return symmetric_function_vjp(closure.graph, system, inputs, cotangents[0]);
  };
  return custom_vjp(value, rule)(joined({matrix}, closure.captures))[0];
}

}  // namespace spool
