#include <cmath>
#include <spool/ops/reduce.hpp>
#include <spool/optimizers.hpp>
#include <spool/tape.hpp>
#include <unordered_set>

#include "dispatch/parameters.hpp"
#include "layers/frozen.hpp"
#include "layers/revision.hpp"
#include "runtime/text.hpp"

namespace spool {

using namespace detail;

namespace {

double non_negative(std::string_view option, double value) {
  if (!std::isfinite(value) || value < 0) fail("optimiser: {} must be finite and at least 0, but is {}", option, value);
  return value;
}

void check_decay(std::string_view option, double value) {
  if (non_negative(option, value) >= 1) fail("optimiser: {} must be below 1, but is {}", option, value);
}

// The device for the state that all parameters share. If they are on different devices it is the host, whose scalars
// can join any of them.
Device shared_device(const Vars& parameters) {
  std::optional<Device> device;
  for (const Var& entry : parameters) {
    if (!entry.defined() || entry.device() != device.value_or(entry.device())) return {};
    device = entry.device();
  }
  return device.value_or(Device());
}

}  // namespace

Trainables::Trainables(const std::map<std::string, Var>& by_name) {
  for (const auto& entry : by_name) {
    if (is_float(entry.second.dtype())) parameters.push_back(entry.second);
  }
}

Optimizer::Optimizer(Trainables trainables, double rate)
    : parameters_(std::move(trainables.parameters)),
      rate_(parameter(scalar(non_negative("rate", rate)).to(shared_device(parameters_)), "rate")),
      scheduled_steps_(parameter(scalar(0.0).to(rate_.device()), "scheduled_steps")),
      state_{rate_, scheduled_steps_} {
  if (parameters_.empty()) fail("optimiser: there are no float parameters to train");
  std::unordered_set<const ParameterCell*> seen;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Var& entry = parameters_[i];
    if (!entry.is_parameter()) fail("optimiser: value {} was not made by parameter()", i);
    if (!is_float(entry.dtype())) fail("optimiser: parameter {} is {}, which has no gradient", i, entry.dtype());
    if (!seen.insert(cell_of(entry)).second) fail("optimiser: parameter {} (\"{}\") is given twice", i, entry.name());
  }
}

void Optimizer::step() {
  Vars gradients;
  for (const Var& entry : parameters_) gradients.push_back(entry.grad());
  step(gradients);
  for (const Var& entry : parameters_) entry.clear_grad();
}

void Optimizer::step(const Vars& gradients) {
  const std::size_t count = parameters_.size();
  if (gradients.size() != count) fail("optimiser: expected {} gradients, but got {}", count, gradients.size());
  for (std::size_t i = 0; i < count; ++i) {
    const Var& entry = parameters_[i];
    const Var& gradient = gradients[i];
    if (gradient.defined() && (gradient.dtype() != entry.dtype() || gradient.shape() != entry.shape())) {
      fail("optimiser: gradient {} is {} {}, but its parameter is {} {}", i, gradient.dtype(), gradient.shape(),
           entry.dtype(), entry.shape());
    }
  }

  const NoGrad no_grad;
  // No parameter is written until all is computed, so a gradient may share its elements with one. If the step fails,
  // the state that a user's descent() has written is put back.
  Vars earlier;
  for (const Var& entry : written_state_) {
    Tracer* tracer = active_tracer();
    earlier.push_back(tracer ? tracer->lift(entry) : Var(entry.value().clone()));
  }
  try {
    const Var rate = advance_schedule();
    for (std::size_t i = 0; i < count; ++i) {
      if (!gradients[i].defined() || is_frozen(parameters_[i])) continue;
      assigned(parameters_[i], parameters_[i] - descent(i, gradients[i], rate));
    }
  } catch (...) {
    pending_.clear();
    for (std::size_t i = 0; i < earlier.size(); ++i) written_state_[i].assign(earlier[i]);
    throw;
  }
  assign_all(std::exchange(pending_, {}));
}

Var Optimizer::assigned(const Var& parameter, Var value) {
  if (value.dtype() != parameter.dtype() || dims(value) != dims(parameter)) {
    fail("optimiser: the step makes parameter \"{}\" {}, but it is {}", parameter.name(),
         describe(value.dtype(), dims(value)), describe(parameter.dtype(), dims(parameter)));
  }
  pending_.emplace_back(parameter, value);
  return value;
}

void Optimizer::set_rate(double rate) { rate_.assign(scalar(non_negative("rate", rate))); }

Vars Optimizer::take_gradients() {
  Vars gradients;
  for (const Var& entry : parameters_) gradients.push_back(entry.grad());
  for (const Var& entry : parameters_) entry.clear_grad();
  return gradients;
}

