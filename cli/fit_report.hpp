// What spool fit says of its result.
#pragma once

#include <spool/solvers.hpp>

#include "fit_data.hpp"

namespace spool::cli {

std::string explain(const Minimum& minimum);

/// The results, with intervals at `level`. `free` are the parameters that were fitted.
std::string results_json(const Fit& fit, const FitData& data, const Vars& free, double level);

/// Notices of skipped rows, and of parameters that have no standard error.
void report_warnings(const Fit& fit, const FitData& data);

}  // namespace spool::cli
