#include "trainer/objective.hpp"

#include <set>
#include <spool/losses.hpp>
#include <spool/ops.hpp>

#include "core/builtins.hpp"
#include "graph/replay.hpp"
#include "graph_values.hpp"
#include "json/document.hpp"
#include "modes/modes.hpp"
#include "nn/padding_label.hpp"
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
    if (is_statistic && (options.freeze_statistics || frozen.contains(data.values[parameter.value].name)))
      held.push_back(parameter.value);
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
      class_axis_(standard_loss_ == StandardLoss::next_token ? 2 : options.class_axis),
      label_smoothing_(options.label_smoothing),
      adds_elements_(options.summed) {
  if (options.summed && standard_loss_ != StandardLoss::none) fail("a standard loss is a mean, and cannot be summed");
  if (options.class_axis != 1 && standard_loss_ != StandardLoss::cross_entropy)
    fail("the class axis is for the standard loss cross-entropy");
  if (label_smoothing_ != 0 && !takes_labels())
    fail("label smoothing is for the standard losses cross-entropy and next-token");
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
  list_parts();
}

bool Objective::takes_labels() const {
  return standard_loss_ == StandardLoss::cross_entropy || standard_loss_ == StandardLoss::next_token;
}

void Objective::list_parts() {
  if (form_.terms.empty()) {
    parts_ = {takes_labels() ? PartKind::weighted_by_sum : summed() ? PartKind::sum : PartKind::mean};
    return;
  }
  std::vector<ValueId> weights;
  for (const LossTerm& term : form_.terms) {
    const PartKind weighted = term.weight_is_mean ? PartKind::weighted_by_mean : PartKind::weighted_by_sum;
    parts_.insert(parts_.end(), flat_.type(term.value).size(), term.weight ? weighted : PartKind::mean);
    if (term.weight) weights.push_back(*term.weight);
  }
  const std::vector<bool> needed = needed_for(flat_, weights);
  has_learned_weights_ = std::any_of(flat_.parameters.begin(), flat_.parameters.end(), [&](const Parameter& parameter) {
    return needed[parameter.value] && is_float(parameter.var.dtype());
  });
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
  const bool labels = takes_labels();
  const auto rank = std::ssize(shape);
  if (standard_loss_ == StandardLoss::next_token && rank != 3) {
    fail("the loss next-token needs logits of shape [batch, tokens, vocabulary], but \"{}\" is {}", port.name,
         describe(port));
  }
  if (port.shape.size() < (labels ? 2U : 1U)) {
    fail("the standard loss needs a prediction of shape {}, but \"{}\" is {}",
         labels ? "[batch, classes, ...]" : "[batch, ...]", port.name, describe(port));
  }
  port.name = target;
  if (labels) {
    if (class_axis_ < -rank || class_axis_ >= rank)
      fail("the class axis is {}, but the prediction is {}", class_axis_, describe(port_of(graph_, graph_.outputs[0])));
    class_axis_ = (class_axis_ + rank) % rank;
    port.dtype = int64;
    port.shape.erase(port.shape.begin() + class_axis_);
    shape.erase(shape.begin() + class_axis_);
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

void Objective::freeze_all_but(const std::map<std::string, Var>& trained) {
  for (const Parameter& parameter : graph_.parameters) {
    const std::string& name = graph_.values[parameter.value].name;
    if (is_float(parameter.var.dtype()) && !trained.contains(name) && !updated_.contains(name))
      frozen_.insert(cell_of(parameter.var));
  }
}

Var Objective::unless_frozen(const Var& value) const {
  return frozen_.contains(cell_of(value)) ? stop_gradient(value) : value;
}

Vars Objective::operator()(const Vars& batch) const {
  const std::span<const Var> arguments(batch.data(), graph_.inputs.size());
  check_arguments(graph_, arguments);
  if (!form_.terms.empty()) return with_terms(batch);
  Vars results = Replay(graph_)(arguments, [&](ValueId, Var& value) { value = unless_frozen(value); });
  // The library applies these operators, so an error must not blame the user's most recent source line.
  const Scoped site(context.site, {});
  Vars all =
      within([&] { return text("the loss on \"{}\"", loss_name()); }, [&] { return loss_of(results[0], batch); });
  all.insert(all.end(), results.begin() + 1, results.end());
  return all;
}

Vars Objective::with_terms(const Vars& batch) const {
  std::map<ValueId, Var> values;
  for (const LossTerm& term : form_.terms) {
    for (const ValueId id : {term.value, term.weight.value_or(term.value)}) values[id] = {};
    for (const ValueId id : term.factors) values[id] = {};
    for (const ValueId id : term.divisors) values[id] = {};
  }
  Vars results = Replay(flat_)(batch, [&](ValueId id, Var& value) {
    value = unless_frozen(value);
    if (const auto wanted = values.find(id); wanted != values.end()) wanted->second = value;
  });
  const auto listed = [&](ValueId id) { return reshape(cast(values.at(id), float64), {-1}); };
  Vars parts, weights;
  for (const LossTerm& term : form_.terms) {
    Var value = term.scale * listed(term.value);
    for (const ValueId id : term.factors) value *= listed(id);
    for (const ValueId id : term.divisors) value /= listed(id);
    parts.push_back(value);
    weights.push_back(term.weight ? listed(*term.weight) : zeros_like(value));
  }
  results.insert(results.begin() + 1, {concat(parts), concat(weights)});
  return results;
}

BatchParts Objective::parts_in(const Vars& results, std::int64_t rows) const {
  if (!has_weights()) return {rows, {results[0].item()}, {}};
  return {rows, results[1].to_vector(), results[2].to_vector()};
}

Vars Objective::loss_of(const Var& value, const Vars& batch) const {
  switch (standard_loss_) {
    case StandardLoss::none: return {adds_elements_ ? sum(value) : mean(value)};
    case StandardLoss::mean_squared_error: return {mean_squared_error(value, batch[target_])};
    case StandardLoss::mean_absolute_error: return {mean_absolute_error(value, batch[target_])};
    case StandardLoss::huber: return {huber_loss(value, batch[target_])};
    case StandardLoss::cross_entropy: return label_loss(value, batch[target_]);
    // Moving the labels along, and not the logits, saves a copy of the largest value.
    case StandardLoss::next_token: return label_loss(value, next_tokens(batch[target_]));
    default: return {binary_cross_entropy(value, batch[target_])};
  }
}

// The mean over the labels that count, which is zero for a batch that is all padding.
Vars Objective::label_loss(const Var& scores, const Var& labels) const {
  const Var total = cross_entropy(
      scores, labels,
      {.axis = static_cast<int>(class_axis_), .smoothing = label_smoothing_, .reduction = Reduction::sum});
  const Var count = sum(cast(labels != kPaddingLabel, float64));
  const Var loss = total / cast(max(count, 1), total.dtype());
  return {loss, reshape(cast(loss, float64), {1}), reshape(count, {1})};
}

}  // namespace spool::detail
