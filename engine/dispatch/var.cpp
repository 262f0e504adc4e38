#include <ostream>
#include <spool/function.hpp>

#include "dispatch/interpreter.hpp"
#include "dispatch/provenance.hpp"
#include "tensor/captures.hpp"
#include "tensor/outside_writes.hpp"

namespace spool {

using namespace detail;

namespace {

[[noreturn]] void fail_unknown_size(const Shape& shape) {
  fail(
      "shape {} has a size that is only known at run time, and reading it would freeze it into the graph: "
      "use shape_of(), or -1 in reshape()",
      shape);
}

// A contiguous copy of a view, which the view keeps alive because a caller's span over value() may outlive the returned
// Tensor. If the elements have changed, the copy is updated in place where possible, so that such spans stay valid.
Tensor cached_contiguous_copy(const Tensor& view) {
  Tensor fresh = view.clone();
  if (!view.device().is_cpu()) return fresh;
  static std::mutex mutex;
  const NoCaptureScope no_capture;
  Tensor& kept = extras_for(view).contiguous_copy;
  const std::lock_guard lock(mutex);
  if (kept.defined() && same_elements(kept, fresh)) return kept;
  if (!kept.defined() || !is_only_handle(kept)) return kept = std::move(fresh);
  kept.copy_from(fresh);
  return kept;
}

}  // namespace

void detail::destroy_wrapper(Counted* wrapper) noexcept { delete static_cast<Wrapper*>(wrapper); }

void detail::throw_wrong_arity(std::size_t expected, std::size_t given) {
  fail("the function takes {} arguments, but got {}", expected, given);
}

Var detail::only_result(Vars results) {
  if (results.size() != 1) {
    fail("the function has {} results: pass its arguments in braces, f({{x}}), to get them as a list", results.size());
  }
  return std::move(results[0]);
}

const Shape& Var::shape() const {
  if (!is_known(tensor_.shape())) fail_unknown_size(tensor_.shape());
  return tensor_.shape();
}

std::int64_t Var::size(int axis) const {
  if (axis < -rank() || axis >= rank()) fail("axis {} is out of range for shape {}", axis, tensor_.shape());
  const Dim dim = tensor_.shape()[axis < 0 ? axis + rank() : axis];
  if (!is_known(dim)) fail_unknown_size(tensor_.shape());
  return dim;
}

const Tensor& Var::readable() const {
  if (!defined()) return tensor_;
  if (!is_abstract(tensor_) && !is_traced_parameter(*this)) {
    if (header(tensor_).is_parameter) note_parameter_read(tensor_);
    return tensor_;
  }
  if (is_plain(without_stale_tags(*this))) fail("cannot read a Var that {}", kEscapedValue);
  fail(
      "cannot read a value under trace, compile, vmap or scan, where it stands for many: "
      "use where() or cond() to branch on it");
}

Tensor Var::value() const {
  if (!readable().is_contiguous()) return cached_contiguous_copy(tensor_);
  note_read(tensor_);
  return detached(tensor_);
}

std::string to_string(const Var& var) { return to_string(tensor_of(var)); }

std::ostream& operator<<(std::ostream& stream, const Var& var) { return stream << to_string(var); }

}  // namespace spool
