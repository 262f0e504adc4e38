// Names that an import gives to parameters, and that training acts on.
#pragma once

#include <string_view>

namespace spool::detail {

/// Starts the name of each random key that spool adds to an imported model.
inline constexpr std::string_view kOwnKeyPrefix = "spool.key.";

/// Follows the name of a weight that the model holds transposed. It stays that way, because a product with few rows is
/// faster in that layout. A name survives every file format and trace, as a mark on the graph would not.
inline constexpr std::string_view kTransposedSuffix = ".transposed";

/// The name that the user's own program has for a parameter.
inline std::string_view own_name(std::string_view name) {
  return name.substr(0, name.size() - (name.ends_with(kTransposedSuffix) ? kTransposedSuffix.size() : 0));
}

}  // namespace spool::detail
