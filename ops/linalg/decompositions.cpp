#include "linalg/decompositions.hpp"

#include <Eigen/Cholesky>
#include <Eigen/LU>

namespace spool::detail {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using SmallMatrix =
    Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor, kMaxSizeOnStack, kMaxSizeOnStack>;
using ConstMap = Eigen::Map<const Matrix>;

template <class Use>
auto with_lu(const double* a, std::int64_t n, Use use) {
  if (n <= kMaxSizeOnStack) return use(Eigen::PartialPivLU<SmallMatrix>(ConstMap(a, n, n)));
  return use(Eigen::PartialPivLU<Matrix>(ConstMap(a, n, n)));
}

template <unsigned Triangle>
void substitute(const double* a, std::int64_t n, double* b, std::int64_t columns) {
  // In bands, which keep Eigen's working space small enough for the stack.
  constexpr std::int64_t kBand = 256;
  Eigen::Map<Matrix> right(b, n, columns);
  for (std::int64_t first = 0; first < columns; first += kBand) {
    ConstMap(a, n, n).triangularView<Triangle>().solveInPlace(
        right.middleCols(first, std::min(kBand, columns - first)));
  }
}

bool has_zero_on_diagonal(const double* a, std::int64_t n) { return (ConstMap(a, n, n).diagonal().array() == 0).any(); }

}  // namespace

Determinant determinant(const double* a, std::int64_t n) {
  if (n == 0) return {1, 0};
  return with_lu(a, n, [n](const auto& lu) {
    const double* factors = lu.matrixLU().data();
    double value = lu.determinant();
    if (!std::isnormal(value)) {
      value = static_cast<double>(lu.permutationP().determinant()) *
              product_in_range(n, [&](std::int64_t i) { return factors[i * n + i]; });
    }
    return Determinant{value, lu.matrixLU().diagonal().array().abs().log().sum()};
  });
}

bool solve_in_place(const double* a, std::int64_t n, double* b, std::int64_t columns) {
  return with_lu(a, n, [&](const auto& lu) {
    const double* factors = lu.matrixLU().data();
    if (has_zero_on_diagonal(factors, n)) return false;
    // Row i belongs at order[i]. Following each cycle by swaps needs no second matrix.
    auto order = lu.permutationP().indices();
    for (std::int64_t i = 0; i < n; ++i) {
      while (order[i] != i) {
        std::swap_ranges(b + i * columns, b + (i + 1) * columns, b + order[i] * columns);
        std::swap(order[i], order[order[i]]);
      }
    }
    substitute<Eigen::UnitLower>(factors, n, b, columns);
    substitute<Eigen::Upper>(factors, n, b, columns);
    return true;
  });
}

bool solve_triangular_in_place(const double* a, std::int64_t n, bool lower, double* b, std::int64_t columns) {
  if (has_zero_on_diagonal(a, n)) return false;
  (lower ? substitute<Eigen::Lower> : substitute<Eigen::Upper>)(a, n, b, columns);
  return true;
}

bool cholesky_in_place(double* a, std::int64_t n) {
  Eigen::Map<Matrix> matrix(a, n, n);
  const bool definite = Eigen::LLT<Eigen::Ref<Matrix>>(matrix).info() == Eigen::Success;
  matrix.triangularView<Eigen::StrictlyUpper>().setZero();
  return definite;
}

}  // namespace spool::detail
