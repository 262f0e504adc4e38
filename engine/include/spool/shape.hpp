// Shapes, and lists of axes.
#pragma once

#include <cstdint>
#include <spool/detail/small_vector.hpp>
#include <string>

SPOOL_API_BEGIN
namespace spool {

/// A size for each axis, outermost first. Reads like a std::vector<std::int64_t>.
using Shape = detail::SmallVector<std::int64_t, 6>;

/// A list of axes. A negative axis counts from the end.
using Axes = Shape;

/// For example "[4, 3]".
std::string to_string(const Shape& shape);

}  // namespace spool
SPOOL_API_END
