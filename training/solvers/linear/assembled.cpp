// JᵀJ in compressed columns, for a general sparse Cholesky solver.
#include "linalg/sparse_factors.hpp"
#include "solvers/linear/ordering.hpp"

namespace spool::detail {
namespace {

class EigenCholesky final : public CholeskySolver {
 public:
  EigenCholesky(std::span<const int> starts, std::span<const int> rows) : solver_({starts, rows}) {}

  bool factorize(std::span<const double> values) override { return solver_.factorize(values); }
  void solve(std::span<double> b) override { solver_.solve(b.data()); }
  double log_determinant() const override {
    double total = 0;
    for (const double pivot : solver_.factors().diagonal) total += std::log(pivot);
    return total;
  }

 private:
  SparseCholesky solver_;
};

class AssembledEquations final : public NormalEquations {
 public:
  AssembledEquations(const JacobianLayout& layout, const GroupList& groups, const CholeskyFactory& cholesky)
      : column_(layout.columns) {
    const Lists<std::int32_t> neighbours = block_neighbours(layout, groups);
    for (std::size_t block = 0; block < layout.blocks(); ++block) {
      std::vector<std::int32_t> others(neighbours[block].begin(), neighbours[block].end());
      others.push_back(static_cast<std::int32_t>(block));
      std::ranges::sort(others);
      for (int j = layout.block_starts[block]; j < layout.block_starts[block + 1]; ++j) {
        for (const std::int32_t other : others) {
          for (int i = std::max(j, layout.block_starts[other]); i < layout.block_starts[other + 1]; ++i)
            rows_.push_back(i);
        }
        if (rows_.size() > std::numeric_limits<int>::max()) throw std::bad_alloc();
        starts_.push_back(static_cast<int>(rows_.size()));
      }
    }
    values_.resize(rows_.size());
    uses_ = distribute<Use>(layout.columns, [&](const auto& add) {
      for (const std::int32_t group : groups) {
        std::int32_t index = 0;
        for (const std::int32_t column : layout.columns_of[group]) add(column, Use{group, index++});
      }
    });
    solver_ = cholesky ? cholesky(starts_, rows_) : std::make_unique<EigenCholesky>(starts_, rows_);
    if (!solver_) throw Error("least_squares: FitOptions::cholesky made no solver");
  }

  bool factorize(const Jacobian& jacobian, const Vector& diagonal) override {
    const JacobianLayout& layout = jacobian.layout();
    for (std::size_t j = 0; j < layout.columns; ++j) {
      column_[j] = diagonal[j];
      for (const Use& use : uses_[j]) {
        const std::span<const std::int32_t> columns = layout.columns_of[use.group];
        const double* row = jacobian.values() + layout.groups[use.group].offset;
        for (std::int32_t i = layout.groups[use.group].rows; i > 0; --i, row += columns.size()) {
          for (std::size_t k = use.index; k < columns.size(); ++k) column_[columns[k]] += row[use.index] * row[k];
        }
      }
      for (int entry = starts_[j]; entry < starts_[j + 1]; ++entry)
        values_[entry] = std::exchange(column_[rows_[entry]], 0);
    }
    return all_finite(values_) && solver_->factorize(values_);
  }

  void solve(Vector& b) override { solver_->solve(b); }
  double log_determinant() const override { return solver_->log_determinant(); }

 private:
  /// A group that has a column, and which of its own that is.
  struct Use {
    std::int32_t group;
    std::int32_t index;
  };

  /// The lower triangle.
  std::vector<int> starts_ = {0};
  std::vector<int> rows_;
  Vector values_;
  Lists<Use> uses_;
  /// Zeros, in which one column is summed.
  Vector column_;
  std::unique_ptr<CholeskySolver> solver_;
};

}  // namespace

std::unique_ptr<NormalEquations> make_assembled_equations(const JacobianLayout& layout, const GroupList& groups,
                                                          const CholeskyFactory& cholesky) {
  return std::make_unique<AssembledEquations>(layout, groups, cholesky);
}

}  // namespace spool::detail
