#include "fit_report.hpp"

#include <fmt/format.h>

#include <cmath>
#include <set>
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

std::string_view meaning_of(StopReason reason) {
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
  const std::string reason(meaning_of(minimum.stop));
  return minimum.cause.empty() ? reason : fmt::format("{}. A trial failed with: {}", reason, minimum.cause);
}

FitErrors::FitErrors(const Fit& fit, const Vars& free, std::vector<std::int64_t> chosen, double level)
    : positions(std::move(chosen)), level(level), unidentifiable(fit.unidentifiable) {
  if (positions.empty()) return;
  const auto elements = [&] {
    Vars parts;
    for (const Var& parameter : free) parts.push_back(cast(reshape(parameter, {-1}), float64));
    return gather(concat(parts), tensor(positions));
  };
  standard_errors = fit.standard_errors_of(positions);
  intervals = fit.band(elements, level);
  covariance = fit.covariance_of(positions);
  for (std::size_t k = 0; k < positions.size() && std::ssize(fit.values) > Fit::kMaxSmall; ++k) {
    if (std::isinf(standard_errors[k])) unidentifiable.push_back(fit.names[positions[k]]);
  }
}

std::string results_json(const Fit& fit, const FitErrors& errors, const FitData& data) {
  const std::set<std::string> pinned(fit.at_bound.begin(), fit.at_bound.end());
  const auto lead = [](std::int64_t index) { return index == 0 ? "\n    " : ",\n    "; };
  std::string parameters, covariance;
  for (std::int64_t j = 0, k = 0; j < std::ssize(fit.names); ++j) {
    std::string uncertainty;
    if (k < std::ssize(errors.positions) && errors.positions[k] == j) {
      const std::vector<double> interval =
          pinned.contains(fit.names[j]) ? std::vector(2, std::nan(""))
                                        : std::vector{errors.intervals.lower.at({k}), errors.intervals.upper.at({k})};
      uncertainty =
          fmt::format(R"(, "standard_error": {}, "interval": {})", json(errors.standard_errors[k]), json(interval));
      covariance += lead(k) + json(errors.covariance.sliced(0, k, k + 1).to_vector());
      ++k;
    }
    parameters +=
        fmt::format(R"({}{}: {{"value": {}{}}})", lead(j), json(fit.names[j]), json(fit.values[j]), uncertainty);
  }
  return fmt::format(R"({{
  "converged": {}, "stop": "{}", "message": {},
  "iterations": {}, "evaluations": {}, "rows": {}, "skipped": {},
  "loss": {}, "sum_of_squares": {}, "degrees_of_freedom": {}, "level": {},
  "parameters": {{{}
  }},
  "unidentifiable": {}, "at_bound": {},
  "covariance": [{}
  ]
}}
)",
                     fit.converged(), to_string(fit.stop), json(explain(fit)), fit.iterations, fit.evaluations,
                     data.rows_used(), data.rows_skipped(), json(fit.loss), json(sum(square(fit.residuals)).item()),
                     fit.degrees_of_freedom, errors.level, parameters, json(errors.unidentifiable), json(fit.at_bound),
                     covariance);
}

void report_warnings(const Fit& fit, const FitErrors& errors, const FitData& data) {
  if (data.rows_skipped() > 0) report(fmt::format("rows skipped for a missing cell: {}", data.rows_skipped()));
  if (!errors.unidentifiable.empty()) report("the data do not determine " + json(errors.unidentifiable));
  if (!fit.at_bound.empty()) report("at a bound, and so with no standard error: " + json(fit.at_bound));
}

}  // namespace spool::cli
