// Values that depend on what a tape tracks, but whose computation the tape did not record. dispatch/provenance.hpp
// explains how they arise.
#include "reverse/recorder.hpp"
#include "tensor/captures.hpp"

namespace spool::detail {

Recorder::Slot Recorder::slot_from_provenance(const Var& var) {
  const Tensor& tensor = tensor_of(var);
  const ParameterView* view = tracks_parameters_ ? parameter_view(tensor) : nullptr;
  const ThreadMark mark = recorded_mark(tensor);
  const bool from_tracked = mark.is_from_another_thread() && mark.tracked >= id();
  const bool from_parameter = mark.is_from_another_thread() && mark.parameter_derivative >= id() && tracks_parameters_;
  if (!is_float(tensor.dtype()) || !(view || from_tracked || from_parameter)) return kUntracked;
  if (const auto known = provenance_slots_.find(&header(tensor)); known != provenance_slots_.end())
    return known->second.slot;

  Slot slot = kUntracked;
  if (view && can_replay_view(*view)) {
    if (context.captures) context.captures->add_parameter(tensor_of(view->parameter));
    const Scoped innermost(context.top, this);
    slot = slot_for(replay_view(*view));
  } else {
    if (view) slot_for(view->parameter);
    slot = slots_++;
    missing_histories_.push_back({slot, view ? view->parameter : Var(), from_tracked});
  }
  provenance_slots_.emplace(&header(tensor), ProvenanceSlot{tensor, slot});
  return slot;
}

bool Recorder::may_lead_to(const MissingHistory& missing, std::span<const Slot> targets, Targets kind) const {
  if (kind == Targets::every_parameter || (kind == Targets::scalars_too && missing.from_tracked)) return true;
  const auto is_target = [&](Slot slot) { return std::find(targets.begin(), targets.end(), slot) != targets.end(); };
  if (missing.parameter.defined()) return is_target(parameter_slots_.at(cell_of(missing.parameter)));
  const auto came_before = [&](Slot target) { return target < missing.slot; };
  if (missing.from_tracked && std::any_of(targets.begin(), targets.end(), came_before)) return true;
  return std::any_of(parameter_slots_.begin(), parameter_slots_.end(),
                     [&](const auto& entry) { return is_target(entry.second); });
}

ThreadMark Recorder::mark() const {
  ThreadMark all = mark_;
  all.merge(scalars() ? scalars()->mark() : ThreadMark());
  return all;
}

void Recorder::mark_gradients(std::span<const Var> seeds, Vars& gradients) const {
  ThreadMark mark = this->mark();
  for (const Var& seed : seeds) {
    if (seed.defined()) mark.merge(mark_from(seed));
  }
  if (!needs_mark(mark)) return;
  for (Var& gradient : gradients) {
    if (is_plain(gradient) && !is_abstract(tensor_of(gradient))) gradient = with_mark(tensor_of(gradient), mark);
  }
}

void Recorder::MissingHistory::refuse() const {
  if (parameter.defined()) fail_stale_view("gradient", parameter);
  fail_other_thread("gradient");
}

}  // namespace spool::detail
