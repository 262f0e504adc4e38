#include "graph/traced_gradients.hpp"

#include "graph/tracer.hpp"
#include "tensor/captures.hpp"

namespace spool {
namespace detail {
namespace {

TracedGradients* current_trace() {
  Tracer* tracer = top_level_tracer();
  return tracer ? &tracer->gradients() : nullptr;
}

bool has_escaped(const Var& gradient) {
  return gradient.defined() && is_abstract(tensor_of(gradient)) && is_plain(without_stale_tags(gradient));
}

}  // namespace

TracedGradients::~TracedGradients() {
  for (const auto& entry : claimed_) entry.second.clear_grad();
}

bool TracedGradients::claim(const Var& parameter) {
  ParameterCell* cell = cell_of(parameter);
  if (!cell->gradient.defined()) claimed_.emplace(cell, parameter);
  return claimed_.contains(cell);
}

void TracedGradients::read(const Var& parameter) {
  ParameterCell* cell = cell_of(parameter);
  if (cell->gradient.defined() && !claimed_.contains(cell)) {
    fail(
        "parameter \"{}\" has a grad() from outside this trace or compile, which would be frozen into the graph. Call "
        "clear_grad() first and backward() inside the function, or pass the gradient as an argument",
        cell->name);
  }
  read_any_ = true;
}

void TracedGradients::finish() {
  const NoCaptureScope no_capture;
  for (const auto& entry : claimed_) {
    ParameterCell& cell = *entry.first;
    const std::lock_guard lock(cell.gradient_mutex);
    if (!cell.gradient.defined()) continue;
    if (!read_any_) {
      fail(
          "backward() was called under trace or compile, but grad() cannot leave the function. Step the optimiser "
          "inside it, or return the results of Tape::gradient()");
    }
    cell.gradient = make_abstract(cell.gradient.dtype(), dims(cell.gradient));
  }
  claimed_.clear();
}

void accumulate_gradient(const Var& parameter, const Var& gradient, Var (*add)(const Var&, const Var&)) {
  ParameterCell& cell = *cell_of(parameter);
  const std::lock_guard lock(cell.gradient_mutex);
  Var total;
  {
    const NoCaptureScope no_capture;
    if (has_escaped(cell.gradient)) cell.gradient = {};
    if (TracedGradients* trace = current_trace(); trace && !trace->claim(parameter)) return;
    total = cell.gradient;
  }
  total = total.defined() ? add(total, gradient) : gradient;
  // The gradient may be the caller's own cotangent, in wrapped memory that the parameter could outlive, so copy that.
  cell.gradient = is_plain(total) && is_borrowed(tensor_of(total)) ? tensor_of(total).clone() : total;
}

}  // namespace detail

Var Var::grad() const {
  using namespace detail;
  tensor_.note_use();
  ParameterCell& cell = parameter_cell(*this, "grad");
  // This read is not logged. Every trace sets and clears grad(), which would otherwise make other functions' plans
  // stale.
  const NoCaptureScope no_capture;
  const std::lock_guard lock(cell.gradient_mutex);
  if (has_escaped(cell.gradient)) fail("the grad() of parameter \"{}\" {}", cell.name, kEscapedValue);
  if (TracedGradients* trace = current_trace()) trace->read(*this);
  return cell.gradient;
}

}  // namespace spool
