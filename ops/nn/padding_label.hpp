#pragma once

#include <cstdint>

namespace spool::detail {

/// The label that cross_entropy() leaves out, with which PyTorch and Hugging Face pad.
inline constexpr std::int64_t kPaddingLabel = -100;

}  // namespace spool::detail
