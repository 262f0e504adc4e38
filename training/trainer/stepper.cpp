#include "trainer/stepper.hpp"

#include <cmath>
#include <spool/finite_check.hpp>
#include <spool/ops.hpp>
#include <spool/plan.hpp>
#include <spool/tape.hpp>

#include "json/document.hpp"

namespace spool::detail {
namespace {

std::unique_ptr<Optimizer> make_optimizer(const std::map<std::string, Var>& trained, const TrainOptions& options) {
  const OptimizerKind kind = options.optimizer;
  if (options.momentum != 0 && kind != OptimizerKind::sgd && kind != OptimizerKind::rmsprop) {
    fail("momentum is for the optimisers sgd and rmsprop");
  }
  if (options.weight_decay && kind != OptimizerKind::adamw) fail("weight decay is for the optimiser adamw");
  switch (kind) {
    case OptimizerKind::sgd:
      return std::make_unique<Sgd>(trained, SgdOptions{.rate = options.rate, .momentum = options.momentum});
    case OptimizerKind::adam: return std::make_unique<Adam>(trained, AdamOptions{.rate = options.rate});
    case OptimizerKind::rmsprop:
      return std::make_unique<RmsProp>(trained, RmsPropOptions{.rate = options.rate, .momentum = options.momentum});
    default:
      AdamWOptions adamw{.rate = options.rate};
      adamw.weight_decay = options.weight_decay.value_or(adamw.weight_decay);
      return std::make_unique<AdamW>(trained, adamw);
  }
}

// Zero if every element is finite, and otherwise NaN. Unlike a norm it cannot overflow.
Var nan_unless_finite(const Vars& values) {
  Var total = scalar(0.0);
  for (const Var& value : values) total += cast(sum(value * 0), float64);
  return total;
}

std::string_view name_of_non_finite(double value) { return std::isnan(value) ? "NaN" : "infinite"; }

}  // namespace

Stepper::Stepper(const Graph& graph, const TrainOptions& options, Team team)
    : team_(std::move(team)),
      objective_(Objective::training(graph, options)),
      graph_(graph),
      options_(options),
      trained_(objective_.trained(options)),
      optimizer_(make_optimizer(trained_, options)),
      differentiate_(
          team_, objective_,
          [this](const Function& f, const Vars& batch) { return differentiate(f, batch, /*is_share=*/false); }),
      slopes_(parameter(zeros({2 * std::ssize(objective_.parts())}, float64).to(graph.device()), "slopes")),
      differentiate_share_(
          team_, objective_,
          [this](const Function& f, const Vars& batch) { return differentiate(f, batch, /*is_share=*/true); }),
      weigh_(team_, objective_, [this](const Function& f, const Vars& batch) { return weigh(f, batch); }),
      write_(compile([this](const Vars& changes) { write(changes); })) {
  objective_.freeze_all_but(trained_);
  if (options.validation_graph) within("the validation graph", [&] { validation(); });
  if (options.schedule) optimizer_->set_schedule(*options.schedule);
  if (!std::isfinite(options.clip_norm) || options.clip_norm < 0) {
    fail("the norm to clip to must be finite and at least 0, but is {}", options.clip_norm);
  }
}

const Objective& Stepper::validation() {
  if (!validation_) validation_ = Objective::validation(graph_, options_);
  return *validation_;
}

// Returns the objective's results, with two things inserted before the updates: a value that is NaN unless the
// gradients are finite, and the gradients.
Vars Stepper::differentiate(const Function& objective, const Vars& batch, bool is_share) const {
  Tape tape;
  Vars results = objective(batch);
  Var loss = results[0];
  if (is_share) {
    const Vars slopes = split(slopes_, 2);
    loss = sum(slopes[0] * (objective_.has_weights() ? results[1] : cast(loss, float64)));
    if (objective_.has_learned_weights()) loss += sum(slopes[1] * results[2]);
  }
  Vars added = tape.gradient(loss, optimizer_->parameters());
  added.insert(added.begin(), nan_unless_finite(added));
  results.insert(results.begin() + static_cast<std::ptrdiff_t>(objective_.first_update()), added.begin(), added.end());
  return results;
}

void Stepper::write(const Vars& changes) {
  const Vars gradients(changes.begin(), changes.begin() + std::ssize(trained_));
  optimizer_->step(options_.clip_norm > 0 ? clip_gradient_norm(gradients, options_.clip_norm) : gradients);
  advance(changes);
}

void Stepper::advance(const Vars& values) const {
  auto next = values.end() - std::ssize(objective_.updated());
  for (const auto& entry : objective_.updated()) entry.second.assign(*next++);
}

Stepper::Update Stepper::prepare(const Dataset& data, const Tensor& rows, std::int64_t batch) const {
  if (rows.size() <= batch) return checked(differentiate_, data, rows, /*is_share=*/false);
  std::vector<Tensor> batches;
  for (std::int64_t start = 0; start < rows.size(); start += batch)
    batches.push_back(rows.sliced(0, start, std::min(start + batch, rows.size())));

  // Each batch needs the keys and statistics that the one before left, but the step has yet to be accepted.
  Vars before;
  for (const auto& entry : objective_.updated()) before.push_back(entry.second.value().clone());
  try {
    const std::vector<std::vector<double>> slopes = slopes_for(data, batches);
    advance(before);
    Update update = accumulate(data, batches, slopes);
    advance(before);
    return update;
  } catch (...) {
    advance(before);
    throw;
  }
}

Stepper::Update Stepper::checked(const BatchFunction& f, const Dataset& data, const Tensor& rows, bool is_share) const {
  const Vars results = f(data, rows);
  const auto finite_check = results.begin() + static_cast<std::ptrdiff_t>(objective_.first_update());
  LossTally tally = objective_.tally(results, rows.size());
  // One of several batches may have no weights, and so no mean of its own.
  const double loss = tally.weighted.empty() || is_share ? tally.mean(1) : results[0].item();
  if (!std::isfinite(loss)) diverge(text("the loss is {}", name_of_non_finite(loss)), f, data, rows);
  if (std::isnan(finite_check->item())) diverge("a gradient is not finite", f, data, rows);
  return {std::move(tally), {finite_check + 1, results.end()}};
}

// The objective's results, with zeros for what the slopes do not depend on. Weights usually come from labels and masks
// alone, and then the plan drops the model.
Vars Stepper::weigh(const Function& objective, const Vars& batch) const {
  Vars results = objective(batch);
  if (objective_.has_learned_weights()) return results;
  for (std::size_t j = 0; j < results.size(); ++j) {
    if (j != 2 && is_float(results[j].dtype())) results[j] = zeros_like(results[j]);
  }
  return results;
}

std::vector<std::vector<double>> Stepper::slopes_for(const Dataset& data, const std::vector<Tensor>& batches) const {
  std::vector<BatchParts> parts;
  for (const Tensor& rows : batches) {
    if (!objective_.has_weights()) {
      parts.push_back({rows.size(), {0}, {}});
      continue;
    }
    const Vars results = weigh_(data, rows);
    parts.push_back(objective_.parts_in(results, rows.size()));
    advance(results);
  }
  return part_slopes(objective_.parts(), parts);
}

Stepper::Update Stepper::accumulate(const Dataset& data, const std::vector<Tensor>& batches,
                                    const std::vector<std::vector<double>>& slopes) const {
  Update total;
  for (std::size_t k = 0; k < batches.size(); ++k) {
    slopes_.assign(tensor(slopes[k]));
    Update share = checked(differentiate_share_, data, batches[k], /*is_share=*/true);
    advance(share.changes);
    total.loss.add(share.loss);
    for (std::size_t i = 0; k > 0 && i < trained_.size(); ++i) share.changes[i] += std::exchange(total.changes[i], {});
    total.changes = std::move(share.changes);
  }
  return total;
}

double Stepper::validate(const Dataset& data, std::int64_t batch) {
  const Objective& objective = validation();
  if (!measure_) measure_.emplace(team_, objective, [](const Function& f, const Vars& values) { return f(values); });
  const std::int64_t fixed = objective.layout().fixed_size();
  LossTally tally;
  for (const Tensor& rows : data.batches_in_order(fixed == 0 ? batch : fixed)) {
    tally.add(objective.tally((*measure_)(data, rows), rows.size()));
    if (const double loss = tally.mean(data.rows()); !std::isfinite(loss)) {
      diverge(text("the validation loss is {}", name_of_non_finite(loss)), *measure_, data, rows);
    }
  }
  return tally.mean(data.rows());
}

void Stepper::check_parameters() const {
  for (const auto& entry : trained_) {
    if (std::isnan(nan_unless_finite({entry.second}).item())) {
      throw Diverged(text("parameter \"{}\" is not finite", entry.first));
    }
  }
}

std::map<std::string, Var> Stepper::changed() const {
  std::map<std::string, Var> changed = trained_;
  changed.insert(objective_.updated().begin(), objective_.updated().end());
  return changed;
}

// Each process runs the whole batch again, so that all of them report the same operator.
void Stepper::diverge(const std::string& what, const BatchFunction& f, const Dataset& data, const Tensor& rows) const {
  check_parameters();
  const Vars batch = data.take(rows);
  try {
    const FiniteCheck check;
    f.alone(batch);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& place) {
    throw Diverged(text("{}: {}", what, place.what()));
  }
  throw Diverged(what + ", but no single operator is at fault: a sum overflows");
}

}  // namespace spool::detail
