// Calibrates a model of a drug's concentration in blood to a CSV file, and predicts with a confidence band.
//
// The data are synthetic: this model at the values in kTruth, plus Gaussian noise of standard deviation 0.25 after
// time zero, rounded to two decimals.
#include <spool/spool.hpp>

#include "../expect.hpp"

using namespace spool;

namespace {

constexpr double kDose = 20;
constexpr double kTruth[] = {1.2, 1.5, 4};

/// The drug passes from the gut into the blood, and an enzyme that saturates clears it from there.
struct Model {
  Var absorption, capacity, saturation;

  Model(double a, double c, double s)
      : absorption(parameter(scalar(a), "absorption")),
        capacity(parameter(scalar(c), "capacity")),
        saturation(parameter(scalar(s), "saturation")) {}

  /// The concentration at each of `hours`, which start at the dose.
  Var operator()(const Var& hours) const {
    const auto slope = [&](const Var&, const Var& state) {
      const Var absorbed = absorption * state[0];
      const Var cleared = capacity * state[1] / (saturation + state[1]);
      return stack({-absorbed, absorbed - cleared});
    };
    return odeint(slope, tensor<double>({kDose, 0}), hours)[{all, 1}];
  }
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: ode_calibration examples/ode_calibration/synthetic.csv\n";
    return 2;
  }
  const Table table = Table::load(argv[1]);
  for (const std::string& notice : table.notices()) fmt::print(stderr, "{}\n", notice);
  const Var hours = table.column("hours");
  const Var measured = table.column("concentration");

  const Model model(0.3, 4, 10);
  const Fit fit =
      least_squares([&] { return model(hours) - measured; }, {model.absorption, model.capacity, model.saturation},
                    {.bounds = {{model.absorption, 0}, {model.capacity, 0}, {model.saturation, 0.01}}});
  fmt::print("stopped after {} steps: {}\n", fit.iterations, to_string(fit.stop));
  for (std::size_t i = 0; i < fit.names.size(); ++i) {
    fmt::print("{:<12}{:.3f} ± {:.3f}\n", fit.names[i], fit.values[i], fit.standard_errors[i]);
  }

  const Var grid = cast(arange(0, 31, 3), float64);
  const Band band = fit.band([&] { return model(grid); });
  fmt::print("hours  concentration  95% band\n");
  for (std::int64_t i = 0; i < grid.size(0); ++i) {
    fmt::print("{:5}  {:13.2f}  {:.2f} to {:.2f}\n", grid[i].item(), band.value.at({i}), band.lower.at({i}),
               band.upper.at({i}));
  }

  expect(fit.converged() && fit.unidentifiable.empty() && fit.at_bound.empty(), "the fit determines every parameter");
  for (std::size_t i = 0; i < fit.names.size(); ++i) {
    expect(std::abs(fit.values[i] - kTruth[i]) < 3 * fit.standard_errors[i],
           fit.names[i] + " is within three standard errors of the truth");
  }
  const Var truth = Model(kTruth[0], kTruth[1], kTruth[2])(grid);
  // A band is pointwise, so holding the whole curve at once takes a higher level.
  const Band wide = fit.band([&] { return model(grid); }, 0.995);
  expect(reduce_max(max(wide.lower - truth, truth - wide.upper)).item() <= 0, "the 99.5% band holds the true curve");
  expect(reduce_max(band.upper - band.lower).item() < 1, "the band is narrower than four times the noise");
}
