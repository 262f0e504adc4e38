// Operators on batches of square matrices. They compute in double, whatever their type.
#include "linalg/factorisations.hpp"

#include <cmath>
#include <numeric>
#include <spool/ops/linalg.hpp>

#include "core/axis_labels.hpp"
#include "core/batching.hpp"
#include "linalg/decompositions.hpp"
#include "linalg/factorisations_emit.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

// The matrices of one item of the batch, as doubles.
struct Item {
  std::int64_t n;
  std::int64_t columns;
  double* a;
  double* out;
  double* second_out;
  /// The precision of the operator's own type.
  double epsilon;
};

// `compute` gives a fault's pattern, or null. If there is a second input, the output starts as a copy of it.
template <class Compute>
auto bind_each_matrix(Compute compute) {
  return [compute](const Call& call, const Types& outputs) -> Kernel {
    const std::int64_t n = call.shape().back();
    const std::int64_t count = product(call.shape(), 0, call.rank() - 2);
    const std::int64_t sizes[] = {product(outputs[0].shape) / count, product(outputs.back().shape) / count};
    const auto run = [=, dtype = call.dtype(), solves = call.size() == 2, pair = outputs.size() == 2,
                      columns = call.shape(call.size() - 1).back(),
                      lower = call.op.attrs.empty() || call.flag("lower")](const Buffers& buffers) {
      auto* a = buffers.temporary<double>();
      return visit_float(dtype, [&]<class T>(T) -> Fault {
        const Item item{n, columns, a, a + n * n, a + n * n + sizes[0], std::numeric_limits<T>::epsilon()};
        for (std::int64_t i = 0; i < count; ++i) {
          std::copy_n(buffers.in<T>(0) + i * n * n, n * n, item.a);
          if (solves) std::copy_n(buffers.in<T>(1) + i * sizes[0], sizes[0], item.out);
          try {
            if (const char* problem = compute(item, lower)) return {problem, i};
          } catch (const std::bad_alloc&) {
            return {"out of memory while factorising a matrix of order {}", n};
          }
          std::copy_n(item.out, sizes[0], buffers.out<T>(0) + i * sizes[0]);
          if (pair) std::copy_n(item.second_out, sizes[1], buffers.out<T>(1) + i * sizes[1]);
        }
        return {};
      });
    };
    return {run, (n * n + sizes[0] + sizes[1]) * sizeof(double)};
  };
}

void symmetrize(const Item& item, double* target) {
  for (std::int64_t i = 0; i < item.n; ++i) {
    for (std::int64_t j = 0; j < item.n; ++j)
      target[i * item.n + j] = item.a[i * item.n + j] / 2 + item.a[j * item.n + i] / 2;
  }
}

// Makes eigenvalues equal if only rounding separates them, because the gradient would divide by that noise. What
// rounding can do is measured by |v|ᵀ·|A|·|v|, so the small eigenvalues of a graded matrix stay apart.
void merge_ties(const Item& item) {
  const std::int64_t n = item.n;
  double* values = item.out;
  const auto reach = [&](std::int64_t k) {
    double total = 0;
    for (std::int64_t i = 0; i < n; ++i) {
      for (std::int64_t j = 0; j < n; ++j)
        total += std::abs(item.second_out[i * n + k] * item.a[i * n + j] * item.second_out[j * n + k]);
    }
    return total;
  };
  const double noise = 8 * std::sqrt(static_cast<double>(n)) * std::numeric_limits<double>::epsilon();
  const double largest = std::max(std::abs(values[0]), std::abs(values[n - 1]));
  const auto tied = [&](std::int64_t i, std::int64_t j) {
    const double gap = values[j] - values[i];
    return gap <= 4 * item.epsilon * std::abs(values[i]) ||
           (gap <= noise * largest && gap <= noise * (reach(i) + reach(j)));
  };
  for (std::int64_t first = 0, end = 1; first < n; first = end++) {
    while (end < n && tied(first, end)) ++end;
    std::fill(values + first, values + end, std::midpoint(values[first], values[end - 1]));
  }
}

const char* eigensystem(const Item& item, bool) {
  symmetrize(item, item.second_out);
  if (!std::all_of(item.a, item.a + item.n * item.n, [](double x) { return std::isfinite(x); })) {
    std::fill_n(item.out, item.n * (item.n + 1), std::nan(""));
    return nullptr;
  }
  if (!eigenvectors_in_place(item.second_out, item.n, item.out)) return kNoConvergence;
  merge_ties(item);
  return nullptr;
}

