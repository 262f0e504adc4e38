// The keys of a JSON text that is too large to load.
#pragma once

#include "files/file_bytes.hpp"

namespace spool::detail {

/// `depth` counts the objects and lists around the key, so it is 1 for a key of the root.
using KeyVisitor = std::function<void(std::int64_t depth, std::string_view key)>;

/// Visits each key in order, with only one token in memory at a time. It stops silently at invalid JSON or at the limit
/// on nesting, which JsonDocument reports with their places. The words NaN and Infinity are blanked out, even in keys.
void scan_keys(ByteStream json, const KeyVisitor& visit);

}  // namespace spool::detail
