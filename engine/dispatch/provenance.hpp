// What a tensor remembers of its making, for an interpreter that did not see it made.
//
// A tape sees only the operators that its own thread applies while it lives. Two kinds of result would therefore pass
// for constants, though they depend on what it tracks: a view of a parameter that was made earlier, and whatever
// another thread computes in the meantime. The first keeps its recipe, so that the tape can make it again. The second
// keeps a mark, so that the tape can refuse it. Most tensors have neither.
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
  /// The parameter's elements at the time. Holding them makes the next assignment move the parameter to new memory.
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
/// Whether one of the calling thread's interpreters may have missed the making of a value with this mark.
bool concerns_this_thread(const ThreadMark& mark);
/// Whether a result has any use for the mark.
bool is_worth_keeping(const ThreadMark& mark);
/// The same elements with this mark. Other handles to the tensor keep theirs.
Tensor with_mark(Tensor tensor, const ThreadMark& mark);
/// Marks the results of a call that has just run.
void mark_results(const Call& call, Var* outputs);

/// Gives the result of a view operator a header of its own, and a recipe if it is a view of a parameter.
void settle_view(const Call& call, Var& output);
/// Applies a current view's operators to its parameter again, under the active interpreters.
Var remake(const ParameterView& view);
/// Whether remake() can.
inline bool can_remake(const ParameterView& view) { return view.op && view.is_current(); }

/// The errors for a value that cannot be followed back. They start with `caller`.
[[noreturn]] void refuse_view(std::string_view caller, const Var& parameter);
[[noreturn]] void refuse_other_thread(std::string_view caller);

}  // namespace spool::detail
