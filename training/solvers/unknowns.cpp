#include "solvers/unknowns.hpp"

#include <spool/ops.hpp>

#include "op/var_access.hpp"
#include "runtime/text.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {

Var end_to_end(const Vars& values) {
  Vars parts;
  for (const Var& value : values) parts.push_back(cast(reshape(value, {-1}), float64));
  return parts.size() == 1 ? parts[0] : concat(parts);
}

Unknowns::Unknowns(Vars parameters) : parameters_(std::move(parameters)) {
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Var& parameter = parameters_[i];
    if (!parameter.is_parameter()) fail("cannot solve for value {}, which was not made by parameter()", i);
    if (!is_float(parameter.dtype())) fail("cannot solve for \"{}\", which is {}", parameter.name(), parameter.dtype());
    if (!indices_.emplace(cell_of(parameter), i).second)
      fail("parameter {} (\"{}\") is listed twice", i, parameter.name());
    offsets_.push_back(size() + parameter.value().size());
  }
  if (size() == 0) fail("there are no parameters to solve for");
}

std::optional<std::size_t> Unknowns::find(const Var& parameter) const {
  const auto found = indices_.find(cell_of(parameter));
  return found == indices_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string> Unknowns::names() const {
  std::vector<std::string> names;
  names.reserve(size());
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Var& parameter = parameters_[i];
    const std::string stem = parameter.name().empty() ? text("parameter{}", i) : parameter.name();
    const Shape shape = parameter.shape();
    for (Shape index(shape.size(), 0); names.size() < offset(i + 1);) {
      std::string& name = names.emplace_back(stem);
      for (std::size_t axis = 0; axis < shape.size(); ++axis)
        (name += axis == 0 ? '[' : ',') += std::to_string(index[axis]);
      if (!shape.empty()) name += ']';
      for (std::size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) index[axis] = 0;
    }
  }
  return names;
}

Var Unknowns::flattened() const { return end_to_end(parameters_); }

Vector Unknowns::read() const { return flattened().to_vector(); }

void Unknowns::write(const Vector& x) const {
  const Vars parts = unflatten(tensor(x));
  for (std::size_t i = 0; i < parts.size(); ++i) parameters_[i].assign(parts[i]);
}

Vector Unknowns::rounded(Vector x) const {
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    visit_float(parameters_[i].dtype(), [&]<class T>(T) {
      for (std::size_t j = offset(i); j < offset(i + 1); ++j) x[j] = static_cast<T>(x[j]);
    });
  }
  return x;
}

Vars Unknowns::unflatten(const Var& x) const {
  Vars parts;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    parts.push_back(
        cast(reshape(slice(x, 0, offset(i), offset(i + 1)), parameters_[i].shape()), parameters_[i].dtype()));
  }
  return parts;
}

}  // namespace detail

std::vector<std::string> element_names(const Vars& parameters) { return detail::Unknowns(parameters).names(); }

}  // namespace spool
