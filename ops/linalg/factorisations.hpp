// What the operators on batches of square matrices share.
#pragma once

#include "core/shapes.hpp"

namespace spool::detail {

/// Checks that input 0 is a batch of square matrices, and gives its shape without the last `dropped` axes.
Type square_matrices(const Call& call, std::int64_t dropped = 0);

inline Types infer_matrices(const Call& call) { return {square_matrices(call)}; }

inline Var symmetric_part(const Var& a) { return 0.5 * (a + matrix_transpose(a)); }

/// True on the diagonal of matrices like `a`.
inline Var diagonal_mask(const Var& a) { return positions(a, -1) == positions(a, -2); }

/// Element (i, j) is values[j] - values[i].
inline Var gaps_between(const Var& values) { return unsqueeze(values, {-2}) - unsqueeze(values, {-1}); }

/// Eigh's OpDef::for_higher_order.
void eigensystem_for_higher_order(const Call& call, Var* outputs);

}  // namespace spool::detail
