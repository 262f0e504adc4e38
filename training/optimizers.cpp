#include <cmath>
#include <spool/ops/pointwise.hpp>
#include <spool/optimizers.hpp>
#include <spool/tape.hpp>
#include <unordered_set>

#include "dispatch/var_access.hpp"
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

// Named after its owner, so that a saved training step is readable.
Var state_for(const Var& owner, std::string_view role, const Tensor& initial) {
  return parameter(initial, owner.name().empty() ? "" : text("{}.{}", owner.name(), role));
}

Var zero_state_for(const Var& owner, std::string_view role) {
  return state_for(owner, role, zeros(owner.shape(), owner.dtype()));
}

Var assigned(const Var& state, Var value) {
  state.assign(value);
  return value;
}

}  // namespace

Trainables::Trainables(const std::map<std::string, Var>& by_name) {
  for (const auto& entry : by_name) {
    if (is_float(entry.second.dtype())) parameters.push_back(entry.second);
  }
}

Optimizer::Optimizer(Trainables trainables, double rate)
    : parameters_(std::move(trainables.parameters)), rate_(parameter(scalar(non_negative("rate", rate)), "rate")) {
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
  // A gradient may share its elements with a parameter, so none is written until all are read.
  Vars updated(count);
  for (std::size_t i = 0; i < count; ++i) {
    if (gradients[i].defined()) updated[i] = parameters_[i] - descent(i, gradients[i], rate_);
  }
  for (std::size_t i = 0; i < count; ++i) {
    if (updated[i].defined()) parameters_[i].assign(updated[i]);
  }
}

void Optimizer::set_rate(double rate) { rate_.assign(scalar(non_negative("rate", rate))); }

Sgd::Sgd(Trainables trainables, const SgdOptions& options)
    : Optimizer(std::move(trainables), options.rate), momentum_(non_negative("momentum", options.momentum)) {
  if (momentum_ == 0) return;
  for (const Var& entry : parameters()) velocities_.push_back(zero_state_for(entry, "velocity"));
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
    moments_.push_back({zero_state_for(entry, "first_moment"), zero_state_for(entry, "second_moment"),
                        state_for(entry, "steps", scalar(0.0))});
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

}  // namespace spool
