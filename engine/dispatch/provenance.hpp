// What a tensor remembers of its making, for an interpreter that did not see it made.
//
// A tape sees only the operators that its own thread applies while it lives. Two kinds of result would therefore pass
// for constants, though they depend on what it tracks: a view of a parameter that was made earlier, and whatever
// another thread computes in the meantime. The first keeps its recipe, so that the tape can make it again. The second
// keeps a mark, so that the tape can refuse it. Most tensors have neither.
#pragma once

#include "dispatch/context.hpp"
#include "op/call.hpp"

namespace spool::detail {

/// Says that a value was computed while some other thread had an interpreter. Times are interpreter ids, so each
/// concerns the interpreters that were there by then. Zero is never.
struct ThreadMark {
  /// The thread that computed it.
  std::uint32_t thread = 0;
  /// When it last took a derivative from a value that another thread's interpreter tracks.
  std::uint64_t tracked = 0;
  /// When it last took a derivative from a parameter, and when it last read one in any way.
  std::uint64_t parameter_derivative = 0;
  std::uint64_t parameter_value = 0;

  bool has_derivative() const { return tracked != 0 || parameter_derivative != 0; }
  std::uint64_t latest() const { return std::max(tracked, parameter_value); }
  bool is_from_another_thread() const { return thread != 0 && thread != context.thread; }

  /// Takes the later of each time, and becomes the calling thread's.
  void merge(const ThreadMark& other);
  ThreadMark without_derivative() const { return {thread, 0, 0, parameter_value}; }

  friend bool operator==(const ThreadMark&, const ThreadMark&) = default;
};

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

/// The rare parts of a Header. Only `contiguous_copy` changes once others can see the tensor.
struct Extras {
  ThreadMark mark;
  std::optional<ParameterView> view;
  /// See Var::value().
  Tensor contiguous_copy;
};

/// Makes them if there are none.
Extras& extras_for(const Tensor& tensor);

inline ThreadMark recorded_mark(const Tensor& tensor) { return extras(tensor) ? extras(tensor)->mark : ThreadMark(); }

inline const ParameterView* parameter_view(const Tensor& tensor) {
  return extras(tensor) && extras(tensor)->view ? &*extras(tensor)->view : nullptr;
}

inline bool has_provenance(const Tensor& tensor) {
  return extras(tensor) && (extras(tensor)->view || extras(tensor)->mark.thread != 0);
}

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
