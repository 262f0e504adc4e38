// The derivatives of the determinant, to any order and at any rank.
//
// Elimination with complete pivoting makes the matrix diagonal without changing its determinant, and its multipliers
// are at most 1, even for a singular matrix. At a diagonal matrix each derivative is a sum of products, with no
// division.
#include <cmath>

#include "core/axis_labels.hpp"
#include "core/batching.hpp"
#include "linalg/decompositions.hpp"
#include "linalg/factorisations.hpp"
#include "linalg/factorisations_emit.hpp"
#include "tensor/elements.hpp"

namespace spool::detail {
namespace {

// One row-major matrix, seen by rows or by columns.
struct MatrixLines {
  double* first;
  std::int64_t n, line_step, element_step;

  void swap(std::int64_t i, std::int64_t j) const {
    for (std::int64_t k = 0; k < n; ++k) std::swap(at(i, k), at(j, k));
  }
  void subtract(std::int64_t target, double factor, std::int64_t source) const {
    for (std::int64_t k = 0; k < n; ++k) at(target, k) -= factor * at(source, k);
  }
  double& at(std::int64_t line, std::int64_t k) const { return first[line * line_step + k * element_step]; }
};

// Works in scratch that holds the matrix, then its `order` directions, and then the result.
class CofactorSolver {
 public:
  CofactorSolver(std::int64_t n, std::int64_t order, std::byte* scratch)
      : n_(n),
        order_(order),
        a_(reinterpret_cast<double*>(scratch)),
        result_(matrix(order + 1)),
        minor_(result_ + n * n),
        pivots_(reinterpret_cast<std::int64_t*>(scratch + doubles(n, order) * sizeof(double))),
        rows_(pivots_ + n) {}

  static std::size_t scratch(std::int64_t n, std::int64_t order) {
    return doubles(n, order) * sizeof(double) + (n + order + 1) * sizeof(std::int64_t);
  }

  double* matrix(std::int64_t i) const { return a_ + i * n_ * n_; }

  /// Destroys the inputs.
  const double* solve() const {
    if (order_ == 0 && from_inverse()) return result_;
    const bool finite = std::all_of(a_, a_ + n_ * n_, [](double x) { return std::isfinite(x); });
    std::fill_n(result_, n_ * n_, finite ? 0 : std::nan(""));
    if (!finite || order_ >= n_) return result_;
    add_terms(0, eliminate());
    undo_elimination();
    return result_;
  }

 private:
  static std::size_t doubles(std::int64_t n, std::int64_t order) { return (order + 2) * n * n + order * order; }

  MatrixLines rows_of(double* m) const { return {m, n_, n_, 1}; }
  MatrixLines columns_of(double* m) const { return {m, n_, 1, n_}; }

  // det(A) · A⁻ᵀ is faster, where both are in range.
  bool from_inverse() const {
    const double scale = determinant(a_, n_).value;
    for (std::int64_t i = 0; i < n_ * n_; ++i) result_[i] = i % (n_ + 1) == 0 ? 1 : 0;
    if (!std::isnormal(scale) || !solve_in_place(a_, n_, result_, n_)) return false;
    for (std::int64_t i = 0; i < n_; ++i) {
      for (std::int64_t j = 0; j < i; ++j) std::swap(result_[i * n_ + j], result_[j * n_ + i]);
    }
    std::transform(result_, result_ + n_ * n_, result_, [scale](double x) { return scale * x; });
    return std::all_of(result_, result_ + n_ * n_, [](double x) { return std::isfinite(x); });
  }

  // Leaves the pivots on the matrix's diagonal, and each step's multipliers below and beside its pivot. The directions
  // go through the same steps. Gives the sign of the swaps.
  double eliminate() const {
    double sign = 1;
    for (std::int64_t k = 0; k < n_; ++k) {
      std::int64_t best = k * n_ + k;
      for (std::int64_t i = k; i < n_; ++i) {
        for (std::int64_t j = i * n_ + k; j < (i + 1) * n_; ++j) best = std::abs(a_[j]) > std::abs(a_[best]) ? j : best;
      }
      pivots_[k] = best;
      const std::int64_t row = best / n_, column = best % n_;
      if ((row != k) != (column != k)) sign = -sign;
      const MatrixLines rest_rows{a_ + k, n_ - k, n_, 1}, rest_columns{a_ + k * n_, n_ - k, 1, n_};
      rest_rows.swap(k, row);
      rest_columns.swap(k, column);
      const double pivot = a_[k * n_ + k];
      const MatrixLines beyond{a_ + k + 1, n_ - k - 1, n_, 1};
      for (std::int64_t i = k + 1; pivot != 0 && i < n_; ++i) beyond.subtract(i, a_[i * n_ + k] /= pivot, k);
      for (std::int64_t j = k + 1; pivot != 0 && j < n_; ++j) a_[k * n_ + j] /= pivot;
      for (std::int64_t d = 1; d <= order_; ++d) {
        const MatrixLines rows = rows_of(matrix(d)), columns = columns_of(matrix(d));
        rows.swap(k, row);
        columns.swap(k, column);
        for (std::int64_t i = k + 1; i < n_; ++i) rows.subtract(i, a_[i * n_ + k], k);
        for (std::int64_t j = k + 1; j < n_; ++j) columns.subtract(j, a_[k * n_ + j], k);
      }
    }
    return sign;
  }

