// The Jacobian of a discretised boundary-value problem in 10,000 variables. It is tridiagonal, which spool detects,
// so it takes three sweeps where a dense one takes 10,000.
#include <cmath>
#include <spool/spool.hpp>

#include "expect.hpp"

using namespace spool;

namespace {

constexpr std::int64_t kVariables = 10'000;

/// u'' - u³, with u = 0 beyond both ends.
Var residual(const Var& u) {
  const Var padded = pad(u, {1}, {1});
  return padded[Range(0, -2)] - 2 * u + padded[Range(2)] - cube(u);
}

/// The entries that are off the three diagonals, or differ from the derivative worked out by hand.
int wrong_entries(const Csr& matrix, const std::vector<double>& u) {
  const std::vector<double> values = matrix.values.to_vector();
  int wrong = 0;
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    for (std::int64_t entry = matrix.row_starts[row]; entry < matrix.row_starts[row + 1]; ++entry) {
      const std::int64_t distance = std::abs(matrix.column_indices[entry] - row);
      const double expected = distance == 0 ? -2 - 3 * u[row] * u[row] : 1;
      const bool right = distance <= 1 && std::abs(values[entry] - expected) < 1e-12;
      if (!right) ++wrong;
    }
  }
  return wrong;
}

}  // namespace

int main() {
  const Var u = random_uniform(1, {kVariables}, float64);
  const SparseJacobian jacobian_at(residual, u);
  const Csr matrix = jacobian_at(u);

  expect(jacobian_at.sweeps() == 3, "it takes three sweeps");
  expect(matrix.row_starts.back() == 3 * kVariables - 2, "it has 29,998 entries");
  expect(wrong_entries(matrix, u.to_vector()) == 0, "each has the right place and value");
}
