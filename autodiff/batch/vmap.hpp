#pragma once

#include <spool/function.hpp>

#include "op/call.hpp"

namespace spool::detail {

/// Applies `f` to a batch. The `mapped` inputs, of which there is at least one, have it as their first axis.
Vars map_over(const Function& f, std::span<const Var> inputs, std::span<const bool> mapped);

}  // namespace spool::detail
