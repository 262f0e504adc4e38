#pragma once

#include "op/call.hpp"

namespace spool::detail {

inline constexpr const char* kIndexOutOfRange = "index {} is out of range for an axis of size {}";

/// The lowest index that a gather or a scatter accepts.
inline Dim lowest_index(const Call& call) {
  return call.attrs.find("from_end") && !call.flag("from_end") ? 0 : -call.shape(0)[call.axis()];
}

}  // namespace spool::detail
