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
      differentiate_(team_, objective_,
                     [this](const Function& f, const Vars& batch) { return differentiate(f, batch); }),
      write_(compile([this](const Vars& changes) { write(changes); })) {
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
Vars Stepper::differentiate(const Function& objective, const Vars& batch) const {
  Tape tape;
  Vars results = objective(batch);
  Vars added = tape.gradient(results[0], optimizer_->parameters());
  added.insert(added.begin(), nan_unless_finite(added));
  results.insert(results.begin() + static_cast<std::ptrdiff_t>(objective_.first_update()), added.begin(), added.end());
  return results;
}

void Stepper::write(const Vars& changes) {
  auto update = changes.begin() + std::ssize(trained_);
  const Vars gradients(changes.begin(), update);
  optimizer_->step(options_.clip_norm > 0 ? clip_gradient_norm(gradients, options_.clip_norm) : gradients);
  for (const auto& entry : objective_.updated()) entry.second.assign(*update++);
}

Stepper::Update Stepper::prepare(const Dataset& data, const Tensor& rows) const {
  const Vars results = differentiate_(data, rows);
  const auto finite_check = results.begin() + static_cast<std::ptrdiff_t>(objective_.first_update());
  LossTally tally = objective_.tally(results, rows.size());
  const double loss = tally.weighted.empty() ? tally.sum : results[0].item();
  if (!std::isfinite(loss)) diverge(text("the loss is {}", name_of_non_finite(loss)), differentiate_, data, rows);
  if (std::isnan(finite_check->item())) diverge("a gradient is not finite", differentiate_, data, rows);
  return {std::move(tally), {finite_check + 1, results.end()}};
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
