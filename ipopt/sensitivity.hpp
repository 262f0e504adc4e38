#pragma once

#include <spool/ipopt.hpp>

#include "application.hpp"

namespace spool::detail::nlp {

/// Ties a solution's Vars to the parameters, by the implicit function theorem, and leaves their values as they are.
/// Where that theorem does not apply, it ties them so that a derivative throws. `parameters` are as for
/// Problem::set_parameters().
void attach_derivatives(Problem& problem, const Limits& limits, const Outcome& outcome, const Vars& parameters,
                        IpoptSolution& solution);

}  // namespace spool::detail::nlp