Types infer_scalars(const Call& call) { return {square_matrices(call, 2)}; }

Types infer_solve(const Call& call) {
  const Shape &a = call.shape(0), &b = call.shape(1);
  const std::size_t own = std::min<std::size_t>(b.size(), 2);
  const std::optional<Shape> batch = broadcast(square_matrices(call, 2).shape, part(b, 0, b.size() - own));
  if (own == 0 || !batch || !may_equal(a.back(), b[b.size() - own])) call.fail("cannot solve {} against {}", a, b);
  return {{call.dtype(), concatenated(*batch, part(b, b.size() - own, b.size()))}};
}

Vars lower_solve(const Call& call) {
  if (call.rank(1) == 1) return {squeeze(call.with_inputs(Vars{call[0], unsqueeze(call[1], {1})})[0], {-1})};
  const auto spread = [](const Var& x, const Var& other) { return expand(x, {shape_of(other, 0, -2), 1, 1}); };
  return call.with_inputs(Vars{spread(call[0], call[1]), spread(call[1], call[0])});
}

OpDef factorisation(OpDef definition) {
  if (definition.signature.empty()) definition.signature = "A";
  definition.types = kFloats;
  definition.derivative.saves_inputs = {0};
  definition.derivative.saves_outputs = true;
  definition.batch = batch_as_leading_axis;
  definition.structure.axes = [](const Call& call, const Types& outputs) {
    return label_leading(call, outputs, call.rank() - 2);
  };
  return definition;
}

OpDef solver(OpDef definition) {
  definition.signature = "A, B";
  definition.inputs = {2};
  definition.infer = infer_solve;
  definition.lower = lower_solve;
  definition.execution.covers = [](const Call& call) {
    return part(call.shape(0), 0, call.rank(0) - 2) == part(call.shape(1), 0, call.rank(1) - 2);
  };
  definition.rules_cover = [](const Call& call) { return call.rank(0) >= 2 && call.rank(1) >= 2; };
  definition.derivative.vjp = [](const Backward& call, std::span<Var> gradients) {
    const bool triangular = !call.op.attrs.empty();
    const bool lower = triangular && call.flag("lower");
    const Var transposed = matrix_transpose(call[0]);
    gradients[1] =
        triangular ? solve_triangular(transposed, call.cotangent(), !lower) : solve(transposed, call.cotangent());
    if (!call.wanted[0]) return;
    const Var whole = -matmul(gradients[1], matrix_transpose(call.result()));
    gradients[0] = !triangular ? whole : lower ? tril(whole) : triu(whole);
  };
  definition = factorisation(std::move(definition));
  definition.batch = batch_by_broadcasting;
  definition.structure.axes = [](const Call& call, const Types& outputs) {
    return call.rank(0) < 2 || call.rank(1) < 2 ? AxisLabels(call, outputs) : label_broadcast(call, outputs, 2, 2);
  };
  return definition;
}

Var as_matrices(const Var& scalars) { return unsqueeze(scalars, {-2, -1}); }
Var identity_like(const Var& a) { return eye(extent(a, -1), a.dtype()); }

// L⁻ᵀ · Φ(Lᵀ·G) · L⁻¹, where Φ keeps the lower triangle and halves the diagonal.
Var cholesky_gradient(const Backward& call) {
  const Var upper = matrix_transpose(call.result());
  const Var inner = tril(matmul(upper, tril(call.cotangent()))) * (1 - 0.5 * identity_like(upper));
  return symmetric_part(solve_triangular(upper, matrix_transpose(solve_triangular(upper, inner, false)), false));
}

// Repeated eigenvalues are harmless as long as nothing depends on the choice of their vectors.
Var eigensystem_gradient(const Backward& call) {
  const Var &values = call.results[0], &vectors = call.results[1];
  const Var diagonal = diagonal_mask(vectors);
  Var inner = zeros_like(vectors);
  if (call.cotangents[1].defined()) {
    const Var gaps = where(diagonal, 1, gaps_between(values));
    inner = chain_mul(where(diagonal, 0, matmul(matrix_transpose(vectors), call.cotangents[1])), 1 / gaps);
  }
  if (call.cotangents[0].defined()) inner = where(diagonal, unsqueeze(call.cotangents[0], {-1}), inner);
  return symmetric_part(matmul(matmul(vectors, inner), matrix_transpose(vectors)));
}

}  // namespace