void Optimizer::set_schedule(Function schedule) {
  schedule_ = std::move(schedule);
  advance(revision_);
}

// Gives the rate for this step.
Var Optimizer::advance_schedule() {
  depend_on(revision_);
  if (!schedule_) return rate_;
  const Var factor = (*schedule_)(scheduled_steps_);
  if (factor.dtype() != float64 || factor.rank() != 0) {
    fail("optimiser: the schedule must give a float64 scalar, but gave {} {}", factor.dtype(), dims(factor));
  }
  Var rate = rate_ * factor;
  assigned(scheduled_steps_, scheduled_steps_ + 1);
  return rate;
}

Var Optimizer::add_state(const Var& owner, std::string_view role, const Tensor& initial) {
  return written_state_.emplace_back(add_deferred_state(owner, role, initial));
}

// Named after its owner, so that a saved training step is readable.
Var Optimizer::add_deferred_state(const Var& owner, std::string_view role, const Tensor& initial) {
  const Tensor value = initial.defined() ? initial.to(owner.device())
                                         : zeros({}, owner.dtype()).to(owner.device()).broadcast_to(owner.shape());
  return state_.emplace_back(parameter(value, owner.name().empty() ? "" : text("{}.{}", owner.name(), role)));
}

Sgd::Sgd(Trainables trainables, const SgdOptions& options)
    : Optimizer(std::move(trainables), options.rate), momentum_(non_negative("momentum", options.momentum)) {
  if (momentum_ == 0) return;
  for (const Var& entry : parameters()) velocities_.push_back(add_deferred_state(entry, "velocity"));
}

Var Sgd::descent(std::size_t index, const Var& gradient, const Var& rate) {
  const Var step_size = cast(rate, gradient.dtype());
  if (momentum_ == 0) return step_size * gradient;
  const Var& velocity = velocities_[index];
  return step_size * assigned(velocity, momentum_ * velocity + gradient);
}

Adam::Adam(Trainables trainables, const AdamOptions& options)
    : Optimizer(std::move(trainables), options.rate), options_(options) {
  check_decay("beta1", options.beta1);
  check_decay("beta2", options.beta2);
  non_negative("epsilon", options.epsilon);
  for (const Var& entry : parameters()) {
    moments_.push_back({add_deferred_state(entry, "first_moment"), add_deferred_state(entry, "second_moment"),
                        add_deferred_state(entry, "steps", scalar(0.0))});
  }
}

Var Adam::descent(std::size_t index, const Var& gradient, const Var& rate) {
  const auto& [unused_rate, beta1, beta2, epsilon] = options_;
  const Moments& moments = moments_[index];

  // The corrections are in float64, because 1 - beta2 loses half the digits of a float32.
  const Var steps = assigned(moments.steps, moments.steps + 1);
  const Var step_size = cast(rate / (1 - pow(beta1, steps)), gradient.dtype());
  const Var correction = cast(1 / sqrt(1 - pow(beta2, steps)), gradient.dtype());

  const Var first = assigned(moments.first, beta1 * moments.first + (1 - beta1) * gradient);
  const Var second = assigned(moments.second, beta2 * moments.second + (1 - beta2) * square(gradient));
  return step_size * first / (sqrt(second) * correction + epsilon);
}

AdamW::AdamW(Trainables trainables, const AdamWOptions& options)
    : Adam(std::move(trainables), {options.rate, options.beta1, options.beta2, options.epsilon}),
      weight_decay_(non_negative("weight_decay", options.weight_decay)) {}

Var AdamW::descent(std::size_t index, const Var& gradient, const Var& rate) {
  return Adam::descent(index, gradient, rate) + cast(rate * weight_decay_, gradient.dtype()) * parameters()[index];
}

RmsProp::RmsProp(Trainables trainables, const RmsPropOptions& options)
    : Optimizer(std::move(trainables), options.rate), options_(options) {
  check_decay("alpha", options.alpha);
  non_negative("epsilon", options.epsilon);
  non_negative("momentum", options.momentum);
  for (const Var& entry : parameters()) {
    mean_squares_.push_back(add_deferred_state(entry, "mean_square"));
    if (options.momentum != 0) velocities_.push_back(add_deferred_state(entry, "velocity"));
  }
}

Var RmsProp::descent(std::size_t index, const Var& gradient, const Var& rate) {
  const auto& [unused_rate, alpha, epsilon, momentum] = options_;
  const Var& mean_square = mean_squares_[index];
  Var direction =
      gradient / (sqrt(assigned(mean_square, alpha * mean_square + (1 - alpha) * square(gradient))) + epsilon);
  if (momentum != 0) direction = assigned(velocities_[index], momentum * velocities_[index] + direction);
  return cast(rate, gradient.dtype()) * direction;
}

}  // namespace spool
