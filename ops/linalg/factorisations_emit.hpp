// The `emit` of each factorisation, and the faults that it shares with the CPU's kernel.
#pragma once

#include "op/op_def.hpp"

namespace spool::detail {

inline constexpr const char* kSingular = "matrix {} of the batch is singular";
inline constexpr const char* kNotPositiveDefinite = "matrix {} of the batch is not positive definite";
inline constexpr const char* kNoConvergence = "the eigenvalues of matrix {} did not converge";

void emit_det(const Emission& call);
void emit_log_det(const Emission& call);
void emit_solve(const Emission& call);
void emit_triangular_solve(const Emission& call);
void emit_cholesky(const Emission& call);
void emit_eigh(const Emission& call);
void emit_cofactor(const Emission& call);

}  // namespace spool::detail
