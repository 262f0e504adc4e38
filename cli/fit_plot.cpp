#include "fit_plot.hpp"

#include <fmt/format.h>

#include <numeric>
#include <spool/ops.hpp>
#include <spool/transforms.hpp>

#include "command.hpp"

namespace spool::cli {
namespace {

bool is_column(const Var& input) { return input.value().size() == input.size(0); }

std::optional<std::size_t> find_column(const FitData& data, const std::string& name) {
  const std::vector<Port> ports = data.graph().inputs();
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].name == name && is_column(data.inputs()[i])) return i;
  }
  return std::nullopt;
}

std::size_t require_column(const FitData& data, const std::string& name) {
  if (const auto found = find_column(data, name)) return *found;
  throw Error(
      fmt::format("cannot plot \"{}\", which is not an input that the residuals need and one column feeds", name));
}

std::vector<double> counting(std::int64_t count) {
  std::vector<double> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 1);
  return numbers;
}

}  // namespace

FitPlot::FitPlot(const FitData& data, const std::string& x, const std::string& y) : data_(data) {
  if (!x.empty()) x_ = require_column(data, x);
  y_ = y.empty() ? find_column(data, "y") : require_column(data, y);
  const Vars& inputs = data.inputs();
  for (std::size_t i = inputs.size(); i-- > 0 && !y_;) {
    if (i != x_ && is_column(inputs[i])) y_ = i;
  }
  for (std::size_t i = 0; i < inputs.size() && !x_; ++i) {
    if (i != y_ && is_column(inputs[i])) x_ = i;
  }
}

std::vector<double> FitPlot::abscissas() const {
  return x_ ? data_.used_rows(data_.inputs()[*x_]).to_vector() : counting(data_.rows_used());
}

std::string FitPlot::x_label() const { return x_ ? data_.label(*x_) : "row"; }

// A graph need not name its prediction. That is the observation which would make the residual zero, and Newton's
// method finds it: in one step for model - y, and in a few for the likes of model - log(y).
std::optional<Band> FitPlot::fitted_curve(const Fit& fit, double level) const {
  constexpr int kMaxSteps = 30;
  constexpr double kInvisible = 1e-4;
  const Var& observed = data_.inputs()[*y_];
  if (!is_float(observed.dtype())) return std::nullopt;
  const auto misfit = [&](const Var& y) {
    Vars inputs = data_.inputs();
    inputs[*y_] = y;
    return cast(reshape(data_.graph()(inputs)[0], observed.shape()), observed.dtype());
  };
  const auto largest = [&](const Var& values) { return reduce_max(abs(data_.used_rows(values))).item(); };
  Var curve = observed;
  for (int step = 0; step < kMaxSteps; ++step) {
    const Pullback line = vjp(misfit, {curve});
    const Var slopes = line.pull(ones_like(curve));
    const Var change = where(line.values[0] == 0, 0, line.values[0] / slopes);
    if (largest(change) < kInvisible * largest(observed) && step > 0) {
      // In a large fit, a band would take a solve for each row.
      if (std::ssize(fit.values) > Fit::kMaxSmall) return Band{data_.used_rows(curve - change).value()};
      return fit.band([&] { return data_.used_rows(curve - misfit(curve) / slopes); }, level);
    }
    curve -= change;
  }
  return std::nullopt;
}

std::vector<Panel> FitPlot::panels(const Fit& fit, double level) const {
  const std::vector<double> residuals = fit.residuals.to_vector();
  if (std::ssize(residuals) != data_.rows_used()) {
    report("the plot shows only the residuals, because there is not one for each row");
    return {{"Residuals", "position", "residual", {{"", counting(std::ssize(residuals)), residuals, true}}}};
  }
  const std::vector<double> xs = abscissas();
  const Panel scatter{"Residuals", x_label(), "residual", {{"", xs, residuals, true}}};
  if (!y_) return {scatter};

  const std::vector<double> ys = data_.used_rows(data_.inputs()[*y_]).to_vector();
  Panel overlay{"Data and fit", x_label(), data_.label(*y_), {{"data", xs, ys, true}}};
  const std::optional<Band> band = fitted_curve(fit, level);
  if (!band) {
    report(
        fmt::format("the plot shows no fit, because the residuals do not determine \"{}\". Name the observed "
                    "input with --y",
                    data_.label(*y_)));
  } else if (data_.inputs().size() > (x_ ? 2 : 1)) {
    // With more than one predictor the fit is not a function of x alone, so it is drawn as points.
    overlay.series.push_back({"fit", xs, band->value.to_vector(), true});
  } else {
    const Var order = argsort(tensor(xs));
    const auto sorted = [&](const Tensor& values) { return gather(values, order).to_vector(); };
    const std::vector<double> rising = sorted(tensor(xs));
    overlay.series.push_back({"fit", rising, sorted(band->value)});
    if (!band->lower.defined()) return {overlay, scatter};
    // Both limits make one outline: out along the lower, and back along the upper.
    Series outline{fmt::format("{:g}% band", 100 * level), rising, sorted(band->lower)};
    const std::vector<double> upper = sorted(band->upper);
    outline.x.insert(outline.x.end(), rising.rbegin(), rising.rend());
    outline.y.insert(outline.y.end(), upper.rbegin(), upper.rend());
    overlay.series.push_back(std::move(outline));
  }
  return {overlay, scatter};
}

}  // namespace spool::cli
