// What the files of Qr and Svd share.
#pragma once

#include <cmath>

#include "op/op_def.hpp"

namespace spool::detail {

/// Rounding can move a singular value by about this many epsilons, times |u|ᵀ·|A|·|v|. Values are made equal, or zero,
/// if they are as near as that, because their derivatives would divide by the noise.
inline double singular_value_noise(std::int64_t columns) { return 8 * std::sqrt(static_cast<double>(columns)); }

void emit_qr(const Emission& call);
void emit_svd(const Emission& call);

/// Svd's Derivative::unfold and Derivative::vet.
std::optional<Vars> unfold_svd(const Call& call);
Verdict vet_svd(const Backward& call, std::span<const Var> read);

}  // namespace spool::detail