Type square_matrices(const Call& call, std::int64_t dropped) {
  const Shape& a = call.shape();
  call.require(a.size() >= 2 && may_equal(a.back(), a[a.size() - 2]), "input 0 has shape {}, but must end in a square",
               a);
  return {call.dtype(), part(a, 0, a.size() - dropped)};
}

OpList factorisation_operators() {
  return {
      factorisation({.name = "Det",
                     .doc = "The determinant of each matrix.",
                     .infer = infer_scalars,
                     .execution = {.bind = bind_each_matrix([](const Item& item, bool) -> const char* {
                                     *item.out = determinant(item.a, item.n).value;
                                     return nullptr;
                                   }),
                                   .emit = emit_det},
                     .derivative = {.vjp = first_input([](const Backward& call) {
                                      return as_matrices(call.cotangent()) * op<"Cofactor">({call[0]});
                                    })}}),
      factorisation({.name = "LogDet",
                     .doc = "The logarithm of the magnitude of each determinant.",
                     .infer = infer_scalars,
                     .execution = {.bind = bind_each_matrix([](const Item& item, bool) -> const char* {
                                     *item.out = determinant(item.a, item.n).log_magnitude;
                                     return nullptr;
                                   }),
                                   .emit = emit_log_det},
                     .derivative = {.vjp = first_input([](const Backward& call) {
                                      return as_matrices(call.cotangent()) * matrix_transpose(inverse(call[0]));
                                    })}}),
      factorisation({.name = "Cholesky",
                     .doc = "The lower factor of (A + Aᵀ) / 2, which must be positive definite.",
                     .infer = infer_matrices,
                     .execution = {.bind = bind_each_matrix([](const Item& item, bool) {
                                     symmetrize(item, item.out);
                                     return cholesky_in_place(item.out, item.n) ? nullptr : kNotPositiveDefinite;
                                   }),
                                   .emit = emit_cholesky},
                     .derivative = {.vjp = first_input(cholesky_gradient)}}),
      factorisation({.name = "Eigh",
                     .doc = "The ascending eigenvalues of (A + Aᵀ) / 2, and its eigenvectors as columns whose largest "
                            "component is positive.",
                     .outputs = {2},
                     .infer = [](const Call& call) -> Types {
                       return {square_matrices(call, 1), square_matrices(call)};
                     },
                     .execution = {.bind = bind_each_matrix(eigensystem), .emit = emit_eigh},
                     .derivative = {.vjp = first_input(eigensystem_gradient), .unfold = unfold_eigh, .vet = vet_eigh}}),
      solver({.name = "Solve",
              .doc = "A⁻¹B. Batches broadcast, and a B of rank 1 is a vector. A may not be exactly singular.",
              .execution = {.bind = bind_each_matrix([](const Item& item, bool) {
                              return solve_in_place(item.a, item.n, item.out, item.columns) ? nullptr : kSingular;
                            }),
                            .emit = emit_solve}}),
      solver({.name = "TriangularSolve",
              .doc = "Solve, reading only one triangle of A.",
              .attrs = {flag_attr("lower", true)},
              .execution = {.bind = bind_each_matrix([](const Item& item, bool lower) {
                              return solve_triangular_in_place(item.a, item.n, lower, item.out, item.columns)
                                         ? nullptr
                                         : kSingular;
                            }),
                            .emit = emit_triangular_solve}}),
      {.name = "Inverse",
       .doc = "A⁻¹. A may not be exactly singular.",
       .signature = "A",
       .types = kFloats,
       .infer = infer_matrices,
       .lower = [](const Call& call) -> Vars { return {solve(call[0], identity_like(call[0]))}; }},
  };
}

}  // namespace detail

using namespace detail;

Var solve_triangular(const Operand& a, const Operand& b, bool lower) {
  return op<"TriangularSolve">({var_of(a), var_of(b)}, {{"lower", lower}});
}

Eigensystem eigh(const Operand& a) {
  const Vars results = builtin<"Eigh">().apply_all(Vars{var_of(a)}, {}, 2);
  return {results[0], results[1]};
}

Var det(const Operand& a) { return detail::call<"Det">(a); }
Var logdet(const Operand& a) { return detail::call<"LogDet">(a); }
Var solve(const Operand& a, const Operand& b) { return detail::call<"Solve">(a, b); }
Var inverse(const Operand& a) { return detail::call<"Inverse">(a); }
Var cholesky(const Operand& a) { return detail::call<"Cholesky">(a); }

}  // namespace spool
