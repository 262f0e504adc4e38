// The form of a pointwise operator's inner loop. Code that is compiled for one instruction set includes this, so it
// must define no function.
#pragma once

#include <cstdint>

namespace spool::detail {

inline constexpr int kMaxPointwiseInputs = 3;

/// Computes `count` elements. Input i is one element, repeated, if bit i of `repeated` is set. The output may be
/// an input of the same type. Returns false on bad data.
using Loop = bool (*)(const void* const* inputs, void* output, std::int64_t count, unsigned repeated);

}  // namespace spool::detail
