// What a tensor records about how it was computed, for interpreters that did not see that happen.
//
// A tape sees only the operators that its own thread applies while it is active. Two kinds of value would therefore be
// mistaken for constants, although they depend on what the tape tracks. One is a view of a parameter that was made
// before the tape: it records the call that made it, so that the tape can replay that call. The other is a value that
// another thread computes while the tape is active: it gets a ThreadMark, so that the tape can reject it. Most tensors
// have neither.
#pragma once

#include "op/call.hpp"
#include "runtime/context.hpp"

namespace spool::detail {

/// The call that made a view of a parameter, or of another such view.
struct ParameterView {
  /// Null at the end of a chain of views that is too long to keep.
  const OpDef* op = nullptr;
  Attrs attrs;
  SmallVector<Var, 2> inputs;
  int chain_length = 0;
  Var parameter;
  /// The parameter's storage when the view was made. Ownership it forces the next assignment to use new storage, which
  /// is how is_current() detects one.
  Tensor storage;

  /// Whether the parameter has not been assigned since.
  bool is_current() const { return &header(storage) == &owner(tensor_of(parameter)); }
};

/// The Extras of every tensor that has any. Only `contiguous_copy` changes once other threads can see the tensor.
struct VarExtras final : Extras {
  std::optional<ParameterView> view;
  /// See Var::value().
  Tensor contiguous_copy;
};

/// The tensor's extras, which this creates if it has none.
VarExtras& extras_for(const Tensor& tensor);

inline const ParameterView* parameter_view(const Tensor& tensor) {
  const auto* own = static_cast<const VarExtras*>(extras(tensor));
  return own && own->view ? &*own->view : nullptr;
}

inline bool has_provenance(const Tensor& tensor) { return parameter_view(tensor) || recorded_mark(tensor).thread != 0; }

/// The mark that a result gets from this input.
ThreadMark mark_from(const Var& input);
/// Whether a value with this mark was computed on another thread while one of the calling thread's interpreters was
/// active, so that the interpreter may have missed a dependence.
bool is_missed_by_this_thread(const ThreadMark& mark);
/// Whether a result needs to carry this mark.
bool needs_mark(const ThreadMark& mark);
/// The same elements with this mark. Other handles to the tensor keep theirs.
Tensor with_mark(Tensor tensor, const ThreadMark& mark);
/// Marks the results of a call that has just run.
void mark_results(const Call& call, Var* outputs);

/// Gives a view operator's result a header of its own. If it is a view of a parameter, also records a ParameterView.
void record_view(const Call& call, Var& output);
/// Applies the view's operators to its parameter again, under the active interpreters. The view must be current.
Var replay_view(const ParameterView& view);
/// Whether replay_view() can be called: the chain of views was kept, and the parameter has not been assigned since.
inline bool can_replay_view(const ParameterView& view) { return view.op && view.is_current(); }

/// These throw the errors for a stale view and for a value from another thread. The messages start with `caller`.
[[noreturn]] void fail_stale_view(std::string_view caller, const Var& parameter);
[[noreturn]] void fail_other_thread(std::string_view caller);

}  // namespace spool::detail
