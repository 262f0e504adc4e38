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

inline Var diagonal_of(const Var& a) { return sum(where(diagonal_mask(a), a, 0), -1); }
inline Var on_diagonal(const Var& values, const Var& like) {
  return where(diagonal_mask(like), unsqueeze(values, {-1}), 0);
}

/// Element (i, j) is values[j] - values[i].
inline Var gaps_between(const Var& values) { return unsqueeze(values, {-2}) - unsqueeze(values, {-1}); }

/// For matrices like `a`, which are not wide: the share of a singular value or of a column's norm that rounding
/// explains.
Var rank_tolerance(const Var& a);

/// An eigensystem whose derivatives are right where eigenvalues repeat: see repeated_eigenvalues.cpp.
struct Spectrum {
  Var values;
  /// The vectors, held still within the space of a repeated eigenvalue.
  Var basis;
  /// Their rotation within such a space, which is zero but has no finite derivative. Multiply it only by constants.
  Var turn;
};
/// `values` and `vectors` are constants, and the eigensystem of the symmetric part of `a`.
Spectrum spectrum_through_blocks(const Var& a, const Var& values, const Var& vectors);

/// Whether any of the `chosen` values was read, and its column of the vectors too. The other two are as in
/// Derivative::vet.
Var is_read_with_its_vector(const Var& chosen, const Var& values_read, const Var& vectors_read);

/// Eigh's Derivative::unfold and Derivative::vet.
std::optional<Vars> unfold_eigh(const Call& call);
Verdict vet_eigh(const Backward& call, std::span<const Var> read);

}  // namespace spool::detail
