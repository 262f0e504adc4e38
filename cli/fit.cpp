// spool fit.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <spool/progress.hpp>
#include <spool/solvers.hpp>

#include "command.hpp"
#include "console.hpp"
#include "csv_log.hpp"
#include "destinations.hpp"
#include "fit_plot.hpp"
#include "fit_report.hpp"
#include "graph_files.hpp"

namespace spool::cli {
namespace {

constexpr Option kFitData{"--data", "FILE.csv", "The table. A whole column feeds the input of its name"};
constexpr Option kResiduals{"--residuals", "R", "The value whose squares to minimise (default: the only output)"};
constexpr Option kFitOutput{"-o", "OUT.json", "Save the graph with its fitted parameters"};
constexpr Option kStart{"--start", "P=V,...", "Starting values (default: those in the graph)"};
constexpr Option kBounds{"--bounds", "P=LO:HI,...", "Limits on parameters. Either may be left out"};
constexpr Option kFix{"--fix", "P[=V],...", "Parameters to hold still"};
constexpr Option kSigma{"--sigma", "COLUMN|V", "The standard deviations of the observations"};
constexpr Option kRelativeSigma{"--relative-sigma", "", "Take the sigmas as weights, and estimate the noise"};
constexpr Option kRobust{"--robust", "LOSS[:SCALE]", "Let outliers pull less: huber, soft_l1 or cauchy"};
constexpr Option kBlock{"--block", "N", "With --robust, the consecutive residuals to judge as one (default: 1)"};
constexpr Option kErrors{"--errors", "P,...", "The parameters to give errors for (default: all, up to 500 elements)"};
constexpr Option kFitColumn{"--column", "INPUT=A,B", "Feed an input from another column, or a matrix from several"};
constexpr Option kSkipMissing{"--skip-missing", "", "Skip and count the rows with a missing cell"};
constexpr Option kMaxIterations{"--max-iterations", "N", "The most steps to take (default: 5000)"};
constexpr Option kTolerance{"--tolerance", "T", "The removable part of the residuals to stop at"};
constexpr Option kLevel{"--level", "P", "The confidence level of intervals and bands (default: 0.95)"};
constexpr Option kFitLog{"--log", "FILE.csv", "Write the loss and the parameters at each step"};
constexpr Option kFitPlot{"--plot", "FILE.svg", "Draw the data, the fit and the residuals"};
constexpr Option kX{"--x", "INPUT", "With --plot, the horizontal axis (default: the first other input)"};
constexpr Option kY{"--y", "INPUT", "With --plot, the observed input (default: y, or else the last)"};

constexpr double kDefaultLevel = 0.95;

double number_for(const Option& option, std::string_view word) {
  if (const std::optional<double> number = as_number(word)) return *number;
  throw UsageError(fmt::format("{} needs a number, but got \"{}\"", option.name, word));
}

std::optional<double> fraction_for(const CommandLine& line, const Option& option) {
  if (!line.has(option)) return std::nullopt;
  const double number = number_for(option, line.value(option));
  if (!(number > 0 && number < 1)) throw UsageError(fmt::format("{} must be between 0 and 1", option.name));
  return number;
}

void check_fit_usage(const CommandLine& line) {
  if (line.operands().size() != 1) throw UsageError("fit takes one graph file");
  if (!line.has(kFitData)) throw UsageError("fit needs --data FILE.csv");
}

FitColumns columns_in(const CommandLine& line) {
  FitColumns columns{.file = input_path(line.path(kFitData)),
                     .mapping = line.named_lists(kFitColumn),
                     .skip_missing = line.has(kSkipMissing)};
  if (const std::optional<double> sigma = as_number(line.value(kSigma))) {
    if (!(*sigma > 0 && std::isfinite(*sigma))) throw UsageError("--sigma must be positive and finite");
    columns.sigma = *sigma;
  } else {
    columns.sigma_column = line.value(kSigma);
  }
  return columns;
}

RobustLoss robust_loss_in(const CommandLine& line) {
  const std::map<std::string, RobustLoss::Kind> kinds = {
      {"huber", RobustLoss::huber}, {"soft_l1", RobustLoss::soft_l1}, {"cauchy", RobustLoss::cauchy}};
  const std::string given = line.value(kRobust);
  const std::vector<std::string> words = split_at(':', given);
  if (words.empty() || words.size() > 2 || !kinds.contains(words[0]))
    throw UsageError(
        fmt::format("--robust takes huber, soft_l1 or cauchy, and then any :SCALE, but got \"{}\"", given));
  RobustLoss loss{kinds.at(words[0])};
  if (words.size() == 2) loss.scale = number_for(kRobust, words[1]);
  if (!(loss.scale > 0 && std::isfinite(loss.scale))) throw UsageError("--robust needs a positive, finite scale");
  if (line.has(kBlock))
    loss.block = parse_count(line.value(kBlock), kBlock.name, 1, std::numeric_limits<std::int32_t>::max());
  return loss;
}

// Applies P=V, or P=V:V:… with a value for each element.
void set_parameter(const Graph& graph, const Option& option, const std::string& item) {
  const auto [name, list] = split_assignment(item, fmt::format("{} P=V", option.name));
  std::vector<double> values;
  for (const std::string& word : split_at(':', list)) values.push_back(number_for(option, word));
  const Var parameter = graph.parameter(name);
  if (!is_float(parameter.dtype())) throw Error(fmt::format("{}: \"{}\" is not a float", option.name, name));
  const auto size = static_cast<std::size_t>(parameter.value().size());
  if (values.size() == 1) values.resize(size, values[0]);
  if (values.size() != size) {
    throw Error(fmt::format("{} gives {} values for \"{}\", which has {}", option.name, values.size(), name, size));
  }
  parameter.assign(tensor(values, parameter.shape()).cast(parameter.dtype()));
}

// Applies --start and --fix, and gives the parameters that are left to fit.
Trainables prepare_parameters(const CommandLine& line, const Graph& graph) {
  for (const std::string& item : line.items(kStart)) set_parameter(graph, kStart, item);
  std::map<std::string, Var> free = graph.parameters();
  for (const std::string& item : line.items(kFix)) {
    const std::string name = item.substr(0, item.find('='));
    if (name != item) set_parameter(graph, kFix, item);
    free.erase(graph.parameter(name).name());
  }
  return free;
}

std::vector<Bound> bounds_in(const CommandLine& line, const Graph& graph, const Vars& free) {
  std::vector<Bound> bounds;
  for (const std::string& item : line.items(kBounds)) {
    const auto [name, range] = split_assignment(item, "--bounds P=LO:HI");
    const std::vector<std::string> limits = split_at(':', range);
    if (limits.size() != 2) throw UsageError(fmt::format("expected --bounds P=LO:HI, but got \"{}\"", item));
    Bound bound{graph.parameter(name)};
    if (!limits[0].empty()) bound.lower = number_for(kBounds, limits[0]);
    if (!limits[1].empty()) bound.upper = number_for(kBounds, limits[1]);
    const auto is_bounded = [&](const Var& parameter) { return parameter.name() == bound.parameter.name(); };
    if (std::any_of(free.begin(), free.end(), is_bounded)) bounds.push_back(bound);
  }
  return bounds;
}

// The positions of the elements whose errors to report.
std::vector<std::int64_t> assessed_in(const CommandLine& line, const Graph& graph, const Vars& free) {
  std::set<std::string> wanted;
  for (const std::string& name : line.items(kErrors)) wanted.insert(graph.parameter(name).name());
  std::vector<std::int64_t> positions;
  std::int64_t next = 0;
  for (const Var& parameter : free) {
    const bool is_wanted = wanted.erase(parameter.name()) > 0 || !line.has(kErrors);
    for (const std::int64_t end = next + parameter.value().size(); next < end; ++next) {
      if (is_wanted) positions.push_back(next);
    }
  }
  if (!wanted.empty()) throw Error(fmt::format("--errors: \"{}\" is not being fitted", *wanted.begin()));
  if (line.has(kErrors) || next <= Fit::kMaxSmall) return positions;
  report(fmt::format("there are {} unknowns, so only the parameters named by --errors get standard errors", next));
  return {};
}

// Runs the solver under a progress bar, a log and Ctrl-C.
Fit solve(const CommandLine& line, const FitData& data, const Vars& free, FitOptions options) {
  const auto residuals = [&] { return data.residuals(); };
  std::optional<CsvLog> log;
  if (line.has(kFitLog)) {
    std::vector<std::string> columns = element_names(free);
    columns.insert(columns.begin(), {"iteration", "loss"});
    log.emplace(line.value(kFitLog), columns);
  }
  ProgressBar progress("fit", options.max_iterations, stderr);
  options.on_progress = [&](std::int64_t iteration, double loss) {
    progress.update(iteration, loss);
    if (log) {
      std::vector<double> row{static_cast<double>(iteration), loss};
      for (const Var& parameter : free) {
        for (const double value : parameter.to_vector()) row.push_back(value);
      }
      log->add(row);
    }
    return !was_interrupted();
  };
  catch_first_interrupt();
  Fit fit = least_squares(residuals, free, options);
  progress.finish();
  return fit;
}

void fit(const CommandLine& line) {
  check_fit_usage(line);
  const FitColumns columns = columns_in(line);
  const double level = fraction_for(line, kLevel).value_or(kDefaultLevel);
  const std::filesystem::path saved = line.path(kFitOutput), picture = line.path(kFitPlot);
  FitOptions options{.absolute_sigma = line.has(kSigma) && !line.has(kRelativeSigma)};
  options.tolerance = fraction_for(line, kTolerance);
  if (line.has(kRobust)) options.robust = {robust_loss_in(line)};
  if (line.has(kMaxIterations)) {
    options.max_iterations =
        parse_count(line.value(kMaxIterations), kMaxIterations.name, 0, std::numeric_limits<std::int32_t>::max());
  }
  check_destinations({line.graph_path(), saved}, {file_of(line, kFitData)},
                     {file_of(line, kFitLog), file_of(line, kFitPlot)});
  start_threads(line);

  const Graph graph = read_graph(line.graph_path());
  check_format(graph, saved);
  const Vars free = prepare_parameters(line, graph).parameters;
  options.bounds = bounds_in(line, graph, free);
  const std::vector<std::int64_t> assessed = assessed_in(line, graph, free);
  const FitData data(residual_graph(in_chosen_mode(graph, line), line.value(kResiduals)), columns);
  const FitPlot plot(data, line.value(kX), line.value(kY));

  const Fit result = solve(line, data, free, options);
  const FitErrors errors(result, free, assessed, level);
  report_warnings(result, errors, data);
  if (!saved.empty()) write_graph(graph, saved, {.single_file = line.has(kSingleFile)});
  if (!picture.empty()) write_plot(picture, plot.panels(result, level));
  print(results_json(result, errors, data));
  if (!result.converged()) throw Error(fmt::format("the fit did not converge: {}", explain(result)));
}

}  // namespace

Command fit_command() {
  return {.name = "fit",
          .operands = "GRAPH --data FILE.csv",
          .help = "Fit a graph's parameters to a table by least squares",
          .options = {kFitData,       kResiduals,     kFitOutput, kSingleFile, kStart,   kBounds,    kFix,
                      kSigma,         kRelativeSigma, kRobust,    kBlock,      kErrors,  kFitColumn, kSkipMissing,
                      kMaxIterations, kTolerance,     kLevel,     kFitLog,     kFitPlot, kX,         kY,
                      kTrainingMode,  kThreads},
          .run = fit,
          .needs = {
              {kSingleFile, kFitOutput}, {kRelativeSigma, kSigma}, {kBlock, kRobust}, {kX, kFitPlot}, {kY, kFitPlot}}};
}

}  // namespace spool::cli
