#pragma once

#include "files/system.hpp"

namespace spool::detail {

inline int descriptor_of(const OpenFile& file) { return static_cast<int>(file.handle()); }

}  // namespace spool::detail
