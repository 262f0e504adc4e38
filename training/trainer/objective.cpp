#include "trainer/objective.hpp"

#include <set>
#include <spool/losses.hpp>
#include <spool/ops.hpp>
#include <spool/tape.hpp>

#include "graph/replay.hpp"
#include "graph_values.hpp"
#include "json/document.hpp"
#include "modes/modes.hpp"
#include "rows/flatten.hpp"

namespace spool::detail {
namespace {

// The graph with the loss, or the prediction, as its only output.
GraphData with_only_loss(const Graph& graph, const std::string& name) {
  GraphData data = data_of(graph);
  const ValueId loss = find_value(data, name, "loss");
  data.outputs = {loss};
  if (const DType dtype = data.type(loss).dtype(); !is_float(dtype)) {
    fail("\"{}\" is {}, which is not differentiable", data.values[loss].name, dtype);
  }
  return data;
}

std::vector<std::string> parameter_names(const GraphData& graph) {
  std::vector<std::string> names;
  for (const Parameter& parameter : graph.parameters) names.push_back(graph.values[parameter.value].name);
  return names;
}

GraphData own_evaluation(const GraphData& graph) {
  try {
    return in_evaluation(graph, Unmarked::switch_off);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    fail("cannot validate: {}, or give a validation graph, which may be this one if it is meant to run as it is",
         error.what());
  }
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

Objective Objective::training(const Graph& graph, const TrainOptions& options) {
  const GraphData data = with_only_loss(graph, options.loss);
  const std::set<std::string> frozen = matching(options.freeze, parameter_names(data));
  // A frozen layer still needs new random keys.
  std::vector<ValueId> held;
  for (const Parameter& parameter : data.parameters) {
    const bool is_statistic = parameter.update != parameter.value && is_float(parameter.var.dtype());
    if (is_statistic && frozen.contains(data.values[parameter.value].name)) held.push_back(parameter.value);
  }
  return {in_training(data, held), options};
}

Objective Objective::validation(const Graph& trained, const TrainOptions& options) {
  const GraphData given = with_only_loss(options.validation_graph.value_or(trained), options.loss);
  GraphData graph = options.validation_graph ? in_evaluation(given, Unmarked::keep) : own_evaluation(given);

  std::set<const ParameterCell*> shared;
  for (const Parameter& parameter : data_of(trained).parameters) shared.insert(cell_of(parameter.var));
  for (Parameter& parameter : graph.parameters) {
    parameter.update = parameter.value;
    if (shared.contains(cell_of(parameter.var))) continue;
    const std::string& name = graph.values[parameter.value].name;
    const Var own = std::exchange(parameter.var, trained.parameter(name));
    if (own.dtype() != parameter.var.dtype() || own.shape() != parameter.var.shape()) {
      fail("parameter \"{}\" is {}{}, but the trained one is {}{}", name, own.dtype(), own.shape(),
           parameter.var.dtype(), parameter.var.shape());
    }
  }
  return {std::move(graph), options};
}

Objective::Objective(GraphData graph, const TrainOptions& options)
    : graph_(std::move(graph)),
      loss_name_(graph_.values[graph_.outputs[0]].name),
      standard_loss_(options.standard_loss),
      adds_elements_(options.summed) {
  if (options.summed && standard_loss_ != StandardLoss::none) fail("a standard loss is a mean, and cannot be summed");
  std::map<std::string, ValueId> updates;
  for (Parameter& parameter : graph_.parameters) {
    if (parameter.update == parameter.value) continue;
    const std::string& name = graph_.values[parameter.value].name;
    updated_[name] = parameter.var;
    updates[name] = std::exchange(parameter.update, parameter.value);
  }
  for (const auto& update : updates) graph_.outputs.push_back(update.second);

  GraphData flat = trace_flat(function(), list_inputs(options.target));
  flat.size_names = graph_.size_names;
  layout_ = choose_layout(flat, options.batch_axis, options.batch);
  if (standard_loss_ == StandardLoss::none) form_ = options.summed ? LossForm{true} : form_of_loss(flat, layout_);
  if (!form_.terms.empty()) flat_ = std::move(flat);
}

// Lists the inputs that the loss needs, and returns their types.
std::vector<Tensor> Objective::list_inputs(const std::string& target) {
  drop_unneeded_inputs(graph_);
  std::vector<Tensor> types;
  for (const ValueId id : graph_.inputs) {
    inputs_.push_back(port_of(graph_, id));
    types.push_back(graph_.type(id));
  }
  if (standard_loss_ == StandardLoss::none) return types;

  Shape shape = graph_.type(graph_.outputs[0]).shape();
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
    shape.erase(shape.begin() + 1);
  }
  // An autoencoder's target is one of its inputs.
  const auto is_target = [&](const Port& input) { return input.name == target; };
  target_ = std::find_if(inputs_.begin(), inputs_.end(), is_target) - inputs_.begin();
  if (target_ < inputs_.size()) return types;
  types.push_back(make_abstract(port.dtype, shape));
  inputs_.push_back(std::move(port));
  return types;
}

std::map<std::string, Var> Objective::trained(const TrainOptions& options) const {
  const std::vector<std::string> names = parameter_names(graph_);
  const std::set<std::string> chosen = matching(options.train, names);
  const std::set<std::string> frozen = matching(options.freeze, names);
  const std::vector<bool> needed = needed_for(graph_, {graph_.outputs[0]}, &builtin<"StopGradient">());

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
  if (!form_.terms.empty()) return with_terms(batch);
  Vars results = Replay(graph_)(arguments);
  // The library applies these operators, so an error must not blame the user's most recent source line.
  const Scoped site(context.site, {});
  results[0] =
      within([&] { return text("the loss on \"{}\"", loss_name()); }, [&] { return loss_of(results[0], batch); });
  return results;
}

// The second result lists each term's elements, and then their weights.
Vars Objective::with_terms(const Vars& batch) const {
  std::map<ValueId, Var> values;
  for (const LossTerm& term : form_.terms) {
    for (const ValueId id : {term.value, term.weight.value_or(term.value)}) values[id] = {};
    for (const ValueId id : term.factors) values[id] = {};
    for (const ValueId id : term.divisors) values[id] = {};
  }
  Vars results = Replay(flat_)(batch, [&](ValueId id, const Var& value) {
    if (const auto wanted = values.find(id); wanted != values.end()) wanted->second = value;
  });
  const NoGrad no_grad;
  const auto listed = [&](ValueId id) { return reshape(cast(values.at(id), float64), {-1}); };
  Vars numbers;
  for (const LossTerm& term : form_.terms) {
    Var value = term.scale * listed(term.value);
    for (const ValueId id : term.factors) value *= listed(id);
    for (const ValueId id : term.divisors) value /= listed(id);
    numbers.push_back(value);
    if (term.weight) numbers.push_back(listed(*term.weight));
  }
  results.insert(results.begin() + 1, concat(numbers));
  return results;
}

LossTally Objective::tally(const Vars& results, std::int64_t rows) const {
  const auto count = static_cast<double>(rows);
  if (form_.terms.empty()) return {results[0].item() * (summed() ? 1 : count)};
  LossTally tally;
  const std::vector<double> numbers = results[1].to_vector();
  auto next = numbers.begin();
  for (const LossTerm& term : form_.terms) {
    const std::int64_t size = flat_.type(term.value).size();
    for (std::int64_t i = 0; i < size; ++i) {
      if (!term.weight) {
        tally.sum += next[i] * count;
        continue;
      }
      // A batch whose weights sum to zero has no mean, and adds nothing to the mean over all the rows.
      const double weight = next[size + i] * (term.weight_is_mean ? count : 1);
      tally.weighted.push_back({weight == 0 ? 0 : next[i] * weight, weight, count});
    }
    next += term.weight ? 2 * size : size;
  }
  return tally;
}

Var Objective::loss_of(const Var& value, const Vars& batch) const {
  switch (standard_loss_) {
    case StandardLoss::none: return adds_elements_ ? sum(value) : mean(value);
    case StandardLoss::mean_squared_error: return mean_squared_error(value, batch[target_]);
    case StandardLoss::mean_absolute_error: return mean_absolute_error(value, batch[target_]);
    case StandardLoss::huber: return huber_loss(value, batch[target_]);
    case StandardLoss::cross_entropy: return cross_entropy(value, batch[target_]);
    default: return binary_cross_entropy(value, batch[target_]);
  }
}

}  // namespace spool::detail
