// The names in the system's headers that a symbol of an exported file could be.
#pragma once

#include <string_view>

namespace spool::detail::c99 {

enum class SystemName {
  none,
  /// The preprocessor can tell whether its header has been included, and that header may as well come later.
  macro,
  /// A second declaration of it is an error in either order.
  declared,
};

/// What the headers of C, POSIX, glibc and newlib make of a symbol such as F_OK.
SystemName system_name(std::string_view symbol);

}  // namespace spool::detail::c99
