#include "active_set.hpp"

#include <algorithm>
#include <cmath>
#include <spool/ops.hpp>
#include <spool/sparse_linalg.hpp>

namespace spool::detail::nlp {
namespace {

constexpr int kMaxGuesses = 10, kMaxNewtonSteps = 8, kScalingRounds = 6;
// Newton's method has converged once its step is this share of the point. The next error is about the square of that.
constexpr double kConvergedStep = 1e-8;
// A slack or a multiplier that is this share of the terms that it comes from counts as zero.
constexpr double kNegligible = 1e-10;
// A scaled matrix whose inverse is larger than this is singular but for rounding.
constexpr double kMaxInverseNorm = 1e13;

template <class Visit>
void for_each_entry(const Csr& pattern, const Numbers& values, const Visit& visit) {
  for (std::int64_t row = 0; row < pattern.rows; ++row) {
    for (std::int64_t entry = pattern.row_starts[row]; entry < pattern.row_starts[row + 1]; ++entry)
      visit(row, pattern.column_indices[entry], values[entry]);
  }
}

// Two steps of inverse iteration find the norm of a nearly singular matrix's inverse.
bool is_singular(const Csr& matrix) {
  Var direction = random_normal(1, {matrix.rows}, float64);
  try {
    for (int step = 0; step < 2; ++step) direction = sparse_solve(matrix, direction / norm(direction));
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error&) {
    return true;
  }
  return !(norm(direction).item() < kMaxInverseNorm);
}

}  // namespace

ActiveSet::ActiveSet(Problem& problem, const Limits& limits, Point point)
    : problem_(problem),
      limits_(limits),
      unknowns_(problem.unknowns()),
      size_(unknowns_ + problem.constraints()),
      point_(std::move(point)),
      sides_(size_) {
  evaluate();
  guess_sides();
  for (int guess = 0; guess < kMaxGuesses; ++guess) {
    converge();
    if (!correct_sides()) return;
  }
  throw Degenerate("it is not clear which of its bounds and constraints are active. A smaller tolerance may help");
}

void ActiveSet::evaluate() {
  const double* x = point_.x.data();
  const auto values = problem_.values(x);
  const auto slopes = problem_.slopes(x);
  const auto hessian = problem_.hessian(x, 1, point_.multipliers.data());
  if (!values || !slopes || !hessian) throw Degenerate("on its active set, " + problem_.failure());
  constraints_.assign(values->constraints.begin(), values->constraints.end());
  cost_gradient_.assign(slopes->gradient.begin(), slopes->gradient.end());
  jacobian_.assign(slopes->jacobian.begin(), slopes->jacobian.end());
  hessian_.assign(hessian->begin(), hessian->end());
  gradient_ = problem_.lagrangian_gradient(*slopes, point_.multipliers);
  steepness_.assign(unknowns_, 1);
  steepness_.resize(size_, 0);
  for_each_entry(problem_.jacobian_pattern(), jacobian_, [&](std::int64_t row, std::int64_t, double slope) {
    steepness_[unknowns_ + row] = std::max(steepness_[unknowns_ + row], std::abs(slope));
  });
}

// A slack times its multiplier is about the last barrier parameter, so the smaller of the two is taken for zero.
void ActiveSet::guess_sides() {
  for (std::int64_t i = 0; i < size_; ++i) {
    const int side = multiplier(i) > 0 ? 1 : -1;
    const double slack = side * (bound(i, side) - value(i));
    if (slack < std::abs(multiplier(i)) * steepness_[i] * steepness_[i]) sides_[i] = side;
    if (limits_.lower[i] == limits_.upper[i]) sides_[i] = -1;
  }
}

void ActiveSet::assemble() {
  kept_.clear();
  std::vector<std::int64_t> places(size_, -1), rows, columns;
  for (std::int64_t i = 0; i < size_; ++i) {
    if (is_active(i) == (i < unknowns_)) continue;
    places[i] = std::ssize(kept_);
    kept_.push_back(i);
  }
  Numbers entries;
  const auto add = [&](std::int64_t i, std::int64_t j, double entry) {
    if (places[i] < 0 || places[j] < 0) return;
    rows.insert(rows.end(), {places[i], places[j]});
    columns.insert(columns.end(), {places[j], places[i]});
    entries.insert(entries.end(), 2, i == j ? entry / 2 : entry);
  };
  for_each_entry(problem_.hessian_pattern(), hessian_, add);
  for_each_entry(problem_.jacobian_pattern(), jacobian_,
                 [&](std::int64_t row, std::int64_t column, double slope) { add(unknowns_ + row, column, slope); });

  // Ruiz's scaling brings the largest entry of each row near 1, so that the test for singularity ignores units.
  scales_.assign(kept_.size(), 1);
  for (int round = 0; round < kScalingRounds; ++round) {
    Numbers factors(kept_.size());
    for (std::size_t k = 0; k < entries.size(); ++k)
      factors[rows[k]] = std::max(factors[rows[k]], std::abs(entries[k]));
    for (double& factor : factors) factor = factor > 0 ? 1 / std::sqrt(factor) : 1;
    for (std::size_t k = 0; k < entries.size(); ++k) entries[k] *= factors[rows[k]] * factors[columns[k]];
    std::ranges::transform(scales_, factors, scales_.begin(), std::multiplies());
  }
  matrix_ = sparse_matrix(std::ssize(kept_), std::ssize(kept_), rows, columns, tensor(entries));
  if (!kept_.empty() && is_singular(matrix_)) {
    throw Degenerate(
        "its optimality conditions are singular. Either the gradients of the active bounds and constraints are "
        "linearly "
        "dependent, or the cost is flat in a direction that they leave free");
  }
}

Var ActiveSet::correction(const Var& residuals) const {
  if (kept_.empty()) return zeros({size_}, float64);
  const Var kept = tensor(kept_), scales = tensor(scales_);
  return scatter_add(zeros({size_}, float64), kept, scales * sparse_solve(matrix_, scales * gather(residuals, kept)));
}

void ActiveSet::converge() {
  for (std::int64_t i = 0; i < size_; ++i) {
    if (i < unknowns_ && is_active(i)) point_.x[i] = bound(i, sides_[i]);
    if (i >= unknowns_ && !is_active(i)) point_.multipliers[i - unknowns_] = 0;
  }
  bool has_converged = false;
  for (int step = 0; step <= kMaxNewtonSteps; ++step) {
    evaluate();
    assemble();
    for (std::int64_t j = 0; j < unknowns_; ++j) point_.bound_multipliers[j] = is_active(j) ? -gradient_[j] : 0;
    if (has_converged) return;

    Numbers residuals = gradient_;
    for (std::int64_t i = unknowns_; i < size_; ++i)
      residuals.push_back(is_active(i) ? value(i) - bound(i, sides_[i]) : 0);
    const Numbers change = correction(tensor(residuals)).to_vector();
    double length = 0, largest = 1;
    for (std::size_t k = 0; k < kept_.size(); ++k) {
      const std::int64_t i = kept_[k];
      double& own = i < unknowns_ ? point_.x[i] : point_.multipliers[i - unknowns_];
      own -= change[i];
      // Near a flat minimum the scales grow, so the unknowns are judged as they are.
      const double unit = i < unknowns_ ? 1 : scales_[k];
      length = std::max(length, std::abs(change[i]) / unit);
      largest = std::max(largest, std::abs(own) / unit);
    }
    has_converged = length <= kConvergedStep * largest;
  }
  throw Degenerate("Newton's method does not converge there, as when the cost's second derivative vanishes");
}

bool ActiveSet::correct_sides() {
  // For each unknown, the size of the terms in its element of the Lagrangian's gradient.
  Numbers terms(unknowns_);
  std::ranges::transform(cost_gradient_, terms.begin(), [](double slope) { return std::abs(slope); });
  for_each_entry(problem_.hessian_pattern(), hessian_, [&](std::int64_t row, std::int64_t column, double entry) {
    terms[row] += std::abs(entry) * (1 + std::abs(point_.x[column]));
    terms[column] += std::abs(entry) * (1 + std::abs(point_.x[row]));
  });
  for_each_entry(problem_.jacobian_pattern(), jacobian_, [&](std::int64_t row, std::int64_t column, double slope) {
    terms[column] += std::abs(slope * point_.multipliers[row]);
  });
  std::vector<bool> pushes(size_);
  for (std::int64_t j = 0; j < unknowns_; ++j) pushes[j] = std::abs(multiplier(j)) > kNegligible * terms[j];
  for_each_entry(problem_.jacobian_pattern(), jacobian_, [&](std::int64_t row, std::int64_t column, double slope) {
    if (std::abs(slope * point_.multipliers[row]) > kNegligible * terms[column]) pushes[unknowns_ + row] = true;
  });

  const std::vector<int> before = sides_;
  std::int64_t weak = -1;
  for (std::int64_t i = 0; i < size_; ++i) {
    if (limits_.lower[i] == limits_.upper[i]) continue;
    if (is_active(i)) {
      if (!pushes[i]) weak = i;
      if (pushes[i] && sides_[i] * multiplier(i) < 0) sides_[i] = 0;
      continue;
    }
    for (const int side : {-1, 1}) {
      const double slack = side * (bound(i, side) - value(i));
      const double margin = kNegligible * (steepness_[i] + std::abs(value(i)));
      if (std::abs(slack) <= margin) weak = i;
      if (slack < -margin) sides_[i] = side;
    }
  }
  if (sides_ != before) return true;
  if (weak < 0) return false;
  throw Degenerate(
      (weak < unknowns_ ? "unknown " + std::to_string(weak) : "constraint " + std::to_string(weak - unknowns_)) +
      " is at its bound with a multiplier of zero, so the solution may have a kink there");
}

}  // namespace spool::detail::nlp
