#include "trainer/objective.hpp"

#include <set>
#include <spool/losses.hpp>
#include <spool/ops.hpp>

#include "graph/replay.hpp"
#include "graph_values.hpp"
#include "json/document.hpp"

namespace spool::detail {
namespace {

bool sums_rows(const GraphData& graph, ValueId loss) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
    return node.first_output == loss && node.op->name == "ReduceSum" && is_known(graph.type(loss).shape()) &&
           !is_known(graph.type(node.inputs[0]).shape());
  });
}

// Every pattern must match, because one that does not is most likely misspelt.
std::set<std::string> matching(const std::vector<std::string>& patterns, const std::vector<std::string>& names) {
  std::set<std::string> matches;
  for (const std::string& pattern : patterns) {
    const auto fits = [&](const std::string& name) {
      return name == pattern || (pattern.ends_with('*') && name.starts_with(pattern.substr(0, pattern.size() - 1)));
    };
    if (std::none_of(names.begin(), names.end(), fits)) {
      fail("the graph has no parameter \"{}\"{}", pattern, suggestion(pattern, names));
    }
    std::copy_if(names.begin(), names.end(), std::inserter(matches, matches.end()), fits);
  }
  return matches;
}

void refuse_undecided(const std::map<std::string, Var>& trained) {
  std::vector<std::string> names;
  for (const auto& [name, parameter] : trained) {
    if (is_undecided(parameter)) names.push_back(name);
  }
  if (names.empty()) return;
  fail(
      "the imported model does not say whether these tensors are weights or fixed buffers: {}. Name the buffers with "
      "--freeze, and if any are weights, add --train '*'. In C and C++ those options are \"freeze\" and \"train\"",
      join(names));
}

}  // namespace

Objective::Objective(const Graph& graph, const TrainOptions& options)
    : graph_(data_of(graph)), standard_loss_(options.standard_loss) {
  const ValueId loss = find_value(graph_, options.loss, "loss");
  graph_.outputs = {loss};
  if (const DType dtype = graph_.type(loss).dtype(); !is_float(dtype)) {
    fail("\"{}\" is {}, which is not differentiable", loss_name(), dtype);
  }
  if (options.summed && standard_loss_ != StandardLoss::none) fail("a standard loss is a mean, and cannot be summed");
  summed_ = options.summed || (standard_loss_ == StandardLoss::none && sums_rows(graph_, loss));

  std::map<std::string, ValueId> updates;
  for (Parameter& parameter : graph_.parameters) {
    if (parameter.update == parameter.value) continue;
    const std::string& name = graph_.values[parameter.value].name;
    updated_[name] = parameter.var;
    updates[name] = std::exchange(parameter.update, parameter.value);
  }
  for (const auto& update : updates) graph_.outputs.push_back(update.second);
  list_inputs(options.target);
}

Objective Objective::measuring(const Graph& graph, const Graph& trained, const TrainOptions& options) {
  Objective objective(graph, options);
  objective.updated_.clear();
  objective.graph_.outputs.resize(1);
  objective.list_inputs(options.target);

  std::set<const ParameterCell*> shared;
  for (const Parameter& parameter : data_of(trained).parameters) shared.insert(cell_of(parameter.var));
  for (Parameter& parameter : objective.graph_.parameters) {
    if (shared.contains(cell_of(parameter.var))) continue;
    const std::string& name = objective.graph_.values[parameter.value].name;
    const Var own = std::exchange(parameter.var, trained.parameter(name));
    if (own.dtype() != parameter.var.dtype() || own.shape() != parameter.var.shape()) {
      fail("parameter \"{}\" is {}{}, but the trained one is {}{}", name, own.dtype(), own.shape(),
           parameter.var.dtype(), parameter.var.shape());
    }
  }
  return objective;
}

void Objective::list_inputs(const std::string& target) {
  drop_unneeded_inputs(graph_);
  inputs_.clear();
  for (const ValueId id : graph_.inputs) inputs_.push_back(port_of(graph_, id));
  if (standard_loss_ == StandardLoss::none) return;

  Port port = port_of(graph_, graph_.outputs[0]);
  const bool labels = standard_loss_ == StandardLoss::cross_entropy;
  if (port.shape.size() < (labels ? 2U : 1U)) {
    fail("the standard loss needs a prediction of shape {}, but \"{}\" is {}",
         labels ? "[batch, classes, ...]" : "[batch, ...]", port.name, describe(port));
  }
  port.name = target;
  if (labels) {
    port.dtype = int64;
    port.shape.erase(port.shape.begin() + 1);
  }
  // An autoencoder's target is one of its inputs.
  const auto is_target = [&](const Port& input) { return input.name == target; };
  target_ = std::find_if(inputs_.begin(), inputs_.end(), is_target) - inputs_.begin();
  if (target_ == inputs_.size()) inputs_.push_back(std::move(port));
}

std::map<std::string, Var> Objective::trained(const TrainOptions& options) const {
  std::vector<std::string> names;
  for (const Parameter& parameter : graph_.parameters) names.push_back(graph_.values[parameter.value].name);
  const std::set<std::string> chosen = matching(options.train, names);
  const std::set<std::string> frozen = matching(options.freeze, names);
  const std::vector<bool> needed = needed_for(graph_, {graph_.outputs[0]}, "StopGradient");

  std::map<std::string, Var> trained;
  for (const Parameter& parameter : graph_.parameters) {
    const std::string& name = graph_.values[parameter.value].name;
    if (frozen.contains(name) || (!chosen.empty() && !chosen.contains(name))) continue;
    const char* obstacle = !is_float(parameter.var.dtype()) ? "it is not a float"
                           : updated_.contains(name)        ? "the graph updates it by itself"
                           : !needed[parameter.value]       ? "no gradient of the loss reaches it"
                                                            : nullptr;
    if (!obstacle) {
      trained[name] = parameter.var;
    } else if (std::find(options.train.begin(), options.train.end(), name) != options.train.end()) {
      fail("cannot train \"{}\": {}", name, obstacle);
    }
  }
  if (trained.empty()) fail("\"{}\" depends on no float parameter that is left to train", loss_name());
  if (chosen.empty()) refuse_undecided(trained);
  return trained;
}

Vars Objective::operator()(const Vars& batch) const {
  const std::span<const Var> arguments(batch.data(), graph_.inputs.size());
  check_arguments(graph_, arguments);
  Vars results = Replay(graph_)(arguments);
  // No line of the user's applies these operators, so errors must not name the latest one.
  const Scoped site(context.site, {});
  results[0] =
      within([&] { return text("the loss on \"{}\"", loss_name()); }, [&] { return loss_of(results[0], batch); });
  return results;
}

Var Objective::loss_of(const Var& value, const Vars& batch) const {
  switch (standard_loss_) {
    case StandardLoss::none: return summed_ ? sum(value) : mean(value);
    case StandardLoss::mean_squared_error: return mean_squared_error(value, batch[target_]);
    case StandardLoss::mean_absolute_error: return mean_absolute_error(value, batch[target_]);
    case StandardLoss::huber: return huber_loss(value, batch[target_]);
    case StandardLoss::cross_entropy: return cross_entropy(value, batch[target_]);
    default: return binary_cross_entropy(value, batch[target_]);
  }
}

}  // namespace spool::detail
