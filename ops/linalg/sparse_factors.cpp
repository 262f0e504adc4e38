#include "linalg/sparse_factors.hpp"

#include <Eigen/SparseCholesky>
#include <Eigen/SparseLU>
#include <algorithm>
#include <limits>
#include <vector>

namespace spool::detail {
namespace {

using Sparse = Eigen::SparseMatrix<double>;

Sparse zeros_at(const CompressedColumns& pattern) {
  Sparse matrix(pattern.order(), pattern.order());
  matrix.resizeNonZeros(std::ssize(pattern.rows));
  std::ranges::copy(pattern.starts, matrix.outerIndexPtr());
  std::ranges::copy(pattern.rows, matrix.innerIndexPtr());
  std::fill_n(matrix.valuePtr(), pattern.rows.size(), 0.0);
  return matrix;
}

template <class Factorization>
void solve_each(const Factorization& factorization, Eigen::Index order, double* b, std::int64_t count) {
  Eigen::VectorXd right(order), solution(order);
  for (double* column = b; column < b + count * order; column += order) {
    std::copy_n(column, order, right.data());
    solution = factorization.solve(right);
    std::copy_n(solution.data(), order, column);
  }
}

bool has_empty_column(const CompressedColumns& pattern) {
  return std::ranges::adjacent_find(pattern.starts) != pattern.starts.end();
}

}  // namespace

struct SparseCholesky::Solver : Eigen::SimplicialLDLT<Sparse> {
  using SimplicialLDLT::m_diag;
  using SimplicialLDLT::m_matrix;

  Sparse matrix;
};

SparseCholesky::SparseCholesky(const CompressedColumns& pattern) : solver_(std::make_unique<Solver>()) {
  solver_->matrix = zeros_at(pattern);
  solver_->analyzePattern(solver_->matrix);
  // Eigen does not notice when its running count of the entries wraps.
  const int* starts = solver_->m_matrix.outerIndexPtr();
  if (!std::is_sorted(starts, starts + pattern.starts.size())) throw std::bad_alloc();
}

SparseCholesky::~SparseCholesky() = default;

bool SparseCholesky::factorize(std::span<const double> values) {
  std::ranges::copy(values, solver_->matrix.valuePtr());
  solver_->factorize(solver_->matrix);
  return solver_->info() == Eigen::Success && (solver_->m_diag.array() > 0).all();
}

void SparseCholesky::solve(double* b, std::int64_t count) const { solve_each(*solver_, solver_->rows(), b, count); }

SparseCholesky::Factors SparseCholesky::factors() const {
  const Sparse& lower = solver_->m_matrix;
  const auto order = static_cast<std::size_t>(lower.rows()), entries = static_cast<std::size_t>(lower.nonZeros());
  return {{{lower.outerIndexPtr(), order + 1}, {lower.innerIndexPtr(), entries}},
          {lower.valuePtr(), entries},
          {solver_->m_diag.data(), order},
          {solver_->permutationP().indices().data(), order}};
}

struct SparseLu::Solver : Eigen::SparseLU<Sparse> {
  using SparseLU::m_lastError;

  Sparse matrix;
  bool always_singular = false;
};

SparseLu::SparseLu(const CompressedColumns& pattern) : solver_(std::make_unique<Solver>()) {
  // Eigen loops for ever over a matrix that has far fewer entries than columns.
  solver_->always_singular = has_empty_column(pattern);
  if (solver_->always_singular) return;
  solver_->matrix = zeros_at(pattern);
  solver_->analyzePattern(solver_->matrix);
}

SparseLu::~SparseLu() = default;

bool SparseLu::factorize(std::span<const double> values) {
  if (solver_->always_singular) return false;
  std::ranges::copy(values, solver_->matrix.valuePtr());
  // Eigen tells its failures apart only by their messages, and leaves info() as it was after some of them.
  solver_->m_lastError.clear();
  solver_->factorize(solver_->matrix);
  if (solver_->m_lastError.find("MEMORY") != std::string::npos) throw std::bad_alloc();
  return solver_->m_lastError.empty();
}

void SparseLu::solve(double* b, std::int64_t count, bool transposed) const {
  if (transposed) {
    solve_each(solver_->transpose(), solver_->rows(), b, count);
  } else {
    solve_each(*solver_, solver_->rows(), b, count);
  }
}

}  // namespace spool::detail
