#include "statements/differentiator.hpp"

#include "batch/vmap.hpp"

namespace spool::detail {

ScalarScope::ScalarScope() {
  bool hidden = false;
  for (Interpreter* active = context.top; active; active = active->below()) {
    if (active->stops_gradients()) {
      has_no_grad = true;
      continue;
    }
    outermost = active;
    hidden = has_no_grad;
    if (active->only_differentiates()) {
      auto* differentiator = static_cast<Differentiator*>(active);
      if (!innermost) innermost = differentiator;
      tape = differentiator->scalars();
    } else if (innermost && !is_vmap(*active)) {
      innermost = nullptr;
      tape = nullptr;
    }
  }
  if (!hidden) return;
  innermost = nullptr;
  tape = nullptr;
}

ScalarTape& Differentiator::join_new() {
  Differentiator* outer = next_outer(*this);
  if (outer) outer->join_tape();
  std::shared_ptr<ScalarTape> tape = outer ? outer->scalars_ : std::make_shared<ScalarTape>();
  tape->add_member(this);
  scalars_ = std::move(tape);
  is_member_ = true;
  is_outermost_ = !outer;
  begin_ = scalars_->end();
  if (is_outermost_) return *scalars_;
  for (Differentiator* member : scalars_->members()) {
    if (member->first_listed_ <= begin_.slots) continue;
    member->first_listed_ = begin_.slots;
    member->next_nonlinear_ = begin_.nonlinears;
  }
  return *scalars_;
}

void Differentiator::finish() {
  deactivate();
  leave_tape();
}

void Differentiator::leave_tape() noexcept {
  if (!is_member_) return;
  visible_end_ = scalars_end();
  is_member_ = false;
  scalars_->remove_member(this);
}

void Differentiator::extend_tracked(std::size_t slots) {
  std::size_t slot = first_listed_ + tracked_.size();
  tracked_.resize(slots - first_listed_, false);
  if (slot < hidden_end_.slots) {
    slot = hidden_end_.slots;
    next_nonlinear_ = hidden_end_.nonlinears;
  }
  const TrackedSlots is_tracked = tracked_slots();
  bool* flags = tracked_.data();
  const Statement* statements = scalars_->statements();
  const std::span<const Nonlinear> nonlinears = scalars_->nonlinears();
  while (slot < slots) {
    const bool meets_nonlinear = next_nonlinear_ < nonlinears.size() && nonlinears[next_nonlinear_].slot < slots;
    for (const std::size_t end = meets_nonlinear ? nonlinears[next_nonlinear_].slot : slots; slot < end; ++slot) {
      // A statement that has a partial derivative but names no input dropped it, because the slope there is flat.
      const Statement statement = statements[slot];
      flags[slot - is_tracked.first_listed] = is_tracked(statement.first()) || is_tracked(statement.second()) ||
                                              (statement.has_partials() && statement.first() + statement.second() == 0);
    }
    if (!meets_nonlinear) break;
    const Nonlinear& nonlinear = nonlinears[next_nonlinear_++];
    flags[slot++ - is_tracked.first_listed] = is_tracked(nonlinear.inputs[0]) || is_tracked(nonlinear.inputs[1]);
  }
}

Differentiator::Hiding::Hiding(const ScalarTape& tape) : tape_(tape) {
  // Interpreters are suspended from the innermost outwards, and members are in the opposite order.
  std::span<Differentiator* const> suspended = tape.members();
  while (!suspended.empty() && suspended.front()->is_active()) suspended = suspended.subspan(1);
  // Only this loop can fail, so it comes before any member refers to this.
  for (Differentiator* member : suspended) {
    if (member->hidden_by_) continue;
    member->visible_end_ = member->scalars_end();
    member->track_up_to(member->visible_end_.slots);
  }
  for (Differentiator* member : suspended) {
    if (!member->hidden_by_) member->hidden_by_ = this;
  }
}

Differentiator::Hiding::~Hiding() {
  for (Differentiator* member : tape_.members()) {
    if (member->hidden_by_ != this) continue;
    member->hidden_end_ = tape_.end();
    member->hidden_by_ = nullptr;
  }
}

}  // namespace spool::detail
