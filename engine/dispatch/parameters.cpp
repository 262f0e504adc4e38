#include "dispatch/parameters.hpp"

#include <cstring>

#include "dispatch/interpreter.hpp"
#include "op/identity.hpp"
#include "tensor/device_memory.hpp"

namespace spool {

using namespace detail;

namespace {

bool is_shared(const Tensor& parameter) { return !header(parameter).base.unique(); }

// Copying a tensor of high rank allocates for its Shapes. Flattening it first means that the copy cannot fail.
Tensor with_inline_shape(Tensor tensor) {
  constexpr int kMaxInlineAxes = 6;
  return tensor.rank() <= kMaxInlineAxes ? std::move(tensor) : tensor.reshaped({tensor.size()});
}

// Points a parameter at new storage. The version continues from the old storage's, so that a tape that saved the
// parameter sees the change.
void move_to(const Tensor& parameter, const Tensor& storage) noexcept {
  header(storage).version = version(parameter) + 1;
  header(parameter).data = header(storage).data;
  header(parameter).base = TensorAccess::handle(storage);
}

}  // namespace

ParameterCell& detail::parameter_cell(const Var& var, std::string_view method) {
  if (!cell_of(var)) fail("{}() needs a parameter, and this Var was not made by parameter()", method);
  return *cell_of(var);
}

Var detail::parameter_owning(const Tensor& elements, std::string name) {
  Tensor own = make_alias(elements);
  header(own).is_parameter = true;
  return VarAccess::make(std::move(own), 0, 0, new ParameterCell(std::move(name)));
}

Tensor detail::stored_form(const Var& parameter) {
  const Tensor& value = tensor_of(parameter);
  const std::optional<DType> half = cell_of(parameter)->stored_as;
  if (!half || !value.device().is_cpu()) return value;
  const Tensor narrow = value.cast(*half), back = narrow.cast(value.dtype());
  return std::memcmp(elements<void>(back), elements<void>(value), byte_size(value)) == 0 ? narrow : value;
}

void detail::unshare(const Tensor& parameter) {
  if (is_shared(parameter)) move_to(parameter, parameter.clone());
}

void detail::assign_all(std::span<const Assignment> assignments) {
  for (const auto& [parameter, value] : assignments) {
    const ParameterCell& cell = parameter_cell(parameter, "assign");
    if (value.dtype() == parameter.dtype() && dims(value) == parameter.shape()) continue;
    fail("cannot assign {} to parameter \"{}\", which is {}", describe(value.dtype(), dims(value)), cell.name,
         describe(parameter.dtype(), parameter.shape()));
  }
  for (Interpreter* active = context.top; active; active = active->below()) {
    if (active->write_parameters(assignments)) return;
  }

  // Take all the values first, so that a value that is itself one of the parameters is read before it is overwritten.
  SmallVector<Tensor, 4> values, new_storage, targets;
  for (const auto& [parameter, value] : assignments) {
    require_readable(value);
    values.push_back(with_inline_shape(detached(tensor_of(value))));
  }
  for (const auto& [parameter, value] : assignments) {
    const Tensor& own = tensor_of(parameter);
    new_storage.push_back(is_shared(own) ? allocate(own.dtype(), own.shape(), own.device()) : Tensor());
    targets.push_back(with_inline_shape(new_storage.back().defined() ? new_storage.back() : own));
  }
  for (std::size_t i = 0; i < assignments.size(); ++i) {
    targets[i].copy_from(values[i]);
    if (new_storage[i].defined()) move_to(tensor_of(assignments[i].first), new_storage[i]);
  }
}

Var detail::current_value(Var var) {
  if (!cell_of(var)) return var;
  // A trace needs no node for this, unless a tape inside it has to follow the value.
  for (Interpreter* active = context.top; active && !active->tracks_parameters(); active = active->below()) {
    if (Var traced = active->read_parameter(var); traced.defined()) return traced;
  }
  return identity_operator()({&var, 1});
}

Var parameter(const Var& initial, std::string name) {
  require_readable(initial);
  return parameter_owning(tensor_of(initial).clone(), std::move(name));
}

bool Var::is_parameter() const {
  tensor_.note_use();
  return cell_of(*this) != nullptr;
}

const std::string& Var::name() const {
  tensor_.note_use();
  return parameter_cell(*this, "name").name;
}

void Var::assign(const Var& value) const {
  const Assignment assignment{*this, value};
  assign_all({&assignment, 1});
}

void Var::clear_grad() const {
  ParameterCell& cell = parameter_cell(*this, "clear_grad");
  const std::lock_guard lock(cell.gradient_mutex);
  cell.gradient = {};
}

}  // namespace spool
