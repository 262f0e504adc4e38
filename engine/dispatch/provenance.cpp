#include "dispatch/provenance.hpp"

#include "dispatch/interpreter.hpp"
#include "tensor/captures.hpp"

namespace spool::detail {
namespace {

// Each view holds the view that it was made from, so a chain is destroyed and replayed recursively. This bounds the
// depth.
constexpr int kMaxViewChain = 64;

}  // namespace

VarExtras& extras_for(const Tensor& tensor) {
  Extras* existing = extras(tensor);
  if (!existing) {
    auto made = std::make_unique<VarExtras>();
    if (header(tensor).extras.compare_exchange_strong(existing, made.get())) return *made.release();
  }
  return static_cast<VarExtras&>(*existing);
}

ThreadMark mark_from(const Var& input) {
  const Tensor& tensor = tensor_of(input);
  ThreadMark mark;
  mark.merge(recorded_mark(tensor));
  if (header(tensor).is_parameter) note_parameter_read(tensor);
  if (header(tensor).is_parameter || parameter_view(tensor))
    mark.parameter_derivative = mark.parameter_value = latest_interpreter();
  for (const Var* tagged = &input; owner_of(*tagged) != 0; tagged = &wrapper_of(*tagged)->inner) {
    if (thread_of(*tagged) != context.thread) mark.tracked = std::max(mark.tracked, owner_of(*tagged));
    if (!wrapper_of(*tagged)) break;
  }
  return is_float(tensor.dtype()) ? mark : mark.without_derivative();
}

// While compile(f) is tracing, even an empty mark is needed: it shows that another thread computed the value, perhaps
// from tensors that `f` captures.
bool needs_mark(const ThreadMark& mark) {
  return mark.latest() != 0 || open_capture_logs.load(std::memory_order_relaxed) != 0;
}

Tensor with_mark(Tensor tensor, const ThreadMark& mark) {
  if (!TensorAccess::unique(tensor) || header(tensor).is_parameter) tensor = make_alias(tensor);
  extras_for(tensor).mark = mark;
  return tensor;
}

void mark_results(const Call& call, Var* outputs) {
  ThreadMark mark{this_thread()};
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!call.op.shape_only.has(i)) mark.merge(mark_from(call[i]));
  }
  if (!call.op.is_differentiable()) mark = mark.without_derivative();
  if (!needs_mark(mark)) return;
  for (Var& output : std::span(outputs, call.outputs)) {
    const ThreadMark own = is_float(output.dtype()) ? mark : mark.without_derivative();
    Tensor tensor = tensor_of(output);
    output = {};
    output = with_mark(std::move(tensor), own);
  }
}

Var without_tag(const Var& var) {
  if (thread_of(var) == context.thread || !others_are_recording() || is_abstract(tensor_of(var))) return untagged(var);
  ThreadMark mark = mark_from(var);
  // Removing a tag computes nothing. If the value came from another thread, the new mark must not claim it for this
  // one, or this thread's interpreters would accept it.
  const ThreadMark recorded = recorded_mark(tensor_of(var));
  if (is_missed_by_this_thread(recorded)) mark.thread = kUnknownThread;
  return with_mark(tensor_of(var), mark);
}

bool is_missed_by_this_thread(const ThreadMark& mark) {
  if (!mark.is_from_another_thread()) return false;
  for (const Interpreter* active = context.top; active; active = active->below()) {
    if (active->id() <= mark.latest() && !active->stops_gradients()) return true;
  }
  return false;
}

void record_view(const Call& call, Var& output) {
  const Tensor& source = tensor_of(call[0]);
  if (&header(tensor_of(output)) == &header(source)) output = make_alias(source);
  if (!call.op.is_differentiable() || !is_float(source.dtype())) return;

  Var viewed = header(source).is_parameter ? seen_by(0, call[0]) : Var(source);
  const ParameterView* earlier = parameter_view(source);
  if (!earlier && !cell_of(viewed)) return;
  ParameterView& view = extras_for(tensor_of(output)).view.emplace();
  view.parameter = earlier ? earlier->parameter : viewed;
  view.storage = earlier ? earlier->storage : storage_of(source);
  view.chain_length = earlier ? std::min(earlier->chain_length + 1, kMaxViewChain) : 0;
  if (view.chain_length == kMaxViewChain) return;
  view.op = &call.op;
  view.attrs = call.attrs;
  view.inputs.push_back(std::move(viewed));
  for (const Var& shape : call.inputs.subspan(1)) view.inputs.push_back(tensor_of(shape).clone());
}

Var replay_view(const ParameterView& view) {
  SmallVector<Var, 2> inputs = view.inputs;
  if (const ParameterView* earlier = parameter_view(tensor_of(inputs[0]))) inputs[0] = replay_view(*earlier);
  return (*view.op)(inputs, view.attrs);
}

void fail_stale_view(std::string_view caller, const Var& parameter) {
  fail(
      "{}: a view of parameter \"{}\" that was made earlier no longer follows it, most likely because the "
      "parameter has been assigned since. Make the view where it is used, or use stop_gradient() if it is meant as "
      "a constant",
      caller, parameter.name());
}

void fail_other_thread(std::string_view caller) {
  fail(
      "{}: a value was computed on another thread, where this tape or transform does not record, so its "
      "derivative would be lost. Take each thread's gradient on that thread and add them, or use stop_gradient() "
      "or value() if it is meant as a constant",
      caller);
}

}  // namespace spool::detail