  // The transposes of the steps, in reverse.
  void undo_elimination() const {
    const MatrixLines rows = rows_of(result_), columns = columns_of(result_);
    for (std::int64_t k = n_; k-- > 0;) {
      for (std::int64_t j = k + 1; j < n_; ++j) columns.subtract(k, a_[k * n_ + j], j);
      for (std::int64_t i = k + 1; i < n_; ++i) rows.subtract(k, a_[i * n_ + k], i);
      rows.swap(k, pivots_[k] / n_);
      columns.swap(k, pivots_[k] % n_);
    }
  }

  // Chooses a different row for the result and for each direction. Such a choice adds the product of the other pivots,
  // times the determinant that the chosen rows make in the same columns.
  void add_terms(std::int64_t chosen, double sign) const {
    const auto is_chosen = [&](std::int64_t i) { return std::find(rows_, rows_ + chosen, i) != rows_ + chosen; };
    if (chosen <= order_) {
      for (std::int64_t i = 0; i < n_; ++i) {
        if (is_chosen(i)) continue;
        rows_[chosen] = i;
        add_terms(chosen + 1, sign);
      }
      return;
    }
    const double others = product_in_range(n_, [&](std::int64_t i) { return is_chosen(i) ? 1 : a_[i * n_ + i]; });
    for (std::int64_t column = 0; column <= order_; ++column, sign = -sign) {
      double* next = minor_;
      for (std::int64_t d = 1; d <= order_; ++d) {
        for (std::int64_t j = 0; j <= order_; ++j) {
          if (j != column) *next++ = matrix(d)[rows_[d] * n_ + rows_[j]];
        }
      }
      result_[rows_[0] * n_ + rows_[column]] +=
          sign * others * (order_ == 1 ? *minor_ : determinant(minor_, order_).value);
    }
  }

  std::int64_t n_, order_;
  double *a_, *result_, *minor_;
  /// Where each step found its pivot, and the rows of the term that is being added.
  std::int64_t *pivots_, *rows_;
};

Kernel bind_cofactor(const Call& call, const Types&) {
  const std::int64_t n = call.shape().back(), count = product(call.shape(), 0, call.rank() - 2);
  const auto order = static_cast<std::int64_t>(call.size()) - 1;
  return visit_float(call.dtype(), [&]<class T>(T) -> Kernel {
    const auto run = [=](const Buffers& buffers) -> Fault {
      const CofactorSolver solver(n, order, buffers.scratch);
      try {
        for (std::int64_t first = 0; first < count * n * n; first += n * n) {
          for (std::int64_t d = 0; d <= order; ++d) std::copy_n(buffers.in<T>(d) + first, n * n, solver.matrix(d));
          std::copy_n(solver.solve(), n * n, buffers.out<T>() + first);
        }
      } catch (const std::bad_alloc&) {
        return {"out of memory while factorising a matrix of order {}", n};
      }
      return {};
    };
    return {run, CofactorSolver::scratch(n, order)};
  });
}

Types infer_cofactor(const Call& call) {
  Types types = infer_matrices(call);
  for (std::size_t i = 1; i < call.size(); ++i)
    call.require(may_equal(call.shape(i), call.shape()), "input {} has shape {}, but A has {}", i, call.shape(i),
                 call.shape());
  return types;
}

// The derivative is symmetric in its directions, and the cotangent acts as one more direction.
Var cofactor_gradient(const Backward& call, std::size_t input) {
  Vars inputs = call.from(0);
  (input == 0 ? inputs.emplace_back() : inputs[input]) = call.cotangent();
  return call.op(inputs);
}

}  // namespace

OpList cofactor_operators() {
  return {{.name = "Cofactor",
           .doc =
               "The matrix of cofactors, which is the gradient of Det, differentiated along each of the directions. A "
               "may be singular.",
           .signature = "A, directions…",
           .inputs = {1, Arity::kAny},
           .types = kFloats,
           .infer = infer_cofactor,
           .execution = {.bind = bind_cofactor, .emit = emit_cofactor},
           .derivative = {.saves_inputs = InputSet::all(), .vjp = each_input(cofactor_gradient)},
           .batch = batch_as_leading_axis,
           .structure = {.axes = [](const Call& call, const Types& outputs) {
             return label_leading(call, outputs, call.rank() - 2, call.size());
           }}}};
}

}  // namespace spool::detail
