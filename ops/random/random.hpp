#pragma once

#include <spool/dtype.hpp>

namespace spool::detail {

/// Writes `count` of the uniform numbers that Random gives for a key, from position `first` on.
void draw_uniform(DType dtype, std::uint64_t key, std::int64_t first, std::int64_t count, void* out);

}  // namespace spool::detail
