// What spool fit says of its result.
#pragma once

#include <spool/solvers.hpp>

#include "fit_data.hpp"

namespace spool::cli {

std::string explain(const Minimum& minimum);

/// The uncertainties of some of a fit's elements.
struct FitErrors {
  /// `free` are the parameters that were fitted, and `positions` ascend.
  FitErrors(const Fit& fit, const Vars& free, std::vector<std::int64_t> positions, double level);

  std::vector<std::int64_t> positions;
  double level;
  /// These follow `positions`.
  std::vector<double> standard_errors;
  Band intervals;
  Tensor covariance;
  /// In a large fit, only those among `positions` are known.
  std::vector<std::string> unidentifiable;
};

std::string results_json(const Fit& fit, const FitErrors& errors, const FitData& data);

/// Notices of skipped rows, and of parameters that have no standard error.
void report_warnings(const Fit& fit, const FitErrors& errors, const FitData& data);

}  // namespace spool::cli
