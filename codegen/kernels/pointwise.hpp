// Pointwise operators as C expressions, and runs of them as loops.
#pragma once

#include "kernels/procedure.hpp"
#include "schedule/fusion.hpp"

namespace spool::detail::c99 {

bool has_formula(std::string_view op);

/// The expression for an operator on variables, elements or literals of one type.
std::string formula(std::string_view op, DType dtype, const Strings& operands);

struct FusedLoop {
  Step step;
  Procedure procedure;
};

/// One loop for a group that has no reductions.
FusedLoop fuse_loop(const Schedule& schedule, const Group& group);

}  // namespace spool::detail::c99
