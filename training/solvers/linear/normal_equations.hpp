// Factorisations of JᵀJ + diag(d), for the Jacobians of one layout.
#pragma once

#include <spool/solvers.hpp>

#include "solvers/jacobian.hpp"

namespace spool::detail {

class NormalEquations {
 public:
  NormalEquations() = default;
  NormalEquations(const NormalEquations&) = delete;
  NormalEquations& operator=(const NormalEquations&) = delete;
  virtual ~NormalEquations() = default;

  /// False unless the matrix is positive definite.
  virtual bool factorize(const Jacobian& jacobian, const Vector& diagonal) = 0;
  /// Multiplies `b` by the matrix's inverse.
  virtual void solve(Vector& b) = 0;
  virtual double log_determinant() const = 0;
};

/// The groups of rows that go into the matrix, in ascending order.
using GroupList = std::vector<std::int32_t>;

/// Spool's own factorisation, by dense panels. Null if the factor is too thin to gain from those.
std::unique_ptr<NormalEquations> make_supernodal_equations(const JacobianLayout& layout, const GroupList& groups);

/// Assembles the matrix entry by entry, for the solver that `cholesky` makes, or else for Eigen's.
std::unique_ptr<NormalEquations> make_assembled_equations(const JacobianLayout& layout, const GroupList& groups,
                                                          const CholeskyFactory& cholesky);

}  // namespace spool::detail
