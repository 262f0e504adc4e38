#include "plan/device_runner.hpp"

#include "dispatch/placement.hpp"

namespace spool::detail {
namespace {

// A loop may hold one call's results while it makes the next.
constexpr std::size_t kMaxLent = 2;

}  // namespace

Tensor DeviceRunner::Input::steadied(const Tensor& given, Device device) {
  if (given.device().is_cpu()) {
    if (is_uploaded_implicitly(given)) return given;  // The workspace has a place for it.
  } else {
    const bool repeats = !recent[0] || std::count(recent.begin(), recent.end(), given.address()) > 0;
    std::copy_backward(recent.begin(), recent.end() - 1, recent.end());
    recent[0] = given.address();
    if (repeats) return given;
  }
  if (!slot.defined()) slot = allocate(given.dtype(), given.shape(), device);
  slot.copy_from(given);
  return slot;
}

const std::vector<Tensor>* DeviceRunner::lendable_outputs(const Program& program) {
  for (const std::vector<Tensor>& outputs : lent_) {
    if (std::all_of(outputs.begin(), outputs.end(), is_only_handle)) return &outputs;
  }
  return lent_.size() < kMaxLent ? &lent_.emplace_back(program.allocate_outputs()) : nullptr;
}

Vars DeviceRunner::run(const Plan& plan, std::vector<Tensor> inputs) {
  const Program& program = PlanAccess::program(plan);
  const std::lock_guard lock(mutex_);
  if (!workspace_) workspace_.emplace(plan);
  inputs_.resize(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = inputs_[i].steadied(inputs[i], program.device);

  // All memory is taken before the plan writes to its parameters.
  const std::vector<Tensor>* lent = lendable_outputs(program);
  if (!lent && own_outputs_.empty()) own_outputs_ = program.allocate_outputs();
  std::vector<Tensor> outputs = lent ? *lent : program.allocate_outputs();
  Vars results(outputs.begin(), outputs.end());

  if (const Fault fault = PlanAccess::run(plan, *workspace_, {inputs, lent ? outputs : own_outputs_, {}}))
    throw Error(PlanAccess::status(fault).message());
  for (std::size_t j = 0; !lent && j < outputs.size(); ++j) outputs[j].copy_from(own_outputs_[j]);
  return results;
}

}  // namespace spool::detail
