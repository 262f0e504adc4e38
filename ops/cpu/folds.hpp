// The running totals of reductions. They are wider than float32 and int32, so long sums stay accurate.
#pragma once

#include <spool/dtype.hpp>

#include "cpu/kernel_table.hpp"

namespace spool::detail {

inline constexpr std::int64_t kTotalBytes = 8;

constexpr DType total_type(DType dtype) { return is_float(dtype) ? float64 : int64; }

FoldLoop fold_loop(Fold fold, DType dtype);

/// Sets totals to the fold's identity.
void clear_totals(Fold fold, DType dtype, void* totals, std::int64_t count);

/// Converts finished totals to `dtype`.
void narrow_totals(DType dtype, const void* totals, void* output, std::int64_t count);

}  // namespace spool::detail
