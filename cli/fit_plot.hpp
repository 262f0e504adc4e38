// The picture of a fit.
#pragma once

#include <optional>
#include <spool/solvers.hpp>

#include "fit_data.hpp"
#include "plot.hpp"

namespace spool::cli {

class FitPlot {
 public:
  /// `x` and `y` name the inputs on the axes, or are empty for the defaults. Throws if one cannot be plotted.
  FitPlot(const FitData& data, const std::string& x, const std::string& y);

  /// The data, the fit and its band at `level`, and under them the residuals.
  std::vector<Panel> panels(const Fit& fit, double level) const;

 private:
  std::vector<double> abscissas() const;
  std::string x_label() const;
  std::optional<Band> fitted_curve(const Fit& fit, double level) const;

  const FitData& data_;
  std::optional<std::size_t> x_, y_;
};

}  // namespace spool::cli
