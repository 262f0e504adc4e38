#include <ostream>
#include <spool/function.hpp>

#include "dispatch/interpreter.hpp"
#include "graph/tracer.hpp"

namespace spool {

using namespace detail;

namespace {

ParameterCell& parameter_cell(const Var& var, std::string_view method) {
  if (!cell_of(var)) fail("{}() needs a parameter, and this Var was not made by parameter()", method);
  return *cell_of(var);
}

[[noreturn]] void fail_unknown_size(const Shape& shape) {
  fail(
      "shape {} has a size that is only known at run time, and reading it would freeze it into the graph: "
      "use shape_of(), or -1 in reshape()",
      shape);
}

}  // namespace

void detail::destroy_layer(Counted* layer) noexcept { delete static_cast<Layer*>(layer); }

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

Tensor Var::value() const {
  if (!defined() || (!is_abstract(tensor_) && !is_traced_parameter(*this))) return tensor_.contiguous();
  if (is_plain(without_stale_tags(*this))) fail("cannot read a Var that {}", kEscapedValue);
  fail(
      "cannot read a value under trace, compile, vmap or scan, where it stands for many: "
      "use where() or cond() to branch on it");
}

bool Var::is_parameter() const { return cell_of(*this) != nullptr; }

const std::string& Var::name() const { return parameter_cell(*this, "name").name; }

void Var::assign(const Var& value) const {
  const ParameterCell& cell = parameter_cell(*this, "assign");
  if (value.dtype() != dtype() || dims(value) != shape()) {
    fail("cannot assign {} to parameter \"{}\", which is {}", describe(value.dtype(), dims(value)), cell.name,
         describe(dtype(), shape()));
  }
  if (Tracer* tracer = active_tracer()) return tracer->assign(*this, value);
  Tensor(tensor_).copy_from(value.value());
}

Var Var::grad() const {
  parameter_cell(*this, "grad");
  return accumulated_gradient(*this);
}

void Var::clear_grad() const {
  ParameterCell& cell = parameter_cell(*this, "clear_grad");
  const std::lock_guard lock(cell.gradient_mutex);
  cell.gradient = {};
}

Var parameter(const Var& initial, std::string name) {
  Tensor own = initial.value().clone();
  return VarAccess::make(std::move(own), 0, 0, new ParameterCell(std::move(name)));
}

std::string to_string(const Var& var) { return to_string(tensor_of(var)); }

std::ostream& operator<<(std::ostream& stream, const Var& var) { return stream << to_string(var); }

}  // namespace spool
