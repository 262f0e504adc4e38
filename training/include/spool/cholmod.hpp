// SuiteSparse's CHOLMOD as the sparse Cholesky solver of least_squares().
//
// The library itself never uses CHOLMOD, parts of which are under the GPL. A program that includes this header adds
// CHOLMOD's folder to its include path, and links it.
#pragma once

#include <cholmod.h>

#include <algorithm>
#include <cmath>
#include <new>
#include <spool/solvers.hpp>

namespace spool {

/// Pass `Cholmod::make` as FitOptions::cholesky. It throws std::bad_alloc if CHOLMOD runs out of memory or of indices.
class Cholmod final : public CholeskySolver {
 public:
  /// A CholeskyFactory.
  static std::unique_ptr<CholeskySolver> make(std::span<const int> starts, std::span<const int> rows) {
    return std::make_unique<Cholmod>(starts, rows);
  }

  /// It refers to the pattern.
  Cholmod(std::span<const int> starts, std::span<const int> rows) {
    cholmod_start(&common_);
    common_.print = 0;
    // Only L·Lᵀ notices an indefinite matrix.
    common_.final_ll = 1;
    matrix_.nrow = matrix_.ncol = starts.size() - 1;
    matrix_.nzmax = rows.size();
    matrix_.p = const_cast<int*>(starts.data());
    matrix_.i = const_cast<int*>(rows.data());
    matrix_.stype = -1;
    matrix_.itype = CHOLMOD_INT;
    matrix_.xtype = CHOLMOD_REAL;
    matrix_.dtype = CHOLMOD_DOUBLE;
    matrix_.sorted = matrix_.packed = 1;
  }

  ~Cholmod() override {
    cholmod_free_factor(&factor_, &common_);
    cholmod_finish(&common_);
  }

  bool factorize(std::span<const double> values) override {
    matrix_.x = const_cast<double*>(values.data());
    if (!factor_) factor_ = cholmod_analyze(&matrix_, &common_);
    if (factor_) cholmod_factorize(&matrix_, factor_, &common_);
    check_status();
    return factor_->minor == factor_->n;
  }

  void solve(std::span<double> b) override {
    cholmod_dense right{b.size(), 1, b.size(), b.size(), b.data(), nullptr, CHOLMOD_REAL, CHOLMOD_DOUBLE};
    cholmod_dense* solution = cholmod_solve(CHOLMOD_A, factor_, &right, &common_);
    if (solution) std::copy_n(static_cast<const double*>(solution->x), b.size(), b.begin());
    cholmod_free_dense(&solution, &common_);
    check_status();
  }

  double log_determinant() const override {
    const auto* const values = static_cast<const double*>(factor_->x);
    const auto at = [](const void* list, std::size_t i) { return static_cast<const int*>(list)[i]; };
    double total = 0;
    for (std::size_t j = 0; !factor_->is_super && j < factor_->n; ++j) total += std::log(values[at(factor_->p, j)]);
    for (std::size_t s = 0; factor_->is_super && s < factor_->nsuper; ++s) {
      const int height = at(factor_->pi, s + 1) - at(factor_->pi, s);
      for (int j = 0; j < at(factor_->super, s + 1) - at(factor_->super, s); ++j)
        total += std::log(values[at(factor_->px, s) + j * (height + 1)]);
    }
    return 2 * total;
  }

 private:
  void check_status() const {
    if (common_.status == CHOLMOD_OUT_OF_MEMORY || common_.status == CHOLMOD_TOO_LARGE) throw std::bad_alloc();
    if (common_.status < CHOLMOD_OK) throw Error("CHOLMOD failed with status " + std::to_string(common_.status));
  }

  cholmod_common common_{};
  cholmod_sparse matrix_{};
  cholmod_factor* factor_ = nullptr;
};

}  // namespace spool
