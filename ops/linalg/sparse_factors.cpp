#include "linalg/sparse_factors.hpp"

#include <Eigen/SparseCholesky>
#include <Eigen/SparseLU>
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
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

// A dense row that is chosen as a pivot fills in every later row. So it takes part at this weight, and is chosen only
// where the others are nearly zero. Iterative refinement restores the accuracy that this costs.
constexpr double kDenseRowWeight = 0x1p-26, kMaxBackwardError = 1e-13;
constexpr int kMaxRefinements = 4;

bool is_dense_line(Eigen::Index entries, Eigen::Index order) {
  return static_cast<double>(entries) > 10 * std::sqrt(static_cast<double>(order));
}

Eigen::VectorXd row_weights(const Sparse& matrix) {
  std::vector<int> lengths(matrix.rows());
  for (const int row : std::span(matrix.innerIndexPtr(), matrix.nonZeros())) ++lengths[row];
  Eigen::VectorXd weights(matrix.rows());
  std::ranges::transform(lengths, weights.data(),
                         [&](int length) { return is_dense_line(length, matrix.rows()) ? kDenseRowWeight : 1; });
  return weights;
}

// Eigen's COLAMD sets a line aside only once it is half full. It puts the columns that this empties last.
struct ColamdWithoutDenseLines : Eigen::COLAMDOrdering<int> {
  void operator()(const Sparse& matrix, PermutationType& permutation) {
    const Eigen::VectorXd weights = row_weights(matrix);
    const int* starts = matrix.outerIndexPtr();
    Sparse rest = matrix;
    rest.prune([&](Eigen::Index row, Eigen::Index column, double) {
      return weights[row] == 1 && !is_dense_line(starts[column + 1] - starts[column], matrix.rows());
    });
    COLAMDOrdering::operator()(rest, permutation);
  }
};

class PivotedLu : Eigen::SparseLU<Sparse, ColamdWithoutDenseLines> {
 public:
  explicit PivotedLu(const Sparse& pattern) { analyzePattern(pattern); }

  bool try_factorize(const Sparse& matrix) {
    // Eigen tells its failures apart only by their messages, and leaves info() as it was after some of them.
    m_lastError.clear();
    factorize(matrix);
    if (m_lastError.find("MEMORY") != std::string::npos) throw std::bad_alloc();
    return m_lastError.empty();
  }

  void solve_in_place(double* b, std::int64_t count, bool transposed) {
    if (transposed) {
      solve_each(transpose(), rows(), b, count);
    } else {
      solve_each<SparseLU>(*this, rows(), b, count);
    }
  }
};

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

struct SparseLu::Solver {
  explicit Solver(const CompressedColumns& pattern)
      : matrix(zeros_at(pattern)),
        weights(row_weights(matrix)),
        has_dense_rows((weights.array() != 1).any()),
        lu(matrix) {}

  // Gives b - A·x or b - Aᵀ·x, and whether that is as small as rounding would leave it.
  std::pair<Eigen::VectorXd, bool> residual(const Eigen::VectorXd& b, const double* x, bool transposed) const {
    double largest = 0;
    for (const double element : std::span(x, b.size())) largest = std::max(largest, std::abs(element));
    Eigen::VectorXd left = b, scales = b.cwiseAbs();
    for (Eigen::Index column = 0; column < matrix.cols(); ++column) {
      for (Sparse::InnerIterator entry(matrix, column); entry; ++entry) {
        const Eigen::Index i = transposed ? column : entry.row(), j = transposed ? entry.row() : column;
        left[i] -= entry.value() * x[j];
        scales[i] += std::abs(entry.value()) * largest;
      }
    }
    return {left, (left.array().abs() <= kMaxBackwardError * scales.array()).all()};
  }

  void solve_with_dense_rows(double* given, bool transposed) {
    Eigen::Map<Eigen::VectorXd> x(given, matrix.rows());
    const Eigen::VectorXd b = x;
    Eigen::VectorXd step = b;
    x.setZero();
    for (int refinements = 0; refinements <= kMaxRefinements; ++refinements) {
      if (!transposed) step.array() *= weights.array();
      lu.solve_in_place(step.data(), 1, transposed);
      if (transposed) step.array() *= weights.array();
      x += step;
      bool is_accurate = false;
      std::tie(step, is_accurate) = residual(b, given, transposed);
      if ((is_accurate && refinements > 0) || !b.allFinite()) return;
    }
    if (!unweighted) is_regular = unweighted.emplace(matrix).try_factorize(matrix);
    if (!is_regular) return;
    x = b;
    unweighted->solve_in_place(given, 1, transposed);
  }

  Sparse matrix;
  Eigen::VectorXd weights;
  bool has_dense_rows;
  /// Of the weighted rows.
  PivotedLu lu;
  /// Made only if refinement fails, and usable if it found the matrix regular.
  std::optional<PivotedLu> unweighted;
  bool is_regular = false;
};

// Eigen loops for ever over a matrix that has far fewer entries than columns.
SparseLu::SparseLu(const CompressedColumns& pattern)
    : solver_(has_empty_column(pattern) ? nullptr : std::make_unique<Solver>(pattern)) {}

SparseLu::~SparseLu() = default;

bool SparseLu::factorize(std::span<const double> values) {
  if (!solver_) return false;
  std::ranges::copy(values, solver_->matrix.valuePtr());
  if (!solver_->has_dense_rows) return solver_->lu.try_factorize(solver_->matrix);
  solver_->unweighted.reset();
  solver_->is_regular = false;
  Sparse weighted = solver_->matrix;
  for (std::size_t entry = 0; entry < values.size(); ++entry)
    weighted.valuePtr()[entry] *= solver_->weights[weighted.innerIndexPtr()[entry]];
  return solver_->lu.try_factorize(weighted);
}

void SparseLu::solve(double* b, std::int64_t count, bool transposed) const {
  if (!solver_->has_dense_rows) return solver_->lu.solve_in_place(b, count, transposed);
  for (std::int64_t k = 0; k < count; ++k) solver_->solve_with_dense_rows(b + k * solver_->matrix.rows(), transposed);
}

}  // namespace spool::detail
