#pragma once

#include "op/registry.hpp"

namespace spool::detail {

/// Every operator: those of ops/, this layer's control flow, and the user's.
Registry& catalogue();

}  // namespace spool::detail
