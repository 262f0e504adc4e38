#include "fit_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <spool/names.hpp>
#include <spool/ops.hpp>

#include "command.hpp"

namespace spool::cli {
namespace {

std::string json(double number) {
  if (std::isfinite(number)) return fmt::format("{}", number);
  return std::isnan(number) ? "\"NaN\"" : number > 0 ? "\"Infinity\"" : "\"-Infinity\"";
}

std::string json(const std::string& text) { return json_quoted(text); }

template <class T>
std::string json(const std::vector<T>& items) {
  std::string list;
  for (const T& item : items) list += (list.empty() ? "" : ", ") + json(item);
  return "[" + list + "]";
}

std::string_view explain(StopReason reason) {
  switch (reason) {
    case StopReason::tolerance: return "no step can remove more of the residuals than the tolerance";
    case StopReason::stalled: return "no step improves the fit by more than rounding or noise";
    case StopReason::max_iterations: return "it reached --max-iterations";
    case StopReason::cancelled: return "it was interrupted";
    case StopReason::non_finite:
      return "every better step leads to a NaN, an infinity or an error. Try --bounds or --start";
    case StopReason::no_progress:
      return "no step improves the fit, though the gradient is not zero. Look for a kink or a jump in the model";
  }
  return "";
}

}  // namespace

std::string explain(const Minimum& minimum) {
  const std::string reason(explain(minimum.stop));
  return minimum.cause.empty() ? reason : fmt::format("{}. A trial failed with: {}", reason, minimum.cause);
}

std::string results_json(const Fit& fit, const FitData& data, const Vars& free, double level) {
  const auto flat = [&] {
    Vars parts;
    for (const Var& parameter : free) parts.push_back(cast(reshape(parameter, {-1}), float64));
    return concat(parts);
  };
  const Band intervals = fit.band(flat, level);
  std::string parameters, covariance;
  for (std::int64_t j = 0; j < std::ssize(fit.names); ++j) {
    const bool pinned = std::find(fit.at_bound.begin(), fit.at_bound.end(), fit.names[j]) != fit.at_bound.end();
    const std::vector<double> interval =
        pinned ? std::vector(2, std::nan("")) : std::vector{intervals.lower.at({j}), intervals.upper.at({j})};
    const char* lead = j == 0 ? "\n    " : ",\n    ";
    parameters += fmt::format(R"({}{}: {{"value": {}, "standard_error": {}, "interval": {}}})", lead,
                              json(fit.names[j]), json(fit.values[j]), json(fit.standard_errors[j]), json(interval));
    covariance += lead + json(fit.covariance.sliced(0, j, j + 1).to_vector());
  }
  return fmt::format(R"({{
  "converged": {}, "stop": "{}", "message": {},
  "iterations": {}, "evaluations": {}, "rows": {}, "skipped": {},
  "sum_of_squares": {}, "degrees_of_freedom": {}, "level": {},
  "parameters": {{{}
  }},
  "unidentifiable": {}, "at_bound": {},
  "covariance": [{}
  ]
}}
)",
                     fit.converged(), to_string(fit.stop), json(explain(fit)), fit.iterations, fit.evaluations,
                     data.rows_used(), data.rows_skipped(), json(fit.loss), fit.degrees_of_freedom, level, parameters,
                     json(fit.unidentifiable), json(fit.at_bound), covariance);
}

void report_warnings(const Fit& fit, const FitData& data) {
  if (data.rows_skipped() > 0) report(fmt::format("rows skipped for a missing cell: {}", data.rows_skipped()));
  if (!fit.unidentifiable.empty()) report("the data do not determine " + json(fit.unidentifiable));
  if (!fit.at_bound.empty()) report("at a bound, and so with no standard error: " + json(fit.at_bound));
}

}  // namespace spool::cli
