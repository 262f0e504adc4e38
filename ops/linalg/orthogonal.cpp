// Qr and Svd, on batches of matrices that are not wide. They compute in double, whatever their type.
#include "linalg/orthogonal.hpp"

#include <spool/ops/linalg.hpp>

#include "core/axis_labels.hpp"
#include "core/batching.hpp"
#include "linalg/factorisations.hpp"
#include "linalg/orthogonal_factors.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {
namespace {

// The shape of input 0 with its rows replaced.
Type with_rows(const Call& call, const Shape& rows) {
  const Shape& a = call.shape();
  call.require(a.size() >= 2 && (!is_known(a[a.size() - 2]) || a[a.size() - 2] >= a.back()),
               "input 0 has shape {}, but must end in a matrix with no more columns than rows", a);
  return {call.dtype(), concatenated(concatenated(part(a, 0, a.size() - 2), rows), {a.back()})};
}

Type square_factors(const Call& call) { return with_rows(call, {call.rank() > 0 ? call.shape().back() : 0}); }

// One matrix of the batch and its factors, column-major and in double.
struct Factoring {
  TallMatrix a;
  double *square, *values, *work;

  static std::size_t bytes(std::int64_t m, std::int64_t n) { return (2 * m + 3 * n + 4) * n * sizeof(double); }
  Factoring(double* memory, std::int64_t m, std::int64_t n)
      : a{memory, m, n}, square(memory + m * n), values(square + n * n), work(values + n) {}
};

template <class From, class To>
void copy_transposed(const From* from, std::int64_t rows, std::int64_t columns, To* to) {
  for (std::int64_t i = 0; i < rows; ++i) {
    for (std::int64_t j = 0; j < columns; ++j) to[j * rows + i] = static_cast<To>(from[i * columns + j]);
  }
}

// `a` is the row-major matrix that was factorised.
template <class T>
void merge_singular_values(const T* a, const Factoring& svd) {
  const std::int64_t m = svd.a.rows, n = svd.a.columns;
  const double noise = singular_value_noise(n) * std::numeric_limits<double>::epsilon();
  const auto reach = [&](std::int64_t k) {
    double total = 0;
    for (std::int64_t i = 0; i < m; ++i) {
      for (std::int64_t j = 0; j < n; ++j)
        total += noise * std::abs(svd.a.elements[k * m + i] * a[i * n + j] * svd.square[k * n + j]);
    }
    return total;
  };
  double* values = svd.values;
  for (std::int64_t k = 1; k < n; ++k) {
    const double gap = values[k - 1] - values[k];
    if (values[k - 1] == 0 || (values[k] <= noise * values[0] && values[k] <= reach(k))) {
      values[k] = 0;
    } else if (gap <= 4 * std::numeric_limits<T>::epsilon() * values[k] ||
               (gap <= 2 * noise * values[0] && gap <= 2 * reach(k))) {
      values[k] = values[k - 1];
    }
  }
}

// Qr has two outputs and Svd three, of which the first is like the input and the last is square.
Kernel bind_orthogonal(const Call& call, const Types& outputs) {
  const std::int64_t m = call.shape()[call.rank() - 2], n = call.shape().back();
  const auto run = [m, n, count = product(call.shape(), 0, call.rank() - 2), dtype = call.dtype(),
                    is_svd = outputs.size() == 3](const Buffers& buffers) {
    const Factoring item(buffers.temporary<double>(), m, n);
    return visit_float(dtype, [&]<class T>(T) -> Fault {
      for (std::int64_t i = 0; i < count; ++i) {
        const T* a = buffers.in<T>(0) + i * m * n;
        copy_transposed(a, m, n, item.a.elements);
        try {
          if (!std::all_of(a, a + m * n, [](T x) { return std::isfinite(x); })) {
            std::fill(item.a.elements, item.work, std::nan(""));
          } else if (is_svd) {
            svd_in_place(item.a, item.values, item.square, item.work);
            merge_singular_values(a, item);
          } else {
            qr_in_place(item.a, item.square, item.work);
          }
        } catch (const std::bad_alloc&) {
          return {"out of memory while factorising a matrix of order {}", n};
        }
        copy_transposed(item.a.elements, n, m, buffers.out<T>(0) + i * m * n);
        copy_transposed(item.square, n, n, buffers.out<T>(is_svd ? 2 : 1) + i * n * n);
        if (is_svd) std::copy_n(item.values, n, buffers.out<T>(1) + i * n);
      }
      return {};
    });
  };
  return {run, Factoring::bytes(m, n)};
}

// (Q̄ + Q·M)·R⁻ᵀ, where M is the lower triangle of R·R̄ᵀ - Q̄ᵀ·Q and its mirror image. From the first column that depends
// on earlier ones, the factors have no derivative, so any cotangent that those columns have becomes NaN.
Var qr_gradient(const Backward& call) {
  const Var &q = call.results[0], &r = call.results[1], &q_bar = call.cotangents[0], &r_bar = call.cotangents[1];
  Var inner = r_bar.defined() ? matmul(r, matrix_transpose(triu(r_bar))) : zeros_like(r);
  if (q_bar.defined()) inner -= matmul(matrix_transpose(q_bar), q);
  Var total = matmul(q, tril(inner) + matrix_transpose(tril(inner, -1)));
  if (q_bar.defined()) total += q_bar;
  const Var fixed = stop_gradient(r);
  const Var dependent = unsqueeze(diagonal_of(fixed), {-2}) <= rank_tolerance(q) * norm(fixed, -2, true);
  const Var lost = cumsum(cast(dependent, int64)) > 0;
  total = chain_mul(total, where(lost, std::numeric_limits<double>::quiet_NaN(), ones({}, r.dtype())));
  return matrix_transpose(solve_triangular(where(lost && diagonal_mask(r), 1, r), matrix_transpose(total), false));
}

OpDef orthogonal(OpDef definition) {
  definition.signature = "A";
  definition.types = kFloats;
  definition.execution.bind = bind_orthogonal;
  definition.batch = batch_as_leading_axis;
  definition.structure.axes = [](const Call& call, const Types& outputs) {
    return label_leading(call, outputs, call.rank() - 2);
  };
  return definition;
}

}  // namespace

Var rank_tolerance(const Var& a) {
  const Var rows = cast(squeeze(extent(a, -2)), a.dtype()), columns = cast(squeeze(extent(a, -1)), a.dtype());
  return epsilon_of(float64) * rows + 2 * epsilon_of(a.dtype()) * sqrt(columns);
}

OpList orthogonal_operators() {
  return {
      orthogonal({.name = "Qr",
                  .doc = "Q with orthonormal columns, and the square upper triangle R, whose diagonal is not "
                         "negative. A has no more columns than rows.",
                  .outputs = {2},
                  .infer = [](const Call& call) -> Types {
                    return {call.type(), square_factors(call)};
                  },
                  .execution = {.emit = emit_qr},
                  .derivative = {.saves_outputs = true, .vjp = first_input(qr_gradient)}}),
      orthogonal({.name = "Svd",
                  .doc = "U, the descending singular values S and the square V, with A = U·diag(S)·Vᵀ. A has no more "
                         "columns than rows. Each column of V has its largest component positive.",
                  .outputs = {3},
                  .infer = [](const Call& call) -> Types {
                    return {call.type(), with_rows(call, {}), square_factors(call)};
                  },
                  .execution = {.emit = emit_svd},
                  .derivative = {.unfold = unfold_svd, .vet = vet_svd}})};
}

}  // namespace spool::detail
